"""What a release stored, and the tests that main carries it on. See `make_corpus`."""

from pathlib import Path

CORPUS = Path(__file__).with_name("f420fde")
