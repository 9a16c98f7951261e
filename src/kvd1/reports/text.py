"""Words and numbers that every kind of report spells the same way."""

import re
from datetime import UTC, datetime
from typing import Any

from kvd1 import limits
from kvd1.outcomes import Outcome
from kvd1.reports.results import Grid, Report

_INVISIBLE = re.compile(
    "[\x00-\x1f\x7f-\x9f\u200b\u200e\u200f\u2028-\u202e\u2066-\u2069\ufeff\ud800-\udfff]"
)
_WOULD = {
    Outcome.ADDED: "would add",
    Outcome.UPDATED: "would update",
    Outcome.PRUNED: "would prune",
}
_LABELS = {Outcome.CHANGED: "changed by spec", Outcome.IN_FLIGHT: "in flight"}
_NEEDS_ONLY_THE_SPEC = ("worker", "gateway")


def plain(text: object, lines: bool = False) -> str:
    """Users' text, with whatever could steer a terminal or hide in a page spelled out."""
    return _INVISIBLE.sub(
        lambda m: m[0] if lines and m[0] == "\n" else ascii(m[0])[1:-1], str(text)
    )


def label(outcome: Outcome, command: str) -> str:
    return (_LABELS | (_WOULD if command == "plan" else {})).get(outcome, outcome.value)


def size(count: float) -> str:
    for unit in ("B", "KB", "MB"):
        if count < 1000:
            return f"{count:,.0f} {unit}" if unit == "B" or count >= 10 else f"{count:.1f} {unit}"
        count /= 1000
    return f"{count:,.1f} GB"


def with_flags(text: str, flags: str) -> str:
    """Suggested commands get this one's flags, so that pasting them reaches the same stores."""

    def completed(match: re.Match[str]) -> str:
        needed = "" if match[1] == "demo" else flags
        if match[1] in _NEEDS_ONLY_THE_SPEC:
            needed = " ".join(re.findall(r"--spec (?:'[^']*'|\S+)", flags))
        return f"{match[0][:-1]} {needed}`" if needed else match[0]

    return re.sub(r"`kvd1 (\w+)[^`]*`", completed, text)


def around_commands(text: str) -> list[str]:
    """Text and kvd1's commands by turns. Any other backtick may be a user's, so it stays."""
    return re.split(r"`(kvd1 [^`]+)`", text)


def when(seconds: int) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M:%S} UTC"


def duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s" if seconds >= 10 else f"{seconds:.2g} s"
    if seconds < 7200:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.3g} h" if seconds < 172_800 else f"{seconds / 86400:,.0f} days"


def counts_grid(report: Report) -> Grid:
    shown = [outcome for outcome in Outcome if report.counts[outcome]]
    families = [(name or "(no family)", counts) for name, counts in report.families.items()]
    if len(families) > 1:
        families.append(("total", report.counts))
    rows = [
        [name, *(f"{counts[o]:,}" if counts.get(o) else "" for o in shown)]
        for name, counts in families
    ]
    return ["family", *(label(outcome, report.command) for outcome in shown)], rows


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
