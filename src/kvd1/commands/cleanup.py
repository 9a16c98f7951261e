"""`cleanup`: removes the bookkeeping that nothing needs, and on request the old data."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from kvd1.commands.identity import checked_state, with_an_unfinished_run
from kvd1.commands.next_step import OutOfTurnError, next_step
from kvd1.commands.problems import Kind
from kvd1.commands.upgrade import upgrade_and_claim
from kvd1.direction import Direction
from kvd1.engine.engine import Engine
from kvd1.engine.pairs import Pair, batches, by_table_family, pack_keys
from kvd1.entry import Entry, kv_refusal
from kvd1.errors import GateError, UsageError
from kvd1.mapping.compiled import Mapping
from kvd1.protocol.install import install, needed, uninstall
from kvd1.protocol.ladder import COURSES
from kvd1.protocol.modes import Mode
from kvd1.schema.tables import Tables
from kvd1.spec.model import Spec
from kvd1.state import misfits
from kvd1.state.current import State
from kvd1.state.erase import erase_bookkeeping
from kvd1.state.ledger import Ledger
from kvd1.state.options import CleanupOptions
from kvd1.state.run import Run
from kvd1.stores.base import Statement
from kvd1.stores.dump import Dump, write_dump


@dataclass(frozen=True)
class CleanedUp:
    erased: bool  # False if there was nothing to remove
    has_record: bool
    misfits: int = 0
    export: Path | None = None
    deleted: int = 0


def cleanup(
    spec: Spec, tables: Tables, ledger: Ledger, engine: Engine, export: Path | None
) -> CleanedUp:
    """With `export`, the old store's entries are written there and then deleted."""
    state = checked_state(
        ledger, engine, allowed=[Kind.OTHER_RUN, Kind.OTHER_OWNER, Kind.OWNED_KEYS]
    )
    if state.live or _can_be_resumed(ledger, state):
        raise OutOfTurnError(
            "The migration is not finished, so its bookkeeping is in use.",
            next_step(spec, tables.mapping, ledger, state),
        )
    has_record, held_raw = state.record is not None, misfits.count_unexpired(ledger)
    if export:
        _check_deletable(spec, tables, state, export)
    elif state.move is None and state.verify is None:
        checked_state(ledger, engine)  # is the name mistyped?
        return CleanedUp(erased=False, has_record=has_record, misfits=held_raw)
    options = CleanupOptions(export=str(export) if export else None)
    run = upgrade_and_claim(spec, tables, ledger, options, state)
    if _serves_these_tables(state, tables):
        install(run, tables.layout())
    else:
        uninstall(run, keep=needed(state.record, ledger))
    deleted = _delete_old(spec, tables, engine, run, export) if export else 0
    erase_bookkeeping(run)
    return CleanedUp(
        erased=True, has_record=has_record, misfits=held_raw, export=export, deleted=deleted
    )


def _serves_these_tables(state: State, tables: Tables) -> bool:
    """Whether a move to D1 has finished, and the spec and the tables are still those of it."""
    found = state.record
    if found is None or (found.to, found.mode) != ("d1", Mode.D1):
        return False
    return found.fingerprint == tables.mapping.fingerprint and not tables.layout().lacking


def _can_be_resumed(ledger: Ledger, state: State) -> bool:
    """A move that was made for another namespace or direction cannot, so it is abandoned."""
    if isinstance(state.unfinished_move, CleanupOptions | None):
        return False
    return not any(with_an_unfinished_run(ledger.scope, state))


def _check_deletable(spec: Spec, tables: Tables, state: State, export: Path) -> None:
    record = state.record
    if record is None or record.mode != COURSES[spec.to].finish or record.to != spec.to:
        raise GateError(
            "Only a finished live migration proves that the old store is no longer used.",
            "Leave out --delete-old.",
        )
    if record.fingerprint != tables.mapping.fingerprint:
        raise GateError(
            "The spec's mapping is not the one that moved the data.", "Restore the spec."
        )
    if export.exists():
        raise UsageError(
            f"{export} already exists, and may be the only copy of deleted data.",
            "Name a new file.",
        )
    for family in tables.mapping.table_families if spec.direction is Direction.TO_KV else ():
        if tables.layout().holds_more(family):
            raise GateError(
                f'Table "{family.root.table}" has columns or dependents that the export would not '
                "hold.",
                "Leave out --delete-old, and delete those rows yourself.",
            )


def _delete_old(spec: Spec, tables: Tables, engine: Engine, run: Run, export: Path) -> int:
    mapping, from_kv = tables.mapping, spec.direction is Direction.TO_D1
    if from_kv:
        write_dump(export, _old_keys(engine, run.ledger))
    else:
        write_dump(export, _old_rows(engine, tables))
        run.record_bookmark("deleting the old rows")
    # Only what can be read back from the file is deleted.
    saved = (Pair(entry.key, *mapping.route(entry.key)) for entry in Dump(export, 0))
    deleted = 0
    for batch in batches(saved):
        if from_kv:
            engine.key_writer(run.check).write(dict.fromkeys(pair.key for pair in batch))
        else:
            run.commit(_row_deletes(mapping, batch))
        deleted += len(batch)
        run.ledger.observer.progress("Deleting the old data", deleted, None)
    return deleted


def _old_keys(engine: Engine, ledger: Ledger) -> Iterator[Entry]:
    side = engine.kv_side(exact=True)
    for pair in side.scan(None, "", wanted=lambda _: True, remember=False):
        if pair.kv and not pair.kv.expired(ledger.clock.now()):
            yield pair.kv


def _old_rows(engine: Engine, tables: Tables) -> Iterator[Entry]:
    """Only those that KV could take: the others have no second copy."""
    side, dependents_first = engine.d1_side(), reversed(tables.layout().load_order)
    rows = chain.from_iterable(side.scan(family, None, sized=True) for family in dependents_first)
    for batch in batches(pair for pair in rows if pair.key_problem is None):
        for pair in side.look_up(batch, lambda _: True):
            if pair.d1 and not pair.misfit and not kv_refusal(pair.d1):
                yield pair.d1


def _row_deletes(mapping: Mapping, batch: list[Pair]) -> list[Statement]:
    return [
        Statement(text, (pack_keys(members),))
        for family, members in by_table_family(enumerate(batch))
        for text in mapping.statements[family.name].delete
    ]
