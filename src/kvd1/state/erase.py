"""Empties the control tables of what a finished migration no longer needs.

The tables themselves, the mode record and the misfits stay, because a deployed wrapper names
them. So do the history, and what is recorded about the user's rows and the remaining triggers.
"""

from kvd1.state import history
from kvd1.state.options import CleanupOptions, Lane
from kvd1.state.run import Run
from kvd1.stores.base import Statement

# Each table, and a column by which to pick some of its rows.
_ERASED = {
    "_kvd1_journal": "key",
    "_kvd1_findings": "key",
    "_kvd1_wrappers": "mapping",
    "_kvd1_answers": "key",
    "_kvd1_links": "key",
}
_ROWS_AT_A_TIME = 20_000  # so that no statement nears D1's 30 s


def erase_bookkeeping(run: Run) -> None:
    """It ends by erasing `run` itself."""
    mine = run.ledger.mine
    for table, column in _ERASED.items():
        some = f"SELECT {column} FROM {table} WHERE {mine} LIMIT {_ROWS_AT_A_TIME}"
        delete = Statement(f"DELETE FROM {table} WHERE {mine} AND {column} IN ({some})")
        left = Statement(f"SELECT 1 FROM {table} WHERE {mine} LIMIT 1")
        while run.commit([delete], [left])[0]:
            pass
    run.commit([history.add(run.name, "cleanup ended")])
    # This deletes the run itself, so it cannot be guarded. Another command may have taken the
    # move lane meanwhile: leave that one alone.
    erased = f"lane != '{Lane.MOVE}' OR command = '{CleanupOptions.command}'"
    run.ledger.rows(f"DELETE FROM _kvd1_runs WHERE {mine} AND ({erased})")
