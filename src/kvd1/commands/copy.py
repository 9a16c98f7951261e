"""`copy` and `rejects --retry`: the short path, for data that nothing is writing."""

from dataclasses import dataclass, replace

from kvd1.commands.exact_reads import refuse_slow_exact_reads
from kvd1.commands.identity import checked_state
from kvd1.commands.problems import Kind
from kvd1.commands.upgrade import upgrade_and_claim
from kvd1.direction import Direction
from kvd1.engine.engine import Engine
from kvd1.engine.job import Job, Rows
from kvd1.engine.saving import Unsaved
from kvd1.engine.summary import Summary, summarize
from kvd1.engine.tally import FINDINGS_OF_EACH_OUTCOME, continue_tally, open_tally
from kvd1.errors import GateError, UsageError
from kvd1.outcomes import Outcome
from kvd1.protocol.modes import Mode
from kvd1.schema.tables import Tables
from kvd1.spec.model import Spec
from kvd1.state import rows_mapping
from kvd1.state.checkpoint import Facts
from kvd1.state.current import State
from kvd1.state.ledger import Ledger
from kvd1.state.options import CopyOptions, Lane, RetryOptions


@dataclass(frozen=True)
class Copied:
    summary: Summary
    ddl: tuple[str, ...]
    has_older_rows: bool  # some rows are still as an earlier mapping wrote them
    kv_may_lag: bool  # KV was written, and may not show it yet


@dataclass(frozen=True)
class Retried:
    summary: Summary


def copy(
    spec: Spec, tables: Tables, ledger: Ledger, engine: Engine, options: CopyOptions
) -> Copied:
    state, fingerprint = _checked_state(spec, ledger, engine), tables.mapping.fingerprint
    _refuse_if_live(spec, state)
    tables.require_exact_reals()
    ddl = tables.ddl_to_run()  # a mistake in the spec shows here, before anything is written
    if not isinstance(state.unfinished_move, CopyOptions):
        refuse_slow_exact_reads(engine, spec.direction)
    run = upgrade_and_claim(spec, tables, ledger, options, state)
    tables.add_missing()
    if options.prune and not options.allow_empty and run.checkpoint is None:
        engine.refuse_to_empty_a_family(spec.direction)
    to_d1 = spec.direction is Direction.TO_D1
    outdated = to_d1 and state.has_rows_of_another_mapping(fingerprint)
    rewrite = outdated and options.overwrite

    def facts() -> Facts:
        return Facts(fresh=to_d1 and engine.d1_side().is_empty(), rewrite=rewrite)

    job = Job.copy(spec.direction, options)
    tally = open_tally(run, job, facts)
    fresh = tally.facts.fresh  # of the run that began the copy
    job = replace(job, rows=Rows.given(empty=fresh, rewrite=rewrite))
    if to_d1 and state.rows_mapping != fingerprint:
        note = rows_mapping.all_written_by if fresh else rows_mapping.about_to_write
        run.commit([note(run.name, fingerprint)])
    writer = engine.row_writer(job) if to_d1 else engine.key_writer(run.check, Unsaved.FLAGGED)
    coverage = engine.run(job, tally, writer.apply)
    rewritten = [rows_mapping.all_written_by(run.name, fingerprint)] if tally.facts.rewrite else []
    run.finish(rewritten, counts=tally.totals)
    return Copied(
        summarize(tables.mapping, ledger, Lane.MOVE, tally.checkpoint.counts, coverage.inexact),
        ddl,
        has_older_rows=outdated and not fresh and not rewrite,
        kv_may_lag=not to_d1 and engine.kv_is_remote,
    )


def retry_rejects(spec: Spec, tables: Tables, ledger: Ledger, engine: Engine) -> Copied | Retried:
    """Copies only what the last copy rejected or could not match."""
    state, fingerprint = _checked_state(spec, ledger, engine), tables.mapping.fingerprint
    _refuse_if_live(spec, state)
    last = state.move
    if not (last and last.checkpoint and isinstance(last.options, CopyOptions | RetryOptions)):
        raise UsageError("There is no copy whose rejects could be retried.", "Run `kvd1 copy`.")
    if isinstance(state.unfinished_move, CopyOptions):
        raise GateError("The last copy has not finished.", "Run `kvd1 resume` first.")
    flags = last.options.model_dump()
    if (
        spec.direction is Direction.TO_KV
        or last.counts[Outcome.UNMATCHED] > FINDINGS_OF_EACH_OUTCOME
    ):
        # The findings cannot say which keys to read. A whole copy writes only what is missing.
        # That copy's --overwrite and --prune did not name what the target has gained since.
        return copy(spec, tables, ledger, engine, CopyOptions(allow_empty=flags["allow_empty"]))
    tables.ddl_to_run()  # a mistake in the spec shows here, before anything is written
    options = RetryOptions(**flags)
    run, job = upgrade_and_claim(spec, tables, ledger, options, state), Job.retry(options)
    tally = continue_tally(run, job, last.checkpoint.counts)
    tables.add_missing()
    run.commit([rows_mapping.about_to_write(run.name, fingerprint)])
    coverage = engine.run(job, tally, engine.row_writer(job).apply)
    run.finish(counts=tally.totals)
    counts = tally.checkpoint.counts
    return Retried(summarize(tables.mapping, ledger, Lane.MOVE, counts, coverage.inexact))


def _checked_state(spec: Spec, ledger: Ledger, engine: Engine) -> State:
    """A copy to KV only reads the tables, so they may be another name's."""
    only_reads = spec.direction is Direction.TO_KV
    return checked_state(ledger, engine, allowed=[Kind.OTHER_OWNER] if only_reads else [])


def _refuse_if_live(spec: Spec, state: State) -> None:
    if state.live:
        raise GateError(
            f'A live migration of "{spec.name}" is under way, and a copy would race it.',
            "`kvd1 status` says what to run next.",
        )
    source, target = spec.direction.source, spec.direction.target
    if state.record and Mode(state.record.mode).store_of_record is target:
        raise GateError(
            f"{target} is already the record here, so a copy from {source} would bring back "
            "old data.",
            "To move it the other way, change `to` in the spec.",
        )
