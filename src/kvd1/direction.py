"""The two stores, and the two ways between them."""

from enum import Enum, StrEnum


class Store(StrEnum):
    KV = "KV"
    D1 = "D1"


class Direction(Enum):
    TO_D1 = (Store.KV, Store.D1)
    TO_KV = (Store.D1, Store.KV)

    def __init__(self, source: Store, target: Store) -> None:
        self.source, self.target = source, target

    @staticmethod
    def away_from(source: Store) -> "Direction":
        return Direction.TO_D1 if source is Store.KV else Direction.TO_KV
