"""Results as people read them: terminal, Markdown and HTML."""
