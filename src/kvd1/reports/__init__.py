"""The wording of every result and hint, and how it is shown: terminal, Markdown and HTML.

A module here turns a command's typed result into one of the public types in `results`.
"""
