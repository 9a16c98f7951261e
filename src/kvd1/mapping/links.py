"""The SQL that ties a row to its key, and a child's rows to their parent."""

from collections.abc import Sequence

from kvd1.mapping import sql
from kvd1.mapping.families import Family, TableFamily
from kvd1.mapping.tree import Child, Node


def key_tail(family: Family, parts: Sequence[str]) -> str:
    """The key after its literal prefix, from an expression for each part."""
    # Concatenation also sheds a column's type and collation, so keys compare as KV's do.
    return " || ".join(["''", *_key_terms(family, parts)])


def key_of(family: Family, row: str) -> str:
    """The key of the root's row, or the query's row, that SQL knows as `row`."""
    return key_from(family, [f"{row}.{sql.name(part)}" for part in family.key.names])


def key_from(family: Family, parts: Sequence[str]) -> str:
    terms = _key_terms(family, parts) or ["''"]
    return f"({' || '.join([sql.literal(family.key.prefix), *terms])})"


def _key_terms(family: Family, parts: Sequence[str]) -> list[str]:
    terms = []
    for part, expression in zip(family.key.parts, parts, strict=True):
        terms += [expression, sql.literal(part.after)] if part.after else [expression]
    return terms


def has_constants(family: TableFamily, row: str) -> list[str]:
    """Conditions for a row of the root's table to have the family's constants."""
    return [f"{row}.{sql.name(name)} = {sql.literal(value)}" for name, value in family.constants]


def is_entry(family: TableFamily) -> list[str]:
    """Conditions for a row of the root's table to be one of the family's entries."""
    conditions = has_constants(family, sql.name(family.root.table))
    return [*conditions, sql.users(family.where)] if family.where else conditions


def belongs(child: Child, parent: str, row: str) -> str:
    """The condition for `row` of the child's table to belong to the row `parent`."""
    return sql.every(
        f"{row}.{sql.name(own)} = {parent}.{sql.name(theirs)}" for own, theirs in child.link
    )


def link_columns(parent: Node, child: Child) -> tuple[str, str]:
    """The child's columns that point at its parent, and the parent's, as two SQL lists."""
    own = (sql.column(child.table, column) for column, _ in child.link)
    theirs = (sql.column(parent.table, column) for _, column in child.link)
    return ", ".join(own) or "1", ", ".join(theirs) or "1"


def joined_down_to(family: TableFamily, node: Node) -> str:
    """For a FROM clause: the root's table, joined to each table on the way to the node's."""
    table = sql.name(node.table)
    if not isinstance(node, Child):
        return table
    parent = family.parent_of(node)
    linked = belongs(node, sql.name(parent.table), table)
    return f"{joined_down_to(family, parent)} CROSS JOIN {table} ON {linked}"
