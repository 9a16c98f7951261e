"""The three kinds of family, with every shorthand and default of the spec spelled out."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Literal

from kvd1.mapping.tree import Child, Field, Node
from kvd1.spec.keys import Template
from kvd1.spec.model import ColumnType
from kvd1.spec.paths import FieldPath


@dataclass(frozen=True, kw_only=True)
class Family:
    """The keys that match one template."""

    kind: ClassVar[Literal["table", "query", "keep"]]  # its name in fingerprints and in the wrapper

    name: str
    key: Template
    secret_key: bool = False
    secrets: tuple[FieldPath, ...] = ()


@dataclass(frozen=True, kw_only=True)
class KeptFamily(Family):
    """Keys that stay where they are."""

    kind = "keep"


@dataclass(frozen=True, kw_only=True)
class QueryFamily(Family):
    """Keys that D1 does not store: a query gives each one's value, which is called its answer."""

    kind = "query"

    query: str


@dataclass(frozen=True, kw_only=True)
class TableFamily(Family):
    """Keys whose entries become the rows of a tree of tables."""

    kind = "table"

    root: Node
    where: str | None = None
    constants: tuple[tuple[str, str | int], ...] = ()
    drops: tuple[str, ...] = ()  # "metadata", "expiration"

    @cached_property
    def identity(self) -> list[str]:
        """The columns that find an entry's row in the root's table."""
        return [column for column, _ in self.constants] + self.key.names

    @cached_property
    def tables(self) -> list[str]:
        return [node.table for node in self.root.walk()]

    @cached_property
    def children(self) -> list[Child]:
        """Every node but the root."""
        return [child for node in self.root.walk() for child in node.children]

    @cached_property
    def whole(self) -> ColumnType | None:
        """The type of the value, if it is kept whole."""
        return self.root.content.type if isinstance(self.root.content, Field) else None

    @cached_property
    def declares_change(self) -> bool:
        return bool(self.drops) or self.root.declares_change

    def parent_of(self, child: Child) -> Node:
        return next(node for node in self.root.walk() if child in node.children)

    def node_in(self, table: str) -> Node:
        return next(node for node in self.root.walk() if node.table.lower() == table.lower())


def whole_type(family: Family | None) -> ColumnType | None:
    """The type of the family's values, if a table keeps them whole."""
    return family.whole if isinstance(family, TableFamily) else None
