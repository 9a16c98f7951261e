"""One migration's way into the control tables, which may be missing or of an earlier release."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from functools import cached_property

import apsw

from kvd1.entry import to_json
from kvd1.mapping import sql
from kvd1.schema.catalog import Catalog
from kvd1.state import revisions
from kvd1.state.scope import Scope
from kvd1.stores.base import Row, Statement
from kvd1.stores.retry import Database
from kvd1.stores.sqlite_d1 import SqliteD1

NOW = "CAST(unixepoch('subsec') * 1000 AS INTEGER)"  # D1's clock, in milliseconds
GIVEN_KEYS = "key IN (SELECT value FROM json_each(?1))"
_PAGE_ROWS = 5000
_SMALL_TABLES = ("_kvd1_modes", "_kvd1_runs", "_kvd1_history")  # none has a row for each key


def mine(name: str) -> str:
    """The condition for a control table's row to be this migration's."""
    return f"migration = {sql.literal(name)}"


class Ledger:
    """Until the control tables exist, and while one of them is lost, every read finds nothing."""

    def __init__(
        self, name: str, scope: Scope, database: Database, read_catalog: Callable[[], Catalog]
    ) -> None:
        self.name, self.scope, self.database = name, scope, database
        self.clock, self.observer = database.retry.clock, database.retry.observer
        self.mine = mine(name)
        self._read_catalog = read_catalog

    @cached_property
    def _applied(self) -> set[str]:
        return revisions.applied(self.database, self._read_catalog())

    @property
    def pending_revisions(self) -> set[str]:
        return revisions.revisions().keys() - self._applied

    @cached_property
    def lost_tables(self) -> list[str]:
        if not revisions.lost_tables(self._read_catalog(), self._applied):
            return []
        # Another process may have upgraded the tables since the catalog was read.
        return revisions.lost_tables(Catalog.read(self.database), self._applied)

    @property
    def exists(self) -> bool:
        return bool(self._applied) and not self.lost_tables

    def has(self, table: str) -> bool:
        """Whether D1 has this control table, whatever has become of the others."""
        return self._read_catalog().has(table)

    def digest_of_the_tables(self) -> str:
        """Changes with the definition of any table that the spec maps."""
        tables = (item for item in self._read_catalog().objects if item.type in ("table", "view"))
        definitions = sorted(item.sql for item in tables if item.name.lower() in self.scope.tables)
        return hashlib.sha256(to_json(definitions).encode()).hexdigest()[:12]

    @property
    def misfit_cause(self) -> str:
        """The name of the misfits' last column, which an upgrade changes."""
        objects = self._read_catalog().objects if self.pending_revisions else ()
        is_old = any(item.name == "_kvd1_misfits" and "reason" in item.sql for item in objects)
        return "reason" if is_old else "cause"

    def restore_lost_tables(self) -> bool:
        """They come back empty. False if none was lost."""
        if not self.lost_tables:
            return False
        revisions.restore_tables(self.database, self._read_catalog(), self._applied)
        self._applied = revisions.applied(self.database, Catalog.read(self.database))
        self.lost_tables = []
        return True

    def upgrade(self) -> None:
        revisions.apply(self.database, self.pending_revisions)
        self._applied.update(self.pending_revisions)

    def rows(self, query: str, *params: str) -> list[Row]:
        return self.database.rows(query, *params) if self.exists else []

    def number(self, query: str) -> int:
        rows = self.rows(query)
        return int(rows[0][0] or 0) if rows else 0

    def by_key(self, query: str, after: str = "") -> Iterator[Row]:
        """The rows in key order, a page at a time. `query` gives `key` first, and ends in WHERE."""
        paged = f"{query} AND key > ?1 ORDER BY key LIMIT {_PAGE_ROWS}"
        while rows := self.rows(paged, after):
            yield from rows
            if len(rows) < _PAGE_ROWS:
                return
            after = rows[-1][0]

    def read_as_upgraded(self, queries: Sequence[str]) -> list[list[Row]]:
        """Reads small tables as they are after an upgrade, without making one.

        A command that only looks must not write, so an earlier release's rows are upgraded in a
        local copy.
        """
        statements = [Statement(query) for query in queries]
        if not self.exists:
            return [[] for _ in statements]
        if not self.pending_revisions:
            return self.database.batch(statements)
        with closing(SqliteD1(apsw.Connection(":memory:"))) as store:
            local = Database(store, self.database.retry)
            revisions.apply(local, self._applied)
            self._copy_small_tables(store.connection)
            revisions.apply(local, self.pending_revisions)
            return local.batch(statements)

    def _copy_small_tables(self, local: apsw.Connection) -> None:
        # The columns are named, because another process may be adding one just now.
        names = "SELECT group_concat(name) FROM pragma_table_info(?)"
        columns = {table: local.execute(names, (table,)).get for table in _SMALL_TABLES}
        reads = [f"SELECT {columns[table]} FROM {table}" for table in columns]
        copied = self.database.batch([Statement(query) for query in reads])
        for table, rows in zip(columns, copied, strict=True):
            for row in rows:
                local.execute(f"INSERT INTO {table} VALUES ({', '.join('?' * len(row))})", row)
