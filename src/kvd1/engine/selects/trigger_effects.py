"""Refuses a run in which the user's triggers would change a row that the selects give."""

from collections.abc import Collection, Iterable

import apsw

from kvd1.engine.selects.local_table import LocalTable
from kvd1.engine.selects.rows import Row
from kvd1.engine.selects.workbench import Workbench
from kvd1.mapping.model.rules import refuse
from kvd1.outcomes import Outcome
from kvd1.schema.layout import Layout

_DROP = "Drop the trigger for the copy"


def check_the_steps(bench: Workbench, layout: Layout) -> None:
    """Raises if a later row's trigger has changed what a select gave."""
    if _has_triggers(layout):
        _require_kept(layout, bench.tables, (row for row in bench.rows() if not row.problem))


def check_the_repairs(bench: Workbench, layout: Layout, repairs: Collection[Outcome]) -> None:
    """Tries the updates and deletes on the copy of D1, and raises if they change a given row.

    The steps cannot show that, since they make such rows anew, with no triggers.
    """
    if not (_has_triggers(layout) and {Outcome.DIFFERS, Outcome.EXTRA} & {*repairs}):
        return
    tried = (row for row in bench.rows() if row.stored and row.outcome in repairs)
    refused = {row.key for row in tried if not _repair(bench.in_d1[row.table.lower()], row)}
    kept = {Outcome.SAME, *repairs} - {Outcome.EXTRA}
    given = (row for row in bench.rows() if row.stored and row.outcome in kept)
    _require_kept(layout, bench.in_d1, (row for row in given if row.key not in refused))


def _has_triggers(layout: Layout) -> bool:
    return any(map(layout.catalog.users_triggers, layout.catalog.tables))


def _repair(table: LocalTable, row: Row) -> bool:
    """Updates or deletes a stored row. False if that is refused, as it will be in D1."""
    assert row.stored
    try:
        if row.is_extra:
            table.delete(row.stored)
        else:
            table.update(row.stored, {column: row.values[column] for column in row.changed})
    except (apsw.ConstraintError, apsw.MismatchError, apsw.SQLError):
        return False
    return True


def _require_kept(layout: Layout, tables: dict[str, LocalTable], rows: Iterable[Row]) -> None:
    for row in rows:
        place = layout.steps[row.step - 1].select.place
        found = tables[row.table.lower()].find(row.match)
        if not found:
            refuse(place, "it gives a row that a trigger then removes", f"{_DROP}.")
        for column in (c for c, value in row.values.items() if found[0].get(c) != value):
            cause = f'it gives "{column}", which a trigger then changes'
            refuse(place, cause, f"{_DROP}, or leave that column to it.")
