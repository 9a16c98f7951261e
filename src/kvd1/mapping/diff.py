"""Compares two entries in Python, and says in which fields they differ, with secrets masked."""

import json
import re
from collections.abc import Iterator
from decimal import Decimal
from itertools import islice
from typing import Any, NamedTuple

from kvd1.entry import BOM, Entry, not_json, to_json, to_text
from kvd1.mapping.shape import Family
from kvd1.spec.paths import show_path

MASK = "***"
LIKELY_SECRET = re.compile(
    r"passw|secret|token(?!s|_?count)|api_?-?key|private_?key|credential|authorization|cookie|csrf",
    re.I,
)
_SHOWN_CHARACTERS = 80
_SHOWN_FIELDS = 5
_ABSENT = object()
_canonical = json.JSONEncoder(sort_keys=True, check_circular=False).encode

Trail = tuple[str | int, ...]


class Difference(NamedTuple):
    field: str
    source: str
    target: str


def differences(family: Family, source: Entry, target: Entry, slack: float = 0) -> list[Difference]:
    """Empty if the entries are equal. Expirations may be `slack` seconds apart."""
    found = []
    if not _same_bytes(source, target):
        if family.whole:
            shown = (show_bytes(family, entry.value) for entry in (source, target))
            found.append(Difference("value", *shown))
        else:
            found += _json_differences(family, "$", source.value, target.value)
    if source.metadata != target.metadata:
        texts = ((entry.metadata or "null").encode() for entry in (source, target))
        found += _json_differences(family, "metadata", *texts)
    if not _same_expiration(source, target, slack):
        times = (str(entry.expiration or "never") for entry in (source, target))
        found.append(Difference("expiration", *times))
    return found


def _same_bytes(a: Entry, b: Entry) -> bool:
    if a.exact and b.exact:
        return a.value == b.value
    exact, inexact = (a, b) if a.exact else (b, a)
    return inexact.value in (exact.value, exact.value.removeprefix(BOM))


def _same_expiration(a: Entry, b: Entry, slack: float) -> bool:
    if a.expiration is None or b.expiration is None:
        return a.expiration == b.expiration
    return a.from_ttl or b.from_ttl or abs(a.expiration - b.expiration) <= slack


_quick = json.JSONDecoder(parse_constant=not_json).decode
_exact = json.JSONDecoder(parse_constant=not_json, parse_int=Decimal).decode  # of any length


def _json_differences(family: Family, root: str, a: bytes, b: bytes) -> list[Difference]:
    try:
        if _canonical(_quick(a.decode())) == _canonical(_quick(b.decode())):
            return []
    except (ValueError, RecursionError):
        pass
    try:
        found = islice(_walk((), _exact(a.decode()), _exact(b.decode())), _SHOWN_FIELDS)
        return [
            Difference(_place(root, trail), *(_show(family, root, trail, side) for side in sides))
            for trail, *sides in found
        ]
    except (ValueError, RecursionError):
        field = "value" if root == "$" else root
        return [Difference(field, show_bytes(family, a), show_bytes(family, b))]


def _walk(trail: Trail, a: Any, b: Any) -> Iterator[tuple[Trail, Any, Any]]:
    if isinstance(a, dict) and isinstance(b, dict):
        for name in a | b:
            yield from _walk((*trail, name), a.get(name, _ABSENT), b.get(name, _ABSENT))
    elif isinstance(a, list) and isinstance(b, list):
        for index in range(max(len(a), len(b))):
            sides = (side[index] if index < len(side) else _ABSENT for side in (a, b))
            yield from _walk((*trail, index), *sides)
    elif isinstance(a, bool) != isinstance(b, bool) or a != b:
        yield trail, a, b


def _place(root: str, trail: Trail) -> str:
    steps = (f"[{step}]" if isinstance(step, int) else show_path((step,), "") for step in trail)
    return root + "".join(steps) if trail or root != "$" else "value"


def _is_secret(family: Family, root: str, trail: Trail) -> bool:
    names = tuple(step for step in trail if isinstance(step, str))
    declared = any(p.root == root and names[: len(p.steps)] == p.steps for p in family.secrets)
    return declared or any(LIKELY_SECRET.search(name) for name in names)


def masked(family: Family, root: str, data: Any, trail: Trail = ()) -> Any:
    """Parsed JSON with every secret replaced, and a secret key's parts wherever they repeat."""
    if _is_secret(family, root, trail):
        return MASK
    if isinstance(data, dict):
        return {name: masked(family, root, item, (*trail, name)) for name, item in data.items()}
    if isinstance(data, list):
        return [masked(family, root, item, (*trail, 0)) for item in data]
    if family.secret_key and isinstance(data, str):
        return MASK
    return int(data) if isinstance(data, Decimal) else data


def _show(family: Family, root: str, trail: Trail, data: Any) -> str:
    return "absent" if data is _ABSENT else _cut(to_json(masked(family, root, data, trail)))


def show_bytes(family: Family, value: bytes) -> str:
    text = to_text(value)
    guarded = family.secret_key or any(path.root == "$" for path in family.secrets)
    if text is None or guarded or LIKELY_SECRET.search(text[: 4 * _SHOWN_CHARACTERS]):
        return f"{len(value):,} bytes"
    return _cut(to_json(text[: 2 * _SHOWN_CHARACTERS]))


def _cut(text: str) -> str:
    return text if len(text) <= _SHOWN_CHARACTERS else text[: _SHOWN_CHARACTERS - 1] + "…"
