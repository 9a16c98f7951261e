"""The ladder in every order of two writes. `tests/model` has early pushes, and the mutants."""

from tests.model.search import describe, search


def test_the_ladder_holds_for_any_timings():
    found = search(writes=2)
    assert [describe(world) for world in found.counterexample] == []
    assert found.modes == set(range(1, 8))
    assert found.steps >= {"copy", "mark clean", "mark dirty", "forget", "push", "clear"}
