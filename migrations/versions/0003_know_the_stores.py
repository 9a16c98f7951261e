"""Store what a migration and a run were made for, so that each command can check it.

A record of an earlier release has no id until a command has found that KV's copy agrees with it.
"""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    for name in ("id", "kv", "d1", "timing", "tables"):
        op.add_column("_kvd1_modes", sa.Column(name, sa.TEXT))
    for name in ("epoch", "published", "conflicts"):
        number = sa.Column(name, sa.INTEGER, nullable=False, server_default=sa.text("0"))
        op.add_column("_kvd1_modes", number)
    for name in ("target", "kv"):
        op.add_column("_kvd1_runs", sa.Column(name, sa.TEXT))
