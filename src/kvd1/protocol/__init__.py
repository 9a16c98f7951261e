"""The ladder of modes that moves data under traffic."""
