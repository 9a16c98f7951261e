"""Finds rows that rebuild their entry, and yet are not as this mapping would write them.

An earlier mapping leaves such rows. A field that now has a column is still in `rest`, or a `sql`
column is NULL.
"""

from kvd1.mapping import links, read, sql, values, wire
from kvd1.mapping.families import TableFamily
from kvd1.mapping.tree import Child, Document, Node


def unfilled_query(family: TableFamily) -> str:
    """For keys as `wire.pack_keys` makes them: each with such a column or table, or NULL."""
    found = sql.every([*wire.finds(family), *links.is_entry(family)])
    return (
        f"{wire.keys_table(family)} SELECT _k, {_unfilled(family, family.root)}"
        f" FROM _e CROSS JOIN {sql.name(family.root.table)} WHERE {found}"
    )


def _unfilled(family: TableFamily, node: Node) -> str:
    cases = _left_in_rest(node, node.metadata) + _not_derived(family, node)
    if isinstance(node.content, Document):
        cases += _left_in_rest(node, node.content)
    below = (sql.over(_unfilled(family, c), links.rows_of(node, c), "min") for c in node.children)
    return sql.first_of([sql.first(cases), *below])


def _left_in_rest(node: Node, document: Document) -> sql.Cases:
    if not document.rest:
        return []
    rest, cases = f"CAST({links.column(node, document.rest)} AS TEXT)", []
    for member in document.members:
        if isinstance(member, Child):
            is_left, place = values.has_elements(member, rest), member.table
        else:
            is_left = f"json_type({rest}, {sql.path(member.steps)}) != 'null'"
            place = f"{node.holder(member.via).table}.{member.column}"
        cases.append((is_left, sql.literal(place)))
    return cases


def _not_derived(family: TableFamily, node: Node) -> sql.Cases:
    value = f"({read.element(node)} ->> '$')" if isinstance(node, Child) else read.value(family)
    scope = wire.key_parts(family)
    scope |= {
        "key": "_e._k",
        "value": f"unhex({value})" if family.whole == "blob" else value,
        "metadata": read.metadata(family),
        "expiration": read.expiration(family),
    }
    names = ", ".join(f"{expression} AS {sql.name(name)}" for name, expression in scope.items())
    return [
        (
            f"{sql.column(node.table, derived.column)} IS NULL"
            f" AND (SELECT {sql.users(derived.sql)} FROM (SELECT {names})) IS NOT NULL",
            sql.literal(f"{node.table}.{derived.column}"),
        )
        for derived in node.derived
    ]
