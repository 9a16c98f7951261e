"""The bulk copy that `start` makes while the old store serves.

Safety does not rest on it. It runs in a mirror mode, where an outage of the new store fails no
request, so that the gate, which runs in a strict mode, has only the differences left to write.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from kvd1.direction import Direction
from kvd1.engine.engine import Engine
from kvd1.engine.job import Job, Rows
from kvd1.engine.tally import Tally, open_tally
from kvd1.protocol.kv_writes import live_writer
from kvd1.protocol.sweep import copy_under_traffic
from kvd1.protocol.waits import Waits
from kvd1.state import history, journal, record, rows_mapping
from kvd1.state.checkpoint import Facts
from kvd1.state.ledger import Ledger
from kvd1.state.run import Run


def backfill(engine: Engine, run: Run, waits: Waits, direction: Direction, rows: Rows) -> None:
    job = Job.backfill(direction, rows)
    copy = copy_under_traffic if direction is Direction.TO_D1 else _copy_to_kv
    tally = copy(engine, run, waits, job)
    ending = [
        record.complete_backfill(run.name, tally.facts.since),
        history.add(run.name, "backfill ended", counts=tally.totals),
    ]
    if tally.facts.rewrite:
        ending.append(rows_mapping.all_written_by(run.name, engine.mapping.fingerprint))
    run.save(None, ending)


def _copy_to_kv(engine: Engine, run: Run, waits: Waits, job: Job) -> Tally:
    tally = open_tally(run, job, lambda: Facts(since=record.seq(run.ledger)))
    superseded = partial(left_to_the_gate, run.ledger, tally.facts.since)
    writer = replace(live_writer(engine, waits, run.check), superseded=superseded)
    engine.run(job, tally, writer.apply)
    waits.for_racing_writes()
    run.commit([journal.mark_written_since(run.name, tally.facts.since)])  # it may have raced them
    waits.for_the_backfill_to_show()
    return tally


def left_to_the_gate(ledger: Ledger, since: int, keys: Sequence[str]) -> list[str]:
    """A hot key can use up KV's writes to it, and refuse ours for good. But it is marked dirty."""
    return [key for key, write in journal.last_writes(ledger, keys).items() if write.seq > since]
