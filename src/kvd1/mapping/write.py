"""The statements that turn entries which fit into rows.

None is an UPSERT or a REPLACE. REPLACE cascades, and an UPSERT fails on a NOT NULL column that
the spec does not map even when the row exists. A row that would not change is not written.
"""

from dataclasses import dataclass

from kvd1.mapping import read, sql, wire
from kvd1.mapping.columns import identity
from kvd1.mapping.shape import Child, Derived, Document, Family, Field

Values = dict[str, str]  # column to expression


@dataclass(frozen=True)
class Wanted:
    """A table's rows for the entries, as the table `_w` with columns `_c0`, `_c1`, ..."""

    table: str
    prelude: str
    columns: list[str]
    derived: frozenset[str]
    spelled: frozenset[str]  # read back as text, so 5 and '5' are the same

    def value(self, column: str) -> str:
        return f"_w._c{self.columns.index(column)}"

    @property
    def read_back(self) -> list[str]:
        return [column for column in self.columns if column not in self.derived]

    def insert(self, unless: str = "") -> str:
        names = ", ".join(map(sql.name, self.columns))
        values = ", ".join(map(self.value, self.columns))
        where = f" WHERE NOT EXISTS (SELECT 1 FROM {self.table} WHERE {unless})" if unless else ""
        return f"{self.prelude} INSERT INTO {self.table} ({names}) SELECT {values} FROM _w{where}"

    def equal(self, column: str) -> str:
        """Compared as stored, so that a column's type or collation cannot hide a change."""
        stored, wanted = f"{self.table}.{sql.name(column)}", self.value(column)
        if column in self.spelled:
            stored, wanted = f"('' || {stored})", f"('' || {wanted})"
        return f"(+{stored} IS {wanted} COLLATE BINARY)"


def add_statements(family: Family) -> list[str]:
    """For keys that have no rows yet."""
    return [_parent(family).insert(), *(_rows(family, c).insert() for c in family.children)]


def write_statements(family: Family) -> list[str]:
    """For keys that may have rows."""
    wanted, found = _parent(family), sql.every(wire.finds(family, "_w"))
    replaced = [child for child in family.children if not _patchable(family, child)]
    statements = [_delete_children(family, child) for child in replaced]
    if changing := [column for column in wanted.columns if column not in identity(family)]:
        sets = ", ".join(f"{sql.name(column)} = {wanted.value(column)}" for column in changing)
        same = sql.every(map(wanted.equal, changing))
        statements.append(
            f"{wanted.prelude} UPDATE {wanted.table} SET {sets} FROM _w WHERE {found} AND NOT "
            f"{same}"
        )
    statements.append(wanted.insert(unless=found))
    for child in family.children:
        rows = _rows(family, child)
        if child in replaced:
            statements.append(rows.insert())
            continue
        same_place = _same_place(child, rows)
        stored = [f"{rows.table}.{sql.name(column)}" for column in rows.read_back]
        kept = f"SELECT {_signature(list(map(rows.value, rows.read_back)))} FROM _w"
        statements.append(
            f"{rows.prelude} DELETE FROM {rows.table} WHERE {_linked(family, child)}"
            f" AND {_signature(stored)} NOT IN ({kept})"
        )
        statements.append(rows.insert(unless=same_place))
    return statements


def delete_statements(family: Family, condition: str = "1") -> list[str]:
    """Deletes the rows of keys, if `condition` holds."""
    table = sql.name(family.table)
    columns = ", ".join(f"{table}.{sql.name(column)}" for column in identity(family))
    matched = sql.every([condition, *wire.finds(family), *sql.visible(family)])
    named = f"{sql.key_of(family, table)} IN (SELECT _k FROM _e)"
    parent = (
        f"{wire.keys_table(family)} DELETE FROM {table} WHERE ({columns}) IN"
        f" (SELECT {columns} FROM _e CROSS JOIN {table} WHERE {matched})"
        f" AND {sql.every([named, *sql.visible(family)])}"
    )
    conditions = [condition, *sql.visible(family)]
    return [*(_delete_children(family, c, *conditions) for c in family.children), parent]


def stored_guards(family: Family) -> list[str]:
    """Abort with `altered:<table>:<column>:<entries>` if a table kept something else.

    A user's table can do so through a column's type, a collation, a trigger or ON CONFLICT.
    The table and the column are positions in `guarded_columns`.
    """
    guards = []
    for number, (wanted, found) in enumerate(_guarded(family)):
        cases = [(f"NOT {wanted.equal(c)}", str(n)) for n, c in enumerate(wanted.read_back)]
        column = (
            f"(SELECT iif(count(*) = 1, min({sql.first(cases)}), -1) FROM {wanted.table} WHERE "
            f"{found})"
        )
        offenders = (
            f"SELECT 'altered:{number}:' || _column || ':' || group_concat(DISTINCT _i) FROM"
            f" (SELECT _i, {column} AS _column FROM _w LIMIT -1 OFFSET 0)"
            " WHERE _column IS NOT NULL GROUP BY _column"
        )
        guards.append(f"{wanted.prelude} {sql.abort(offenders)}")
    return guards


def guarded_columns(family: Family) -> list[list[str]]:
    """Names for the numbers in `stored_guards`. The last of each list is the row as a whole."""
    return [
        [*(f"{wanted.table[1:-1]}.{column}" for column in wanted.read_back), wanted.table[1:-1]]
        for wanted, _ in _guarded(family)
    ]


def _guarded(family: Family) -> list[tuple[Wanted, str]]:
    guarded = [(_parent(family), sql.every([*wire.finds(family, "_w"), *sql.visible(family)]))]
    for child in family.children:
        if child.position or child.sorted_by:
            rows = _rows(family, child)
            guarded.append((rows, _same_place(child, rows)))
    return guarded


def _patchable(family: Family, child: Child) -> bool:
    """Whether single rows can be told apart, so that appending an element writes one row."""
    stable = all(theirs in identity(family) for _, theirs in child.link)
    return stable and bool(child.position or child.sorted_by)


def _same_place(child: Child, rows: Wanted) -> str:
    columns = [own for own, _ in child.link] + (
        [child.position] if child.position else [*child.order]
    )
    return sql.every(f"{rows.table}.{sql.name(c)} IS {rows.value(c)}" for c in columns)


def _signature(values: list[str]) -> str:
    quoted = [f"iif(typeof({v}) = 'text', hex({v}) || 't', quote({v}))" for v in values]
    return (
        f"json_array({', '.join(quoted)})"
        if len(quoted) <= 30
        else (f"({_signature(values[:30])} || {_signature(values[30:])})")
    )


def _linked(family: Family, child: Child, *conditions: str) -> str:
    """The condition for a child's row to belong to one of the entries."""
    table = sql.name(family.table)
    parents = f"FROM _e CROSS JOIN {table} WHERE {sql.every([*conditions, *wire.finds(family)])}"
    own, theirs = read.link_columns(family, child)
    return f"({own}) IN (SELECT {theirs} {parents})"


def _delete_children(family: Family, child: Child, *conditions: str) -> str:
    linked = _linked(family, child, *conditions)
    return f"{wire.keys_table(family)} DELETE FROM {sql.name(child.table)} WHERE {linked}"


def _parent(family: Family) -> Wanted:
    values = {column: sql.literal(value) for column, value in family.constants}
    values |= dict(zip(family.key.names, wire.parts_of(family), strict=True))
    if isinstance(family.value, Document):
        values |= _spread(family.value, wire.value_of(family))
    else:
        whole = {"blob": "unhex(_v)", "integer": "CAST(_v AS INTEGER)"}
        values[family.value.column] = whole.get(family.value.type, "_v")
    values |= _spread(family.metadata, wire.metadata_of(family))
    if field := family.expiration:
        values[field.column] = sql.convert_time("_x", field.format, field.store)
    original = "unhex(_e._v)" if family.whole == "blob" else "_e._v"
    values |= _derived(family, family.derived, original)
    carried = ["_i", "_k", *(f"{part} AS {part[3:]}" for part in wire.parts_of(family))]
    spelled = {*identity(family), *_json_columns(family.value), *_json_columns(family.metadata)}
    if isinstance(family.value, Field) and family.whole != "blob":
        spelled.add(family.value.column)
    prelude = _prelude(family, values, carried, "_e")
    derived = frozenset(d.column for d in family.derived)
    return Wanted(sql.name(family.table), prelude, list(values), derived, frozenset(spelled))


def _rows(family: Family, child: Child) -> Wanted:
    table, source = sql.name(family.table), wire.value_of(family)
    whole = isinstance(child.element, Field)
    raw = f"{source} -> _j.fullkey" if whole else "_j.value"
    element = raw if isinstance(child.element, Field) else wire.declared(family, child.element, raw)
    known = dict(zip(family.key.names, wire.parts_of(family), strict=True))
    known |= {column: sql.literal(value) for column, value in family.constants}
    links = [
        known.get(theirs)
        or f"(SELECT {table}.{sql.name(theirs)} FROM {table} WHERE {sql.every(wire.finds(family))})"
        for _, theirs in child.link
    ]
    carried = ["_i", "_k", "_m", "_x", *(f"_p{n}" for n in range(len(family.key.parts)))]
    carried += [f"{link} AS _l{n}" for n, link in enumerate(links)]
    elements = (
        f"(SELECT {', '.join(carried)}, _j.key AS _at, _j.value AS _raw, {element} AS _el"
        f" FROM _e, json_each({source}, {sql.path(child.steps)}) AS _j"
        " WHERE _j.key IS NOT NULL LIMIT -1 OFFSET 0) AS _e"
    )
    values = {own: f"_l{n}" for n, (own, _) in enumerate(child.link)}
    values |= {child.position: "_at"} if child.position else {}
    if isinstance(child.element, Field):
        values[child.element.column] = _stored(child.element, "_el", keep_null=True)
    else:
        values |= _spread(child.element, "_el")
    values |= _derived(family, child.derived, "_e._raw")
    spelled = frozenset([*(own for own, _ in child.link), *_json_columns(child.element)])
    prelude = _prelude(family, values, ["_i"], elements)
    derived = frozenset(d.column for d in child.derived)
    return Wanted(sql.name(child.table), prelude, list(values), derived, spelled)


def _json_columns(holder: Document | Field) -> list[str]:
    if isinstance(holder, Field):
        return [holder.column] if holder.type == "json" else []
    return [f.column for f in holder.fields if f.type == "json"] + [holder.rest or ""]


def _prelude(family: Family, values: Values, carried: list[str], source: str) -> str:
    selected = carried + [f"{value} AS _c{n}" for n, value in enumerate(values.values())]
    return (
        f"{wire.entries_table(family)},"
        f" _w AS (SELECT {', '.join(selected)} FROM {source} LIMIT -1 OFFSET 0)"
    )


def _spread(document: Document, source: str) -> Values:
    values = {
        field.column: _stored(field, source, wire.keeps_null(document, field))
        for field in document.fields
        if field.part is None
    }
    if document.rest:
        removals = [
            f"iif({wire.taken(document, leaf, source)}, {sql.path(leaf.steps)}, {sql.NOWHERE})"
            for leaf in document.leaves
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


def _derived(family: Family, columns: tuple[Derived, ...], value: str) -> Values:
    scope = dict(zip(family.key.names, wire.parts_of(family), strict=True))
    scope |= {"key": "_e._k", "value": value, "metadata": "_e._m", "expiration": "_e._x"}
    names = ", ".join(f"{expression} AS {sql.name(name)}" for name, expression in scope.items())
    return {d.column: f"(SELECT {sql.users(d.sql)} FROM (SELECT {names}))" for d in columns}
