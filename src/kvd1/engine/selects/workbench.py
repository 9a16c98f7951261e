"""A local copy of the user's tables, without what selects wrote to them in earlier runs.

It also keeps, on disk, the rows that this run's selects give.
"""

import json
import pickle
from collections.abc import Callable, Collection, Iterator, Sequence

import apsw

from kvd1 import sql
from kvd1.engine.selects.local_table import LocalTable
from kvd1.engine.selects.rows import Row
from kvd1.mapping.model.columns import columns_of
from kvd1.schema.layout import Layout
from kvd1.schema.rehearsal import copy_tables
from kvd1.schema.selects import missing_indexes
from kvd1.state import selected
from kvd1.state.ledger import Ledger
from kvd1.state.selected import Values, Written
from kvd1.stores.sqlite_d1 import scratch, transaction

_TABLES = """
CREATE TABLE _work.records (key TEXT PRIMARY KEY, detail, address UNIQUE, is_claimed DEFAULT 0);
CREATE TABLE _work.rows (number INTEGER PRIMARY KEY, address UNIQUE, key, is_late, row)
"""


class Workbench:
    def __init__(self, local: apsw.Connection, layout: Layout, ledger: Ledger) -> None:
        self._local, self._layout = local, layout
        names = {name for step in layout.steps for name in step.tables}
        copy_tables(ledger.database, layout.existing, local, names, mapped=names)
        for index in missing_indexes(layout.steps):
            local.execute(index.ddl)
        snapshot = scratch()
        with snapshot.backup("main", local, "main") as backup:
            backup.step()
        tables = {step.table.name.lower(): step.table for step in layout.steps}
        self.tables = {name: LocalTable(local, table) for name, table in tables.items()}
        self.in_d1 = {name: LocalTable(snapshot, table) for name, table in tables.items()}
        self._last_ids = {name: self._last_id(snapshot, name) for name in tables}
        local.execute(_TABLES)
        with transaction(local):
            insert = "INSERT INTO _work.records (key, detail) VALUES (?, ?)"
            local.executemany(insert, selected.read(ledger))
        self._fires_triggers = True

    def _last_id(self, snapshot: apsw.Connection, name: str) -> int:
        table = self.in_d1[name].table
        counter = "SELECT seq FROM sqlite_sequence WHERE name = ?"
        counted = snapshot.execute(counter, (table.name,)).get if table.counts_on else 0
        return max(counted or 0, self.in_d1[name].last_rowid() if table.has_rowid else 0)

    def take_back(self, listed: Callable[[Sequence[str]], Collection[str]]) -> None:
        """Undoes what earlier runs wrote. `listed` picks the keys that KV has.

        Triggers do not fire, here or when a row is written again: D1 has their work already.
        """
        self.fire_triggers(False)
        matches = "SELECT DISTINCT detail ->> 0, detail ->> 1 FROM _work.records"
        with transaction(self._local):
            for name, match in self._local.execute(matches).fetchall():
                if name in self.tables:
                    columns = self._renamed(str(name), json.loads(str(match)))
                    self._take_back(str(name), columns, listed)
        self._local.execute("PRAGMA foreign_keys = ON")

    def _renamed(self, name: str, match: list[str]) -> list[str]:
        """Gives a recorded match, with a select's new names for the columns that are gone."""
        gone = [c for c in match if c not in self.tables[name].table.column_names]
        for step in (step for step in self._layout.steps if step.table.name.lower() == name):
            new = [column for column in step.match if column not in match]
            if len(new) == len(gone) and len(step.match) == len(match):
                return [new[gone.index(c)] if c in gone else c for c in match]
        return match

    def _take_back(
        self, name: str, match: list[str], listed: Callable[[Sequence[str]], Collection[str]]
    ) -> None:
        table = self.tables[name]
        matches = [{*step.match} for step in self._layout.steps if step.table.name.lower() == name]
        if not (table.table.primary_key or {*match} in matches):
            return  # nothing could show that those names still mean the same columns
        for row in self.in_d1[name].every_row():
            key = selected.key_of(name, {column: row.get(column) for column in match})
            found = "SELECT detail FROM _work.records WHERE key = ? AND address IS NULL"
            detail = self._local.execute(found, (key,)).get
            if not detail:
                continue
            written = selected.parse(detail)._replace(match=match)
            if written.identity and written.identity != table.identity(row):
                continue
            if written.entry and listed([written.entry]):
                written = self._as_a_completion(name, written)
            place = "UPDATE OR IGNORE _work.records SET address = ?, detail = ? WHERE key = ?"
            self._local.execute(place, (self._address(name, row), selected.detail(written), key))
            if written.was is None:
                table.delete(row)
            else:
                table.update(row, {c: value for c, value in written.was.items() if c in row})

    def _as_a_completion(self, name: str, written: Written) -> Written:
        """Rewrites the record of a row that a select made, and an ordinary family now owns."""
        table, owners = self.tables[name].table, self._layout.owners.get(name, [])
        kept = {c.name.lower() for family in owners for c in columns_of(family, family.root)}
        kept |= {column.lower() for column in (*written.match, *table.primary_key)}
        given = (table.columns.get(c.lower()) for c in written.columns if c.lower() not in kept)
        was = {
            column.name: self._local.execute(f"SELECT {column.default or 'NULL'}").get
            for column in given
            if column and (column.default or not column.not_null)
        }
        # Its `entry` stays, so that it never equals a completion's record, and is stored anew.
        return written._replace(was=was)

    def fire_triggers(self, fires: bool) -> None:
        if fires != self._fires_triggers:
            self._local.config(apsw.SQLITE_DBCONFIG_ENABLE_TRIGGER, int(fires))
            self._fires_triggers = fires

    def next_id(self, name: str) -> int:
        """Chooses an id that no row has, here or in D1."""
        return max(self._last_ids[name], self.tables[name].last_rowid()) + 1

    def record_of(self, name: str, row: Values) -> tuple[str, Written] | None:
        """Gives what earlier runs wrote to this row of D1's."""
        query = "SELECT key, detail FROM _work.records WHERE address = ?"
        found = self._local.execute(query, (self._address(name, row),)).get
        return (found[0], selected.parse(found[1])) if found else None

    def claim(self, record: tuple[str, Written]) -> None:
        """Notes that a select still gives that row, so it is not extra."""
        self._local.execute("UPDATE _work.records SET is_claimed = 1 WHERE key = ?", (record[0],))

    def row_at(self, name: str, local_row: Values) -> Row | None:
        """Gives what the steps so far have made of a local row."""
        query = "SELECT row FROM _work.rows WHERE address = ?"
        return next(self._rows(query, self._address(name, local_row)), None)

    def keep(self, row: Row, local_row: Values | None = None) -> None:
        """Keeps a row, in the place at which it was first given. A reject has no local row."""
        address = local_row and self._address(row.table.lower(), local_row)
        self._local.execute(
            "INSERT INTO _work.rows VALUES (NULL, ?1, ?2, ?3, ?4)"
            " ON CONFLICT DO UPDATE SET is_late = ?3, row = ?4",
            (address, row.key, bool(row.late), pickle.dumps(row)),
        )

    def keep_those_no_longer_given(self) -> None:
        """Keeps what earlier runs wrote and this one would not: a later table's rows first."""
        # Only now, since the keys are digests, and filling an index in random order is slow.
        self._local.execute("CREATE INDEX _work.rows_by_key ON rows (key)")
        with transaction(self._local):
            for name in reversed(self.tables):
                query = "SELECT 1 FROM _work.records WHERE detail ->> 0 = ? AND NOT is_claimed"
                if self._local.execute(f"{query} LIMIT 1", (name,)).get:
                    self._keep_those_no_longer_given(name)

    def _keep_those_no_longer_given(self, name: str) -> None:
        in_d1, table = self.in_d1[name], self.tables[name].table.name
        unclaimed = "SELECT key, detail FROM _work.records WHERE NOT is_claimed AND address"
        for stored in in_d1.every_row():
            found = self._local.execute(f"{unclaimed} = ?", (self._address(name, stored),)).get
            if found:
                written = selected.parse(found[1])
                match = {column: stored.get(column) for column in written.match}
                was = {c: value for c, value in (written.was or {}).items() if c in stored}
                row = Row(table, match, values=was, record=(found[0], written), is_given=False)
                row.stored = stored if was or written.was is None else None
                self.keep(row)
        given = "key IN (SELECT key FROM _work.rows)"
        gone = f"{unclaimed} IS NULL AND detail ->> 0 = ? AND NOT {given}"
        for key, detail in self._local.execute(gone, (name,)).fetchall():
            self.keep(
                Row(table, {}, record=(str(key), selected.parse(str(detail))), is_given=False)
            )

    def rows(self) -> Iterator[Row]:
        """Gives the rows in an order in which D1 can take them."""
        return self._rows("SELECT row FROM _work.rows ORDER BY number")

    def has_late_rows(self) -> bool:
        return bool(self._local.execute("SELECT 1 FROM _work.rows WHERE is_late LIMIT 1").get)

    def row(self, key: str) -> Row | None:
        return next(self._rows("SELECT row FROM _work.rows WHERE key = ?", key), None)

    def _rows(self, query: str, *params: str) -> Iterator[Row]:
        return (pickle.loads(data) for (data,) in self._local.execute(query, params))

    def _address(self, name: str, row: Values) -> str:
        return f"{sql.name(name)}{self.tables[name].address(row)}"
