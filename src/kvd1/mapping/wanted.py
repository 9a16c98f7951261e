"""The rows that a batch of entries should have in one node's table, as a SQL table `_w`."""

from dataclasses import dataclass
from typing import NamedTuple

from kvd1.mapping import sql, wire
from kvd1.mapping.families import TableFamily
from kvd1.mapping.tree import Child, Document, Field, Node

Values = dict[str, str]  # column to expression


@dataclass(frozen=True)
class WantedRows:
    """`prelude` defines `_w`, which has the value for `columns[n]` in its column `_cn`."""

    table: str
    prelude: str
    columns: list[str]
    derived: frozenset[str]
    read_as_text: frozenset[str]  # in these, 5 and '5' are the same

    def value(self, column: str) -> str:
        return f"_w._c{self.columns.index(column)}"

    def stored(self, column: str) -> str:
        return f"{self.table}.{sql.name(column)}"

    @property
    def read_back(self) -> list[str]:
        return [column for column in self.columns if column not in self.derived]

    def equal(self, column: str) -> str:
        """Compared as stored, so that a column's type or collation cannot hide a change."""
        stored, wanted = self.stored(column), self.value(column)
        if column in self.read_as_text:
            stored, wanted = f"('' || {stored})", f"('' || {wanted})"
        return f"(+{stored} IS {wanted} COLLATE BINARY)"


class _Source(NamedTuple):
    """What a node's rows are made from: the entries, or the elements of an array in them."""

    rows: str  # for a FROM clause, named `_e`
    carried: list[str]  # what `_w` keeps of it, to name an entry and find its row
    identifying: Values
    document: str  # the JSON, after the declared changes
    original: str  # what a derived column sees as `value`
    whole: str  # the column's value, if the content is kept whole
    read_as_text: list[str]


def wanted_rows(family: TableFamily, node: Node) -> WantedRows:
    source = _elements(family, node) if isinstance(node, Child) else _entries(family)
    values = dict(source.identifying)
    if isinstance(node.content, Document):
        values |= _spread(node.content, source.document)
    else:
        values[node.content.column] = source.whole
    values |= _spread(node.metadata, wire.metadata_of(family))
    if field := node.expiration:
        values[field.column] = sql.convert_time("_x", field.format, field.store)
    values |= _derived(family, node, source.original)
    selected = source.carried + [f"{value} AS _c{n}" for n, value in enumerate(values.values())]
    rows = sql.computed_once(f"SELECT {', '.join(selected)} FROM {source.rows}")
    json_columns = [*_json_columns(node.content), *_json_columns(node.metadata)]
    return WantedRows(
        table=sql.name(node.table),
        prelude=f"{wire.entries_table(family)}, _w AS {rows}",
        columns=list(values),
        derived=frozenset(column.column for column in node.derived),
        read_as_text=frozenset([*source.read_as_text, *json_columns]),
    )


def _key_values(family: TableFamily) -> Values:
    constants = {column: sql.literal(value) for column, value in family.constants}
    return constants | dict(zip(family.key.names, wire.parts_of(family), strict=True))


def _entries(family: TableFamily) -> _Source:
    parts = (f"{part} AS _p{n}" for n, part in enumerate(wire.parts_of(family)))
    read_as_text = list(family.identity)
    if family.whole not in (None, "blob"):
        read_as_text.append(family.root.fields[0].column)
    return _Source(
        rows="_e",
        carried=["_i", "_k", *parts],
        identifying=_key_values(family),
        document=wire.value_of(family),
        original="unhex(_e._v)" if family.whole == "blob" else "_e._v",
        whole={"blob": "unhex(_v)", "integer": "CAST(_v AS INTEGER)"}.get(family.whole or "", "_v"),
        read_as_text=read_as_text,
    )


def _elements(family: TableFamily, child: Child) -> _Source:
    value = wire.value_of(family)
    if isinstance(child.content, Field):
        element, whole = f"{value} -> _j.fullkey", _stored(child.content, "_el", keep_null=True)
    else:
        element, whole = wire.declared(family, child.content, "_j.value"), ""
    selected = ["_i", "_k", "_m", "_x", *(f"_p{n}" for n in range(len(family.key.parts)))]
    identifying = {}
    for number, (own, theirs) in enumerate(child.link):
        selected.append(f"{_parents_value(family, theirs)} AS _l{number}")
        identifying[own] = f"_l{number}"
    if child.position:
        identifying[child.position] = "_at"
    elements = sql.computed_once(
        f"SELECT {', '.join(selected)}, _j.key AS _at, _j.value AS _raw, {element} AS _el"
        f" FROM _e, json_each({value}, {sql.path(child.steps)}) AS _j WHERE _j.key IS NOT NULL"
    )
    return _Source(
        rows=f"{elements} AS _e",
        carried=["_i"],
        identifying=identifying,
        document="_el",
        original="_e._raw",
        whole=whole,
        read_as_text=[own for own, _ in child.link],
    )


def _parents_value(family: TableFamily, column: str) -> str:
    """The key gives it if it can. Otherwise the parent's row does, which is written first."""
    table, found = family.root.table, sql.every(wire.finds(family))
    looked_up = f"(SELECT {sql.column(table, column)} FROM {sql.name(table)} WHERE {found})"
    return _key_values(family).get(column, looked_up)


def _json_columns(content: Document | Field) -> list[str]:
    if isinstance(content, Field):
        return [content.column] if content.type == "json" else []
    columns = [field.column for field in content.fields if field.type == "json"]
    return [*columns, content.rest] if content.rest else columns


def _spread(document: Document, source: str) -> Values:
    values = {
        field.column: _stored(field, source, wire.keeps_null(document, field))
        for field in document.fields
        if field.part is None
    }
    if document.rest:
        removals = [
            f"iif({wire.taken(document, member, source)}, {sql.path(member.steps)}, {sql.NOWHERE})"
            for member in document.members
        ]
        values[document.rest] = sql.edit("json_remove", source, removals)
    return values


def _stored(field: Field, source: str, keep_null: bool) -> str:
    path = sql.path(field.steps)
    if field.type == "json":
        return f"{source} -> {path}" if keep_null else f"nullif({source} -> {path}, 'null')"
    value = f"({source} ->> {path})"
    if field.type == "blob":
        return f"unhex({value})"
    if field.type == "real":
        return f"({value} + 0.0)"
    return sql.convert_time(value, field.format, field.store)


def _derived(family: TableFamily, node: Node, value: str) -> Values:
    scope = dict(zip(family.key.names, wire.parts_of(family), strict=True))
    scope |= {"key": "_e._k", "value": value, "metadata": "_e._m", "expiration": "_e._x"}
    names = ", ".join(f"{expression} AS {sql.name(name)}" for name, expression in scope.items())
    return {d.column: f"(SELECT {sql.users(d.sql)} FROM (SELECT {names}))" for d in node.derived}
