"""Let the record carry the wrapper's plan, and point to a later wave of families.

A record of an earlier release has no plan until a command has run with the spec that made it.
"""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    for name in ("plan_id", "outline"):
        op.add_column("_kvd1_modes", sa.Column(name, sa.TEXT))
    for name in ("has_next", "activated_at"):
        number = sa.Column(name, sa.INTEGER, nullable=False, server_default=sa.text("0"))
        op.add_column("_kvd1_modes", number)
    op.create_table(
        "_kvd1_plans",
        sa.Column("migration", sa.TEXT, primary_key=True),
        sa.Column("what", sa.TEXT, primary_key=True),
        sa.Column("part", sa.INTEGER, primary_key=True),
        sa.Column("text", sa.TEXT, nullable=False),
    )
