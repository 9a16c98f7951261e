"""A seeded simulation of live migrations: the real state machine and wrapper on faulty stores."""
