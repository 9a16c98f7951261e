"""What people do between commands: the wrong store, an edited spec, a restore, a dropped table."""
