"""Makes the first release's wrapper fail, once the mapping that it was built for has gone.

It knows nothing of plans, so its own statements must stop working.
"""

from kvd1.mapping import sql
from kvd1.schema.catalog import Catalog
from kvd1.state.ledger import mine
from kvd1.stores.base import Statement

_REFUSAL = "kvd1: the mapping has changed, and this wrapper cannot follow it. Run kvd1 worker"


def refuse_writes(name: str) -> list[Statement]:
    """Each of its writes sets `own`, without the mark that later ones put first."""
    is_released = f"NEW.{mine(name)} AND substr(NEW.own, 1, 1) = char(10)"
    return [
        Statement(
            f"CREATE TRIGGER IF NOT EXISTS {sql.name(trigger_name(name))} BEFORE UPDATE OF own"
            f" ON _kvd1_modes WHEN {is_released}"
            f" BEGIN SELECT RAISE(ABORT, {sql.literal(_REFUSAL)}); END"
        ),
        # After `finish` it sets `own` only if `linked` is not 0. Later ones look at the first bit.
        Statement(f"UPDATE _kvd1_modes SET linked = linked | 2 WHERE {mine(name)}"),
    ]


def trigger_name(name: str) -> str:
    return f"_kvd1_released_{name}"


def refuse_reads(catalog: Catalog) -> list[Statement]:
    """Each of its reads names this column. That holds for every migration in the database."""
    table = next(item for item in catalog.objects if item.name == "_kvd1_misfits")
    rename = Statement("ALTER TABLE _kvd1_misfits RENAME COLUMN reason TO cause")
    return [rename] if "reason" in table.sql else []
