"""Reads a mode record of an earlier release as one of this release's.

This is the only place that knows what those lack. A command that writes makes it so in D1 too; see
`commands/upgrade.py`.
"""

import json
from typing import Any

from kvd1.state.scope import Scope

PLAN_FORMAT = 2  # the first release had no plans, which counts as format 0


def completed(row: dict[str, Any], scope: Scope) -> dict[str, Any]:
    """Gives a row of `_kvd1_modes` a value in each column that an earlier release left NULL.

    A record that a wrapper made for `empty_stores` has no id, stores or timing either.
    """
    stand_ins = {
        "id": "",
        "kv": scope.stores.kv,
        "d1": scope.stores.d1,
        "timing": scope.timing.model_dump_json(),
        "tables": "[]",
        "objects": "{}",
        "plan_id": "",
    }
    filled = {name: value for name, value in stand_ins.items() if row[name] is None}
    return row | filled | {"outline": completed_outline(json.loads(row["outline"] or "null"))}


def completed_outline(outline: dict[str, Any] | None) -> dict[str, Any]:
    """Spells out the settings that were the defaults when the outline was stored."""
    stored: dict[str, Any] = {"format": 0, "id": "", "families": []}
    if outline:
        stored = {"format": 1} | outline
    families = [{"keepsMisfits": True} | family for family in stored["families"]]
    return {"asksOnMiss": False, "writesThrough": False} | stored | {"families": families}
