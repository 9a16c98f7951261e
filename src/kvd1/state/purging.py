"""Which expired rows `purge` may delete. Tables that kvd1 did not fill may keep them on purpose."""

from collections.abc import Sequence

from kvd1.entry import to_json
from kvd1.mapping import sql
from kvd1.mapping.compiled import Mapping
from kvd1.mapping.families import TableFamily
from kvd1.spec.model import Target
from kvd1.state.ledger import mine
from kvd1.state.misfits import schema_size
from kvd1.stores.base import Statement


def set_purgeable(name: str, families: Sequence[TableFamily]) -> Statement:
    """Those with whose rows nothing but the entry is lost. Commit it with `misfits.set_spared`."""
    names = to_json([family.name for family in families])
    return Statement(f"UPDATE _kvd1_modes SET purgeable = ?1 WHERE {mine(name)}", (names,))


def may_purge(name: str, to: Target, mapping: Mapping, family: TableFamily) -> str | None:
    """A condition, or None for never. See `record.RECORD_SQL` for the FROM.

    With no record, or once the tables have changed, nobody has checked, so the rows stay.
    """
    if family.readonly or family.purge is False:
        return None
    if family.purge or to == "d1":
        return sql.TRUE
    checked = (
        f"SELECT {sql.literal(family.name)} IN (SELECT value FROM json_each(purgeable))"
        f" AND schema_size = {schema_size(mapping)} FROM _kvd1_modes WHERE {mine(name)}"
    )
    return f"(SELECT ({checked}) FROM (SELECT NULL AS purgeable))"
