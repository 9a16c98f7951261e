"""`probe`: times the two paths that decide where state belongs, on the user's own data."""

import json
import time
from collections import Counter
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

from kvd1.context import Context
from kvd1.engine.d1_side import D1Side
from kvd1.entry import to_json
from kvd1.errors import GateError, UsageError
from kvd1.files import write_text
from kvd1.mapping import read, sql
from kvd1.mapping.columns import parent_columns
from kvd1.mapping.shape import Document, Family
from kvd1.results import Block, Grid, Result
from kvd1.spec.words import suggest
from kvd1.stores.base import Listed
from kvd1.stores.gateway import GatewayKV
from kvd1.stores.listing import pages

_LIST_RUNS = 3
_LIST_KEYS = 2000  # of KV's scan; beyond this it is only estimated
_LIST_ROWS = 100


def figures_path(spec: Path) -> Path:
    return spec.with_suffix(".probe.json")


def probe(
    context: Context, saved: Path, name: str | None, column: str | None, reads: int
) -> Result:
    family = _family(context, name)
    column = _column(family, column)
    if context.layout.existing.table(family.table) is None:
        raise GateError(
            f'D1 has no table "{family.table}" yet.', "Run `kvd1 copy` or `kvd1 start` first."
        )
    keys = _keys(context, family)
    items = list(
        islice((i for i in D1Side(context).scan(family, None, False) if not i.reason), _LIST_KEYS)
    )
    if not keys or not items:
        raise GateError(
            f"Both stores must hold entries of {family.name}.",
            "Run `kvd1 copy` or `kvd1 start` first.",
        )
    chosen = items[:: max(1, len(items) // reads)][:reads]
    lookup = context.mapping.statements[family.name].read
    packed = [to_json([(0, item.key, item.parts)]) for item in chosen]
    table, filtered = sql.name(family.table), sql.name(column)
    sampled = (
        f"SELECT json_quote({filtered}) FROM {table} WHERE typeof({filtered}) NOT IN ('null', "
        f"'blob') LIMIT {_LIST_RUNS}"
    )
    values = [value for (value,) in context.database.rows(sampled)] or ["null"]
    listing = (
        f"SELECT {read.value(family)} FROM {table} WHERE {filtered} = ?1 ->> '$' LIMIT {_LIST_ROWS}"
    )

    def kv_read(key: str) -> object:
        return list(context.kv.get([Listed(key)], lambda _: True))

    def kv_scan(_: str) -> object:
        return sum(1 for _ in context.kv.get(_keys(context, family), lambda _: False))

    paths = [
        (
            "read by key",
            "KV",
            _measure(context, [item.key for item in chosen], kv_read, inside=None),
        ),
        (
            "read by key",
            "D1",
            _measure(context, packed, partial(context.database.rows, lookup), lookup),
        ),
        (f"list by {column}", "KV", _measure(context, [""] * _LIST_RUNS, kv_scan)),
        (
            f"list by {column}",
            "D1",
            _measure(context, values, partial(context.database.rows, listing), listing),
        ),
    ]
    figures = {
        "family": family.name,
        "date": f"{datetime.now(UTC):%Y-%m-%d}",
        "measured_from": _vantage(context),
        "paths": [{"path": path, "store": store, **measured} for path, store, measured in paths],
    }
    write_text(saved, json.dumps(figures, indent=2) + "\n")
    result = Result(
        "probe", f"Measured {family.name} from {figures['measured_from']}.", details=figures
    )
    result.blocks = [Block(grid=figures_grid(figures), text_columns=2)]
    cut = " first" if len(keys) == _LIST_KEYS else ""
    result.notes.append(
        f"KV cannot filter, so its list reads every value: here the family's{cut} {len(keys):,}. "
        f"D1's stops at {_LIST_ROWS} matches."
    )
    result.next = f"`kvd1 document` puts these figures, saved in {saved}, in your README."
    return result


def figures_grid(figures: dict[str, Any]) -> Grid:
    rows = [
        [
            p["path"],
            p["store"],
            f"{p['p50_ms']:,.1f}",
            f"{p['p95_ms']:,.1f}",
            f"{p['operations']:,}",
            "" if p["rows_read"] is None else f"{p['rows_read']:,}",
        ]
        for p in figures["paths"]
    ]
    return ["path", "store", "p50 ms", "p95 ms", "operations", "rows read"], rows


def _vantage(context: Context) -> str:
    if isinstance(context.kv, GatewayKV):
        return "inside the gateway Worker, except KV's list, which this machine timed"
    if not context.kv.remote:
        return "this machine, on files, which says little about Cloudflare"
    return "this machine over REST, which is slower than a Worker's bindings (see `kvd1 gateway`)"


def _measure(
    context: Context, inputs: Sequence[str], call: Callable[[str], object], inside: str | None = ""
) -> dict[str, Any]:
    """`inside` is what the gateway can time instead: a statement, or None for KV reads."""
    before, times = Counter(context.usage.counts), []
    for text in inputs:
        began = time.perf_counter()
        call(text)
        times.append(1000 * (time.perf_counter() - began))
    spent = context.usage.counts - before
    if inside != "" and isinstance(context.kv, GatewayKV):
        times = context.kv.time_reads(inputs, inside)
    times.sort()
    on_d1 = bool(inside)
    operations = round((spent["kv_reads"] + spent["kv_lists"]) / len(inputs))
    return {
        "p50_ms": round(times[(len(times) - 1) // 2], 2),
        "p95_ms": round(times[-(-len(times) * 95 // 100) - 1], 2),
        "runs": len(times),
        "operations": 1 if on_d1 else operations,
        "rows_read": round(spent["d1_rows_read"] / len(inputs))
        if on_d1 and spent["requests"]
        else None,
    }


def _keys(context: Context, family: Family) -> list[Listed]:
    listed = chain.from_iterable(keys for _, keys in pages(context.kv, family.key.prefix))
    own = (k for k in listed if (context.mapping.route(k.key) or (None,))[0] is family)
    return list(islice(own, _LIST_KEYS))


def _family(context: Context, name: str | None) -> Family:
    families = {family.name: family for family in context.mapping.mapped}
    name = name or next(iter(families), "")
    if name not in families:
        raise UsageError(f'The spec has no family "{name}" with a table.', suggest(name, families))
    return families[name]


def _column(family: Family, name: str | None) -> str:
    columns = [column.name for column in parent_columns(family)]
    fields = (
        [field.column for field in family.value.fields]
        if isinstance(family.value, Document)
        else []
    )
    name = name or next(chain((index[0] for index in family.indexes), fields, columns))
    if name not in columns:
        raise UsageError(f'families.{family.name} has no column "{name}".', suggest(name, columns))
    return name
