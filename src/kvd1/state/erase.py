"""Erases what a finished migration no longer needs; or, for `eject`, all of it.

After `cleanup` the tables themselves, the mode record and the misfits stay, because a deployed
wrapper names them. So do the history, the check-ins that `eject` looks at, and what is recorded
about the user's rows and the remaining triggers.
"""

from kvd1.mapping import sql
from kvd1.schema.catalog import Catalog
from kvd1.state import history, objects, revisions
from kvd1.state.ledger import Ledger, mine
from kvd1.state.options import CleanupOptions, Lane
from kvd1.state.run import Run
from kvd1.state.scope import first_wave
from kvd1.stores.base import Statement

# Each table, and a column by which to pick some of its rows.
_ERASED = {
    "_kvd1_journal": "key",
    "_kvd1_findings": "key",
    "_kvd1_answers": "key",
    "_kvd1_links": "key",
    "_kvd1_mismatches": "key",
}
_ROWS_AT_A_TIME = 20_000  # so that no statement nears D1's 30 s


def erase_bookkeeping(run: Run) -> None:
    """It ends by erasing `run` itself."""
    own = run.ledger.mine
    for table, column in _ERASED.items():
        some = f"SELECT {column} FROM {table} WHERE {own} LIMIT {_ROWS_AT_A_TIME}"
        delete = Statement(f"DELETE FROM {table} WHERE {own} AND {column} IN ({some})")
        left = Statement(f"SELECT 1 FROM {table} WHERE {own} LIMIT 1")
        while run.commit([delete], [left])[0]:
            pass
    run.commit([history.add(run.name, "cleanup ended")])
    # This deletes the run itself, so it cannot be guarded. Another command may have taken the
    # move lane meanwhile: leave that one alone.
    erased = f"lane != '{Lane.MOVE}' OR command = '{CleanupOptions.command}'"
    run.ledger.rows(f"DELETE FROM _kvd1_runs WHERE {own} AND ({erased})")


def migrations_in(ledger: Ledger) -> tuple[list[str], list[str]]:
    """The names of the ledger's own waves, and of the others that need the control tables."""
    tables = ("_kvd1_modes", "_kvd1_runs", "_kvd1_misfits")
    rows = ledger.rows(" UNION ".join(f"SELECT migration FROM {table}" for table in tables))
    names = sorted({ledger.name, *(name for (name,) in rows)})
    own = [name for name in names if first_wave(name) == ledger.name]
    return own, [name for name in names if name not in own]


def everything_sql(catalog: Catalog, names: list[str], drops_the_tables: bool) -> list[str]:
    """If it `drops_the_tables`, they also run on a database that never had them."""
    added = [item for item in catalog.objects if item.is_own and item.type != "table"]
    tables = [item.name for item in catalog.objects if item.is_own and item.type == "table"]
    if not drops_the_tables:
        theirs = {item.name for name in names for item in objects.in_catalog(name, catalog)}
        added = [item for item in added if item.name in theirs]
    drops = [f"DROP {item.type.upper()} IF EXISTS {sql.name(item.name)}" for item in added]
    if drops_the_tables:
        return drops + [f"DROP TABLE IF EXISTS {table}" for table in tables]
    rows = sql.either(mine(name) for name in names)
    with_rows = (table for table in tables if revisions.has_a_row_for_each_migration(table))
    return drops + [f"DELETE FROM {table} WHERE {rows}" for table in with_rows]
