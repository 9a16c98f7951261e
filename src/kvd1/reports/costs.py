"""The tables of what a move, and a running cache, would cost."""

from typing import Any

from kvd1 import limits
from kvd1.reports.results import Grid
from kvd1.reports.text import duration, size


def _move_grid(cost: dict[str, Any]) -> Grid:
    paths = (cost["copy"], cost["live"])
    named = {"requests": "API requests"} | {name: p.label for name, p in limits.PRICES.items()}
    rows = [
        [title, *(f"{p[name]:,}" for p in paths)]
        for name, title in named.items()
        if any(p[name] for p in paths)
    ]
    rows.append(
        ["rate-limit wait", *(duration(p["seconds"]) if p["seconds"] else "none" for p in paths)]
    )
    rows.append(["at paid prices", *map(_price, paths)])
    if cost["database_bytes"]:
        rows.append(["database size", size(cost["database_bytes"]), ""])
        rows.append(["D1 rows per put", "", str(cost["live_write_rows"])])
    return ["estimated cost", "copy", "live"], rows


def cost_grids(cost: dict[str, Any], only_if_it_matters: bool = False) -> list[Grid]:
    """A move that is nearly free and has no wait changes no decision."""
    matters = any(
        path["seconds"]
        or any(path[name] > price.free_per_day / 2 for name, price in limits.PRICES.items())
        for path in (cost["copy"], cost["live"])
    )
    grids = [_move_grid(cost)] if matters or not only_if_it_matters else []
    return [*grids, _cache_grid(cost["cache"])] if "cache" in cost else grids


def _cache_grid(cost: dict[str, Any]) -> Grid:
    headings = {
        "million_reads": "1M reads",
        "million_changes": "1M changes",
        "idle_day": "an idle day",
    }
    paths = [cost[name] for name in headings]
    rows = [
        [price.label, *(f"{p[name]:,}" for p in paths)]
        for name, price in limits.PRICES.items()
        if any(p[name] for p in paths)
    ]
    return ["the running cache", *headings.values()], [
        *rows,
        ["at paid prices", *map(_price, paths)],
    ]


def _price(path: dict[str, Any]) -> str:
    return f"${path['dollars']:,.2f}" if path["dollars"] >= 0.005 else "< $0.01"
