"""Keep the values that commands replace, and digests of the old store.

It also stops the first release's wrapper, which cannot follow a plan.
"""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def _key(name: str, kind: Any = sa.TEXT) -> sa.Column[Any]:
    return sa.Column(name, kind, primary_key=True)


def _text(name: str) -> sa.Column[Any]:
    return sa.Column(name, sa.TEXT, nullable=False)


def _number(name: str) -> sa.Column[Any]:
    return sa.Column(name, sa.INTEGER, nullable=False, server_default=sa.text("0"))


def upgrade() -> None:
    op.create_table(
        "_kvd1_saved",
        _key("migration"),
        _key("key"),
        _key("number", sa.INTEGER),
        _key("chunk", sa.INTEGER),
        _text("store"),
        _text("command"),
        _text("owner"),
        _number("saved_at"),
        sa.Column("metadata", sa.TEXT),
        sa.Column("expiration", sa.INTEGER),
        _text("encoding"),
        sa.Column("data", sa.BLOB, nullable=False),
    )
    op.create_table("_kvd1_digests", _key("migration"), _key("part", sa.INTEGER), _text("digests"))
    op.add_column("_kvd1_modes", _number("has_digests"))
    _give_the_cause_one_name()
    _refuse_the_first_wrappers_writes()


def _give_the_cause_one_name() -> None:
    """Renames the misfits' last column, which is `reason` unless a `remap` made it `cause`.

    Each read of the first wrapper's names `reason`. ALTER TABLE would fail on any broken view.
    """
    op.execute("CREATE TABLE _kvd1_moving AS SELECT * FROM _kvd1_misfits")
    op.drop_table("_kvd1_misfits")
    op.create_table(
        "_kvd1_misfits",
        _key("migration"),
        _key("key"),
        _key("chunk", sa.INTEGER),
        _text("data"),
        _text("encoding"),
        sa.Column("metadata", sa.TEXT),
        sa.Column("expiration", sa.INTEGER),
        _text("cause"),
    )
    op.execute("INSERT INTO _kvd1_misfits SELECT * FROM _kvd1_moving")
    op.drop_table("_kvd1_moving")


def _refuse_the_first_wrappers_writes() -> None:
    """It sets `own` without a leading dot; after `finish`, only if `linked` is set."""
    op.execute(
        "CREATE TRIGGER _kvd1_wrappers_lockout BEFORE UPDATE OF own ON _kvd1_modes"
        " WHEN substr(NEW.own, 1, 1) = char(10) BEGIN"
        " SELECT RAISE(ABORT, 'kvd1: this wrapper is too old. Run kvd1 worker and deploy'); END"
    )
    op.execute(
        "UPDATE _kvd1_modes SET linked = 1 WHERE linked OR kv IS NULL AND plan_id IS NULL"
        " OR migration IN (SELECT migration FROM _kvd1_wrappers WHERE mapping GLOB '*/*/*')"
    )
