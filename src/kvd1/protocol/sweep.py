"""Makes D1 equal to KV under traffic: the backfill, and the gate from kv-strict to d1-strict.

It notes the journal's seq, waits until KV cannot be serving anything older, and then copies each
key's value or absence unless the wrapper has written that key since.
"""

from collections.abc import Collection

from kvd1.context import Context
from kvd1.engine.item import UNREADABLE
from kvd1.engine.job import Job
from kvd1.engine.row_writer import RowWriter
from kvd1.engine.running import REPORTED, open_tally, run_pass
from kvd1.engine.tally import Tally, read_findings
from kvd1.errors import GateError
from kvd1.outcomes import DIFFERENCES, REPAIRED, Outcome
from kvd1.protocol.journal import excuse
from kvd1.results import plural
from kvd1.state.run import Run
from kvd1.stores.base import Statement


def copy_live(
    context: Context, run: Run, task: str, recorded: Collection[Outcome], rewrite: bool = False
) -> Tally:
    def facts() -> dict[str, int]:
        since = context.ledger.seq()
        context.wait("Waiting for KV to show every earlier write", context.spec.timing.kv_staleness)
        return {"since": since}

    tally = open_tally(context, run, task, facts, recorded)
    writer = RowWriter(context, since=tally.checkpoint.facts["since"])
    title = "Backfilling" if task == "backfill" else "Sweeping"
    job = Job(
        title,
        True,
        writer,
        DIFFERENCES,
        live=True,
        rewrite=rewrite,
        queries=False,
        allow_empty=True,
    )
    run_pass(context, tally, job)
    return tally


def sweep(context: Context, run: Run, accepted: Collection[str]) -> None:
    tally = copy_live(context, run, "sweep", (*REPORTED, *REPAIRED.values()))
    record = context.ledger.state().record
    equal_at = (record and record.backfill_seq) or 0
    unexplained = len(excuse(context, tally, lambda seq, stamp, dirty: seq > equal_at))
    rejects = read_findings(run.ledger, run.lane, "outcome = 'rejected'")
    unreadable = [f.key for f in rejects if (f.field, f.cause) == UNREADABLE]
    if unreadable and "rejects" not in accepted:
        raise GateError(
            f"KV lists {plural(len(unreadable), 'key')} that it will not return, such as "
            f"{context.mapping.show_key(unreadable[0])}, so D1 would not have them.",
            "Run `kvd1 cutover` again, through --gateway if it recurs; or pass --accept rejects.",
        )
    if (bypassed := unexplained - len(unreadable)) and "bypass" not in accepted:
        forget = f"DELETE FROM _kvd1_runs WHERE {context.sql.mine} AND lane = 'verify'"
        run.commit([Statement(forget), run.event("bypass found", keys=bypassed)])
        raise GateError(
            f"{plural(bypassed, 'key')} changed in KV while the journal did not: a writer bypasses "
            "the wrapper, or its writes to D1 failed. They are repaired, and KV still serves.",
            "Wrap every writer (cron, other Workers, scripts), then run `kvd1 verify` and "
            "`kvd1 cutover`. If you know the cause, pass --accept bypass.",
        )
