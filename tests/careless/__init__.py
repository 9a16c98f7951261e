"""A careless operator and an unlucky week, on the stores and the clock of `tests.sim`."""
