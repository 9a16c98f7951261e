"""Runs Alembic's commands on an empty database in memory. kvd1 itself uses `state/revisions.py`."""

from typing import Any

import sqlalchemy as sa
from alembic import context
from alembic.operations import Operations
from alembic.runtime.migration import MigrationContext

from kvd1.state.tables import metadata


def _number_the_revision(_context: Any, _revision: Any, scripts: list[Any]) -> None:
    scripts[0].rev_id = f"{int(context.script.get_current_head() or 0) + 1:04}"


def _bring_to_head(connection: sa.Connection) -> None:
    migration = MigrationContext.configure(connection)
    with Operations.context(migration):
        for script in reversed(list(context.script.walk_revisions())):
            script.module.upgrade()
    migration.stamp(context.script, "head")


if context.is_offline_mode():
    context.configure(dialect_name="sqlite", literal_binds=True)
    context.run_migrations()
else:
    with sa.create_engine("sqlite://", poolclass=sa.NullPool).connect() as database:
        _bring_to_head(database)
        context.configure(
            database, target_metadata=metadata, process_revision_directives=_number_the_revision
        )
        context.run_migrations()
