"""The columns that a family needs in each of its tables."""

from typing import NamedTuple

from kvd1.mapping.shape import Child, Derived, Document, Family, Field

_AFFINITY = {
    "integer": "INTEGER",
    "boolean": "INTEGER",
    "real": "REAL",
    "blob": "BLOB",
    "any": "BLOB",
}


class Column(NamedTuple):
    name: str
    affinity: str
    required: bool = False


def parent_columns(family: Family) -> list[Column]:
    columns = [
        Column(name, "INTEGER" if isinstance(value, int) else "TEXT", True)
        for name, value in family.constants
    ]
    columns += [Column(p.name, "INTEGER" if p.integer else "TEXT", True) for p in family.key.parts]
    holders: list[Document | Field | Derived] = [family.value, *family.derived, family.metadata]
    holders += [family.expiration] if family.expiration else []
    return columns + [column for holder in holders for column in _columns(holder)]


def child_columns(family: Family, child: Child) -> list[Column]:
    parent = {column.name: column.affinity for column in parent_columns(family)}
    columns = [Column(own, parent.get(theirs, "INTEGER"), True) for own, theirs in child.link]
    columns += [Column(child.position, "INTEGER", True)] if child.position else []
    holders: list[Document | Field | Derived] = [child.element, *child.derived]
    return columns + [column for holder in holders for column in _columns(holder)]


def table_columns(family: Family) -> dict[str, list[Column]]:
    children = {child.table: child_columns(family, child) for child in family.children}
    return {family.table: parent_columns(family), **children}


def identity(family: Family) -> list[str]:
    """The columns that find a family's row."""
    return [name for name, _ in family.constants] + family.key.names


def _columns(holder: Document | Field | Derived) -> list[Column]:
    if isinstance(holder, Document):
        columns = [c for field in holder.fields if field.part is None for c in _columns(field)]
        return columns + ([Column(holder.rest, "TEXT")] if holder.rest else [])
    numeric = isinstance(holder, Field) and holder.type == "timestamp" and holder.store != "iso"
    affinity = "INTEGER" if numeric else _AFFINITY.get(holder.type, "TEXT")
    return [Column(holder.column, affinity, holder.required)]
