"""`kvd1 demo`: a whole migration on sample data."""
