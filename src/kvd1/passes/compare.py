"""The pass: one streaming comparison of the two stores, which resumes from its checkpoint.

The dry run, copy, backfill, verify and both gates are this pass. They differ in which
differences they repair, and in the action that a batch is handed to.
"""

from collections.abc import Callable, Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import chain
from threading import Thread
from typing import Any

from kvd1 import limits
from kvd1.context import Context
from kvd1.entry import Reason
from kvd1.errors import Kvd1Error, StoreError
from kvd1.mapping.shape import Family
from kvd1.passes.d1_side import D1Side
from kvd1.passes.item import DIFFERENCES, Item, Outcome, batches
from kvd1.passes.judge import Judge
from kvd1.passes.kv_side import KVSide, unread
from kvd1.passes.tally import Tally, read_findings, recorded_rejects, totals
from kvd1.stores.listing import pages

Action = Callable[[list[Item], Tally], None]
Stage = Callable[[Any], Iterator[list[Item]]]  # from a position, judged batches

_WAITS_ON_OTHERS = (
    "outcome = 'rejected' AND (detail GLOB '*FOREIGN KEY*' OR detail GLOB '*UNIQUE*')"
)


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


class Pass:
    def __init__(self, context: Context, tally: Tally, job: Job) -> None:
        self.context, self.tally, self.job = context, tally, job
        self.kv = KVSide(context)
        shared = tally.run.database is context.database
        self.d1 = D1Side(context, tally.run.read if shared else None)
        self.judge = Judge(context, job.live)
        self.total: int | None = None
        self._most = min(limits.BATCH_ENTRIES, max(1, int(context.rate or limits.BATCH_ENTRIES)))
        self._stride, self._passed = 1, dict[str, int]()

    def run(self) -> None:
        self._size_up()
        stages = self._toward_d1() if self.job.toward_d1 else self._toward_kv()
        while self.tally.checkpoint.stage < len(stages):
            self._consume(stages[self.tally.checkpoint.stage](self.tally.checkpoint.position))
            self.tally.next_stage()

    def _consume(self, judged: Iterator[list[Item]]) -> None:
        clock, rate = self.context.clock, self.context.rate
        began = clock.now()
        for batch in judged:
            self.job.action(batch, self.tally)
            done = totals(self.tally.checkpoint.counts).total()
            self.context.observer.progress(self.job.title, done, self.total)
            if rate:
                clock.sleep(max(0, began + len(batch) / rate - clock.now()))
                began = clock.now()

    def _size_up(self) -> None:
        job, kv = self.job, self.context.kv
        if job.sample:
            self._stride = -(-(self.kv if job.toward_d1 else self.d1).count() // job.sample) or 1
            self.tally.checkpoint.facts["stride"] = self._stride
        elif self.context.observer.wants_total and not job.only_findings:
            if not job.toward_d1:
                self.total = self.d1.count()
            elif kv.remote:
                Thread(target=self._count_kv, daemon=True).start()
            else:
                self._count_kv()

    def _count_kv(self) -> None:
        try:
            self.total = sum(len(keys) for _, keys in pages(self.context.kv))
        except (Kvd1Error, RuntimeError):
            return  # only the estimate of the time left is lost

    def _sampled(self, family: Family | None) -> bool:
        name = family.name if family else ""
        self._passed[name] = self._passed.get(name, -1) + 1
        return self._passed[name] % self._stride == 0

    def _toward_d1(self) -> list[Stage]:
        if self.job.only_findings:
            return [partial(self._retry, "outcome IN ('rejected', 'unmatched')"), self._retry_last]
        first, *later = self.context.layout.tiers
        leaving = (
            self.context.spec.to == "d1"
        )  # otherwise KV's other keys are not being left behind
        stages: list[Stage] = [partial(self._from_kv, "", [*first, *self._kept], leaving)]
        stages += [partial(self._from_kv, f.key.prefix, [f], False) for tier in later for f in tier]
        stages.append(self._refuse_empty)
        if self.job.sample:
            return stages
        if not self.job.fresh:
            dependents_first = reversed([*first, *chain(*later)])
            stages += [partial(self._extra_rows, family) for family in dependents_first]
            stages.append(partial(self._extra_rows, None))
        return [*stages, self._retry_last, *self._query_stages()]

    def _toward_kv(self) -> list[Stage]:
        stages: list[Stage] = [partial(self._from_d1, f) for f in self.context.mapping.mapped]
        stages += [partial(self._from_d1, None), self._refuse_empty]
        return stages if self.job.sample else [*stages, *self._query_stages(), self._extra_keys]

    @property
    def _kept(self) -> list[Family]:
        return [family for family in self.context.mapping.families if family.kind == "keep"]

    def _query_stages(self) -> list[Stage]:
        families = self.context.mapping.queried if self.job.queries else []
        return [partial(self._answers, family) for family in families]

    def _refuse_empty(self, _: Any) -> Iterator[list[Item]]:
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

    def _from_kv(
        self, prefix: str, families: list[Family], unmatched: bool, position: Any
    ) -> Iterator[list[Item]]:
        names = {family.name for family in families}

        def wanted(family: Family | None) -> bool:
            mine = family.name in names if family else unmatched
            return mine and (self._stride == 1 or self._sampled(family))

        remember = not self.job.fresh or bool(self.context.mapping.queried)
        source = batches(self.kv.scan(position, prefix, wanted, remember), self._most)
        for batch in _read_ahead(source) if self.context.kv.remote else source:
            yield self._judged_toward_d1(batch, not self.job.fresh, self.job.rewrite)

    def _judged_toward_d1(self, batch: list[Item], look_up: bool, rewrite: bool) -> list[Item]:
        job = self.job
        if look_up:
            self.d1.fill([item for item in batch if item.outcome is None and item.kv])
        checked = []
        for item in batch:
            self.judge.toward_d1(item)
            item.pending = item.outcome in job.repairs
            if rewrite and item.misfit and item.outcome is Outcome.REJECTED:
                item.outcome, item.reason = Outcome.SAME, None
            if rewrite and item.outcome in (Outcome.SAME, Outcome.CHANGED):
                item.pending = True
            if item.outcome is Outcome.MISSING or (item.pending and item.kv):
                checked.append(item)
        for item, reason in self.judge.misfits(checked, "kv"):
            if item.pending or not job.live:  # live, even a misfit must be in D1
                item.reject(reason)
        if not job.repairs and not job.live:
            self._recall_rejects([item for item in checked if item.outcome is Outcome.MISSING])
        return batch

    def _recall_rejects(self, missing: list[Item]) -> None:
        """Only a write shows that a constraint refuses an entry, so ask what the copy found."""
        if missing:
            keys = [item.key for item in missing]
            reasons = recorded_rejects(self.context.ledger, keys)
            for item in missing:
                if item.key in reasons:
                    item.reject(reasons[item.key])

    def _extra_rows(self, family: Family | None, position: Any) -> Iterator[list[Item]]:
        rows = (
            self.d1.scan(family, position, sized=False)
            if family
            else self.d1.scan_misfits(position)
        )
        for batch in batches(rows):
            listed = self.kv.listed([item.key for item in batch])
            for item in batch:
                if item.key not in listed:
                    self.judge.toward_d1(item)
                    item.pending = item.outcome in self.job.repairs
            yield batch

    def _retry_last(self, position: Any) -> Iterator[list[Item]]:
        """A later write or delete may have freed a UNIQUE value, or made a foreign key valid."""
        counts = totals(self.tally.checkpoint.counts)
        moved = counts[Outcome.UPDATED] + counts[Outcome.PRUNED] or self.job.only_findings
        if not self.job.repairs or not (moved or self.context.layout.cyclic):
            return
        while rejected := totals(self.tally.checkpoint.counts)[Outcome.REJECTED]:
            yield from self._retry(_WAITS_ON_OTHERS, position)
            if totals(self.tally.checkpoint.counts)[Outcome.REJECTED] >= rejected and not position:
                return
            position = None

    def _retry(self, condition: str, position: Any) -> Iterator[list[Item]]:
        run = self.tally.run
        findings = read_findings(run.ledger, run.lane, condition, position or "")
        keys = (Item(f.key, f.key, earlier=(f.family, f.outcome)) for f in findings)
        for batch in batches(chain.from_iterable(map(self._reread, batches(keys)))):
            yield self._judged_toward_d1(batch, look_up=True, rewrite=self.job.live)

    def _reread(self, items: list[Item]) -> Iterator[Item]:
        for item in items:
            item.family, item.parts = self.context.mapping.route(item.key) or (None, ())
            if item.family is None or item.family.kind != "table":
                item.outcome = Outcome.KEPT if item.family else Outcome.UNMATCHED
        filled = self.kv.fill([item for item in items if item.outcome is None])
        listed = self.kv.listed([item.key for item in items])
        for item in items:
            if item.outcome is None and (entry := next(filled).kv):
                item.size = len(entry.value)
            elif item.outcome is None and item.key in listed:
                unread(item, listed[item.key], self.context.clock.now())
            yield item

    def _from_d1(self, family: Family | None, position: Any) -> Iterator[list[Item]]:
        rows = (
            self.d1.scan(family, position, sized=True) if family else self.d1.scan_misfits(position)
        )
        for batch in batches((item for item in rows if self._sampled(item.family)), self._most):
            keyed = [item for item in batch if item.outcome is None]
            self.d1.fill(keyed)
            # A misfit hides its key's rows, and has a stage of its own.
            self._judge_toward_kv([item for item in keyed if not (family and item.misfit)])
            if not self.job.live:
                written = [i for i in keyed if i.outcome in DIFFERENCES and i.d1 and not i.misfit]
                for item, reason in self.judge.misfits(written, "d1"):
                    item.reject(reason)
                    item.pending = False
            yield batch

    def _judge_toward_kv(self, items: list[Item]) -> None:
        for item in self.kv.fill(items):
            self.judge.toward_kv(item)
            item.kv, item.pending = None, item.outcome in self.job.repairs

    def _extra_keys(self, position: Any) -> Iterator[list[Item]]:
        def unseen() -> Iterator[Item]:
            for listed in self.kv.unseen("", position or ""):
                family, parts = self.context.mapping.route(listed.key) or (None, ())
                if family and family.kind != "query":
                    outcome = Outcome.KEPT if family.kind == "keep" else None
                    yield Item(
                        listed.key, listed.key, family, parts, kv=listed.entry(b""), outcome=outcome
                    )

        for batch in batches(unseen()):
            keyed = [item for item in batch if item.outcome is None]
            self.d1.fill(keyed)  # an earlier process may have seen them
            for item in keyed:
                if item.d1 is None and item.reason is None:
                    self.judge.toward_kv(item)
                    item.pending = item.outcome in self.job.repairs
            yield batch

    def _answers(self, family: Family, position: Any) -> Iterator[list[Item]]:
        """The query's keys, then KV's other keys of the family. Positions are (phase, key)."""
        done: tuple[int, str] = (position[0], position[1]) if position else (0, "")
        for batch in batches(self.d1.scan_answers(family, None), self._most):
            self.kv.listed([item.key for item in batch])
            if batch := [item for item in batch if (0, item.key) > done]:
                self._judge_toward_kv(batch)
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


class EmptySourceError(StoreError):
    def __init__(self, label: str) -> None:
        super().__init__(
            f"The source, {label}, holds nothing that the spec moves.",
            "Check the store, --env and --local. If that is expected, pass --allow-empty.",
        )


_STALE = {
    Outcome.MISSING: Reason("key", "is answered by the query, but KV lacks it"),
    Outcome.DIFFERS: Reason("value", "differs from the query's answer"),
    Outcome.EXTRA: Reason("key", "is in KV, but the query has no answer for it"),
}


def _read_ahead(source: Iterator[list[Item]]) -> Iterator[list[Item]]:
    """Reads the next batch while the caller works on this one."""
    pool = ThreadPoolExecutor(1)
    try:
        coming = pool.submit(next, source, None)
        while (batch := coming.result()) is not None:
            coming = pool.submit(next, source, None)
            yield batch
    finally:
        pool.shutdown(wait=False)
