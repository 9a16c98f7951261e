"""The statements that turn entries which fit into rows, and that delete those rows.

None is an UPSERT or a REPLACE. REPLACE cascades, and an UPSERT fails on a NOT NULL column that
the spec does not map even when the row exists. A row that would not change is not written.
"""

from kvd1 import limits
from kvd1.mapping import links, read, sql, wire
from kvd1.mapping.families import TableFamily
from kvd1.mapping.tree import Child, Node
from kvd1.mapping.wanted import WantedRows, wanted_rows

# The words with which `fit_guard` and `stored_guards` abort.
UNFIT = "unfit"
ALTERED = "altered"


def add_statements(family: TableFamily) -> list[str]:
    """For keys that have no rows yet."""
    return [_insert(wanted_rows(family, node)) for node in family.root.walk()]


def write_statements(family: TableFamily) -> list[str]:
    """For keys that may have rows."""
    # These go first, while their parent still has the values that they point at.
    replaced = [child for child in family.children if not _can_be_patched(family, child)]
    statements = [_delete_elements(family, child) for child in replaced]
    for node in family.root.walk():
        wanted = wanted_rows(family, node)
        if node in replaced:
            statements.append(_insert(wanted))
        else:
            statements += _correct_existing(family, node, wanted)
            statements.append(_insert(wanted, unless=_same_row(family, node, wanted)))
    return statements


def delete_statements(family: TableFamily, condition: str = "1") -> list[str]:
    """Deletes the rows of keys, if `condition` holds."""
    return [_delete(family, node, condition) for node in family.root.walk_up()]


def fit_guard(fit_query: str) -> str:
    """Aborts with `unfit:<the reason, in hex>` unless the one entry fits."""
    return sql.abort(f"SELECT '{UNFIT}:' || hex(_why) FROM ({fit_query})")


def reads_the_same_guard(family: TableFamily, other: TableFamily) -> str:
    """Aborts as `fit_guard` does, if another mapping of the same keys reads the entry otherwise."""
    ours, theirs = (f"SELECT _v, _m, _x FROM ({read.read_query(f)})" for f in (family, other))
    why = sql.reason("value", "was put during a remap, and would have read differently")
    return fit_guard(f"SELECT {why} AS _why FROM ({ours} EXCEPT {theirs})")


def unchanged_guard(family: TableFamily, word: str) -> str:
    """Aborts with `<word>:<entries>` if any of the entries no longer reads as it is given."""
    given = "SELECT value ->> 1, value ->> 3, value ->> 4, value ->> 5 FROM json_each(?1)"
    # `wire.pack_entries` has lowercase hex, and SQLite's is uppercase.
    value = "lower(_v)" if family.whole == "blob" else "'' || _v"
    stored = f"SELECT _k, {value}, '' || _m, _x FROM ({read.read_query(family)})"
    return sql.abort(
        f"WITH _changed (_key, _v, _m, _x) AS ({given} EXCEPT {stored})"
        f" SELECT '{word}:' || group_concat(value ->> 0) FROM json_each(?1)"
        " WHERE value ->> 1 IN (SELECT _key FROM _changed)"
    )


def stored_guards(family: TableFamily) -> list[str]:
    """Abort with `altered:<table>:<column>:<entries>` if a table kept something else.

    A user's table can do so through a column's type, a collation, a trigger or ON CONFLICT.
    `guarded_column` turns the two numbers back into a name.
    """
    guards = []
    for number, node in enumerate(_guarded(family)):
        wanted = wanted_rows(family, node)
        found = _same_row(family, node, wanted)
        if node is family.root:
            found += links.is_entry(family)
        cases = [(f"NOT {wanted.equal(c)}", str(n)) for n, c in enumerate(wanted.read_back)]
        column = (
            f"(SELECT iif(count(*) = 1, min({sql.first(cases)}), -1) FROM {wanted.table}"
            f" WHERE {sql.every(found)})"
        )
        checked = sql.computed_once(f"SELECT _i, {column} AS _column FROM _w")
        offenders = (
            f"SELECT '{ALTERED}:{number}:' || _column || ':' || group_concat(DISTINCT _i)"
            f" FROM {checked} WHERE _column IS NOT NULL GROUP BY _column"
        )
        guards.append(f"{wanted.prelude} {sql.abort(offenders)}")
    return guards


def guarded_column(family: TableFamily, table: int, column: int) -> str:
    """The column that a guard blamed, or with -1 the table as a whole."""
    node = _guarded(family)[table]
    if column == -1:
        return node.table
    return f"{node.table}.{wanted_rows(family, node).read_back[column]}"


def _guarded(family: TableFamily) -> list[Node]:
    """The nodes in which a wanted row can be found again."""
    return [family.root, *(child for child in family.children if child.place)]


def _can_be_patched(family: TableFamily, child: Child) -> bool:
    """Whether single rows can be told apart, so that appending an element writes one row."""
    return bool(child.place) and all(theirs in family.identity for _, theirs in child.link)


def _same_row(family: TableFamily, node: Node, wanted: WantedRows) -> list[str]:
    """Conditions for a stored row to stand for the same entry or element as a row of `_w`."""
    if not isinstance(node, Child):
        return wire.finds(family, "_w")
    columns = [*(own for own, _ in node.link), *node.place]
    return [f"{wanted.stored(column)} IS {wanted.value(column)}" for column in columns]


def _insert(wanted: WantedRows, unless: list[str] | None = None) -> str:
    names = ", ".join(map(sql.name, wanted.columns))
    values = ", ".join(map(wanted.value, wanted.columns))
    insert = f"{wanted.prelude} INSERT INTO {wanted.table} ({names}) SELECT {values} FROM _w"
    if unless is None:
        return insert
    return f"{insert} WHERE NOT EXISTS (SELECT 1 FROM {wanted.table} WHERE {sql.every(unless)})"


def _correct_existing(family: TableFamily, node: Node, wanted: WantedRows) -> list[str]:
    """An entry's row is updated, since other rows may refer to it. An element's row is deleted."""
    if isinstance(node, Child):
        stored = _signature([wanted.stored(column) for column in wanted.read_back])
        kept = _signature([wanted.value(column) for column in wanted.read_back])
        return [
            f"{wanted.prelude} DELETE FROM {wanted.table} WHERE {_of_the_entries(family, node)}"
            f" AND {stored} NOT IN (SELECT {kept} FROM _w)"
        ]
    changing = [column for column in wanted.columns if column not in family.identity]
    if not changing:
        return []
    sets = ", ".join(f"{sql.name(column)} = {wanted.value(column)}" for column in changing)
    found, same = sql.every(_same_row(family, node, wanted)), sql.every(map(wanted.equal, changing))
    return [
        f"{wanted.prelude} UPDATE {wanted.table} SET {sets} FROM _w WHERE {found} AND NOT {same}"
    ]


def _signature(values: list[str]) -> str:
    """One text that is equal for two rows only if their values and types are."""
    most = limits.D1_FUNCTION_ARGUMENTS - 2
    if len(values) > most:
        return f"({_signature(values[:most])} || {_signature(values[most:])})"
    quoted = [f"iif(typeof({v}) = 'text', hex({v}) || 't', quote({v}))" for v in values]
    return f"json_array({', '.join(quoted)})"


def _of_the_entries(family: TableFamily, child: Child, *conditions: str) -> str:
    """The condition for a child's row to belong to one of the entries."""
    parent = family.parent_of(child)
    own, theirs = links.link_columns(parent, child)
    found = sql.every([*conditions, *wire.finds(family)])
    parents = f"FROM _e CROSS JOIN {links.joined_down_to(family, parent)} WHERE {found}"
    return f"({own}) IN (SELECT {theirs} {parents})"


def _delete_elements(family: TableFamily, child: Child, *conditions: str) -> str:
    linked = _of_the_entries(family, child, *conditions)
    return f"{wire.keys_table(family)} DELETE FROM {sql.name(child.table)} WHERE {linked}"


def _delete(family: TableFamily, node: Node, condition: str) -> str:
    is_entry = links.is_entry(family)
    if isinstance(node, Child):
        return _delete_elements(family, node, condition, *is_entry)
    table = sql.name(node.table)
    columns = ", ".join(sql.column(node.table, column) for column in family.identity)
    matched = sql.every([condition, *wire.finds(family), *is_entry])
    # The index finds the rows; their keys are compared too, since a collation may match others.
    named = f"{links.key_of(family, table)} IN (SELECT _k FROM _e)"
    return (
        f"{wire.keys_table(family)} DELETE FROM {table} WHERE ({columns}) IN"
        f" (SELECT {columns} FROM _e CROSS JOIN {table} WHERE {matched})"
        f" AND {sql.every([named, *is_entry])}"
    )
