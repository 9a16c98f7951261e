"""Creates and upgrades the control tables from the Alembic revisions in `migrations/`."""

import io
from functools import cache
from pathlib import Path

from alembic.operations import Operations
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory

from kvd1.errors import GateError, SqlError
from kvd1.mapping import sql
from kvd1.schema.catalog import Catalog
from kvd1.stores.base import Statement
from kvd1.stores.retry import Database

VERSION_TABLE = "_kvd1_version"


@cache
def revisions() -> dict[str, list[str]]:
    """Each revision's statements, oldest first. They record the revision too."""
    package = Path(__file__).parents[1]
    folder = package / "migrations"
    scripts = ScriptDirectory(folder if folder.is_dir() else package.parents[1] / "migrations")
    found: dict[str, list[str]] = {}
    for script in reversed(list(scripts.walk_revisions())):
        buffer = io.StringIO()
        options = {"as_sql": True, "output_buffer": buffer}
        with Operations.context(MigrationContext.configure(dialect_name="sqlite", opts=options)):
            script.module.upgrade()
        statements = [" ".join(text.split()) for text in buffer.getvalue().split(";\n\n")]
        if not found:
            statements.insert(0, f"CREATE TABLE {VERSION_TABLE} (revision TEXT PRIMARY KEY)")
        # The key makes a second application fail, and so roll back.
        recorded = f"INSERT INTO {VERSION_TABLE} VALUES ({sql.literal(script.revision)})"
        found[script.revision] = [*filter(None, statements), recorded]
    return found


def applied(database: Database, catalog: Catalog) -> set[str]:
    if not catalog.has(VERSION_TABLE):
        return set()
    done = {revision for (revision,) in database.rows(f"SELECT revision FROM {VERSION_TABLE}")}
    if unknown := done - revisions().keys():
        raise GateError(
            f"This database's control tables are at revision {max(unknown)}, "
            f"and this kvd1 knows them up to {max(revisions())}.",
            "Upgrade kvd1.",
        )
    return done


def upgrade(database: Database, done: set[str]) -> None:
    for revision, statements in revisions().items():
        if revision not in done:
            try:
                database.batch([Statement(text) for text in statements])
            except SqlError:  # a reply was lost, or another process was quicker
                if revision not in applied(database, Catalog.read(database)):
                    raise
