"""One key on its way through a pass, and the outcomes that it can end in."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from kvd1 import limits
from kvd1.entry import Entry, Reason
from kvd1.mapping.diff import Difference
from kvd1.mapping.shape import Family
from kvd1.outcomes import REPAIRED, Outcome

UNREADABLE = Reason("key", "is in KV's listing, but reading it finds nothing")


@dataclass(slots=True)
class Item:
    key: str
    position: Any  # resuming from here continues with the next key
    family: Family | None = None
    parts: tuple[str, ...] = ()
    size: int = 0
    kv: Entry | None = None
    d1: Entry | None = None
    misfit: Reason | None = None  # set if `d1` is held raw
    reason: Reason | None = None  # why it is rejected
    outcome: Outcome | None = None  # None is not counted
    changed: bool = False
    differences: tuple[Difference, ...] | list[Difference] = ()
    pending: bool = False  # a repair is still to be written
    earlier: tuple[str, Outcome] | None = None  # the family and count that a retry takes it from

    @property
    def family_name(self) -> str:
        return self.family.name if self.family else ""

    @property
    def result(self) -> Outcome | None:
        """The outcome, once its repair has been written."""
        if not self.pending or self.outcome not in REPAIRED:
            return self.outcome
        if self.changed and self.outcome is Outcome.MISSING:
            return Outcome.CHANGED
        return REPAIRED[self.outcome]

    def reject(self, reason: Reason) -> None:
        self.outcome, self.reason, self.differences = Outcome.REJECTED, reason, ()


def batches(items: Iterable[Item], most: int = limits.BATCH_ENTRIES) -> Iterator[list[Item]]:
    batch, size = [], 0
    for item in items:
        batch.append(item)
        size += item.size
        if len(batch) >= most or size >= limits.BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def by_family(items: Iterable[Item]) -> list[tuple[Family, list[Item]]]:
    groups: dict[str, tuple[Family, list[Item]]] = {}
    for item in items:
        if item.family:
            groups.setdefault(item.family.name, (item.family, []))[1].append(item)
    return list(groups.values())
