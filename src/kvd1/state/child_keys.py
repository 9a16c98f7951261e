"""Tells a trigger on a child's table which key a row belongs to, without naming the parent's table.

Most children repeat the key's parts, so the key follows from the row. For the others, such as one
that points at a surrogate id, triggers on the parent keep each link's key in `_kvd1_links`.
"""

from collections.abc import Iterator

from kvd1.entry import to_json
from kvd1.mapping import links, sql
from kvd1.mapping.families import TableFamily
from kvd1.mapping.tree import Child
from kvd1.schema.catalog import TableColumn
from kvd1.schema.layout import Layout
from kvd1.schema.paging import RowPages
from kvd1.state.ledger import mine
from kvd1.state.objects import Purpose, Wanted, trigger
from kvd1.state.run import Run
from kvd1.stores.base import Statement

# For each of SQLite's loose collations, what makes values equal that it takes for equal.
_LOOSELY = {"NOCASE": "lower({})", "RTRIM": "rtrim({})"}


def keys_of(name: str, layout: Layout, family: TableFamily, child: Child, row: str) -> str:
    """A query for the keys, as `_k`, that the child's `row` belongs to."""
    if not _repeats_the_key(layout, family, child):
        return _Links(name, layout, family, child).keys_of(row)
    own = {theirs.lower(): f"{row}.{sql.name(column)}" for column, theirs in child.link}
    key = links.key_from(family, [own[part.lower()] for part in family.key.names])
    constants = (f"{own[c.lower()]} = {sql.literal(value)}" for c, value in family.constants)
    return f"SELECT {key} AS _k WHERE {sql.every(constants)}"


def link_triggers(name: str, layout: Layout) -> list[Wanted]:
    return [found for kept in _all_links(name, layout) for found in kept.triggers()]


def fill_links(run: Run, layout: Layout) -> None:
    """For the rows that were written while the triggers were not there. Install those first."""
    for kept in _all_links(run.name, layout):
        kept.fill(run)


def _repeats_the_key(layout: Layout, family: TableFamily, child: Child) -> bool:
    """Whether equal links also spell the key alike. A type or a collation can prevent that."""
    alike = {
        theirs.name.lower()
        for own, theirs in _linked_columns(layout, family, child)
        if own.affinity == theirs.affinity and own.collation == theirs.collation == "BINARY"
    }
    return all(column.lower() in alike for column in family.identity)


def _linked_columns(
    layout: Layout, family: TableFamily, child: Child
) -> list[tuple[TableColumn, TableColumn]]:
    parent, table = layout.table(family.root.table), layout.table(child.table)
    return [(table.columns[own.lower()], parent.columns[to.lower()]) for own, to in child.link]


def _all_links(name: str, layout: Layout) -> Iterator["_Links"]:
    for family in layout.mapping.table_families:
        for child in family.children:
            if not _repeats_the_key(layout, family, child):
                yield _Links(name, layout, family, child)


class _Links:
    """One child's rows in `_kvd1_links`."""

    def __init__(self, name: str, layout: Layout, family: TableFamily, child: Child) -> None:
        self._name, self._family = name, family
        self._own, self._theirs = [own for own, _ in child.link], [to for _, to in child.link]
        self._parent = layout.table(family.root.table)
        self._child = sql.literal(to_json([family.name, child.table]))
        self._ours = f"{mine(name)} AND child = {self._child}"
        self._loosely = [
            _LOOSELY.get(own.collation) or _LOOSELY.get(theirs.collation) or "{}"
            for own, theirs in _linked_columns(layout, family, child)
        ]
        linked = {column.lower() for column in self._theirs}
        self._has_one_parent = any(
            index.unique and set(index.columns) <= linked for index in self._parent.indexes
        )

    def keys_of(self, row: str) -> str:
        link = self._link(row, self._own)
        return f"SELECT key AS _k FROM _kvd1_links WHERE {self._ours} AND link = {link}"

    def triggers(self) -> list[Wanted]:
        add, (old_link, old_key) = self._add("NEW"), self._link_and_key("OLD")
        remove = (
            f"DELETE FROM _kvd1_links WHERE {self._ours} AND link = {old_link} AND key = {old_key}"
        )
        changed = f"({old_link}, {old_key}) IS NOT ({', '.join(self._link_and_key('NEW'))})"
        table = self._parent.name
        return [
            trigger(self._name, Purpose.LINK, "AFTER INSERT", table, sql.TRUE, add),
            trigger(self._name, Purpose.LINK, "AFTER UPDATE", table, changed, [remove, *add]),
            trigger(self._name, Purpose.LINK, "AFTER DELETE", table, sql.TRUE, [remove]),
        ]

    def fill(self, run: Run) -> None:
        """A page is read again in the batch that writes it, so traffic cannot outdate it."""
        table = sql.name(self._parent.name)
        pages = RowPages(run.ledger.database, self._parent, expressions=["1"])
        for page in pages.after(None):
            (first, _), (last, _) = page[0], page[-1]
            rows = f"FROM {table} WHERE {pages.between(first, last)}"
            run.commit([Statement(text) for text in self._add(table, rows)])

    def _add(self, row: str, source: str = "") -> list[str]:
        link, key = self._link_and_key(row)
        rows = f"(SELECT {link} AS _l, {key} AS _k {source}) WHERE _k IS NOT NULL"
        add = (
            f"INSERT INTO _kvd1_links SELECT {sql.literal(self._name)}, {self._child}, _l, _k"
            f" FROM {rows} ON CONFLICT DO NOTHING"
        )
        # A row that REPLACE or a rebuild removed has fired no trigger, and has left its link here.
        outdated = (
            f"DELETE FROM _kvd1_links WHERE {self._ours} AND link IN (SELECT _l FROM {rows})"
            f" AND (link, key) NOT IN (SELECT _l, _k FROM {rows})"
        )
        return [outdated, add] if self._has_one_parent else [add]

    def _link_and_key(self, row: str) -> tuple[str, str]:
        """Of a parent's row. The key is NULL if it can have no child of this family."""
        conditions = [f"{row}.{sql.name(column)} IS NOT NULL" for column in self._theirs]
        conditions += links.has_constants(self._family, row)
        key = f"iif({sql.every(conditions)}, {links.key_of(self._family, row)}, NULL)"
        return self._link(row, self._theirs), key

    def _link(self, row: str, columns: list[str]) -> str:
        """In hex, a number equals its text, as it does when SQLite joins the two tables."""
        pairs = zip(self._loosely, columns, strict=True)
        values = [loosely.format(f"{row}.{sql.name(column)}") for loosely, column in pairs]
        return f"json_array({', '.join(f'hex({value})' for value in values)})"
