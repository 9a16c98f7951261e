"""The health check. `status`, `doctor` and `repair` ask all of it, and a gate a part of it."""

from collections.abc import Iterator
from typing import NamedTuple

from kvd1.commands.identity import Records, mismatches, read_records
from kvd1.commands.problems import Kind, Problem, ProblemError
from kvd1.commands.shadow_results import open_mismatches
from kvd1.engine.engine import Engine
from kvd1.errors import StoreError, UsageError
from kvd1.protocol import relay
from kvd1.protocol.install import lacking_objects
from kvd1.protocol.ladder import uses_the_tables
from kvd1.protocol.modes import Mode
from kvd1.schema.tables import Tables
from kvd1.state import misfits
from kvd1.state.current import State, read_state
from kvd1.state.ledger import Ledger
from kvd1.state.options import CopyOptions, RemapOptions, RepairOptions, StartOptions
from kvd1.state.record import ModeRecord
from kvd1.words import counted

MAX_LAG_SECONDS = 300  # a relay in a cron trigger has missed several turns


class Health(NamedTuple):
    state: State
    problems: list[Problem]  # the gravest first


def health(
    tables: Tables, ledger: Ledger, engine: Engine, max_lag: float = MAX_LAG_SECONDS
) -> Health:
    """It only looks. It does not compare the entries, but reports what the last verify found."""
    try:
        records = read_records(ledger, engine)
    except StoreError as error:
        return Health(read_state(ledger), [Problem(Kind.KV_UNREADABLE, error.message)])
    state = records.state
    found = list(mismatches(ledger, tables.mapping, records))
    if isinstance(state.last_move, CopyOptions) and ledger.scope.to != "d1":  # it only reads
        found = [problem for problem in found if problem.kind is not Kind.OTHER_OWNER]
    if state.record and not found:
        found += _in_the_mode(state.record, records)
        if isinstance(state.unfinished_move, RemapOptions):
            found.append(Problem(Kind.UNFINISHED_REMAP))
        elif _needs_the_tables(state, state.record):
            found += _in_the_tables(state.record, tables, ledger)
        if not found:
            found += _in_the_plan(state, state.record, ledger)
        found += _in_the_entries(state, tables, ledger, max_lag)
    return Health(state, found)


def _needs_the_tables(state: State, record: ModeRecord) -> bool:
    """A `start` may still install its triggers, and a demotion in mode kv has left the tables."""
    is_abandoned = record.to == "kv" and record.mode == Mode.KV
    return not (isinstance(state.unfinished_move, StartOptions) or is_abandoned)


def require_sound_tables(record: ModeRecord, tables: Tables, ledger: Ledger) -> None:
    """Without its triggers, a gate would neither see plain SQL's writes nor stop them."""
    for problem in _in_the_tables(record, tables, ledger):
        raise ProblemError(problem)


def _in_the_mode(record: ModeRecord, records: Records) -> Iterator[Problem]:
    mode, (state, copy) = Mode(record.mode), records
    if mode.is_strict:
        yield Problem(Kind.STRICT_MODE, mode.label)
    elif copy and copy.mode != mode and (record.settled or Mode(copy.mode).is_strict):
        yield Problem(Kind.COPY_BEHIND, Mode(copy.mode).label, mode.label)
    if isinstance(state.unfinished_move, RepairOptions):
        yield Problem(Kind.UNFINISHED_REPAIR)


def _in_the_tables(record: ModeRecord, tables: Tables, ledger: Ledger) -> Iterator[Problem]:
    if not uses_the_tables(record):
        return
    if record.fingerprint != tables.mapping.fingerprint:
        if record.active or record.to == ledger.scope.to:
            yield Problem(Kind.OTHER_MAPPING, tables.mapping.fingerprint, record.fingerprint)
        return
    try:
        layout = tables.layout()
    except UsageError as error:
        yield Problem(Kind.UNSUITED_TABLES, error.message, error.hint)
        return
    if layout.lacking:
        yield Problem(Kind.MISSING_COLUMNS)
    elif lacking := lacking_objects(record, tables, ledger):
        yield Problem(Kind.MISSING_TRIGGERS, ", ".join(lacking))


def _in_the_plan(state: State, record: ModeRecord, ledger: Ledger) -> Iterator[Problem]:
    in_use = record.to == ledger.scope.to and record.mode != Mode.KV
    if in_use and not state.unfinished_move:
        # A record that a wrapper made has no id, and knows nothing of `timing.local`.
        if record.id and not record.needs_upgrade and record.plan_id != ledger.scope.plan_id:
            yield Problem(Kind.OTHER_SETTINGS)
        elif state.has_rows_of_another_mapping(record.fingerprint):
            yield Problem(Kind.OUTDATED_ROWS)


def _in_the_entries(
    state: State, tables: Tables, ledger: Ledger, max_lag: float
) -> Iterator[Problem]:
    if state.live and state.live.conflicts:
        yield Problem(Kind.CONFLICTS, counted(state.live.conflicts, "key"))
    if state.live and state.live.mode == Mode.CACHE:
        backlog = relay.backlog(tables.mapping, ledger, Mode.CACHE)
        if backlog.lag_seconds > max_lag:
            yield Problem(Kind.RELAY_LAG, f"{backlog.lag_seconds:,.0f}", f"{max_lag:,g}")
        if backlog.stuck:
            yield Problem(Kind.STUCK_KEYS, counted(backlog.stuck, "key"))
    if keys := open_mismatches(ledger, state):
        yield Problem(Kind.SHADOW_MISMATCH, counted(keys, "key"))
    verified = state.verify and state.verify.checkpoint
    if not state.live and verified and verified.facts.written_since_finish:
        yield Problem(
            Kind.WRITTEN_SINCE_FINISH, counted(verified.facts.written_since_finish, "key")
        )
    in_use = state.live or (state.record and state.record.mode == Mode.D1)
    if held_raw := misfits.count_unexpired(ledger) if in_use else 0:
        yield Problem(Kind.MISFITS, counted(held_raw, "entry"))
