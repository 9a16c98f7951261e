"""`copy`: the short path, for data that nothing is writing."""

from dataclasses import dataclass

from kvd1.context import Context
from kvd1.engine.d1_side import D1Side
from kvd1.engine.job import Action, Job
from kvd1.engine.key_writer import KeyWriter
from kvd1.engine.row_writer import RowWriter
from kvd1.engine.running import REPORTED, open_tally, report_of, run_pass
from kvd1.engine.tally import MOST_FINDINGS, Checkpoint, Tally
from kvd1.errors import GateError, UsageError
from kvd1.outcomes import UNFINISHED, Outcome, totals
from kvd1.protocol.ladder import Mode
from kvd1.results import Report, entries, listed
from kvd1.state.ledger import State


@dataclass(frozen=True)
class CopyOptions:
    overwrite: bool = False
    prune: bool = False
    allow_empty: bool = False

    @property
    def repairs(self) -> list[Outcome]:
        return [Outcome.MISSING, *[Outcome.DIFFERS] * self.overwrite, *[Outcome.EXTRA] * self.prune]


def copy(context: Context, options: CopyOptions) -> Report:
    state = context.ledger.state()
    _refuse_if_live(context, state)
    toward_d1 = context.spec.to == "d1"
    ddl = context.layout.ddl  # a mistake in the spec shows here, before anything is written
    outdated = _has_older_rows(context)
    run = context.claim("move", "copy", **vars(options))
    run.require(state)
    context.apply_ddl()

    def facts() -> dict[str, bool]:
        return {"fresh": toward_d1 and D1Side(context).is_empty()}

    tally = open_tally(context, run, "copy", facts)
    fresh = tally.checkpoint.facts["fresh"]
    action: Action = (
        RowWriter(context, fresh=fresh) if toward_d1 else KeyWriter(context, run.check, live=False)
    )
    job = Job(
        "Copying",
        toward_d1,
        action,
        options.repairs,
        fresh=fresh,
        rewrite=outdated and options.overwrite,
        rebuilds_queries=not toward_d1,
        allow_empty=options.allow_empty,
    )
    if fresh:
        run.commit([run.event("rows mapped", mapping=context.mapping.hash)])
    notes = run_pass(context, tally, job)
    rewritten = [run.event("rows mapped", mapping=context.mapping.hash)] * job.rewrite
    run.finish(rewritten, counts=totals(tally.checkpoint.counts))
    report = _report(context, "copy", tally)
    if outdated and not fresh and not options.overwrite:
        notes.append(
            "Some rows were written under an earlier mapping, and keep the columns that it gave "
            "them. `kvd1 copy --overwrite` writes them again."
        )
    report.notes += notes
    report.details["ddl"] = list(ddl)
    return report


def retry_rejects(context: Context) -> Report:
    """Copy only what the last copy rejected or could not match."""
    state = context.ledger.state()
    if state.live:
        raise GateError(
            "In a live migration the backfill retries rejects, and KV must still be the record.",
            "Fix the spec, deploy its wrapper, and run `kvd1 start` again.",
        )
    _refuse_if_live(context, state)
    last = state.move
    if last is None or last.checkpoint is None or last.command not in ("copy", "retry"):
        raise UsageError("There is no copy whose rejects could be retried.", "Run `kvd1 copy`.")
    if last.command == "copy" and not last.finished:
        raise GateError("The last copy has not finished.", "Run `kvd1 resume` first.")
    earlier = Checkpoint.load(last.checkpoint)
    if context.spec.to != "d1" or totals(earlier.counts)[Outcome.UNMATCHED] > MOST_FINDINGS:
        return copy(context, CopyOptions(**last.options))  # it writes only what is missing
    _ = context.layout
    run = context.claim("move", "retry", **last.options)
    run.require(state)
    tally = Tally(run, Checkpoint("retry", counts=earlier.counts), REPORTED)
    tally.begin(keep_findings=True)
    context.apply_ddl()
    repairs = CopyOptions(**last.options).repairs
    notes = run_pass(
        context, tally, Job("Retrying", True, RowWriter(context), repairs, only_findings=True)
    )
    run.finish(counts=totals(tally.checkpoint.counts))
    report = _report(context, "rejects", tally)
    report.notes += notes
    return report


def _refuse_if_live(context: Context, state: State) -> None:
    record = state.record
    if state.live:
        raise GateError(
            f'A live migration of "{context.spec.name}" is under way, and a copy would race it.',
            "`kvd1 status` says what to run next.",
        )
    if record and (record.mode == Mode.D1) == (context.spec.to == "d1"):
        source, target = ("KV", "D1") if context.spec.to == "d1" else ("D1", "KV")
        raise GateError(
            f"{target} is already the record here, so a copy from {source} would bring back "
            "old data.",
            "To move it the other way, change `to` in the spec.",
        )


def _has_older_rows(context: Context) -> bool:
    mapped = [e.detail["mapping"] for e in context.ledger.history() if e.event == "rows mapped"]
    return context.spec.to == "d1" and bool(mapped) and mapped[-1] != context.mapping.hash


def _report(context: Context, command: str, tally: Tally) -> Report:
    report = report_of(context, command, context.ledger, "move", tally.checkpoint.counts)
    counts = report.counts
    written = listed(counts, (Outcome.ADDED, Outcome.CHANGED, Outcome.UPDATED, Outcome.PRUNED))
    if not report.ok:
        report.summary = f"The copy is incomplete: {listed(counts, UNFINISHED)}."
    elif written:
        report.summary = f"The copy is complete: {written}."
    else:
        report.summary = f"Nothing to copy: the target already has {entries(counts[Outcome.SAME])}."
    report.next = remedy(report) or "`kvd1 verify` compares every entry."
    if report.ok and context.spec.to != "d1" and context.kv.remote:
        report.next = (
            "KV can take a minute to show writes; then `kvd1 verify` compares every entry."
        )
    return report


def remedy(report: Report) -> str:
    counts, steps = report.counts, []
    if counts[Outcome.REJECTED] or counts[Outcome.UNMATCHED]:
        steps.append(
            "`kvd1 rejects` lists what did not fit; fix the spec, then `kvd1 rejects --retry`."
        )
    flags = " --overwrite" * bool(counts[Outcome.DIFFERS]) + " --prune" * bool(
        counts[Outcome.EXTRA]
    )
    if report.differences:
        steps.append(f"`kvd1 copy{flags}` makes the target match the source.")
    return " ".join(steps)
