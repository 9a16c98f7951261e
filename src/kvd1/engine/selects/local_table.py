"""Reads and writes single rows of a user's table, in a local copy."""

from collections.abc import Iterator, Sequence
from typing import Any

import apsw

from kvd1 import sql
from kvd1.schema.catalog import Table
from kvd1.state.selected import Values, key_of

ROWID = "_rowid_"


class LocalTable:
    """A row has every stored column; and its rowid, if no column shows that."""

    def __init__(self, local: apsw.Connection, table: Table) -> None:
        self._local, self.table, self._name = local, table, f"main.{sql.name(table.name)}"
        shown = [column for column in table.primary_key if table.numbers(column)]
        self.rowid = (shown or [ROWID])[0] if table.has_rowid else None
        self._address = [self.rowid] if self.rowid else list(table.primary_key)
        self._columns = [column.name for column in table.columns.values() if not column.generated]
        self._columns += [ROWID] if self.rowid == ROWID else []
        self._listed = ", ".join(map(sql.name, self._columns))
        self._at = " AND ".join(f"{sql.name(column)} = ?" for column in self._address)

    def address(self, row: Values) -> Values:
        return {column: row[column] for column in self._address}

    def identity(self, row: Values) -> str | None:
        """Digests the primary key, which tells a row from a later one with the same match."""
        key = {column: row[column] for column in self.table.primary_key}
        return key_of("", key)[:12] if key else None

    def every_row(self) -> Iterator[Values]:
        return map(self._row, self._local.execute(f"SELECT {self._listed} FROM {self._name}"))

    def find(self, match: Values) -> list[Values]:
        """Gives up to two rows with these values, by the columns' own types and collations."""
        where = " AND ".join(f"{sql.name(column)} IS ?" for column in match)
        query = f"SELECT {self._listed} FROM {self._name} WHERE {where} LIMIT 2"
        return [self._row(found) for found in self._local.execute(query, tuple(match.values()))]

    def compute(self, row: Values, expression: str) -> object:
        query = f"SELECT {expression} FROM {self._name} WHERE {self._at}"
        return self._local.execute(query, tuple(self.address(row).values())).get

    def last_rowid(self) -> int:
        return int(self._local.execute(f"SELECT max({ROWID}) FROM {self._name}").get or 0)

    def insert(self, values: Values) -> Values | None:
        """Gives the row as it was before any AFTER trigger. None if the table passed over it."""
        names, marks = ", ".join(map(sql.name, values)), ", ".join("?" * len(values))
        insert = f"INSERT INTO {self._name} ({names}) VALUES ({marks}) RETURNING {self._listed}"
        made = self._local.execute(insert, tuple(values.values())).fetchall()
        return self._row(made[0]) if made else None

    def update(self, row: Values, values: Values) -> None:
        sets = ", ".join(f"{sql.name(column)} = ?" for column in values)
        given = (*values.values(), *self.address(row).values())
        if values:
            self._local.execute(f"UPDATE {self._name} SET {sets} WHERE {self._at}", given)

    def delete(self, row: Values) -> None:
        delete = f"DELETE FROM {self._name} WHERE {self._at}"
        self._local.execute(delete, tuple(self.address(row).values()))

    def _row(self, values: Sequence[Any]) -> Values:
        return dict(zip(self._columns, values, strict=True))
