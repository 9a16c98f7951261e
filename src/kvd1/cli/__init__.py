"""The `kvd1` command. Commands import what they need when they run, so that help is quick."""

import sys

from kvd1.cli import advise, live, move
from kvd1.cli.app import app

__all__ = ["advise", "app", "live", "main", "move"]


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")  # keys can hold any character
    app(prog_name="kvd1")
