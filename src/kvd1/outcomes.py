"""What a key can end as, and how those endings are counted."""

from collections import Counter
from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple

from kvd1.mapping.diff import Difference


class Outcome(StrEnum):
    ADDED = "added"
    UPDATED = "updated"
    PRUNED = "pruned"
    SAME = "same"
    CHANGED = "changed"  # added or same, after a change that the spec declares
    MISSING = "missing"
    DIFFERS = "differs"
    EXTRA = "extra"
    REJECTED = "rejected"
    UNMATCHED = "unmatched"
    KEPT = "kept"
    EXPIRED = "expired"
    STALE = "stale"  # a hand-kept index key that its query answers differently
    IN_FLIGHT = "in_flight"  # written while the pass ran


DIFFERENCES = (Outcome.MISSING, Outcome.DIFFERS, Outcome.EXTRA)
UNFINISHED = (*DIFFERENCES, Outcome.REJECTED, Outcome.UNMATCHED)
REPAIRED = {
    Outcome.MISSING: Outcome.ADDED,
    Outcome.DIFFERS: Outcome.UPDATED,
    Outcome.EXTRA: Outcome.PRUNED,
}
Counts = dict[str, dict[str, int]]  # family, or "" for unmatched keys, to outcome to count


class Finding(NamedTuple):
    key: str
    outcome: Outcome
    family: str
    field: str = ""
    cause: str = ""
    differences: Sequence[Difference] = ()


def totals(counts: Counts) -> Counter[str]:
    return sum((Counter(family) for family in counts.values()), Counter())
