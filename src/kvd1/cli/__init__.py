"""The `kvd1` command. Commands import what they need when they run, so that help is quick."""

from kvd1.cli import advise, live, move, streams
from kvd1.cli.app import app

__all__ = ["advise", "app", "live", "main", "move"]


def main() -> None:
    streams.make_safe()
    app(prog_name="kvd1")
