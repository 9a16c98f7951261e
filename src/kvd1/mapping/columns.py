"""The columns that a node needs in its table."""

from typing import NamedTuple

from kvd1.mapping.families import TableFamily
from kvd1.mapping.tree import Child, Derived, Document, Field, Node

# A type that is not here is stored as TEXT.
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


def columns_of(family: TableFamily, node: Node) -> list[Column]:
    holders: list[Document | Field | Derived] = [node.content, *node.derived, node.metadata]
    if node.expiration:
        holders.append(node.expiration)
    return _identifying(family, node) + [column for held in holders for column in _holding(held)]


def _identifying(family: TableFamily, node: Node) -> list[Column]:
    """The columns that say which entry or element a row is."""
    if isinstance(node, Child):
        parent = {c.name: c.affinity for c in columns_of(family, family.parent_of(node))}
        affinities = [(own, parent.get(theirs, "INTEGER")) for own, theirs in node.link]
        if node.position:
            affinities.append((node.position, "INTEGER"))
    else:
        integers = [(name, isinstance(value, int)) for name, value in family.constants]
        integers += [(part.name, part.integer) for part in family.key.parts]
        affinities = [(name, "INTEGER" if integer else "TEXT") for name, integer in integers]
    return [Column(name, affinity, required=True) for name, affinity in affinities]


def _holding(held: Document | Field | Derived) -> list[Column]:
    if isinstance(held, Document):
        columns = [c for field in held.fields if field.part is None for c in _holding(field)]
        return [*columns, Column(held.rest, "TEXT")] if held.rest else columns
    numeric = isinstance(held, Field) and held.type == "timestamp" and held.store != "iso"
    affinity = "INTEGER" if numeric else _AFFINITY.get(held.type, "TEXT")
    return [Column(held.column, affinity, held.required)]
