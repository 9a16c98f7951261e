"""The database's real schema, read once and then examined in a local SQLite copy."""

import json
import re
from collections.abc import Sequence, Set
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import apsw

from kvd1 import sql
from kvd1.errors import StoreError, UsageError
from kvd1.schema.definitions import index_parts
from kvd1.stores.retry import Database
from kvd1.words import suggest

_OBJECTS = (
    "SELECT type, name, tbl_name, sql FROM sqlite_master WHERE sql IS NOT NULL"
    " AND name NOT GLOB 'sqlite_*' AND name NOT GLOB '_cf_*' ORDER BY rowid"
)
_ORDER = ("table", "view", "index", "trigger")


class SchemaObject(NamedTuple):
    type: str
    name: str
    table: str
    sql: str

    @property
    def is_own(self) -> bool:
        return self.name.startswith("_kvd1_")

    @property
    def ignores(self) -> bool:
        """Whether it is a trigger that can pass over a write, with no error."""
        return bool(re.search(r"RAISE\s*\(\s*IGNORE", self.sql, re.I))


class TableColumn(NamedTuple):
    name: str
    declared: str
    generated: bool
    collation: str
    not_null: bool = False
    default: str | None = None  # as SQL

    @property
    def affinity(self) -> str:
        """The column's affinity, by SQLite's rules for declared types."""
        rules = {"INT": "INTEGER", "CHAR|CLOB|TEXT": "TEXT", "BLOB|^$|^ANY$": "BLOB"}
        rules |= {"REAL|FLOA|DOUB": "REAL", "": "NUMERIC"}
        return next(kind for rule, kind in rules.items() if re.search(rule, self.declared.upper()))


class ForeignKey(NamedTuple):
    table: str
    columns: tuple[str, ...]
    parent: str  # lowercase
    parent_columns: tuple[str, ...]
    on_delete: str  # as SQLite spells it
    on_update: str = ""

    @property
    def cascades(self) -> bool:
        return self.on_delete == "CASCADE"

    @property
    def changes_rows(self) -> bool:
        """Whether deleting the parent's row deletes or changes this table's."""
        return self.on_delete not in ("NO ACTION", "RESTRICT")


class Index(NamedTuple):
    columns: tuple[str, ...]  # lowercase
    unique: bool
    collations: tuple[str, ...]


class Uniqueness(NamedTuple):
    """A unique index of any kind, as SQL over the table's columns."""

    terms: tuple[str, ...]
    collations: tuple[str, ...]
    columns: tuple[str | None, ...]  # lowercase; None for an expression
    where: str | None = None


@dataclass(frozen=True)
class Table:
    """A table or a view as the database has it."""

    name: str
    sql: str
    columns: dict[str, TableColumn]  # by lowercase name
    primary_key: tuple[str, ...]
    has_rowid: bool
    indexes: tuple[Index, ...]  # those on plain columns and all rows, the primary key included
    foreign_keys: tuple[ForeignKey, ...]
    is_strict: bool = False
    is_view: bool = False
    uniqueness: tuple[Uniqueness, ...] = ()

    @property
    def replaces(self) -> bool:
        return bool(re.search(r"ON\s+CONFLICT\s+REPLACE", self.sql, re.I))

    @property
    def ignores(self) -> bool:
        return bool(re.search(r"ON\s+CONFLICT\s+IGNORE", self.sql, re.I))

    @property
    def counts_on(self) -> bool:
        """Whether it has AUTOINCREMENT, and so never gives an id twice."""
        return any(token.upper() == "AUTOINCREMENT" for _, token in sql.tokens(self.sql))

    @property
    def column_names(self) -> list[str]:
        return [column.name for column in self.columns.values()]

    @property
    def required_columns(self) -> list[str]:
        """Those that an insert must be given."""
        return [
            column.name
            for column in self.columns.values()
            if (column.not_null or column.name in self.primary_key)
            and not (column.default or column.generated or self.numbers(column.name))
        ]

    def numbers(self, name: str) -> bool:
        """Whether SQLite gives this column the next number by itself."""
        declared = self.columns[name.lower()].declared.upper()
        return self.has_rowid and self.primary_key == (name,) and declared == "INTEGER"

    def is_unique(self, columns: Set[str]) -> bool:
        """Whether no two rows can agree in these, which are lowercase."""
        return any(index.unique and set(index.columns) <= columns for index in self.indexes)

    @property
    def is_virtual(self) -> bool:
        return self.sql.upper().startswith("CREATE VIRTUAL")

    @property
    def row_order(self) -> tuple[str, ...]:
        """The columns by which the table pages cheaply."""
        return ("_rowid_",) if self.has_rowid else self.primary_key


def has_any_table_sql(names: list[str]) -> str:
    listed = sql.literal(json.dumps([name.lower() for name in names]))
    return (
        f"SELECT 1 FROM sqlite_master WHERE lower(name) IN (SELECT value FROM json_each({listed}))"
    )


@dataclass(frozen=True)
class Catalog:
    objects: tuple[SchemaObject, ...]

    @staticmethod
    def read(database: Database) -> "Catalog":
        rows = database.rows_setting_the_clock(_OBJECTS)
        return _shared(tuple(SchemaObject(*row) for row in rows))

    @staticmethod
    def of(connection: apsw.Connection) -> "Catalog":
        return _shared(tuple(SchemaObject(*row) for row in connection.execute(_OBJECTS)))

    def has(self, name: str) -> bool:
        return any(item.name == name for item in self.objects)

    @cached_property
    def users_own(self) -> "Catalog":
        """The catalog without kvd1's objects, which change far more often."""
        return _shared(tuple(item for item in self.objects if not item.is_own))

    def table(self, name: str) -> Table | None:
        return self.tables.get(name.lower()) or self.views.get(name.lower())

    def no_such_table(self, place: str, name: str, remedy: str = "") -> UsageError:
        known = [table.name for table in (self.tables | self.views).values()]
        hint = f"{suggest(name, known)} {remedy}".strip()
        return UsageError(f'{place}: D1 has no table "{name}".', hint)

    def ignoring_deletes(self, table: str) -> list[SchemaObject]:
        """Gives the user's triggers that can pass over a delete from the table."""
        ignoring = (trigger for trigger in self.users_triggers(table) if trigger.ignores)
        return [one for one in ignoring if re.search(r"\bDELETE\s+ON\b", one.sql, re.I)]

    def users_triggers(self, table: str) -> list[SchemaObject]:
        triggers = (item for item in self.objects if item.type == "trigger" and not item.is_own)
        return [trigger for trigger in triggers if trigger.table.lower() == table.lower()]

    def cascading_to(self, table: str) -> set[str]:
        """The tables in which a delete can delete or change this one's rows. All are lowercase."""
        found: set[str] = set()
        pending = [table.lower()] if table.lower() in self.tables else []  # not a view
        while pending:
            keys = self.tables[pending.pop()].foreign_keys
            parents = {key.parent for key in keys if key.changes_rows} & self.tables.keys()
            pending += parents - found
            found |= parents
        return found

    def create(self, connection: apsw.Connection, *types: str) -> None:
        """Create the user's objects of these types, or of all, in a local database."""
        existing = "SELECT 1 FROM sqlite_master WHERE name = ?"
        for kind in types or _ORDER:
            for item in self.objects:
                # A virtual table has already made its shadow tables.
                if (
                    item.type != kind
                    or item.is_own
                    or connection.execute(existing, (item.name,)).get
                ):
                    continue
                try:
                    connection.execute(item.sql)
                except apsw.Error as error:
                    raise StoreError(
                        f'The {kind} "{item.name}" cannot be rehearsed locally: {error}.',
                        "Upgrade apsw, whose SQLite may be older than D1's.",
                    ) from error

    def local_copy(self) -> apsw.Connection:
        connection = apsw.Connection(":memory:")
        self.create(connection)
        return connection

    @cached_property
    def tables(self) -> dict[str, Table]:
        """The user's tables, by lowercase name."""
        local = self.local_copy()
        kinds = {row[1]: row for row in local.execute("PRAGMA main.table_list")}
        return {
            item.name.lower(): _describe(local, item, *kinds[item.name][4:])
            for item in self.objects
            if item.type == "table" and not item.is_own and kinds[item.name][2] != "shadow"
        }

    @cached_property
    def views(self) -> dict[str, Table]:
        """The views, by lowercase name. One that names a dropped table or column is left out."""
        local, found = self.local_copy(), {}
        for item in (item for item in self.objects if item.type == "view"):
            with suppress(apsw.SQLError):
                info = local.execute(f"PRAGMA table_info({sql.name(item.name)})")
                columns = {c[1].lower(): TableColumn(c[1], c[2], False, "BINARY") for c in info}
                view = Table(item.name, item.sql, columns, (), False, (), (), is_view=True)
                found[item.name.lower()] = view
        return found


@lru_cache(maxsize=256)
def _shared(objects: tuple[SchemaObject, ...]) -> Catalog:
    """Gives one object for each schema, so that what is worked out from it is cached."""
    return Catalog(objects)


def _describe(local: apsw.Connection, item: SchemaObject, without_rowid: int, strict: int) -> Table:
    info = list(local.execute(f"PRAGMA table_xinfo({sql.name(item.name)})"))
    columns = {
        name.lower(): TableColumn(
            name,
            declared,
            hidden > 0,
            local.column_metadata(None, item.name, name)[1].upper(),
            bool(not_null),
            default,
        )
        for _, name, declared, not_null, default, _, hidden in info
    }
    primary_key = _primary_key(local, item.name)
    # The rowid has no index. Any other primary key is also listed below, with its own collations.
    by_key = Index(tuple(map(str.lower, primary_key)), True, ("BINARY",) * len(primary_key))
    indexes = [by_key] if primary_key else []
    uniqueness = []
    listed = list(local.execute(f"PRAGMA index_list({sql.name(item.name)})"))
    for _, name, unique, _, partial in listed:
        terms = list(
            local.execute("SELECT name, coll FROM pragma_index_xinfo(?) WHERE key", (name,))
        )
        if not terms:  # a virtual table's
            continue
        names, collations = zip(*terms, strict=True)
        if not partial and all(names):
            indexes.append(Index(tuple(map(str.lower, names)), bool(unique), collations))
        if unique:
            uniqueness.append(_uniqueness(local, name, names, collations))
    if primary_key and all(origin != "pk" for *_, origin, _ in listed):
        uniqueness.append(_uniqueness(local, "", primary_key, by_key.collations))
    references: dict[tuple[int, str, str, str], list[tuple[str, str]]] = {}
    for number, _, parent, own, theirs, on_update, on_delete, _ in list(
        local.execute(f"PRAGMA foreign_key_list({sql.name(item.name)})")
    ):
        references.setdefault((number, parent, on_delete, on_update), []).append((own, theirs))
    foreign_keys = tuple(
        ForeignKey(
            item.name,
            tuple(own for own, _ in links),
            parent.lower(),
            tuple(theirs for _, theirs in links if theirs) or _primary_key(local, parent),
            on_delete,
            on_update,
        )
        for (_, parent, on_delete, on_update), links in references.items()
    )
    described = (columns, primary_key, not without_rowid, tuple(indexes), foreign_keys)
    return Table(
        item.name, item.sql, *described, is_strict=bool(strict), uniqueness=tuple(uniqueness)
    )


def _uniqueness(
    local: apsw.Connection, index: str, names: Sequence[str | None], collations: tuple[str, ...]
) -> Uniqueness:
    create = local.execute("SELECT sql FROM sqlite_master WHERE name = ?", (index,)).get
    written, where = index_parts(create) if create else ([], None)  # a constraint has none
    terms = tuple(sql.name(name) if name else written[n] for n, name in enumerate(names))
    return Uniqueness(terms, collations, tuple(name and name.lower() for name in names), where)


def _primary_key(local: apsw.Connection, table: str) -> tuple[str, ...]:
    rows = local.execute("SELECT name FROM pragma_table_info(?) WHERE pk ORDER BY pk", (table,))
    return tuple(name for (name,) in rows)
