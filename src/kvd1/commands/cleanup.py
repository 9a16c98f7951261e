"""`cleanup`: removes the bookkeeping that nothing needs, and on request the old data.

It keeps the mode record in both stores, the misfits and every control table, because a deployed
wrapper names them: without the record it would serve from the old store again.
"""

import dataclasses
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from kvd1.commands.status import next_step, unfinished
from kvd1.context import Context
from kvd1.engine.d1_side import D1Side
from kvd1.engine.item import Item, batches, by_family
from kvd1.engine.key_writer import KeyWriter
from kvd1.engine.kv_side import KVSide
from kvd1.entry import Entry, kv_refusal, to_json
from kvd1.errors import GateError, UsageError
from kvd1.protocol.install import uninstall
from kvd1.protocol.ladder import ROUTES, Mode, mode_of
from kvd1.protocol.walk import record_bookmark
from kvd1.results import Result, entries
from kvd1.schema.catalog import SchemaObject
from kvd1.state.run import Run
from kvd1.stores.base import Statement
from kvd1.stores.dump import read_dump, write_dump

_TABLES = ("journal", "findings", "history", "wrappers", "answers")
_DELETE_ROWS = 20_000  # at a time, so that no statement nears D1's 30 s


def cleanup(context: Context, export: Path | None = None) -> Result:
    """With `export`, the old store's entries are written there and then deleted."""
    state = context.ledger.state()
    run_left = unfinished(state)
    if state.live or (run_left and run_left.command not in ("cleanup", "verify")):
        raise GateError(
            "The migration is not finished, so its bookkeeping is in use.",
            next_step(context, state),
        )
    if export:
        _check_deletable(context, export)
    result = Result("cleanup", "Nothing to clean up.", "Nothing: the migration is over.")
    if not export and state.move is None and state.verify is None:
        return result
    mode = mode_of(state, context.spec.to)
    run = context.claim("move", "cleanup")
    run.require(state)
    # The wrapper restores the misfit triggers with its next misfit; a foreign key's trigger cannot.
    linked = context.ledger.number("linked", "modes")
    has_misfits = linked or context.ledger.number("count(*)", "misfits")

    def needed(item: SchemaObject) -> bool:
        unused = "/journal_" in item.name or ("/misfit_" in item.name and not has_misfits)
        return mode is Mode.D1 and not unused

    uninstall(context, run, needed)
    result.summary = "Removed the journal, its triggers, the checkpoints and the history."
    if export:
        deleted = _delete_old(context, run, export)
        result.summary += (
            f" Exported {entries(deleted)} to {export}, and deleted them from the old store."
        )
        result.details = {"deleted": deleted, "export": str(export)}
    mine = context.sql.mine
    for table in _TABLES:
        column = {"history": "id", "wrappers": "mapping"}.get(table, "key")
        some = f"SELECT {column} FROM _kvd1_{table} WHERE {mine} LIMIT {_DELETE_ROWS}"
        delete = Statement(f"DELETE FROM _kvd1_{table} WHERE {mine} AND {column} IN ({some})")
        left = Statement(f"SELECT 1 FROM _kvd1_{table} WHERE {mine} LIMIT 1")
        while run.commit([delete], [left])[0]:
            pass
    context.database.batch(
        [
            Statement(
                f"DELETE FROM _kvd1_runs WHERE {mine} AND (lane != 'move' OR command = 'cleanup')"
            )
        ]
    )
    if state.record:
        result.notes.append("The mode record and any misfits stay, so the wrapper is fit to keep.")
    return result


def _check_deletable(context: Context, export: Path) -> None:
    record = context.ledger.state().record
    if (
        record is None
        or record.mode != ROUTES[context.spec.to].finish
        or record.target != context.spec.to
    ):
        raise GateError(
            "Only a finished live migration proves that the old store is no longer used.",
            "Leave out --delete-old.",
        )
    if record.mapping != context.mapping.hash:
        raise GateError(
            "The spec's mapping is not the one that moved the data.", "Restore the spec."
        )
    if export.exists():
        raise UsageError(
            f"{export} already exists, and may be the only copy of deleted data.",
            "Name a new file.",
        )
    for family in context.mapping.mapped if context.spec.to == "kv" else ():
        if context.layout.holds_more(family):
            raise GateError(
                f'Table "{family.table}" has columns or dependents that the export would not hold.',
                "Leave out --delete-old, and delete those rows yourself.",
            )


def _delete_old(context: Context, run: Run, export: Path) -> int:
    from_kv = context.spec.to == "d1"
    write_dump(export, _old_keys(context) if from_kv else _old_rows(context))
    if not from_kv:
        record_bookmark(context, run, "deleting the old rows")
    # Only what can be read back from the file is deleted.
    saved = (
        Item(e.key, None, *(context.mapping.route(e.key) or (None, ())))
        for e in read_dump(export, 0)
    )
    deleted = 0
    for batch in batches(saved):
        if from_kv:
            KeyWriter(context, run.check, live=False).write(
                dict.fromkeys(item.key for item in batch)
            )
        else:
            run.commit(list(_row_deletes(context, batch)))
        deleted += len(batch)
        context.observer.progress("Deleting the old data", deleted, None)
    return deleted


def _old_keys(context: Context) -> Iterator[Entry]:
    side = KVSide(dataclasses.replace(context, exact=True))
    for item in side.scan(
        None, "", lambda family: bool(family and family.kind != "keep"), remember=False
    ):
        if item.kv and not item.kv.expired(context.clock.now()):
            yield item.kv


def _old_rows(context: Context) -> Iterator[Entry]:
    side = D1Side(context)
    dependents_first = reversed(list(chain(*context.layout.tiers)))
    for batch in batches(
        chain(*(side.scan(family, None, sized=True) for family in dependents_first))
    ):
        keyed = [item for item in batch if item.outcome is None]
        side.fill(keyed)
        yield from (
            item.d1 for item in keyed if item.d1 and not item.misfit and not kv_refusal(item.d1)
        )


def _row_deletes(context: Context, batch: list[Item]) -> Iterator[Statement]:
    for family, items in by_family(batch):
        keys = to_json([(0, item.key, item.parts) for item in items])
        yield from (
            Statement(text, (keys,)) for text in context.mapping.statements[family.name].delete
        )
