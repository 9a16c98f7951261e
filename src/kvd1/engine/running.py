"""Begins or resumes a pass under a run, and turns its checkpoint into a report."""

from collections.abc import Callable, Collection
from itertools import islice
from typing import Any

from kvd1.context import Context
from kvd1.engine.compare import Pass
from kvd1.engine.job import Job
from kvd1.engine.tally import Checkpoint, Tally, read_findings
from kvd1.outcomes import UNFINISHED, Counts, Outcome, totals
from kvd1.results import Report, entries, plural
from kvd1.state.ledger import Lane, Ledger
from kvd1.state.run import Run

REPORTED = (*UNFINISHED, Outcome.STALE)
_MOST_REPORTED = 50_000


def open_tally(
    context: Context,
    run: Run,
    task: str,
    facts: Callable[[], dict[str, Any]] = dict,
    recorded: Collection[Outcome] = REPORTED,
) -> Tally:
    """Resumes the run's checkpoint if it is of this task; else begins with new `facts`."""
    if run.checkpoint and run.checkpoint.get("task") == task:
        checkpoint = Checkpoint.load(run.checkpoint)
        context.observer.note(
            f"Resuming the {task} after {entries(totals(checkpoint.counts).total())}."
        )
        return Tally(run, checkpoint, recorded)
    tally = Tally(run, Checkpoint(task, facts=facts()), recorded)
    tally.begin()
    return tally


def run_pass(context: Context, tally: Tally, job: Job) -> list[str]:
    """Returns notes on what the pass could not check."""
    comparison = Pass(context, tally, job)
    comparison.run()
    if not comparison.stages.kv.inexact:
        return []
    return [
        f"{plural(comparison.stages.kv.inexact, 'whole value')} came from bulk reads, which hide a "
        "leading "
        'byte order mark. If values may begin with one, pass --exact or use type = "blob".'
    ]


def report_of(context: Context, command: str, ledger: Ledger, lane: Lane, counts: Counts) -> Report:
    wanted = any(
        totals(counts)[outcome] for outcome in (*REPORTED, Outcome.UPDATED, Outcome.PRUNED)
    )
    findings = islice(read_findings(ledger, lane), _MOST_REPORTED) if wanted else ()
    order = [*(family.name for family in context.mapping.families), ""]
    return Report(
        command,
        families={name: counts[name] for name in order if any(counts.get(name, {}).values())},
        findings=[f._replace(key=context.mapping.show_key(f.key)) for f in findings],
    )
