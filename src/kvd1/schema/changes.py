"""What a database lacks for a mapping. Alembic finds the differences; kvd1 only ever adds."""

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext
from sqlalchemy.dialects import sqlite
from sqlalchemy.schema import CreateIndex, CreateTable

from kvd1.mapping import sql
from kvd1.mapping.families import TableFamily
from kvd1.schema.catalog import Catalog
from kvd1.schema.wanted import wanted_tables

_DIALECT = sqlite.dialect(paramstyle="named")


@dataclass(frozen=True)
class AddTable:
    table: str
    ddl: str


@dataclass(frozen=True)
class AddColumn:
    table: str
    column: str
    ddl: str  # unlike the others, it fails if it is repeated


@dataclass(frozen=True)
class AddIndex:
    table: str
    ddl: str


Change = AddTable | AddColumn | AddIndex


@lru_cache(maxsize=32)
def missing(catalog: Catalog, families: tuple[TableFamily, ...]) -> tuple[Change, ...]:
    """In an order in which they can run."""
    tables, columns, indexes = [], [], []
    for difference in _differences(catalog, wanted_tables(catalog, families)):
        match difference:
            case ("add_table", table):
                tables.append(
                    AddTable(str(table.name), _render(CreateTable(table, if_not_exists=True)))
                )
            case ("add_column", _, table, column):
                # It may be NULL, even if it is required, because the table may have rows.
                added = f"ADD COLUMN {sql.name(column.name)} {_type(catalog, table, column)}"
                ddl = f"ALTER TABLE {sql.name(table)} {added}"
                columns.append(AddColumn(str(table), str(column.name), ddl))
            case ("add_index", index):
                indexes.append(
                    AddIndex(str(index.table.name), _render(CreateIndex(index, if_not_exists=True)))
                )
    return (*tables, *columns, *sorted(indexes, key=lambda index: index.ddl))


def _type(catalog: Catalog, table: str, column: sa.Column[Any]) -> str:
    """In a STRICT table, BLOB does not mean "as it is given", and NUMERIC does not exist."""
    existing, declared = catalog.table(str(table)), str(column.type)
    is_strict = existing and existing.is_strict
    return "ANY" if is_strict and declared in ("BLOB", "NUMERIC") else declared


def _render(element: Any) -> str:
    text = str(element.compile(dialect=_DIALECT)).strip()
    return re.sub(r" *\n+ ?WITHOUT", " WITHOUT", text.replace(" \n", "\n").replace("\t", "  "))


def _differences(catalog: Catalog, wanted: sa.MetaData) -> list[Any]:
    # Alembic is shown only the names of the mapped tables and of their columns. SQLAlchemy cannot
    # reflect all that SQLite allows, such as a foreign key to a table that is still to be made.
    existing = filter(None, (catalog.table(str(name)) for name in wanted.tables))
    with sa.create_engine("sqlite://", poolclass=sa.NullPool).connect() as local:
        for table in existing:
            columns = ", ".join(sql.name(column.name) for column in table.columns.values())
            local.exec_driver_sql(f"CREATE TABLE {sql.name(table.name)} ({columns})")
        context = MigrationContext.configure(local, opts={"compare_type": False})
        return list(compare_metadata(context, wanted))
