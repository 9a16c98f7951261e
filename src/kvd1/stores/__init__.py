"""All I/O with KV and D1, behind the two interfaces in `base`."""
