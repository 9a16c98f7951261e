"""Keep what shadow reads find, and how many of them to make."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.create_table(
        "_kvd1_mismatches",
        sa.Column("migration", sa.TEXT, nullable=False),
        sa.Column("key", sa.TEXT, nullable=False),
        sa.Column("family", sa.TEXT, nullable=False),
        sa.Column("reads", sa.INTEGER, server_default=sa.text("0"), nullable=False),
        sa.Column("seen_at", sa.INTEGER, server_default=sa.text("0"), nullable=False),
        sa.Column("decided", sa.INTEGER, server_default=sa.text("0"), nullable=False),
        sa.PrimaryKeyConstraint("migration", "key"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "_kvd1_shadow",
        sa.Column("migration", sa.TEXT, nullable=False),
        sa.Column("family", sa.TEXT, nullable=False),
        sa.Column("since", sa.INTEGER, server_default=sa.text("0"), nullable=False),
        sa.Column("compared", sa.INTEGER, server_default=sa.text("0"), nullable=False),
        sa.Column("stale", sa.INTEGER, server_default=sa.text("0"), nullable=False),
        sa.Column("differed", sa.INTEGER, server_default=sa.text("0"), nullable=False),
        sa.Column("failed", sa.INTEGER, server_default=sa.text("0"), nullable=False),
        sa.Column("day", sa.INTEGER, server_default=sa.text("0"), nullable=False),
        sa.Column("today", sa.INTEGER, server_default=sa.text("0"), nullable=False),
        sa.Column("times", sa.TEXT, nullable=False),
        sa.PrimaryKeyConstraint("migration", "family"),
        sqlite_with_rowid=True,
    )
    op.add_column("_kvd1_modes", sa.Column("shadow", sa.REAL))
    op.add_column(
        "_kvd1_runs",
        sa.Column("began_at", sa.INTEGER, server_default=sa.text("0"), nullable=False),
    )
