"""Values as they may be shown: with secrets masked, and cut short."""

import re
from decimal import Decimal
from typing import Any

from kvd1.entry import to_json, to_text
from kvd1.mapping.families import Family
from kvd1.spec.paths import ANY_KEY, Steps

MASK = "***"
LIKELY_SECRET = re.compile(
    r"passw|secret|token(?!s|_?count)|api_?-?key|private_?key|credential|authorization|cookie|csrf",
    re.I,
)
_SHOWN_CHARACTERS = 80

Trail = tuple[str | int, ...]  # the names and indexes that lead to a place in parsed JSON


def masked(family: Family, root: str, data: Any, trail: Trail = ()) -> Any:
    """Parsed JSON with every secret replaced. Under a secret key, any text might repeat the key."""
    if _is_secret(family, root, trail):
        return MASK
    if isinstance(data, dict):
        return {name: masked(family, root, item, (*trail, name)) for name, item in data.items()}
    if isinstance(data, list):
        return [masked(family, root, item, (*trail, 0)) for item in data]
    if family.secret_key and isinstance(data, str):
        return MASK
    return int(data) if isinstance(data, Decimal) else data


def show_json(family: Family, root: str, data: Any, trail: Trail) -> str:
    return _cut(to_json(masked(family, root, data, trail)))


def show_misshapen(family: Family, root: str, data: Any, names: Steps) -> str:
    """A secret that belongs below this place may be anywhere in a value of the wrong shape."""
    below = (path.steps[: len(names)] for path in family.secrets if path.root == root)
    if any(_begins_with(names, steps) for steps in below):
        return to_json(MASK)
    return show_json(family, root, data, names)


def shown_trail(family: Family, root: str, trail: Trail) -> Trail:
    """It ends where a secret begins, since the names inside one may be secret too."""
    ends = (n for n in range(len(trail)) if _is_secret(family, root, trail[:n]))
    return trail[: next(ends, len(trail))]


def show_bytes(family: Family, value: bytes) -> str:
    text = to_text(value)
    guarded = family.secret_key or any(path.root == "$" for path in family.secrets)
    if text is None or guarded or LIKELY_SECRET.search(text[: 4 * _SHOWN_CHARACTERS]):
        return f"{len(value):,} bytes"
    return _cut(to_json(text[: 2 * _SHOWN_CHARACTERS]))


def _is_secret(family: Family, root: str, trail: Trail) -> bool:
    names = tuple(step for step in trail if isinstance(step, str))
    declared = any(p.root == root and _begins_with(names, p.steps) for p in family.secrets)
    return declared or any(LIKELY_SECRET.search(name) for name in names)


def _begins_with(names: Steps, steps: Steps) -> bool:
    matches = (step in (name, ANY_KEY) for name, step in zip(names, steps, strict=False))
    return len(names) >= len(steps) and all(matches)


def _cut(text: str) -> str:
    return text if len(text) <= _SHOWN_CHARACTERS else text[: _SHOWN_CHARACTERS - 1] + "…"
