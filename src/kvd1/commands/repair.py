"""`repair`: puts back what is missing, and reconciles the stores, in any mode."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from enum import StrEnum, auto
from pathlib import Path

from kvd1.commands.conflicts import count_conflicts
from kvd1.commands.health import Health, health
from kvd1.commands.identity import Records, mismatches, read_records
from kvd1.commands.next_step import NextStep, OutOfTurnError, Resume, next_step
from kvd1.commands.problems import Kind, Problem, ProblemError
from kvd1.commands.recorded_plan import refresh_plan, store_plan
from kvd1.commands.upgrade import upgrade_and_claim
from kvd1.direction import Direction, Store
from kvd1.engine.engine import Engine
from kvd1.errors import GateError, UsageError
from kvd1.files import refuse_to_replace
from kvd1.outcomes import DIFFERENCES, Outcome
from kvd1.protocol import reconcile
from kvd1.protocol.install import install, lacking_objects
from kvd1.protocol.ladder import COURSES, should_be_equal, uses_the_tables
from kvd1.protocol.modes import Mode
from kvd1.protocol.refit import refit
from kvd1.protocol.relay import relay_all
from kvd1.protocol.sweep import take_mark
from kvd1.protocol.waits import Waits
from kvd1.protocol.walk import Walk
from kvd1.schema.tables import Tables
from kvd1.spec.model import Spec
from kvd1.state import findings, history, journal, record
from kvd1.state.ledger import Ledger
from kvd1.state.options import Lane, RemapOptions, RepairOptions, StartOptions
from kvd1.state.record import KvCopy
from kvd1.state.run import Run, forget_verify
from kvd1.state.scope import wave_suffix
from kvd1.stores.base import Statement
from kvd1.stores.dump import Dump, write_dump

_D1_WENT_BACK = {Kind.NO_RECORD, Kind.RECORD_BEHIND}
_REPAIRABLE = {*_D1_WENT_BACK, Kind.NO_COPY, Kind.MOVED_STORE}


class Fix(StrEnum):
    """The values are those of `fixed` in `repair --json`."""

    CONTROL_TABLES = auto()
    RECORD = auto()
    PLAN = auto()
    COLUMNS = auto()
    CASCADE = auto()
    TRIGGERS = auto()
    KV_COPY = auto()
    STRICT_MODE = auto()
    KEPT_D1 = auto()


@dataclass
class Work:
    fixes: list[Fix] = field(default_factory=list)
    resolved: int = 0  # conflicts
    export: Path | None = None
    refitted: int = 0


@dataclass(frozen=True)
class Repaired:
    work: Work
    health: Health  # afterwards
    next: NextStep


def repair(
    spec: Spec, tables: Tables, ledger: Ledger, engine: Engine, waits: Waits, options: RepairOptions
) -> Repaired:
    work, export = Work(), _export_path(spec, options, waits)
    readonly = [family.name for family in tables.mapping.table_families if family.readonly]
    if readonly and options.keep is Store.KV:
        raise UsageError(
            f"families.{readonly[0]} is `readonly`, so its tables cannot take KV's values.",
            "`kvd1 repair --keep d1` exports the values that it replaces.",
        )
    if ledger.restore_lost_tables():
        work.fixes.append(Fix.CONTROL_TABLES)
    state, copy = records = read_records(ledger, engine)
    kinds = _repairable_mismatches(records, tables, ledger)
    went_back = kinds & _D1_WENT_BACK
    if state.record or copy:
        if not kinds and isinstance(move := state.unfinished_move, StartOptions | RemapOptions):
            # The keys that it has not copied yet would look like conflicts.
            raise OutOfTurnError(f"The {move.command} has not finished.", Resume(move.command))
        if went_back:  # perhaps to before a remap added to the tables, even the user's own
            work.fixes += _add_what_is_missing(
                Tables(tables.database, tables.mapping, Direction.TO_D1), copy
            )
            tables.read_again()
        # With the claim, which gives the record an id and would so hide that it is behind.
        restoring = _restore_the_record(spec, tables, ledger, copy) if copy and went_back else []
        run = upgrade_and_claim(spec, tables, ledger, options, state, restoring)
        if restoring:
            work.fixes.append(Fix.RECORD)
        work.fixes += _reinstall(tables, run)
        if refresh_plan(spec, tables, run) or (state.record and state.record.needs_upgrade):
            work.fixes.append(Fix.PLAN)
        if {Fix.CONTROL_TABLES, Fix.COLUMNS} & set(work.fixes):
            _distrust_the_journal(run)
        found = record.read(ledger)
        walk = Walk(engine, run, waits, Mode(found.mode))
        if kinds or Fix.PLAN in work.fixes or (copy and copy.mode != found.mode):
            walk.unsettle()
            work.fixes.append(Fix.KV_COPY)
        if Fix.CASCADE in work.fixes:  # until a settle has passed, its deletes count as in flight
            walk.unsettle()
        if Mode(found.mode).is_strict:
            work.fixes.append(Fix.STRICT_MODE)
        walk.to_safety()
        _reconcile(spec, tables, run, engine, waits, options, export, work)
        if uses_the_tables(record.read(ledger)):
            work.refitted = refit(engine, run)
        walk.finish()
    tables.read_again()
    after = health(tables, ledger, engine)
    return Repaired(work, after, next_step(spec, tables.mapping, ledger, after.state))


def _export_path(spec: Spec, options: RepairOptions, waits: Waits) -> Path:
    wave = wave_suffix(spec.name)
    now = datetime.fromtimestamp(waits.clock.now(), UTC)
    path = Path(options.export or f"kvd1-repair-{now:%Y%m%d-%H%M%S}{wave}.json")
    if options.keep:
        refuse_to_replace(path)
    return path


def _repairable_mismatches(records: Records, tables: Tables, ledger: Ledger) -> set[Kind]:
    """Raises ProblemError for any other: only the user can correct the command or the spec."""
    (state, copy), fingerprint, to = records, tables.mapping.fingerprint, ledger.scope.to
    problems = list(mismatches(ledger, tables.mapping, records))
    kinds = {problem.kind for problem in problems}
    if copy and kinds & _D1_WENT_BACK:  # so the record says nothing about the spec
        if copy.to not in (None, to):
            raise ProblemError(Problem(Kind.OTHER_DIRECTION, to, copy.to or ""))
        # The first release's copy does not name its database. One without the tables is not it.
        if copy.d1 is None and tables.layout().lacking:
            raise GateError(
                f"D1 {tables.database.store.label} lacks the spec's tables, so it may be the wrong "
                "database.",
                "Check --env. If it is right, run `kvd1 schema --apply`, then `kvd1 repair`.",
            )
        if copy.mapping not in (None, fingerprint):
            raise GateError(
                f"D1 has lost the migration's mapping ({copy.mapping}), and the spec has another "
                f"({fingerprint}).",
                "Restore the spec and run `kvd1 repair`. Then make the edit again.",
            )
        return kinds
    for problem in problems:
        if problem.kind not in _REPAIRABLE:
            raise ProblemError(problem)
    found = state.record
    if found and uses_the_tables(found) and found.fingerprint != fingerprint:
        raise ProblemError(Problem(Kind.OTHER_MAPPING, fingerprint, found.fingerprint))
    return kinds


def _restore_the_record(
    spec: Spec, tables: Tables, ledger: Ledger, copy: KvCopy
) -> list[Statement]:
    """The wrappers follow the newer record, which is KV's. So D1 takes its mode."""
    name, scope, fingerprint = ledger.name, ledger.scope, tables.mapping.fingerprint
    writes = [
        record.activate(name, scope, fingerprint, copy.mode),
        record.identify(name, scope, new_id=ledger.clock.token()),
        *store_plan(spec, tables.mapping),
        record.catch_up(name, copy),
        record.complete_backfill(name, mark=0),  # so that any difference is a conflict
        forget_verify(name),
        history.add(name, "record restored from KV", mode=Mode(copy.mode).label),
    ]
    # A finished move to D1 is live again until `_reconcile` has seen what D1 lost.
    if copy.mode in (Mode.KV, COURSES[scope.to].origin):
        writes.append(record.deactivate(name))
    # An old journal would pass off KV's newer values as waiting to be overwritten.
    if copy.mode != Mode.CACHE:
        writes.append(journal.mark_all_clean(name))
    return writes


def _distrust_the_journal(run: Run) -> None:
    """D1 has lost values, so for a key that is dirty, KV's may be the better one."""
    if record.read(run.ledger).mode != Mode.CACHE:
        run.commit([journal.mark_all_clean(run.name)])


def _add_what_is_missing(tables: Tables, copy: KvCopy | None) -> list[Fix]:
    if copy is None or copy.mode == Mode.KV or not tables.layout().lacking:
        return []
    tables.add_missing()
    return [Fix.COLUMNS]


def _reinstall(tables: Tables, run: Run) -> list[Fix]:
    if not uses_the_tables(record.read(run.ledger)):
        return []
    fixes = [Fix.COLUMNS] if tables.layout().lacking else []
    tables.add_missing()
    layout = tables.layout()
    rebuilt = lacking_objects(record.read(run.ledger), tables, run.ledger)
    if rebuilt:
        run.commit([record.set_unguarded(run.name)])
    if any(layout.catalog.cascading_to(table).intersection(rebuilt) for table in layout.owners):
        # On D1, DROP TABLE cascades. The journal would pass those deletes off as intended.
        run.commit([journal.mark_all_clean(run.name)])
        fixes.append(Fix.CASCADE)
    if install(run, layout, refill=True):
        fixes.append(Fix.TRIGGERS)
    return fixes


def _reconcile(
    spec: Spec,
    tables: Tables,
    run: Run,
    engine: Engine,
    waits: Waits,
    options: RepairOptions,
    export: Path,
    work: Work,
) -> None:
    """It ends with a verify, from which the health check learns of any conflict that is left."""
    ledger, found, keep = run.ledger, record.read(run.ledger), options.keep
    mode = Mode(found.mode)
    is_finishing = mode == COURSES[spec.to].finish and mode is not Mode.CACHE
    if not should_be_equal(found):
        return

    def conflicts() -> list[str]:
        count_conflicts(spec, tables, run, engine, waits)
        return [finding.key for finding in findings.read(ledger, Lane.VERIFY, DIFFERENCES)]

    if is_finishing and (mode is Mode.KV or keep is Store.D1):  # nothing reads the other again
        if mode is Mode.D1:
            _refuse_to_keep_nothing(engine, run, Store.D1)
            work.fixes.append(Fix.KEPT_D1)
        run.commit([record.deactivate(run.name)])
        return
    mark = take_mark(ledger, waits) if keep is Store.KV else 0
    keys = conflicts()
    if mode is Mode.CACHE:  # if D1 has lost the kept answers, no relay knows that KV has these
        stale = findings.read(ledger, Lane.VERIFY, [Outcome.STALE])
        run.commit(journal.mark_waiting(run.name, [finding.key for finding in stale]))
    if keys and keep:
        _refuse_to_keep_nothing(engine, run, keep)
        loser = Direction.away_from(keep).target
        write_dump(export, reconcile.entries_in(loser, engine, keys))
        saved = sum(1 for _ in Dump(export, 0))  # nothing is replaced unless it reads back
        run.commit([history.add(run.name, "exported", file=str(export), entries=saved)])
        if keep is Store.KV:
            reconcile.keep_kv(engine, run, tables.layout(), mark, keys)
        else:
            _keep_d1(mode, run, engine, waits, keys)
        left = conflicts()
        work.export, work.resolved, keys = export, len(set(keys) - set(left)), left
    if is_finishing and not keys:
        run.commit([record.deactivate(run.name)])


def _refuse_to_keep_nothing(engine: Engine, run: Run, keep: Store) -> None:
    if family := engine.family_only_in(Direction.away_from(keep).target):
        run.finish([record.set_settled(run.name, True)], refused="the kept store is empty")
        raise ProblemError(Problem(Kind.KEEPS_NOTHING, keep, family.name))


def _keep_d1(mode: Mode, run: Run, engine: Engine, waits: Waits, keys: list[str]) -> None:
    if mode is Mode.CACHE:  # only the holder of the relay's lease may write KV
        run.commit(journal.mark_waiting(run.name, keys))
        relay_all(engine, run.ledger, waits)
    else:
        reconcile.keep_d1(engine, run, waits, keys)
    waits.for_pushes_to_show()
