"""What a command is pointed at. The record and each run store it, to be checked by the next."""

from typing import NamedTuple

from kvd1.spec.model import Target, Timing


class StoreNames(NamedTuple):
    """Each store's id, or its file as the spec gives it. They are the same by any route."""

    kv: str
    d1: str


class Scope(NamedTuple):
    to: Target
    stores: StoreNames
    timing: Timing
    tables: tuple[str, ...]  # those that the spec's table families map, in lowercase
