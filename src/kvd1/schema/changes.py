"""The DDL that a database still needs for a mapping. It only ever adds."""

import re
import sqlite3
import warnings
from collections.abc import Iterable
from contextlib import closing
from functools import lru_cache
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext
from sqlalchemy.dialects import sqlite
from sqlalchemy.schema import CreateIndex, CreateTable

from kvd1.errors import UsageError
from kvd1.files import write_text
from kvd1.mapping import sql
from kvd1.mapping.columns import Column, child_columns, identity, parent_columns
from kvd1.mapping.shape import Family
from kvd1.schema.catalog import Catalog
from kvd1.spec.words import suggest

_TYPES = {"TEXT": sa.TEXT, "INTEGER": sa.INTEGER, "REAL": sa.REAL, "BLOB": sa.BLOB}
_DIALECT = sqlite.dialect(paramstyle="named")


@lru_cache(maxsize=32)
def missing_ddl(catalog: Catalog, families: tuple[Family, ...]) -> tuple[str, ...]:
    """Statements that are each safe to repeat, except ADD COLUMN."""
    wanted = _Tables(catalog)
    for family in families:
        wanted.add(family, shared=sum(f.table == family.table for f in families) > 1)
    tables, columns, indexes = [], [], []
    for change in _differences(catalog, wanted.metadata):
        if change[0] == "add_table":
            tables.append(_render(CreateTable(change[1], if_not_exists=True)))
        elif change[0] == "add_column":
            _, _, table, column = change
            columns.append(
                f"ALTER TABLE {sql.name(table)} ADD COLUMN {sql.name(column.name)} {column.type}"
            )
        elif change[0] == "add_index":
            indexes.append(_render(CreateIndex(change[1], if_not_exists=True)))
    return (*tables, *columns, *sorted(indexes))


def write_wrangler_migration(folder: Path, name: str, ddl: Iterable[str]) -> Path:
    """Returns the file, which is an earlier one if that already holds this DDL."""
    text = "".join(f"{statement};\n" for statement in ddl)
    numbers = [0]
    for path in sorted(folder.glob("*.sql")):
        if path.read_bytes() == text.encode():
            return path
        numbers += map(int, re.findall(r"^\d+", path.name))
    path = folder / f"{max(numbers) + 1:04}_kvd1_{name}.sql"
    write_text(path, text)
    return path


def _folded(column: sa.Column[Any]) -> str:
    return str.lower(column.name)  # a quoted name's own `lower` changes nothing


def _render(element: Any) -> str:
    text = str(element.compile(dialect=_DIALECT)).strip()
    return re.sub(r" *\n+ ?WITHOUT", " WITHOUT", text.replace(" \n", "\n").replace("\t", "  "))


def _differences(catalog: Catalog, metadata: sa.MetaData) -> list[Any]:
    # SQLAlchemy reflects through the standard library, whose SQLite may be too old to run the
    # DDL but can open a database that already holds it.
    with closing(sqlite3.connect(":memory:")) as local, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about expression indexes, which kvd1 leaves alone
        if image := catalog.local_copy().serialize("main"):
            local.deserialize(image)

        def included(name: str | None, kind: str, _: Any) -> bool:
            return kind != "table" or name in metadata.tables

        engine = sa.create_engine("sqlite://", creator=lambda: local, poolclass=sa.StaticPool)
        with engine.connect() as connection:
            options = {"compare_type": False, "include_name": included}
            context = MigrationContext.configure(connection, opts=options)
            return [c for c in compare_metadata(context, metadata) if isinstance(c, tuple)]


class _Tables:
    """The tables that a mapping wants, spelled as the database spells those that exist."""

    def __init__(self, catalog: Catalog) -> None:
        self.catalog = catalog
        self.metadata = sa.MetaData()

    def add(self, family: Family, shared: bool) -> None:
        key = identity(family) if shared or not family.key.parts else family.key.names
        rowid = family.whole == "blob"  # WITHOUT ROWID saves a written row, but suits small rows
        parent = self._table(family.table, parent_columns(family), key, rowid, shared)
        self._index(parent, key, lookup=True)
        for columns in family.indexes:
            self._index(parent, columns)
        for child in family.children:
            own, theirs = [a for a, _ in child.link], [b for _, b in child.link]
            order = [child.position] if child.position else [f.column for f in child.sorted_by]
            if not order and not self.catalog.table(child.table):
                raise UsageError(
                    f'Table "{child.table}" does not exist, and `order` names an unmapped column.',
                    "Use `position`, or create the table yourself.",
                )
            table = self._table(child.table, child_columns(family, child), own + order, False)
            if not set(key) <= set(theirs) and theirs:
                self._index(parent, theirs, unique=True)
            if own and not self.catalog.table(child.table):
                targets = [self._column(parent, name) for name in theirs]
                table.append_constraint(
                    sa.ForeignKeyConstraint(own, targets, ondelete="CASCADE", onupdate="CASCADE")
                )
            self._index(table, own, lookup=True)
            for columns in child.indexes:
                self._index(table, columns)

    def _table(
        self, name: str, columns: list[Column], key: list[str], rowid: bool, shared: bool = False
    ) -> sa.Table:
        existing = self.catalog.table(name)
        name = existing.name if existing else name
        table = self.metadata.tables.get(name)
        if table is None:
            table = sa.Table(name, self.metadata, sqlite_with_rowid=rowid, quote=True)
            for column in existing.columns.values() if existing else ():
                table.append_column(sa.Column(column.name, sa.TEXT, quote=True))
        known = {_folded(column) for column in table.columns}
        for wanted in columns:
            if wanted.name.lower() not in known:
                nullable = wanted.name not in key and (shared or not wanted.required)
                kind = _TYPES[wanted.affinity]
                table.append_column(sa.Column(wanted.name, kind, nullable=nullable, quote=True))
        if not existing and not table.primary_key.columns:
            table.append_constraint(sa.PrimaryKeyConstraint(*key))
        return table

    def _column(self, table: sa.Table, name: str) -> Any:
        for column in table.columns:
            if _folded(column) == name.lower():
                return column
        raise UsageError(
            f'The spec names column "{name}" of table "{table.name}", which has none.',
            suggest(name, table.columns.keys()),
        )

    def _index(
        self, table: sa.Table, names: Iterable[str], *, unique: bool = False, lookup: bool = False
    ) -> None:
        """A `lookup` index finds rows by equality, so any order of its columns will do."""
        columns = [self._column(table, name) for name in names]
        wanted = [_folded(column) for column in columns]
        existing = self.catalog.table(str.lower(table.name))
        present = [(list(i.columns), i.unique) for i in existing.indexes] if existing else []
        present += [([_folded(c) for c in i.columns], bool(i.unique)) for i in table.indexes]
        present += [([_folded(c) for c in table.primary_key.columns], True)]
        for have, is_unique in present:
            narrows = bool(have) and is_unique and set(have) <= set(wanted)
            leads = have[: len(wanted)] == wanted or (
                lookup and {*have[: len(wanted)]} == {*wanted}
            )
            if narrows if unique else leads or (lookup and narrows):
                return
        if columns:
            sa.Index(f"{table.name}_by_{'_'.join(wanted)}", *columns, unique=unique, quote=True)
