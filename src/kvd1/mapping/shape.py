"""A checked spec, with every shorthand and default spelled out."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from kvd1.spec.keys import Template
from kvd1.spec.paths import FieldPath, Steps


@dataclass(frozen=True)
class Field:
    """A field that one column holds."""

    column: str
    type: str
    steps: Steps = ()
    fallbacks: tuple[FieldPath, ...] = ()
    default: str | None = None  # JSON text
    required: bool = False
    null: str | None = None
    format: str = "iso"
    store: str = "iso"
    part: int | None = None  # set if the field repeats this part of the key

    @cached_property
    def declares_change(self) -> bool:
        return bool(self.fallbacks or self.default or self.null)


@dataclass(frozen=True)
class Derived:
    column: str
    type: str
    sql: str
    required: bool = False


@dataclass(frozen=True)
class Document:
    """A JSON object spread over columns: a value, its metadata, or an element of an array."""

    fields: tuple[Field, ...] = ()
    children: tuple["Child", ...] = ()
    rest: str | None = None
    drops: tuple[Steps, ...] = ()

    @cached_property
    def is_array(self) -> bool:
        return any(not child.steps for child in self.children)

    @cached_property
    def leaves(self) -> tuple["Field | Child", ...]:
        return (*self.fields, *self.children)

    @cached_property
    def levels(self) -> list[Steps]:
        """The objects that hold mapped fields, outermost first."""
        found = {leaf.steps[:n] for leaf in self.leaves for n in range(len(leaf.steps))}
        return sorted(found | {()})

    def under(self, level: Steps) -> list["Field | Child"]:
        return [leaf for leaf in self.leaves if leaf.steps[: len(level)] == level]

    @cached_property
    def always_filled(self) -> bool:
        """Whether the spec puts a field into even an absent document."""
        return any(
            f.default or f.null == "null" or any(path.root == "key" for path in f.fallbacks)
            for f in self.fields
        )

    @cached_property
    def declares_change(self) -> bool:
        return bool(self.drops) or any(leaf.declares_change for leaf in self.leaves)


@dataclass(frozen=True)
class Child:
    """An array whose elements are the rows of a table."""

    table: str
    steps: Steps
    link: tuple[tuple[str, str], ...]  # (own column, parent's column)
    position: str | None
    order: tuple[str, ...]
    element: Document | Field
    derived: tuple[Derived, ...]
    empty: str | None
    indexes: tuple[tuple[str, ...], ...] = field(repr=False)

    @cached_property
    def fields(self) -> tuple[Field, ...]:
        return (self.element,) if isinstance(self.element, Field) else self.element.fields

    @cached_property
    def sorted_by(self) -> list[Field]:
        """The fields that order the array, if the table keeps no order of its own."""
        by_column = {f.column: f for f in self.fields}
        mapped = all(column in by_column for column in self.order)
        return [by_column[column] for column in self.order] if mapped else []

    @cached_property
    def declares_change(self) -> bool:
        return bool(self.empty or self.sorted_by or self.element.declares_change)


@dataclass(frozen=True)
class Family:
    """One kind of key. The repr holds exactly what decides how entries map."""

    name: str
    key: Template
    kind: Literal["table", "query", "keep"]
    query: str = ""
    table: str = ""
    where: str | None = None
    constants: tuple[tuple[str, str | int], ...] = ()
    value: Document | Field = Document()
    metadata: Document = Document()
    expiration: Field | None = None
    derived: tuple[Derived, ...] = ()
    drops: tuple[str, ...] = ()  # "metadata", "expiration"
    indexes: tuple[tuple[str, ...], ...] = field(default=(), repr=False)
    secret_key: bool = field(default=False, repr=False)
    secrets: tuple[FieldPath, ...] = field(default=(), repr=False)

    @cached_property
    def children(self) -> tuple[Child, ...]:
        return self.value.children if isinstance(self.value, Document) else ()

    @cached_property
    def tables(self) -> list[str]:
        return [self.table, *(child.table for child in self.children)] if self.table else []

    @cached_property
    def whole(self) -> str | None:
        """The type of the value, if it is kept whole."""
        return self.value.type if isinstance(self.value, Field) else None

    @cached_property
    def declares_change(self) -> bool:
        return bool(self.drops or self.value.declares_change or self.metadata.declares_change)
