"""`start`: makes the record live, and converges: schema, dual writes, backfill and verify."""

from kvd1.converge.claims import claim_run, require_current_wrappers
from kvd1.converge.gap import IDENTITY, Premise
from kvd1.converge.gaps import gaps, require
from kvd1.converge.goal import Goal
from kvd1.converge.next_step import SEE_STATUS
from kvd1.converge.rerouting import refuse_rerouting
from kvd1.converge.steps import converge
from kvd1.converge.wave import Wave
from kvd1.converge.wave_results import with_those_waiting
from kvd1.converge.waves import current
from kvd1.direction import Direction
from kvd1.engine.analysis.exact_reads import refuse_slow_exact_reads
from kvd1.engine.summary import Summary, summarize
from kvd1.errors import UsageError
from kvd1.mapping.model.selects import refuse_to_move_live
from kvd1.outcomes import DIFFERENCES, EQUAL, LEFT_BEHIND, Outcome, how_many, in_words, totals
from kvd1.protocol.unsafe_tables import check_tables
from kvd1.render.passes import CHANGES_COUNT, FIND_THE_CAUSE, notes_on_traffic, report_of
from kvd1.render.results import Report
from kvd1.session import Session
from kvd1.spec.questions import refuse_open_questions
from kvd1.state import check_ins, misfits, trust
from kvd1.state.checkpoint import Checkpoint
from kvd1.state.current import RunRecord
from kvd1.state.options import Lane, WriteOptions
from kvd1.stores.connect import is_sql_export
from kvd1.words import counted


class StartOptions(WriteOptions):
    command = "start"


def start(session: Session, options: StartOptions) -> Report:
    refuse_open_questions(session.whole.spec)
    refuse_to_move_live(session.whole.spec)
    if is_sql_export(d1 := session.whole.spec.d1):
        raise UsageError(
            f"{d1.file} is an export, which cannot keep a live migration's record.",
            "Use `kvd1 copy`, or name the database itself under [d1].",
        )
    waves = session.waves()
    wave = current(waves)
    # Before cutover the mapping and the timings may change, since the old store has everything.
    require(waves, IDENTITY - {Premise.TIMING})
    is_past = not wave.course.is_before_cutover(wave.mode)
    require([other for other in waves if other is not wave or is_past], [Premise.MAPPING])
    if is_past:
        report = Report("start", f"Already started: the migration is in mode {wave.mode.label}.")
        report.next = SEE_STATUS
    elif verified := _verify_of_a_whole_start(wave):
        summary = summarize(wave.mapping, wave.ledger, Lane.VERIFY, verified.counts)
        report = _started("Already started", wave, summary)
    else:
        report = _begin(wave, options)
    return with_those_waiting(report, waves, [wave])


def resume(session: Session, run: RunRecord) -> Report:
    return start(session, run.options_as(StartOptions))


def _verify_of_a_whole_start(wave: Wave) -> Checkpoint | None:
    """Gives the verify with which an earlier start ended, if another would have nothing to do."""
    live, fingerprint = wave.state.live, wave.mapping.fingerprint
    verified = trust.verify_that_counts(wave.state, fingerprint)
    if not (live and verified and live.settled and wave.mode is wave.course.start):
        return None
    has_work = (
        live.plan_id != wave.ledger.scope.plan_id
        or how_many(totals(verified.counts), [*DIFFERENCES, Outcome.REJECTED])
        or gaps([wave], [Premise.TABLES])
    )
    if wave.spec.direction is Direction.TO_D1 and not has_work:
        has_outdated_rows = wave.state.has_rows_of_another_mapping(fingerprint)
        has_work = has_outdated_rows or misfits.count_unexpired(wave.ledger)
    return None if has_work else verified


def _begin(wave: Wave, options: StartOptions) -> Report:
    tables, engine, live = wave.tables, wave.engine, wave.state.live
    check_tables(tables.layout(), wave.spec.to)
    tables.require_exact_reals()
    tables.require_may_alter()
    wrappers = check_ins.read_all(wave.ledger)
    require_current_wrappers(wave, wrappers, begins=True)
    if not live and wave.state.unfinished_command != "start":
        refuse_slow_exact_reads(engine, wave.spec.direction)
    if live and not wave.has_the_recorded_mapping and not (options.overwrite and options.prune):
        refuse_rerouting(engine, live)
    if live and not options.allow_empty and tables.are_complete():
        engine.refuse_to_empty_a_family(wave.spec.direction)
    had_tables = not live and any(map(tables.catalog().table, wave.ledger.scope.tables))

    goal = Goal(begins=options, wrappers=wrappers)
    verified = converge(wave, claim_run(wave, options), goal).verification
    assert verified
    report = _started("Started", wave, verified.summary)
    report.notes += notes_on_traffic(report.counts, verified.bypassed)
    report.notes += [CHANGES_COUNT] if had_tables else []
    return report


def _started(verb: str, wave: Wave, summary: Summary) -> Report:
    report = report_of("start", summary)
    report.details["mode"], counts = wave.course.start.label, report.counts
    if report.differences:
        report.summary = f"{verb}, but the stores differ: {in_words(counts, DIFFERENCES)}."
        report.next = FIND_THE_CAUSE
        return report
    equal = counted(how_many(counts, EQUAL), "entry")
    report.summary = f"{verb}: {equal} verified, and {wave.course.origin.reads} still serves."
    report.next = "`kvd1 cutover --dry-run` lists the checks, and `kvd1 cutover` moves the reads."
    if left := in_words(counts, LEFT_BEHIND):
        report.summary += f" These did not fit the other store: {left}."
        report.next = (
            "`kvd1 rejects` lists them. Fix the spec or the data and run `kvd1 start` again, "
            "or see `kvd1 cutover --dry-run`."
        )
    return report
