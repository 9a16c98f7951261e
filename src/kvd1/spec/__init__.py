"""The spec: what users write in kvd1.toml, checked."""
