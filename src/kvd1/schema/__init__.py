"""The database's real schema, and what the spec needs added to it."""
