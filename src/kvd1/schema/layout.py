"""A mapping held against the real tables: what is wrong, and what those tables imply."""

import re
from collections.abc import Callable
from functools import cached_property, lru_cache
from graphlib import CycleError, TopologicalSorter
from typing import Any

import apsw

from kvd1.errors import UsageError
from kvd1.mapping import read, sql, wire
from kvd1.mapping.columns import table_columns
from kvd1.mapping.compiled import Mapping
from kvd1.mapping.shape import Family
from kvd1.schema.catalog import Catalog, ForeignKey, Table
from kvd1.schema.changes import missing_ddl
from kvd1.spec.words import suggest


@lru_cache(maxsize=32)
def layout_of(mapping: Mapping, catalog: Catalog, creates: bool) -> "Layout":
    return Layout(mapping, catalog, creates)


class Layout:
    """`ddl` is what the database lacks; everything else describes it once that has run."""

    def __init__(self, mapping: Mapping, existing: Catalog, creates: bool) -> None:
        self.mapping, self.existing = mapping, existing
        for family in mapping.mapped:
            self._check_existing(family, creates)
        self.ddl = missing_ddl(existing, tuple(mapping.mapped))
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
        self.query_tables: set[str] = set()
        self.rewriters: set[str] = set()  # the user's triggers that write mapped tables
        self.involved: set[str] = set()  # every table that the mapping's SQL can reach
        local.execute("PRAGMA foreign_keys = ON")
        for family in mapping.mapped:
            self._compile(local, family, mapping.statements[family.name].all, self._note_write)
        for family in mapping.queried:
            self._compile(local, family, [read.answer_query(family)], self._note_query)

    def table(self, name: str) -> Table:
        return self.catalog.tables[name.lower()]

    def _check_existing(self, family: Family, creates: bool) -> None:
        place = f"families.{family.name}"
        for name, columns in table_columns(family).items():
            table = self.existing.table(name)
            if table is None:
                if not creates:
                    choices = [table.name for table in self.existing.tables.values()]
                    raise UsageError(f'{place}: D1 has no table "{name}".', suggest(name, choices))
                continue
            if re.search(r"ON\s+CONFLICT\s+REPLACE", table.sql, re.I):
                raise UsageError(
                    f'{place}: table "{name}" has ON CONFLICT REPLACE, which deletes rows unseen.',
                    "Remove the clause, or use another table.",
                )
            for column in columns:
                if column.name.lower() not in table.columns and not creates:
                    raise UsageError(
                        f'{place}: table "{name}" has no column "{column.name}".',
                        suggest(column.name, [c.name for c in table.columns.values()]),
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
                    if family.query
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
    def owners(self) -> dict[str, list[Family]]:
        """The families that use each table, by its lowercase name."""
        owners: dict[str, list[Family]] = {}
        for family in self.mapping.mapped:
            for table in family.tables:
                owners.setdefault(table.lower(), []).append(family)
        return owners

    def references(self, family: Family) -> list[ForeignKey]:
        """The family's foreign keys, without those that tie its children to their own parent."""
        ties = {
            (
                child.table.lower(),
                family.table.lower(),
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
    def tiers(self) -> list[list[Family]]:
        """Families in an order that loads a foreign key's target first. See `cyclic`."""
        families = {family.name: family for family in self.mapping.mapped}
        needs = {name: set(needed) for name, needed in self._needs.items()}
        while True:
            sorter = TopologicalSorter(needs)
            try:
                sorter.prepare()
                break
            except CycleError as cycle:
                first, second = cycle.args[1][:2]
                needs[second].discard(first)
        tiers = []
        while ready := sorter.get_ready():
            tiers.append([family for name, family in families.items() if name in ready])
            sorter.done(*ready)
        return tiers or [[]]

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
            for family in self.mapping.mapped
        }

    def can_alter(self, family: Family) -> bool:
        """Whether the family's tables might keep something other than what is written."""
        for name, columns in table_columns(family).items():
            table = self.table(name)
            if self.catalog.users_triggers(name) or re.search("COLLATE|CONFLICT", table.sql, re.I):
                return True
            if any(table.columns[c.name.lower()].affinity != c.affinity for c in columns):
                return True
        return family.where is not None

    def holds_more(self, family: Family) -> bool:
        """Whether deleting the family's rows would delete data that no entry holds."""
        for name, columns in table_columns(family).items():
            stored = {n for n, column in self.table(name).columns.items() if not column.generated}
            if stored - {column.name.lower() for column in columns}:
                return True
        mine = {table.lower() for table in family.tables}
        return any(
            key.parent in mine
            for name, table in self.catalog.tables.items()
            if name not in self.owners
            for key in table.foreign_keys
        )

    def reference_guards(self, family: Family) -> list[str]:
        """Abort with `orphan:<reference>:<entries>`, naming every offender in one attempt."""
        guards = []
        parent = sql.name(family.table)
        for number, key in enumerate(self.references(family)):
            row, joined = sql.name(key.table), ""
            for child in family.children:
                if child.table.lower() == key.table.lower():
                    joined = f" CROSS JOIN {row} ON {read.belongs(child, parent, row)}"
            own = [f"{row}.{sql.name(column)}" for column in key.columns]
            pairs = zip(key.parent_columns, own, strict=True)
            target = sql.every(f"_r.{sql.name(theirs)} = +{column}" for theirs, column in pairs)
            offends = [*wire.finds(family), *(f"{column} IS NOT NULL" for column in own)]
            offends.append(
                f"NOT EXISTS (SELECT 1 FROM {sql.name(key.parent)} AS _r WHERE {target})"
            )
            offenders = (
                f"SELECT 'orphan:{number}:' || group_concat(DISTINCT _i)"
                f" FROM _e CROSS JOIN {parent}{joined} WHERE {sql.every(offends)}"
            )
            guards.append(f"{wire.keys_table(family)} {sql.abort(offenders)}")
        return guards
