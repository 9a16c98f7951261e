"""The JavaScript that runs in users' Workers, and its generators."""
