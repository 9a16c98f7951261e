"""What a pass is asked to do."""

from collections.abc import Callable, Collection
from dataclasses import dataclass

from kvd1.engine.item import Item
from kvd1.engine.tally import Tally
from kvd1.errors import StoreError
from kvd1.outcomes import Outcome

Action = Callable[[list[Item], Tally], None]


def report_only(items: list[Item], tally: Tally) -> None:
    tally.commit(items)


@dataclass(frozen=True)
class Job:
    title: str
    toward_d1: bool
    action: Action = report_only
    repairs: Collection[Outcome] = ()
    live: bool = False
    fresh: bool = False  # the tables began empty, so there is nothing to look up
    rewrite: bool = False  # write equal entries too, because the mapping changed
    queries: bool = True
    rebuilds_queries: bool = False
    allow_empty: bool = False
    only_findings: bool = False  # retry what an earlier pass rejected or could not match
    sample: int | None = None


class EmptySourceError(StoreError):
    def __init__(self, label: str) -> None:
        super().__init__(
            f"The source, {label}, holds nothing that the spec moves.",
            "Check the store, --env and --local. If that is expected, pass --allow-empty.",
        )
