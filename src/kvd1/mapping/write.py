"""The statements that turn entries which fit into rows, and that delete those rows.

None is an UPSERT or a REPLACE. REPLACE cascades, and an UPSERT fails on a NOT NULL column that
the spec does not map even when the row exists. A row that would not change is not written. An
entry's row is updated, since other rows may refer to it. An element's row that would change is
deleted, with the rows below it, and written anew.
"""

from kvd1.mapping import guards, links, sql, stored, wire
from kvd1.mapping.families import TableFamily
from kvd1.mapping.tree import Child, Node
from kvd1.mapping.wanted import WantedRows, wanted_rows


def add_statements(family: TableFamily) -> list[str]:
    """For keys that have no rows yet."""
    statements = []
    for node in family.root.walk():
        wanted = wanted_rows(family, node, are_new=True)
        statements += [*wanted.creates, *guards.pointer_guards(family, node, wanted, sql.TRUE)]
        statements.append(insert(wanted, sql.TRUE))
    return statements


def write_statements(family: TableFamily) -> list[str]:
    """For keys that may have rows."""
    root, wanted = family.root, wanted_rows(family, family.root)
    found = sql.every(wire.finds(family, "_w"))
    statements = [*wanted.creates, *guards.pointer_guards(family, root, wanted, sql.TRUE)]
    for child in root.children:
        statements += _delete_if_its_link_changes(family, child, wanted)
    statements += _update(family, wanted)
    statements.append(insert(wanted, f"NOT EXISTS (SELECT 1 FROM {wanted.table} WHERE {found})"))
    for child in family.children:
        wanted = wanted_rows(family, child)
        missing = is_missing(family, child)
        statements += [*wanted.creates, *delete_outdated(family, child, wanted)]
        statements += guards.pointer_guards(family, child, wanted, missing)
        statements.append(insert(wanted, missing))
    return statements


def delete_statements(family: TableFamily, condition: str = "1") -> list[str]:
    """Deletes the rows of keys, if `condition` holds."""
    prelude, is_entry = wire.keys_table(family), links.is_entry(family)
    statements = [
        f"{prelude} {_delete_below(family, child, sql.every([condition, *is_entry]))}"
        for child in family.root.walk_up()
        if isinstance(child, Child)
    ]
    table = sql.name(family.root.table)
    columns = ", ".join(links.column(family.root, column) for column in family.identity)
    rows = stored.of_the_entries(family, family.root, condition, *is_entry)
    # The index finds the rows; their keys are compared too, since a collation may match others.
    named = f"{links.key_of(family, table)} IN (SELECT _k FROM _e)"
    return [
        *statements,
        f"{prelude} DELETE FROM {table} WHERE ({columns}) IN (SELECT {columns} {rows})"
        f" AND {sql.every([named, *is_entry])}",
    ]


def insert(wanted: WantedRows, condition: str) -> str:
    names, values = ", ".join(map(sql.name, wanted.written)), ", ".join(wanted.written.values())
    return (
        f"{wanted.prelude} INSERT INTO {wanted.table} ({names}) SELECT {values} FROM _w"
        f" WHERE {condition}"
    )


def is_missing(family: TableFamily, child: Child) -> str:
    """For an element, once the outdated rows have gone."""
    return f"_w._id NOT IN (SELECT _id FROM {stored.stored_rows(family, child)})"


def _changing(family: TableFamily, wanted: WantedRows) -> list[str]:
    return [column for column in wanted.written if column not in family.identity]


def _update(family: TableFamily, wanted: WantedRows) -> list[str]:
    changing = _changing(family, wanted)
    if not changing:
        return []
    sets = ", ".join(f"{sql.name(column)} = {wanted.written[column]}" for column in changing)
    found, same = sql.every(wire.finds(family, "_w")), sql.every(map(wanted.is_unchanged, changing))
    return [
        f"{wanted.prelude} UPDATE {wanted.table} SET {sets} FROM _w WHERE {found} AND NOT {same}"
    ]


def _delete_if_its_link_changes(family: TableFamily, child: Child, root: WantedRows) -> list[str]:
    """Before the root's update, while that row still has the values that the child's point at."""
    linked = [theirs for _, theirs in child.link if theirs not in family.identity]
    changing = _changing(family, root)
    # A generated column can change with any other.
    if all(family.writes(family.root.table, column) for column in linked):
        changing = [column for column in changing if column in linked]
    if not changing:
        return []
    changes = f"NOT {sql.every(map(root.is_unchanged, changing))}"
    found = sql.every([*wire.finds(family, "_w"), changes])
    changed = f"_e._i IN (SELECT _i FROM _w CROSS JOIN {root.table} WHERE {found})"
    return [
        f"{root.prelude} {_delete_below(family, node, changed)}"
        for node in child.walk_up()
        if isinstance(node, Child)
    ]


def delete_outdated(family: TableFamily, child: Child, wanted: WantedRows) -> list[str]:
    existing = stored.stored_rows(family, child, [check.stored for check in wanted.checks])
    same = [check.holds(f"_s._s{number}") for number, check in enumerate(wanted.checks)]
    differs = f"NOT {sql.every(['_w._id IS NOT NULL', '_s._copies = 1', *same])}"
    if not child.place:  # a new row goes to the end, so the rows after it must be new too
        differs = f"max({differs}) OVER (PARTITION BY _siblings ORDER BY _rank)"
    judged = f"SELECT _row, {differs} AS _differs FROM {existing} AS _s LEFT JOIN _w USING (_id)"
    is_outdated = f"{stored.row_id(child)} IN (SELECT _row FROM ({judged}) WHERE _differs)"
    *below, _ = child.walk_up()
    statements = [_delete_below(family, n, is_outdated) for n in below if isinstance(n, Child)]
    statements.append(f"{_delete_below(family, child, sql.TRUE)} AND {is_outdated}")
    return [f"{wanted.prelude} {statement}" for statement in statements]


def _delete_below(family: TableFamily, child: Child, condition: str) -> str:
    """Deletes the child's rows of the entries, where the rows above them meet `condition`."""
    parent: Node = family.node_of(child)
    own, theirs = links.link_columns(parent, child)
    parents = stored.of_the_entries(family, parent, condition)
    return f"DELETE FROM {sql.name(child.table)} WHERE ({own}) IN (SELECT {theirs} {parents})"
