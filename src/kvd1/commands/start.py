"""`start`: schema, dual writes, backfill and verify, while the old store still serves."""

from dataclasses import dataclass

from kvd1.commands.conflicts import may_hold_only_copies, refuse_conflicts
from kvd1.commands.exact_reads import refuse_slow_exact_reads
from kvd1.commands.identity import checked_state, require_same_mapping
from kvd1.commands.problems import Kind
from kvd1.commands.readiness import latest_verify
from kvd1.commands.recorded_plan import note_the_new_mapping, settle_the_plan, store_plan
from kvd1.commands.remap_checks import as_recorded
from kvd1.commands.rerouting import refuse_rerouting
from kvd1.commands.upgrade import require_upgradable, upgrade_and_claim
from kvd1.commands.verify import verify
from kvd1.direction import Direction, Store
from kvd1.engine.engine import Engine
from kvd1.engine.job import Job, Rows
from kvd1.engine.passes import EmptySourceError
from kvd1.engine.saving import Saving
from kvd1.engine.summary import Summary, summarize
from kvd1.engine.tally import open_tally
from kvd1.errors import GateError, UsageError
from kvd1.outcomes import DIFFERENCES, Outcome, how_many, in_words, totals
from kvd1.protocol.backfill import backfill
from kvd1.protocol.install import install, lacking_objects
from kvd1.protocol.ladder import COURSES, Course, mode_of
from kvd1.protocol.modes import Mode
from kvd1.protocol.unsafe_tables import check_tables
from kvd1.protocol.waits import Waits
from kvd1.protocol.walk import Walk
from kvd1.schema.tables import Tables
from kvd1.spec.model import Spec
from kvd1.state import answers, check_ins, misfits, record, rows_mapping
from kvd1.state.current import State
from kvd1.state.ledger import Ledger
from kvd1.state.options import Lane, StartOptions
from kvd1.state.record import ModeRecord
from kvd1.state.run import Run
from kvd1.state.scope import first_wave, previous_wave
from kvd1.stores.connect import is_sql_export

_ROUNDS = 3  # overlapping writes can leave the stores apart, which another backfill repairs
_FLAG_FOR = {Outcome.DIFFERS: "--overwrite", Outcome.EXTRA: "--prune"}


@dataclass(frozen=True)
class Started:
    course: Course
    summary: Summary  # of the verify
    bypassed: int = 0
    already: bool = False
    tables_existed: bool = False  # before the first start, so the application may write them by SQL


@dataclass(frozen=True)
class PastStart:
    mode: Mode


def start(
    spec: Spec, tables: Tables, ledger: Ledger, engine: Engine, waits: Waits, options: StartOptions
) -> Started | PastStart:
    if is_sql_export(spec.d1):
        raise UsageError(
            f"{spec.d1.file} is an export, which cannot keep a live migration's record.",
            "Use `kvd1 copy`, or name the database itself under [d1].",
        )
    # Before cutover the mapping and the timings may change, since the old store has everything.
    state = checked_state(ledger, engine, allowed=[Kind.SHORTER_TIMING])
    course, mapping = COURSES[spec.to], tables.mapping
    mode = mode_of(state, spec.to)
    if not course.is_before_cutover(mode):
        if state.record and (state.live or mode is Mode.D1):
            require_same_mapping(mapping, state.record)
        return PastStart(mode)
    to_d1 = spec.direction is Direction.TO_D1
    outdated = to_d1 and state.has_rows_of_another_mapping(mapping.fingerprint)
    live = state.live
    has_plan = live and live.plan_id == ledger.scope.plan_id
    settled = mode == course.start and live and live.settled and has_plan
    verified = latest_verify(mapping, state) if settled and not outdated else None
    if (
        verified
        and not how_many(totals(verified.counts), [*DIFFERENCES, Outcome.REJECTED])
        and live
        and _is_whole(live, tables, ledger)
    ):
        summary = summarize(mapping, ledger, Lane.VERIFY, verified.counts)
        return Started(course, summary, already=True)

    check_tables(tables.layout(), spec.to)
    tables.require_exact_reals()
    tables.require_may_alter()
    require_upgradable(spec, tables, ledger, state, begins=True)
    if not live and not isinstance(state.unfinished_move, StartOptions):
        refuse_slow_exact_reads(engine, spec.direction)
    may_replace = options.overwrite and options.prune
    earlier = as_recorded(spec, tables, ledger, engine, live) if live else None
    if live and live.fingerprint != mapping.fingerprint and not may_replace:
        refuse_rerouting(engine, live)
    if live and not options.allow_empty and not tables.layout().lacking:
        engine.refuse_to_empty_a_family(spec.direction)
    existed = not live and any(tables.catalog().table(name) for name in ledger.scope.tables)
    run = upgrade_and_claim(spec, tables, ledger, options, state)
    tables.add_missing()
    walk = Walk(engine, run, _covering_every_wave(spec, state, waits), mode)
    # A rollback that reached mode kv has stopped the journal, even if it died before its end.
    if live is None or (mode is Mode.KV and live.backfill_seq is not None):
        _check_stores(engine, run, spec.direction, options)
    elif earlier and not may_replace and may_hold_only_copies(live, earlier.tables, ledger):
        refuse_conflicts(*earlier, waits, walk, accepted=())
    if state.record and state.record.fingerprint != mapping.fingerprint and not to_d1:
        walk.announce(mapping.fingerprint)
    _activate(spec, tables, run, state)
    install(run, tables.layout(), refill=True)
    _bring_the_wrappers_along(spec, state, walk, waits)
    # Under another mapping, no journal explains why KV's entries differ.
    replaces = DIFFERENCES if live and live.fingerprint != mapping.fingerprint else options.repairs
    for _ in range(_ROUNDS):
        rewrite = to_d1 and (outdated or options.overwrite)
        job = Job.backfill(
            spec.direction, Rows.given(rewrite=rewrite), Saving.unless_flagged(options)
        )
        backfill(engine, run, waits, job, replaces)
        found = verify(spec, tables, ledger, engine, waits, allow_empty=False)
        if found.bypassed or not how_many(found.summary.counts, DIFFERENCES):
            break
    walk.finish()
    return Started(course, found.summary, found.bypassed, tables_existed=existed)


def _bring_the_wrappers_along(spec: Spec, before: State, walk: Walk, waits: Waits) -> None:
    """Afterwards each is in the start's mode, and follows this spec's plan."""
    run, mode = walk.run, COURSES[spec.to].start
    if earlier_wave := previous_wave(spec.name):
        walk.publish()  # first, so that a wrapper which hears of this wave can find it
        run.commit([record.set_has_next(earlier_wave)])
        walk.publish(earlier_wave)
        waits.before_writing_a_key_again()
    is_new_plan = before.record and before.record.plan_id != run.ledger.scope.plan_id
    if walk.mode == mode and (is_new_plan or earlier_wave):  # otherwise the step's settle does this
        settle_the_plan(spec, walk)
    walk.to(mode)
    walk.publish_once()
    run.commit([record.set_timing(spec.name, spec.timing)])


def _covering_every_wave(spec: Spec, state: State, waits: Waits) -> Waits:
    """A wrapper goes by the recorded timings until it hears of the new plan, or of this wave."""
    for found in filter(None, (state.record, *state.other_records)):
        if first_wave(found.name) == first_wave(spec.name):
            waits = waits.covering(found.timing)
    return waits


def _is_whole(live: ModeRecord, tables: Tables, ledger: Ledger) -> bool:
    """Whether running `start` again could neither put back a trigger nor refit a misfit."""
    lacking = tables.layout().lacking or lacking_objects(live, tables, ledger)
    return not (
        lacking or (tables.direction is Direction.TO_D1 and misfits.count_unexpired(ledger))
    )


def _check_stores(engine: Engine, run: Run, direction: Direction, options: StartOptions) -> None:
    """Dual writes and the backfill make the target equal to the source, whatever it held."""
    is_empty = {
        Store.D1: engine.d1_side().is_empty(),
        Store.KV: not engine.kv_side().has_entries(of_queries=direction is Direction.TO_KV),
    }
    if engine.mapping.table_families and is_empty[direction.source] and not options.allow_empty:
        run.finish(refused="the source is empty")
        raise EmptySourceError(engine.label(direction.source))
    if options.prune and not options.allow_empty:
        try:
            engine.refuse_to_empty_a_family(direction)
        except EmptySourceError:
            run.finish(refused="a family is empty in the source")
            raise
    forbidden = [outcome for outcome in _FLAG_FOR if outcome not in options.repairs]
    if is_empty[direction.target] or not forbidden:
        return
    job = Job.target_check(direction)
    tally = open_tally(run, job)
    engine.run(job, tally)
    if at_risk := [outcome for outcome in forbidden if tally.totals[outcome]]:
        run.finish(refused="the target holds other data")
        needed = {*at_risk, *options.repairs}
        flags = " ".join(flag for outcome, flag in _FLAG_FOR.items() if outcome in needed)
        raise GateError(
            "The target already holds entries that a live migration would replace or delete: "
            f"{in_words(tally.totals, at_risk)}.",
            f"`kvd1 plan` shows them. If the source is right, run `kvd1 start {flags}`.",
        )


def _activate(spec: Spec, tables: Tables, run: Run, state: State) -> None:
    """Creates or updates the mode record, without changing the mode."""
    name, mapping, before = spec.name, tables.mapping, state.record
    # Until the plan has settled, a wrapper may go by the timings that it had.
    timing = spec.timing.covering(before.timing if before else None)
    scope = run.ledger.scope._replace(timing=timing)
    writes = [
        record.activate(name, scope, mapping.fingerprint, COURSES[spec.to].origin),
        record.identify(name, run.ledger.scope, new_id=run.ledger.clock.token()),
        *store_plan(spec, mapping),
    ]
    if before and before.fingerprint != mapping.fingerprint:
        writes.append(note_the_new_mapping(name, mapping, before))
    if spec.direction is Direction.TO_D1:
        writes.append(rows_mapping.about_to_write(name, mapping.fingerprint))
    if not state.live:
        run.record_bookmark("the start")
        writes += [check_ins.forget_all(name), answers.forget_all(name)]
    run.commit(writes)
