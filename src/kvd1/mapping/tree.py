"""A family's tables as a tree. The root has a row for each entry; a child, for each element."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from kvd1.spec.model import ColumnType, TimeUnit
from kvd1.spec.paths import FieldPath, Steps


@dataclass(frozen=True)
class Field:
    """A field that one column holds. With no `steps`, it is the whole value or element."""

    column: str
    type: ColumnType
    steps: Steps = ()
    fallbacks: tuple[FieldPath, ...] = ()
    default: str | None = None  # JSON text
    required: bool = False
    null: Literal["absent", "null"] | None = None
    format: TimeUnit = "iso"
    store: TimeUnit = "iso"
    part: int | None = None  # set if the field repeats this part of the key

    @cached_property
    def declares_change(self) -> bool:
        return bool(self.fallbacks or self.default or self.null)


@dataclass(frozen=True)
class Derived:
    """A column that the user's SQL computes. It is written, and never read back."""

    column: str
    type: ColumnType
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
    def members(self) -> tuple["Field | Child", ...]:
        """What has a column or a table of its own."""
        return (*self.fields, *self.children)

    @cached_property
    def levels(self) -> list[Steps]:
        """The paths of the objects that hold members, outermost first."""
        found = {member.steps[:n] for member in self.members for n in range(len(member.steps))}
        return sorted(found | {()})

    def under(self, level: Steps) -> list["Field | Child"]:
        return [member for member in self.members if member.steps[: len(level)] == level]

    @cached_property
    def always_present(self) -> bool:
        """Whether the spec puts a field into even an absent document."""
        return any(
            f.default or f.null == "null" or any(path.root == "key" for path in f.fallbacks)
            for f in self.fields
        )

    @cached_property
    def declares_change(self) -> bool:
        return bool(self.drops) or any(member.declares_change for member in self.members)


@dataclass(frozen=True, kw_only=True)
class Node:
    """One table of the tree, and what each of its rows holds."""

    table: str
    content: Document | Field
    derived: tuple[Derived, ...] = ()
    indexes: tuple[tuple[str, ...], ...] = ()
    # An element has neither of these, so a child leaves them empty.
    metadata: Document = Document()
    expiration: Field | None = None

    @cached_property
    def children(self) -> tuple["Child", ...]:
        return self.content.children if isinstance(self.content, Document) else ()

    @cached_property
    def fields(self) -> tuple[Field, ...]:
        return (self.content,) if isinstance(self.content, Field) else self.content.fields

    @cached_property
    def declares_change(self) -> bool:
        return self.content.declares_change or self.metadata.declares_change

    def walk(self) -> Iterator["Node"]:
        """This node and all below it, each before its children: the order for inserts."""
        yield self
        for child in self.children:
            yield from child.walk()

    def walk_up(self) -> Iterator["Node"]:
        """This node and all below it, each after its children: the order for deletes."""
        for child in self.children:
            yield from child.walk_up()
        yield self


@dataclass(frozen=True, kw_only=True)
class Child(Node):
    """A node whose rows are the elements of an array in its parent's content."""

    steps: Steps
    link: tuple[tuple[str, str], ...]  # (own column, parent's column)
    position: str | None
    order: tuple[str, ...]
    empty: Literal["absent", "array"] | None

    @cached_property
    def sorted_by(self) -> list[Field]:
        """The fields that order the array, if the table keeps no order of its own."""
        by_column = {field.column: field for field in self.fields}
        mapped = all(column in by_column for column in self.order)
        return [by_column[column] for column in self.order] if mapped else []

    @cached_property
    def place(self) -> list[str]:
        """The mapped columns that tell a row from its siblings. Empty if there are none."""
        return [self.position] if self.position else [field.column for field in self.sorted_by]

    @cached_property
    def declares_change(self) -> bool:
        return bool(self.empty or self.sorted_by or self.content.declares_change)
