"""The tables on which the protocol would not hold."""

from collections.abc import Iterator

from kvd1 import limits
from kvd1.errors import GateError
from kvd1.mapping.model.families import TableFamily
from kvd1.mapping.model.sharing import told_apart
from kvd1.mapping.sql import read
from kvd1.schema.layout import Layout
from kvd1.spec.model import Target
from kvd1.state.triggers import dependents

_OR_COPY = "or use `kvd1 copy` while nothing is writing."
_BYTES_FOR_A_TABLE = 400  # its name, its family's outline and the names of its triggers


def check_tables(layout: Layout, to: Target) -> None:
    for refusal in refusals(layout, to):
        raise refusal


def refusals(layout: Layout, to: Target) -> Iterator[GateError]:
    if layout.cyclic:
        yield GateError(
            "The mapped tables' foreign keys form a cycle, so a delete could not be made safe.",
            f"Remove one of those foreign keys, {_OR_COPY}",
        )
    if _record_bytes(layout, to) > limits.D1_STATEMENT_BYTES:
        yield GateError(
            "The spec has so many foreign keys that kvd1's record of them would keep an export of "
            "the database from being imported again.",
            f"Give some families keep = true, and move them as a second wave; {_OR_COPY}",
        )
    for family in layout.mapping.table_families:
        yield from _of_triggers(layout, family)
        yield from _of_ignored_deletes(layout, family)
        yield from _of_unwatched_tables(layout, family, to)
        yield from _of_the_root(layout, family, to)


def _record_bytes(layout: Layout, to: Target) -> int:
    """Estimates the record's row as an INSERT. It holds the triggers that save dependents."""
    [stored] = dependents.store("", layout, to).params
    return len(stored.encode()) + stored.count("'") + _BYTES_FOR_A_TABLE * len(layout.owners)


def _of_triggers(layout: Layout, family: TableFamily) -> Iterator[GateError]:
    """Finds the user's triggers that would write where the journal cannot see.

    A trigger may update the family's own rows: a guard or the journal sees what it did.
    """
    offenders = set()
    for trigger, table, column in layout.triggered[family.name]:
        owners = layout.owners.get(table, [])
        if owners and not (family.views or family.readonly):
            read_from = layout.read_from(table)
            is_unmapped = read_from is not None and column not in read_from
            if column is None or not (is_unmapped or family in owners):
                offenders.add(trigger)
    for trigger in sorted(offenders):
        yield GateError(
            f'The trigger "{trigger}" writes mapped tables, so one put could change entries behind '
            "the application's back.",
            f"Drop it until `kvd1 finish`, {_OR_COPY}",
        )


def _of_ignored_deletes(layout: Layout, family: TableFamily) -> Iterator[GateError]:
    """With a `where`, such a trigger is a soft delete, which does end the entry."""
    for trigger in layout.catalog.ignoring_deletes(family.root.table):
        if not (family.where or family.readonly):
            yield GateError(
                f'The trigger "{trigger.name}" can pass over a delete, so a deleted key could '
                "stay in D1.",
                f"Drop it until `kvd1 finish`, {_OR_COPY}",
            )


def _of_unwatched_tables(layout: Layout, family: TableFamily, to: Target) -> Iterator[GateError]:
    if family.views and to != "cache":
        yield GateError(
            f'families.{family.name} reads the view "{min(family.views)}", whose rows cannot be '
            "held still or written.",
            f'Use to = "cache", which only reads it, {_OR_COPY}',
        )
    for rows in family.holders:
        if layout.table(rows.table).is_virtual:
            yield GateError(
                f'{rows.section}: "{rows.table}" is a virtual table, which takes no trigger.',
                f"Map the table that it indexes, {_OR_COPY}",
            )


def _of_the_root(layout: Layout, family: TableFamily, to: Target) -> Iterator[GateError]:
    table = family.root.table
    sharing = [other for other in layout.owners[table.lower()] if other is not family]
    if to == "kv" and any(not told_apart(family, other) for other in sharing):
        yield GateError(
            f"families.{family.name} shares its rows with another family, "
            "and KV cannot keep two keys equal.",
            'Use to = "cache", which keeps D1 as the record.',
        )
    elif to == "kv" and family.readonly:
        yield GateError(
            f"families.{family.name} is `readonly`, and a live move to KV must write both stores.",
            f'Use to = "cache", {_OR_COPY}',
        )
    for part in family.key.names if read.in_key_order(family) else ():
        if layout.table(table).columns[part.lower()].affinity not in ("TEXT", "BLOB"):
            yield GateError(
                f"{table}.{part} holds numbers, so `list` would not be in KV's order.",
                f"Write {{{part}:integer}} in the key of families.{family.name}.",
            )
