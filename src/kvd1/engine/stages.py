"""What the two directions of a pass share. A stage yields judged batches from a position on."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from kvd1 import limits
from kvd1.context import Context
from kvd1.engine.d1_side import D1Side
from kvd1.engine.item import Item, batches
from kvd1.engine.job import EmptySourceError, Job
from kvd1.engine.judge import Judge
from kvd1.engine.kv_side import KVSide
from kvd1.engine.tally import Tally
from kvd1.entry import Reason
from kvd1.mapping.shape import Family
from kvd1.outcomes import DIFFERENCES, Outcome, totals

Stage = Callable[[Any], Iterator[list[Item]]]

_STALE = {
    Outcome.MISSING: Reason("key", "is answered by the query, but KV lacks it"),
    Outcome.DIFFERS: Reason("value", "differs from the query's answer"),
    Outcome.EXTRA: Reason("key", "is in KV, but the query has no answer for it"),
}


class Stages(ABC):
    def __init__(self, context: Context, tally: Tally, job: Job) -> None:
        self.context, self.tally, self.job = context, tally, job
        self.kv = KVSide(context)
        shared = tally.run.database is context.database
        self.d1 = D1Side(context, tally.run.read if shared else None)
        self.judge = Judge(context, job.live)
        self.batch_entries = math.ceil(min(context.rate or math.inf, limits.BATCH_ENTRIES))
        self.stride, self._passed = 1, dict[str, int]()

    @abstractmethod
    def in_order(self) -> list[Stage]:
        """A checkpoint names a stage by its place here."""

    def sampled(self, family: Family | None) -> bool:
        name = family.name if family else ""
        self._passed[name] = self._passed.get(name, -1) + 1
        return self._passed[name] % self.stride == 0

    def query_stages(self) -> list[Stage]:
        families = self.context.mapping.queried if self.job.queries else []
        return [partial(self._answers, family) for family in families]

    def refuse_empty(self, _: Any) -> Iterator[list[Item]]:
        """It comes before any stage that could prune a full target to match an empty source."""
        counts = totals(self.tally.checkpoint.counts)
        moving = counts.total() - counts[Outcome.KEPT] - counts[Outcome.UNMATCHED]
        prunes = Outcome.EXTRA in self.job.repairs
        only_queries = not self.context.mapping.mapped and self.context.mapping.queried
        if (
            moving
            or self.job.allow_empty
            or only_queries
            or (counts[Outcome.UNMATCHED] and not prunes)
        ):
            return iter(())
        raise EmptySourceError((self.context.kv if self.job.toward_d1 else self.context.d1).label)

    def judge_toward_kv(self, items: list[Item]) -> None:
        for item in self.kv.fill(items):
            self.judge.toward_kv(item)
            item.kv, item.pending = None, item.outcome in self.job.repairs

    def _answers(self, family: Family, position: Any) -> Iterator[list[Item]]:
        """The query's keys, then KV's other keys of the family. Positions are (phase, key)."""
        done: tuple[int, str] = (position[0], position[1]) if position else (0, "")
        for batch in batches(self.d1.scan_answers(family, None), self.batch_entries):
            self.kv.listed([item.key for item in batch])
            if batch := [item for item in batch if (0, item.key) > done]:
                self.judge_toward_kv(batch)
                yield self._as_index_keys(batch, 0)
        unanswered = (
            Item(listed.key, None, family, kv=listed.entry(b""))
            for listed in self.kv.unseen(family.key.prefix, done[1] if done[0] else "")
            if (self.context.mapping.route(listed.key) or (None,))[0] is family
        )
        for batch in batches(unanswered):
            for item in batch:
                self.judge.toward_kv(item)
            yield self._as_index_keys(batch, 1)

    def _as_index_keys(self, batch: list[Item], phase: int) -> list[Item]:
        for item in batch:
            item.position = (phase, item.key)
            item.pending = self.job.rebuilds_queries and item.outcome in DIFFERENCES
            by_hand = self.job.toward_d1 or self.job.live
            if item.outcome in DIFFERENCES and by_hand and not item.pending:
                item.outcome, item.reason = Outcome.STALE, _STALE[item.outcome]
        return batch
