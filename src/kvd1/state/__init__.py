"""kvd1's own state, in the _kvd1_* tables."""
