"""What each command does, between the library's parts and its public API."""
