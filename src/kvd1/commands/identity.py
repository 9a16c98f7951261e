"""Checks that a command is pointed at the stores, and the move, that the records were made for.

Every command that writes begins with `checked_state`, and its claim fails if the record has
changed since.
"""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from kvd1.commands.problems import Kind, Problem, ProblemError
from kvd1.engine.engine import Engine
from kvd1.mapping.compiled import Mapping
from kvd1.outcomes import Outcome
from kvd1.protocol.kv_copy import read_copy
from kvd1.protocol.ladder import COURSES
from kvd1.protocol.modes import Mode
from kvd1.state.current import State, read_state
from kvd1.state.ledger import Ledger
from kvd1.state.record import KvCopy, ModeRecord
from kvd1.state.scope import Scope

_NOT_MOVED = (Outcome.KEPT, Outcome.UNMATCHED)


class Records(NamedTuple):
    state: State
    copy: KvCopy | None


def read_records(ledger: Ledger, engine: Engine) -> Records:
    """KV is read first, so that its copy is ahead of the record only if D1 has gone back."""
    copy = read_copy(engine, ledger.name)
    return Records(read_state(ledger), copy)


def checked_state(ledger: Ledger, engine: Engine, allowed: Collection[Kind] = ()) -> State:
    """Raises ProblemError for any mismatch that is not `allowed`."""
    records = read_records(ledger, engine)
    for problem in mismatches(ledger, engine.mapping, records):
        if problem.kind not in allowed:
            raise ProblemError(problem)
    return records.state


def require_same_mapping(mapping: Mapping, record: ModeRecord) -> None:
    if record.fingerprint != mapping.fingerprint:
        raise ProblemError(Problem(Kind.OTHER_MAPPING, mapping.fingerprint, record.fingerprint))


def mismatches(ledger: Ledger, mapping: Mapping, records: Records) -> Iterator[Problem]:
    """The gravest comes first."""
    (state, copy), scope = records, ledger.scope
    if copy and copy.ejected:
        yield Problem(Kind.EJECTED)
        return
    if ledger.lost_tables:
        yield Problem(Kind.LOST_TABLES, ", ".join(ledger.lost_tables))
        return
    if problem := _between_the_stores(scope, state.record, copy):
        yield problem
    if state.record:
        yield from _with_the_spec(scope, state.record)
    else:
        for other in state.other_records:
            if _would_displace(scope, mapping.fingerprint, other):
                yield Problem(Kind.OTHER_OWNER, expected=other.name)
            if _would_write_its_keys(scope, mapping, other):
                yield Problem(Kind.OWNED_KEYS, expected=other.name)
    run = state.unfinished
    # One that has handled no entry binds only `resume`: it may have failed on the wrong store.
    if run and any(n for outcome, n in run.counts.items() if outcome not in _NOT_MOVED):
        yield from with_an_unfinished_run(scope, state)


def _between_the_stores(
    scope: Scope, ours: ModeRecord | None, copy: KvCopy | None
) -> Problem | None:
    if ours is None or (copy and copy.id and not ours.id):
        return _d1_went_back(Kind.RECORD_BEHIND if ours else Kind.NO_RECORD, scope, copy)
    if not ours.id:
        return _in_a_record_with_no_id(ours, copy)
    same_namespace = scope.stores.kv == ours.stores.kv
    if copy is None or copy.id != ours.id:
        if not same_namespace:
            return Problem(Kind.WRONG_NAMESPACE, expected=ours.stores.kv)
        if copy and copy.id:
            return _d1_went_back(Kind.RECORD_BEHIND, scope, copy)
        return Problem(Kind.NO_COPY) if ours.published else None
    if copy.epoch > ours.epoch:
        return _d1_went_back(Kind.RECORD_BEHIND, scope, copy)
    for found, expected in zip(scope.stores, ours.stores, strict=True):
        if found != expected:
            return Problem(Kind.MOVED_STORE, found, expected)
    return None


def _d1_went_back(kind: Kind, scope: Scope, copy: KvCopy | None) -> Problem | None:
    """Unless this is another database than the one that KV's copy came from."""
    if copy is None:
        return None
    if copy.d1 not in (None, scope.stores.d1):
        return Problem(Kind.WRONG_DATABASE, expected=copy.d1 or "")
    return Problem(kind, found=Mode(copy.mode).label)


def _in_a_record_with_no_id(ours: ModeRecord, copy: KvCopy | None) -> Problem | None:
    """Compares the modes, which alone can agree. The first release never published the origin."""
    if copy is None:
        unpublished = ours.mode == COURSES[ours.to].origin or (
            not ours.settled and ours.mode == COURSES[ours.to].start
        )
        return None if unpublished else Problem(Kind.NO_COPY)
    if abs(copy.mode - ours.mode) > (0 if ours.settled else 1):
        return Problem(Kind.RECORD_BEHIND, found=Mode(copy.mode).label)
    return None


def _with_the_spec(scope: Scope, ours: ModeRecord) -> Iterator[Problem]:
    if ours.to != scope.to and ours.active:
        yield Problem(Kind.OTHER_DIRECTION, scope.to, ours.to)
    elif ours.to != scope.to and ours.mode != COURSES[scope.to].origin:
        yield Problem(Kind.NOTHING_TO_MOVE, scope.to, ours.to)
    # A running wrapper may still have the longer ones, and would outlast the CLI's waits.
    for name, recorded in ours.timing.model_dump().items() if ours.active else ():
        if (given := getattr(scope.timing, name)) < recorded:
            yield Problem(Kind.SHORTER_TIMING, f"{name} = {given:g}", f"{name} = {recorded:g}")


def _would_displace(scope: Scope, fingerprint: str, other: ModeRecord) -> bool:
    """Whether this spec would write tables, or take over keys, that another name still serves."""
    same_mapping = other.fingerprint == fingerprint
    in_use = other.active or other.mode != Mode.KV
    if not (in_use and (same_mapping or set(other.tables) & set(scope.tables))):
        return False
    # A cache leaves D1 as the record, so it can stand beside another name.
    return scope.to != "cache" or (other.active and same_mapping)


def _would_write_its_keys(scope: Scope, mapping: Mapping, other: ModeRecord) -> bool:
    """Whether this spec would write D1's values over keys that another name keeps in KV."""
    same_namespace = bool(other.id) and other.stores.kv == scope.stores.kv
    in_use = other.active or other.mode == Mode.KV
    theirs = {f["pattern"] for f in other.outline["families"] if f["kind"] != "keep"}
    ours = {f.key.pattern for f in (*mapping.table_families, *mapping.query_families)}
    same_keys = other.fingerprint == mapping.fingerprint or bool(ours & theirs)
    return scope.to != "d1" and same_namespace and same_keys and in_use


def with_an_unfinished_run(scope: Scope, state: State) -> Iterator[Problem]:
    """A live run is covered by the record. Any other has only its own row to say what it is for."""
    run = state.unfinished
    if run is None or run.to is None or state.live:
        return
    if run.to != scope.to:
        yield Problem(Kind.OTHER_RUN, f'to = "{scope.to}"', f'to = "{run.to}"')
    elif run.kv != scope.stores.kv:
        yield Problem(Kind.OTHER_RUN, f"KV {scope.stores.kv}", f"KV {run.kv}")
