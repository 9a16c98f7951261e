"""A mapping held against the real tables: what is wrong, and what those tables imply."""

import re
from collections.abc import Callable
from functools import cached_property, lru_cache
from graphlib import CycleError, TopologicalSorter
from typing import Any, NoReturn

import apsw

from kvd1.direction import Direction
from kvd1.errors import UsageError
from kvd1.mapping import queries
from kvd1.mapping.columns import columns_of
from kvd1.mapping.compiled import Mapping
from kvd1.mapping.families import Family, QueryFamily, TableFamily
from kvd1.schema.catalog import Catalog, ForeignKey, Table
from kvd1.schema.changes import AddColumn, AddIndex, AddTable, missing
from kvd1.words import suggest


@lru_cache(maxsize=32)
def layout_of(mapping: Mapping, catalog: Catalog, direction: Direction) -> "Layout":
    return Layout(mapping, catalog, direction)


class Layout:
    """`ddl` is what the database lacks; everything else describes it once that has run."""

    def __init__(self, mapping: Mapping, existing: Catalog, direction: Direction) -> None:
        self.mapping, self.existing, self.direction = mapping, existing, direction
        self._refuse_replacing_tables()
        changes = missing(existing, tuple(mapping.table_families))
        self.lacking = [change for change in changes if not isinstance(change, AddIndex)]
        if self.lacking and direction is Direction.TO_KV:
            self._refuse_to_extend_a_source(self.lacking[0])
        self.ddl = tuple(change.ddl for change in changes)
        local = existing.local_copy()
        try:
            for statement in self.ddl:
                local.execute(statement)
        except apsw.Error as error:
            raise UsageError(
                f"The spec's tables cannot be added to this database: {error}.",
                "Choose another name, or change that table by hand.",
            ) from error
        self.catalog = Catalog.of(local)
        self.query_tables: set[str] = set()  # those that a query family reads
        self.rewriters: set[str] = set()  # the user's triggers that write mapped tables
        self.involved: set[str] = set()  # every table that the mapping's SQL can reach
        local.execute("PRAGMA foreign_keys = ON")
        for family in mapping.table_families:
            self._compile(local, family, mapping.statements[family.name].all, self._note_write)
        for queried in mapping.query_families:
            self._compile(local, queried, [queries.read_query(queried)], self._note_query)

    def table(self, name: str) -> Table:
        return self.catalog.tables[name.lower()]

    def _refuse_replacing_tables(self) -> None:
        for name, families in self.owners.items():
            table = self.existing.table(name)
            if table and re.search(r"ON\s+CONFLICT\s+REPLACE", table.sql, re.I):
                raise UsageError(
                    f'families.{families[0].name}: table "{table.name}" has ON CONFLICT REPLACE, '
                    "which deletes rows unseen.",
                    "Remove the clause, or use another table.",
                )

    def _refuse_to_extend_a_source(self, change: AddTable | AddColumn) -> NoReturn:
        place = f"families.{self.owners[str.lower(change.table)][0].name}"
        if isinstance(change, AddTable):
            tables = [table.name for table in self.existing.tables.values()]
            raise UsageError(
                f'{place}: D1 has no table "{change.table}".', suggest(str(change.table), tables)
            )
        columns = self.existing.tables[str.lower(change.table)].columns.values()
        raise UsageError(
            f'{place}: table "{change.table}" has no column "{change.column}".',
            suggest(str(change.column), [column.name for column in columns]),
        )

    def _compile(
        self,
        local: apsw.Connection,
        family: Family,
        statements: list[str],
        note: Callable[..., None],
    ) -> None:
        """Preparing the SQL checks the user's expressions, and shows the tables that it reaches."""

        def authorizer(*request: Any) -> int:
            note(*request)
            return apsw.SQLITE_OK

        local.authorizer = authorizer
        for statement in statements:
            try:
                list(local.execute(f"EXPLAIN {statement}", ("[]",)))
            except apsw.Error as error:
                if "generated column" in str(error) or "foreign key mismatch" in str(error):
                    continue  # such a table can still be a source; a write says why it failed
                parts = ", ".join([*family.key.names, "value"])
                raise UsageError(
                    f"In the spec, families.{family.name}: its SQL does not compile: "
                    f"{str(error).replace('_q.', '')}.",
                    f"The query must give the columns {parts}."
                    if isinstance(family, QueryFamily)
                    else "Check its `sql` and `where`, and the triggers on its tables.",
                ) from error

    def _note_write(self, action: int, table: str | None, *rest: str | None) -> None:
        name, trigger = (table or "").lower(), rest[-1]
        if name in self.catalog.tables:
            self.involved.add(name)
            writes = action in (apsw.SQLITE_INSERT, apsw.SQLITE_UPDATE, apsw.SQLITE_DELETE)
            if writes and trigger and self.catalog.has(trigger) and name in self.owners:
                self.rewriters.add(trigger)

    def _note_query(self, action: int, table: str | None, *_: str | None) -> None:
        if action == apsw.SQLITE_READ and (table or "").lower() in self.catalog.tables:
            self.query_tables.add((table or "").lower())
            self.involved.add((table or "").lower())

    @cached_property
    def owners(self) -> dict[str, list[TableFamily]]:
        """The families that use each table, by its lowercase name."""
        owners: dict[str, list[TableFamily]] = {}
        for family in self.mapping.table_families:
            for table in family.tables:
                owners.setdefault(table.lower(), []).append(family)
        return owners

    def references(self, family: TableFamily) -> list[ForeignKey]:
        """The family's foreign keys, without those that tie its children to their own parent."""
        ties = {
            (
                child.table.lower(),
                family.parent_of(child).table.lower(),
                frozenset(own.lower() for own, _ in child.link),
            )
            for child in family.children
        }
        return [
            key
            for table in family.tables
            for key in self.table(table).foreign_keys
            if (key.table.lower(), key.parent, frozenset(map(str.lower, key.columns))) not in ties
            and key.parent in self.catalog.tables
        ]

    @cached_property
    def tiers(self) -> list[list[TableFamily]]:
        """Families in an order that loads a foreign key's target first. See `cyclic`."""
        families = {family.name: family for family in self.mapping.table_families}
        needs = {name: set(needed) for name, needed in self._needs.items()}
        while True:
            sorter = TopologicalSorter(needs)
            try:
                sorter.prepare()
                break
            except CycleError as cycle:
                first, second = cycle.args[1][:2]  # break the cycle at any one of its links
                needs[second].discard(first)
        tiers = []
        while ready := sorter.get_ready():
            tiers.append([family for name, family in families.items() if name in ready])
            sorter.done(*ready)
        return tiers or [[]]

    @cached_property
    def load_order(self) -> list[TableFamily]:
        return [family for tier in self.tiers for family in tier]

    @cached_property
    def cyclic(self) -> bool:
        """Whether no order of families can satisfy every foreign key."""
        tier = {family.name: n for n, families in enumerate(self.tiers) for family in families}
        return any(tier[b] >= tier[a] for a, needed in self._needs.items() for b in needed)

    @cached_property
    def _needs(self) -> dict[str, list[str]]:
        return {
            family.name: [
                owner.name
                for key in self.references(family)
                for owner in self.owners.get(key.parent, [])
            ]
            for family in self.mapping.table_families
        }

    def can_alter(self, family: TableFamily) -> bool:
        """Whether the family's tables might keep something other than what is written."""
        for node in family.root.walk():
            table, columns = self.table(node.table), columns_of(family, node)
            has_rules = re.search("COLLATE|CONFLICT", table.sql, re.I)
            if has_rules or self.catalog.users_triggers(node.table):
                return True
            if any(table.columns[c.name.lower()].affinity != c.affinity for c in columns):
                return True
        return family.where is not None

    def holds_more(self, family: TableFamily) -> bool:
        """Whether deleting the family's rows would delete data that no entry holds."""
        for node in family.root.walk():
            stored = {n for n, c in self.table(node.table).columns.items() if not c.generated}
            if stored - {column.name.lower() for column in columns_of(family, node)}:
                return True
        mine = {table.lower() for table in family.tables}
        return any(
            key.parent in mine
            for name, table in self.catalog.tables.items()
            if name not in self.owners
            for key in table.foreign_keys
        )
