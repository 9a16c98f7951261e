"""What a pass saw, for its report: the sizes of values, and one entry beside its rows."""

import json
from collections import Counter
from typing import Any

from kvd1.context import Context
from kvd1.discovery.values import parse
from kvd1.engine.item import Item
from kvd1.entry import Entry, to_json
from kvd1.mapping import read, sql, wire
from kvd1.mapping.columns import table_columns
from kvd1.mapping.compiled import Mapping
from kvd1.mapping.diff import LIKELY_SECRET, MASK, masked, show_bytes
from kvd1.mapping.shape import Child, Document, Family, Field
from kvd1.outcomes import Outcome
from kvd1.spec.paths import Steps, show_path
from kvd1.spec.words import suggest

_BUCKETS = {
    100: "100 B",
    10**3: "1 KB",
    10**4: "10 KB",
    10**5: "100 KB",
    10**6: "1 MB",
    2**25: "25 MiB",
}
_EXAMPLE_BYTES = 2000
_EXAMPLE_ROWS = 3
_MOST_NAMES = 200
_CELL_CHARACTERS = 200


class Profile:
    def __init__(self, mapping: Mapping, toward_d1: bool) -> None:
        self.mapping, self.toward_d1 = mapping, toward_d1
        self._sizes: Counter[int] = Counter()
        self._examples: dict[str, tuple[Item, Entry]] = {}
        self._unseen = {f.name: _top_names(f) for f in mapping.mapped} if toward_d1 else {}
        self._seen: dict[str, set[str]] = {}

    def add(self, items: list[Item]) -> None:
        for item in items:
            entry = item.kv if self.toward_d1 else item.d1
            if entry and item.family and item.family.kind == "table":
                self._sizes[
                    next(most for most in _BUCKETS if len(entry.value) <= most or most == 2**25)
                ] += 1
                if self._unseen.get(item.family.name):
                    self._note_names(item.family.name, entry)
                fits = item.result in (Outcome.ADDED, Outcome.SAME, Outcome.CHANGED)
                if fits and len(entry.value) <= _EXAMPLE_BYTES:
                    self._examples.setdefault(item.family.name, (item, entry))

    def _note_names(self, family: str, entry: Entry) -> None:
        kind, data = parse(entry.value)
        if kind == "object":
            self._unseen[family] -= data.keys()
            seen = self._seen.setdefault(family, set())
            seen.update(data if len(seen) < _MOST_NAMES else ())

    def warnings(self) -> list[str]:
        """A mistyped path loses nothing, but leaves its column empty."""
        return [
            f"No entry of {family} has {show_path((name,))}, which the spec maps. "
            f"{suggest(name, seen, listing=False)}".strip()
            for family, seen in self._seen.items()
            for name in sorted(self._unseen[family])
        ]

    def sizes(self) -> list[dict[str, Any]]:
        return [{"up_to": label, "entries": self._sizes[most]} for most, label in _BUCKETS.items()]

    def examples(self, context: Context) -> list[dict[str, Any]]:
        return [_example(context, item, entry) for item, entry in self._examples.values()]


def _top_names(family: Family) -> set[str]:
    leaves = family.value.leaves if isinstance(family.value, Document) else ()
    return {leaf.steps[0] for leaf in leaves if leaf.steps and not leaf.declares_change}


def _example(context: Context, item: Item, entry: Entry) -> dict[str, Any]:
    family = item.family
    assert family
    if family.whole:
        value = show_bytes(family, entry.value)
    else:
        value = json.dumps(
            masked(family, "$", json.loads(entry.value)), indent=2, ensure_ascii=False
        )
    metadata = entry.metadata and to_json(masked(family, "metadata", json.loads(entry.metadata)))
    holders: list[Child | None] = [None, *family.children]
    return {
        "family": family.name,
        "key": context.mapping.show_key(item.key),
        "value": value.encode(errors="backslashreplace").decode(),
        "metadata": metadata,
        "expiration": entry.expiration,
        "tables": [_rows(context, family, child, item) for child in holders],
    }


def _rows(context: Context, family: Family, child: Child | None, item: Item) -> dict[str, Any]:
    name, parent = child.table if child else family.table, sql.name(family.table)
    columns = [column.name for column in table_columns(family)[name]]
    cells = [f"{sql.name(name)}.{sql.name(column)}" for column in columns]
    shown = (
        f"iif(typeof({c}) = 'blob', length({c}) || ' bytes', CAST({c} AS TEXT))" for c in cells
    )
    joined = (
        f" CROSS JOIN {sql.name(name)} ON {read.belongs(child, parent, sql.name(name))}"
        if child
        else ""
    )
    rows = context.database.rows(
        f"{wire.keys_table(family)} SELECT {', '.join(shown)} FROM _e CROSS JOIN {parent}{joined}"
        f" WHERE {sql.every(wire.finds(family))} LIMIT {_EXAMPLE_ROWS}",
        to_json([(0, item.key, item.parts)]),
    )
    places = _places(family, child)
    return {
        "name": name,
        "columns": columns,
        "rows": [
            [_cell(family, places, *pair) for pair in zip(columns, row, strict=True)]
            for row in rows
        ],
    }


def _places(family: Family, child: Child | None) -> dict[str, tuple[str, Steps, bool]]:
    """Each column's root and path in the entry, and whether it holds JSON."""
    holders: list[tuple[str, Steps, Document | Field]] = (
        [("$", child.steps, child.element)]
        if child
        else [
            ("$", (), family.value),
            ("metadata", (), family.metadata),
        ]
    )
    places = {}
    for root, steps, holder in holders:
        for field in holder.fields if isinstance(holder, Document) else (holder,):
            places[field.column] = (root, steps + field.steps, field.type == "json")
        if isinstance(holder, Document) and holder.rest:
            places[holder.rest] = (root, steps, True)
    return places


def _cell(
    family: Family, places: dict[str, tuple[str, Steps, bool]], column: str, text: str | None
) -> str | None:
    if text is None:
        return None
    derived = [*family.derived, *(d for child in family.children for d in child.derived)]
    if column not in places:  # a derived column may be made from any secret
        hidden = family.secret_key or LIKELY_SECRET.search(column)
        risky = any(
            d.column == column and (family.secrets or LIKELY_SECRET.search(d.sql)) for d in derived
        )
        return MASK if hidden or risky else text[:_CELL_CHARACTERS]
    root, steps, is_json = places[column]
    if family.whole and root == "$" and not is_json:
        return text if family.whole == "blob" else show_bytes(family, text.encode())
    shown = masked(family, root, json.loads(text) if is_json else text, steps)
    return (to_json(shown) if is_json and shown != MASK else shown)[:_CELL_CHARACTERS]
