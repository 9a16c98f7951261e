"""Store what a migration and a run were made for, so that each command can check it.

It also makes room for what lets a trigger name no other table of the user's.

A record of an earlier release has no id until a command has found that KV's copy agrees with it.
"""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    for name in ("id", "kv", "d1", "timing", "tables", "objects", "dependents"):
        op.add_column("_kvd1_modes", sa.Column(name, sa.TEXT))
    for name in ("epoch", "published", "conflicts", "unguarded"):
        number = sa.Column(name, sa.INTEGER, nullable=False, server_default=sa.text("0"))
        op.add_column("_kvd1_modes", number)
    for name in ("target", "kv"):
        op.add_column("_kvd1_runs", sa.Column(name, sa.TEXT))
    names = ("migration", "child", "link", "key")
    columns = (sa.Column(name, sa.TEXT, primary_key=True) for name in names)
    op.create_table("_kvd1_links", *columns, sqlite_with_rowid=False)
