"""The control tables."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def _key(name: str, kind: Any = sa.TEXT) -> sa.Column[Any]:
    return sa.Column(name, kind, primary_key=True)


def _text(name: str, nullable: bool = False) -> sa.Column[Any]:
    return sa.Column(name, sa.TEXT, nullable=nullable)


def _number(name: str) -> sa.Column[Any]:
    return sa.Column(name, sa.INTEGER, nullable=False, server_default=sa.text("0"))


def _table(name: str, *columns: sa.Column[Any]) -> None:
    op.create_table(f"_kvd1_{name}", _key("migration"), *columns, sqlite_with_rowid=False)


def upgrade() -> None:
    _table(
        "modes",
        _text("target"),
        _text("mapping"),
        _number("mode"),
        _number("active"),  # writes are journalled, from `start` to `finish`
        _number("settled"),
        _number("seq"),
        sa.Column("backfill_seq", sa.INTEGER),  # NULL until a backfill is complete
        sa.Column("answers_seq", sa.INTEGER),
        _text("own", nullable=True),  # the keys that the running batch writes
        _text("spared"),  # families whose rows stay when their key becomes a misfit
        _number("schema_size"),  # when `spared` was decided; at any other, all are spared
        _number("linked"),  # whether triggers need `own` even when not active
        _text("relay", nullable=True),
        _number("relay_until"),
    )
    _table(
        "runs",
        _key("lane"),
        _text("command"),
        _text("options"),
        _text("mapping"),
        _text("owner"),
        _number("step"),
        _text("checkpoint", nullable=True),
        _number("finished"),
        _number("updated_at"),
    )
    _table("findings", _key("lane"), _key("key"), _text("outcome"), _text("detail"))
    _table("history", _key("id", sa.INTEGER), _number("at"), _text("event"), _text("detail"))
    _table("journal", _key("key"), _number("seq"), _number("stamp"), _number("dirty"))
    op.create_index(
        "_kvd1_journal_dirty",
        "_kvd1_journal",
        ["migration", "dirty", "key"],
        sqlite_where=sa.text("dirty > 0"),
    )
    _table("wrappers", _key("mapping"), _number("seen_at"))
    _table("answers", _key("key"), _text("value"))
    op.create_table(
        "_kvd1_misfits",
        _key("migration"),
        _key("key"),
        _key("chunk", sa.INTEGER),
        _text("data"),
        _text("encoding"),  # text, base64 or hex
        _text("metadata", nullable=True),
        sa.Column("expiration", sa.INTEGER),
        _text("reason"),
    )
