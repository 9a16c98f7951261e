"""D1 as one side of a pass: the tables, the misfits beside them, and the queries' answers."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from kvd1.context import Context
from kvd1.engine.item import Item, by_family
from kvd1.entry import Entry, Reason, key_refusal, to_json
from kvd1.errors import SqlError
from kvd1.mapping import read, sql
from kvd1.mapping.fit import parse_reason
from kvd1.mapping.shape import Family
from kvd1.schema.paging import PAGE_ROWS, RowPages
from kvd1.state.misfits import read_misfits
from kvd1.stores.base import Row, Statement

Reader = Callable[[Sequence[Statement]], list[list[Row]]]
SHARED_KEY = Reason("key", "belongs to more than one row")


class D1Side:
    def __init__(self, context: Context, reader: Reader | None = None) -> None:
        self.context, self.mapping = context, context.mapping
        self._read = reader or context.database.batch

    def is_empty(self) -> bool:
        tables = [table for family in self.mapping.mapped for table in family.tables]
        probes = [Statement(f"SELECT 1 FROM {sql.name(table)} LIMIT 1") for table in tables]
        if self.context.ledger.exists:
            mine = self.context.sql.mine
            probes.append(Statement(f"SELECT 1 FROM _kvd1_misfits WHERE {mine} LIMIT 1"))
        return not any(self._read(probes))

    def count(self) -> int:
        counts = (
            f"SELECT count(*) FROM {sql.name(f.table)} WHERE {sql.every(sql.visible(f))}"
            for f in self.mapping.mapped
        )
        return sum(rows[0][0] for rows in self._read([Statement(text) for text in counts]))

    def scan(self, family: Family, position: Any, sized: bool) -> Iterator[Item]:
        """The family's rows in the table's own order. `d1` has only the expiration so far."""
        table = self.context.layout.table(family.table)
        name = sql.name(family.table)
        parts = [f"CAST({name}.{sql.name(part)} AS TEXT)" for part in family.key.names]
        columns = [read.expiration(family), read.size(family) if sized else "0", *parts]
        rows = RowPages(self.context.database, table, columns, sql.visible(family), PAGE_ROWS)
        for page in rows.after(position):
            for located, (expiration, size, *values) in page:
                item = self._item(family, located, values)
                item.d1, item.size = Entry(item.key, b"", None, expiration), int(size)
                yield item

    def _item(self, family: Family, position: str, values: list[Any]) -> Item:
        if None in values:
            label = family.key.fill(["NULL" if value is None else value for value in values])
            item = Item(f"{label} (row {position})", position, family)
            item.reject(Reason("key", "has a part that is NULL"))
            return item
        item = Item(family.key.fill(values), position, family, tuple(values))
        self._check_key(item)
        return item

    def _check_key(self, item: Item) -> None:
        family, parts = self.mapping.route(item.key) or (None, ())
        if reason := key_refusal(item.key):
            item.reject(reason)
        elif family is not item.family or (item.parts and parts != item.parts):
            item.reject(Reason("key", "would not parse back to the same family and parts"))

    def scan_misfits(self, position: Any) -> Iterator[Item]:
        size = (
            "(SELECT total(octet_length(data)) FROM _kvd1_misfits AS m"
            " WHERE m.migration = _kvd1_misfits.migration AND m.key = _kvd1_misfits.key)"
        )
        rows = self.context.ledger.by_key(
            "misfits", f"expiration, {size}", "chunk = 0", position or ""
        )
        for key, expiration, size in rows:
            family, parts = self.mapping.route(key) or (None, ())
            if family and family.kind == "table":
                yield Item(key, key, family, parts, int(size), d1=Entry(key, b"", None, expiration))

    def scan_answers(self, family: Family, position: Any) -> Iterator[Item]:
        """A query family's entries in key order. Each page runs the query again."""
        after = position or ""
        while True:
            rows = self.context.database.rows(
                f"SELECT _k, min(_v), count(*) FROM ({read.answers(family)})"
                f" WHERE _k > ?1 GROUP BY _k ORDER BY _k LIMIT {PAGE_ROWS}",
                after,
            )
            for key, value, count in rows:
                item = Item(key, key, family, size=len(value), d1=Entry(key, value.encode()))
                self._check_key(item)
                if count > 1:
                    item.reject(SHARED_KEY)
                yield item
            if len(rows) < PAGE_ROWS:
                return
            after = rows[-1][0]

    def fill(self, items: Sequence[Item]) -> None:
        """Sets `d1`, or `reason` if the rows make no entry. A misfit comes before rows."""
        try:
            self._fill(items)
        except SqlError as error:
            if "TOOBIG" not in error.message and "too big" not in error.message:
                raise
            if len(items) == 1:
                items[0].d1, items[0].reason = (
                    None,
                    Reason("value", "is too large for D1 to rebuild"),
                )
                return
            self.fill(items[: len(items) // 2])
            self.fill(items[len(items) // 2 :])

    def _fill(self, items: Sequence[Item]) -> None:
        groups = by_family(items)
        if not groups:
            return
        statements = [self._lookup(family, members) for family, members in groups]
        if self.context.ledger.exists:
            keys = to_json([item.key for item in items])
            statements.append(Statement(self.context.sql.misfit_read, (keys,)))
        results = self._read(statements)
        held = (
            {entry.key: (entry, why) for entry, why in read_misfits(results[-1])}
            if self.context.ledger.exists
            else {}
        )
        for (family, members), rows in zip(groups, results, strict=False):
            found: dict[str, Row | None] = {}
            for row in rows:
                found[row[0]] = None if row[0] in found else row
            for item in members:
                item.d1 = None
                if item.key in held:
                    item.d1, item.misfit = held[item.key]
                elif item.key in found:
                    _rebuild(family, item, found[item.key])

    def _lookup(self, family: Family, items: list[Item]) -> Statement:
        if family.kind == "query":
            return Statement(self.context.sql.answer_read, (to_json([item.key for item in items]),))
        parts = {item.key: item.parts for item in items}
        keys = to_json([(0, key, values) for key, values in parts.items()])
        return Statement(self.mapping.statements[family.name].read, (keys,))


def _rebuild(family: Family, item: Item, row: Row | None) -> None:
    if row is None:
        item.reason = SHARED_KEY
        return
    key, value, metadata, expiration, problem = row
    if problem:
        item.reason = parse_reason(problem)
    elif family.whole == "blob":
        item.d1 = Entry(key, bytes.fromhex(value), metadata, expiration)
    else:
        item.d1 = Entry(key, value.encode(), metadata, expiration)
