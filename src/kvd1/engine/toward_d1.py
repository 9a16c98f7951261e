"""The stages of a pass from KV to D1."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import chain
from typing import Any

from kvd1.engine.item import Item, batches
from kvd1.engine.kv_side import unread
from kvd1.engine.stages import Stage, Stages
from kvd1.engine.tally import read_findings, recorded_rejects
from kvd1.mapping.shape import Family
from kvd1.outcomes import Outcome, totals

_WAITS_ON_OTHERS = (
    "outcome = 'rejected' AND (detail GLOB '*FOREIGN KEY*' OR detail GLOB '*UNIQUE*')"
)


class TowardD1(Stages):
    def in_order(self) -> list[Stage]:
        if self.job.only_findings:
            return [partial(self._retry, "outcome IN ('rejected', 'unmatched')"), self._retry_last]
        first, *later = self.context.layout.tiers
        leaving = (
            self.context.spec.to == "d1"
        )  # otherwise KV's other keys are not being left behind
        stages: list[Stage] = [partial(self._from_kv, "", [*first, *self._kept], leaving)]
        stages += [partial(self._from_kv, f.key.prefix, [f], False) for tier in later for f in tier]
        stages.append(self.refuse_empty)
        if self.job.sample:
            return stages
        if not self.job.fresh:
            dependents_first = reversed([*first, *chain(*later)])
            stages += [partial(self._extra_rows, family) for family in dependents_first]
            stages.append(partial(self._extra_rows, None))
        return [*stages, self._retry_last, *self.query_stages()]

    @property
    def _kept(self) -> list[Family]:
        return [family for family in self.context.mapping.families if family.kind == "keep"]

    def _from_kv(
        self, prefix: str, families: list[Family], unmatched: bool, position: Any
    ) -> Iterator[list[Item]]:
        names = {family.name for family in families}

        def wanted(family: Family | None) -> bool:
            mine = family.name in names if family else unmatched
            return mine and (self.stride == 1 or self.sampled(family))

        remember = not self.job.fresh or bool(self.context.mapping.queried)
        source = batches(self.kv.scan(position, prefix, wanted, remember), self.batch_entries)
        for batch in _read_ahead(source) if self.context.kv.remote else source:
            yield self._judged(batch, not self.job.fresh, self.job.rewrite)

    def _judged(self, batch: list[Item], look_up: bool, rewrite: bool) -> list[Item]:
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
            yield self._judged(batch, look_up=True, rewrite=self.job.live)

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
