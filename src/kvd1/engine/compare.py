"""The pass: one streaming comparison of the two stores, which resumes from its checkpoint.

The dry run, copy, backfill, verify and both gates are this pass. They differ in which
differences they repair, and in the action that a batch is handed to.
"""

import math
from collections.abc import Iterator
from threading import Thread

from kvd1.context import Context
from kvd1.engine.item import Item
from kvd1.engine.job import Job
from kvd1.engine.tally import Tally
from kvd1.engine.toward_d1 import TowardD1
from kvd1.engine.toward_kv import TowardKV
from kvd1.errors import Kvd1Error
from kvd1.outcomes import totals
from kvd1.stores.listing import pages


class Pass:
    def __init__(self, context: Context, tally: Tally, job: Job) -> None:
        self.context, self.tally, self.job = context, tally, job
        self.stages = (TowardD1 if job.toward_d1 else TowardKV)(context, tally, job)
        self.total: int | None = None

    def run(self) -> None:
        self._size_up()
        stages = self.stages.in_order()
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
            source = self.stages.kv if job.toward_d1 else self.stages.d1
            self.stages.stride = math.ceil(source.count() / job.sample) or 1
            self.tally.checkpoint.facts["stride"] = self.stages.stride
        elif self.context.observer.wants_total and not job.only_findings:
            if not job.toward_d1:
                self.total = self.stages.d1.count()
            elif kv.remote:
                Thread(target=self._count_kv, daemon=True).start()
            else:
                self._count_kv()

    def _count_kv(self) -> None:
        try:
            self.total = sum(len(keys) for _, keys in pages(self.context.kv))
        except (Kvd1Error, RuntimeError):
            return  # only the estimate of the time left is lost
