"""Pure functions from a spec to tables and SQL. Nothing here does I/O."""
