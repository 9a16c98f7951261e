"""The stages of a pass from D1 to KV."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from kvd1.engine.item import Item, batches
from kvd1.engine.stages import Stage, Stages
from kvd1.mapping.shape import Family
from kvd1.outcomes import DIFFERENCES, Outcome


class TowardKV(Stages):
    def in_order(self) -> list[Stage]:
        stages: list[Stage] = [partial(self._from_d1, f) for f in self.context.mapping.mapped]
        stages += [partial(self._from_d1, None), self.refuse_empty]
        return stages if self.job.sample else [*stages, *self.query_stages(), self._extra_keys]

    def _from_d1(self, family: Family | None, position: Any) -> Iterator[list[Item]]:
        rows = (
            self.d1.scan(family, position, sized=True) if family else self.d1.scan_misfits(position)
        )
        for batch in batches(
            (item for item in rows if self.sampled(item.family)), self.batch_entries
        ):
            keyed = [item for item in batch if item.outcome is None]
            self.d1.fill(keyed)
            # A misfit hides its key's rows, and has a stage of its own.
            self.judge_toward_kv([item for item in keyed if not (family and item.misfit)])
            if not self.job.live:
                written = [i for i in keyed if i.outcome in DIFFERENCES and i.d1 and not i.misfit]
                for item, reason in self.judge.misfits(written, "d1"):
                    item.reject(reason)
                    item.pending = False
            yield batch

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
