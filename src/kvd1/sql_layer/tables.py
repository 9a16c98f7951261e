"""A family's nodes beside their real tables, with the names that they have in the module."""

from dataclasses import dataclass
from functools import cached_property

from kvd1.discovery.names import in_sql, singular
from kvd1.mapping.model import expressions
from kvd1.mapping.model.columns import columns_of
from kvd1.mapping.model.families import TableFamily
from kvd1.mapping.model.tree import Child, Lookup, Node
from kvd1.schema.catalog import Table
from kvd1.schema.layout import Layout
from kvd1.sql_layer.typescript import Names, member


@dataclass(eq=False)
class Place:
    """One node of a family."""

    family: TableFamily
    layout: Layout
    node: Node
    parent: "Place | None"
    type: str  # of its document
    row_type: str
    rows: str  # the variable for its rows
    item: str  # the variable for one document
    index: str  # the variable for an element's position, or its name in a map
    builder: str  # the function that turns a row into a document
    finder: str  # the function that finds a parent's rows

    def __post_init__(self) -> None:
        self.children: list[Place] = []

    @property
    def table(self) -> Table:
        return self.layout.table(self.node.table)

    @property
    def name(self) -> str:
        """The table's, in SQL."""
        return in_sql(self.table.name)

    @property
    def child(self) -> Child:
        assert isinstance(self.node, Child)
        return self.node

    def walk(self) -> list["Place"]:
        """Gives this place and those below it, each before its children."""
        return [self, *(below for child in self.children for below in child.walk())]

    def cell_of(self, column: str, via: str | None = None) -> str:
        """Spells a column of the variable `row`. A lookup's is named for the lookup too."""
        return member("row", self.result_name(column, via))

    def result_name(self, column: str, via: str | None = None) -> str:
        return f"{self.node.lookup(via).name}.{column}" if via else self.spelled(column)

    def spelled(self, column: str) -> str:
        return self.table.columns[column.lower()].name

    def qualified(self, column: str, via: str | None = None) -> str:
        """Spells a column for SQL, with its table only where a join needs that."""
        holder = self.alias(self.node.lookup(via)) if via else self.name
        return f"{holder}.{in_sql(column)}" if self.node.lookups else in_sql(column)

    def alias(self, lookup: Lookup) -> str:
        return in_sql(f"{lookup.name}_row")

    @cached_property
    def identity(self) -> list[str]:
        return self.family.identity_of(self.node)

    @cached_property
    def to_the_root(self) -> dict[str, str]:
        """For each column that repeats one of the root's along the links, that one."""
        if self.parent is None:
            return {name: name for name in self.table.columns}
        above = self.parent.to_the_root
        return {
            own.lower(): above[to.lower()] for own, to in self.child.link if to.lower() in above
        }

    @cached_property
    def root_link(self) -> list[tuple[str, str]] | None:
        """The columns that alone say which entry a row is of, with the root's; if there are any."""
        top = self
        while top.parent and top.parent.parent:
            top = top.parent
        pairs = [(own, self.to_the_root.get(own.lower(), "")) for own, _ in self.child.link]
        pairs = [(own, theirs) for own, theirs in pairs if theirs]
        is_whole = {theirs for _, theirs in pairs} == set(top.to_the_root.values())
        return pairs if is_whole else None

    @cached_property
    def can_be_upserted(self) -> bool:
        """Whether a conflict means that this very row is there, and an insert gets that far."""
        wanted, table = set(map(str.lower, self.identity)), self.table
        indexes = [i for i in table.indexes if i.unique and set(i.columns) == wanted]
        is_exact = all(name.upper() == "BINARY" for i in indexes for name in i.collations)
        is_complete = set(map(str.lower, table.required_columns)) <= self.mapped
        return bool(indexes) and is_exact and is_complete

    @cached_property
    def is_rewritten(self) -> bool:
        """Whether a put replaces a child's rows, since it cannot update them one by one.

        That is so if nothing finds an element's row, or if elements that move could collide, or
        take each other's ids.
        """
        if self.parent is None:
            return False
        ids = set(map(str.lower, self.random_ids))
        moving = self.mapped - ids - set(map(str.lower, self.identity))
        may_collide = any(
            None in index.columns or moving & set(index.columns) for index in self.table.uniqueness
        )
        is_found = bool(self.child.place) and self.can_be_upserted
        would_swap_ids = bool(ids and self.child.position and not self.child.map)
        return self.parent.is_rewritten or may_collide or would_swap_ids or not is_found

    @cached_property
    def random_ids(self) -> list[str]:
        return [d.column for d in self.node.derived if expressions.is_random(d.sql)]

    @cached_property
    def mapped(self) -> set[str]:
        return {column.name.lower() for column in columns_of(self.family, self.node)}

    @cached_property
    def more_than_its_entry(self) -> list[str]:
        """Names its columns that hold other data, and the other tables that refer to it."""
        table, own = self.table, {child.table.name for child in self.children}
        columns = (c for name, c in table.columns.items() if name not in self.mapped)
        found = [c.name for c in columns if not (c.generated or table.numbers(c.name))]
        others = (other for other in self.layout.catalog.tables.values() if other.name not in own)
        return found + [
            other.name
            for other in others
            if any(key.parent == table.name.lower() for key in other.foreign_keys)
        ]


def is_loose(table: Table, column: str) -> bool:
    """Whether the column takes as equal texts that are not, as NOCASE does."""
    found = table.columns.get(column.lower())
    return found is not None and found.collation != "BINARY"


def exactly(table: Table, column: str, comparison: str) -> str:
    """Makes a comparison exact. The loose one stays, for the column's index."""
    is_enough = not is_loose(table, column)
    return comparison if is_enough else f"{comparison} AND {comparison} COLLATE BINARY"


def kind_of_text(place: Place, column: str) -> str:
    """Names what the module lets into a column. One such as a DATE would turn '007' into 7."""
    is_numeric = place.table.columns[column.lower()].affinity == "NUMERIC"
    return "text that is no number" if is_numeric else "text"


def places_of(family: TableFamily, layout: Layout, names: Names) -> Place:
    """Gives the root, with its children below it."""

    def place(node: Node, parent: Place | None) -> Place:
        plural = node.table if parent else family.name
        one, is_a_map = singular(plural), isinstance(node, Child) and node.map
        made = Place(
            family,
            layout,
            node,
            parent,
            type=names.type(one),
            row_type=names.type(one, "row"),
            rows=names.variable(one, "rows") if parent else "rows",
            item=names.variable(one),
            index=names.variable(one, "name" if is_a_map else "at"),
            builder=names.variable("to", one),
            finder=names.variable(plural, "of"),
        )
        made.children = [place(child, made) for child in node.children]
        return made

    return place(family.root, None)
