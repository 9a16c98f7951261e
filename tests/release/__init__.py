"""What each release stored, and the tests that main carries it on. See `make_corpus`."""

from pathlib import Path

FIRST, SECOND = CORPORA = [Path(__file__).with_name(commit) for commit in ("f420fde", "9bc3954")]
