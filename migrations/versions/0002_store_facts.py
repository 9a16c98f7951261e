"""Store the facts that revision 0001 left to be inferred from history, names and wording."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    _count_backfills()
    _record_the_rows_mapping()
    _record_purposes()
    _record_kinds_of_reason()


def _count_backfills() -> None:
    count = sa.Column("backfills", sa.INTEGER, nullable=False, server_default=sa.text("0"))
    op.add_column("_kvd1_modes", count)
    op.execute(
        "UPDATE _kvd1_modes SET backfills = (SELECT count(*) FROM _kvd1_history AS h"
        " WHERE h.migration = _kvd1_modes.migration AND event = 'backfill ended')"
    )


def _record_the_rows_mapping() -> None:
    op.create_table(
        "_kvd1_rows",
        sa.Column("migration", sa.TEXT, primary_key=True),
        sa.Column("mapping", sa.TEXT, nullable=False),
        sqlite_with_rowid=False,
    )
    # A copy said in the history which mapping wrote the rows. Failing that, the record's did.
    op.execute(
        "INSERT OR IGNORE INTO _kvd1_rows SELECT migration, json_extract(detail, '$.mapping')"
        " FROM _kvd1_history WHERE event = 'rows mapped' ORDER BY id DESC"
    )
    op.execute(
        "INSERT OR IGNORE INTO _kvd1_rows SELECT migration, mapping FROM _kvd1_modes"
        " WHERE target = 'd1'"
    )


def _record_purposes() -> None:
    op.create_table(
        "_kvd1_objects",
        sa.Column("migration", sa.TEXT, primary_key=True),
        sa.Column("name", sa.TEXT, primary_key=True),
        sa.Column("purpose", sa.TEXT, nullable=False),
        sqlite_with_rowid=False,
    )
    # Each is named _kvd1_MIGRATION/PURPOSE_DIGEST, with a digest of ten characters.
    op.execute(
        "INSERT INTO _kvd1_objects SELECT substr(name, 7, slash - 7), name,"
        " substr(name, slash + 1, length(name) - slash - 11)"
        " FROM (SELECT name, instr(name, '/') AS slash FROM sqlite_master)"
        " WHERE name GLOB '_kvd1_*/*'"
    )


def _record_kinds_of_reason() -> None:
    for kind, cause in (
        ("other_rows", "*FOREIGN KEY*"),
        ("other_rows", "*UNIQUE*"),
        ("unreadable", "is in KV?s listing, but reading it*"),
    ):
        op.execute(
            f"UPDATE _kvd1_findings SET detail = json_set(detail, '$[4]', '{kind}')"
            f" WHERE outcome = 'rejected' AND json_extract(detail, '$[2]') GLOB '{cause}'"
        )
