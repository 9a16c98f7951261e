"""What an entry should be after the changes that its spec declares.

This is written in Python, apart from the SQL that applies those changes, so that `verify` does
not judge the mapping by itself.
"""

import json
from collections.abc import Sequence
from typing import Any

from kvd1 import limits
from kvd1.entry import BOM, Entry, to_json
from kvd1.mapping.expected_fields import converted, in_milliseconds
from kvd1.mapping.families import Family, TableFamily
from kvd1.mapping.tree import Child, Document, Field
from kvd1.spec.paths import Steps

ABSENT = object()


def expected(family: Family, parts: Sequence[str], entry: Entry) -> Entry:
    """Returns `entry` itself if the spec changes nothing in it."""
    if not (isinstance(family, TableFamily) and family.declares_change):
        return entry
    if len(entry.value) > limits.D1_ROW_BYTES:  # it cannot fit, and parsing it takes much memory
        return entry
    key = {p.name: int(v) if p.integer else v for p, v in zip(family.key.parts, parts, strict=True)}
    root, value, metadata = family.root, entry.value, entry.metadata
    if isinstance(root.content, Document) and (text := _changed(root.content, value, key)):
        value = text.encode()
    while "bom" in family.drops and value.startswith(BOM):
        value = value.removeprefix(BOM)
    if "metadata" in family.drops:
        metadata = None
    elif root.metadata.declares_change and (metadata or root.metadata.always_present):
        metadata = _changed(root.metadata, metadata or "{}", key) or metadata
        metadata = None if metadata == "{}" and not root.metadata.rest else metadata
    result = entry._replace(value=value, metadata=metadata)
    result = result._replace(expiration=_expiration(family, result))
    return entry if result == entry else result


def _expiration(family: TableFamily, entry: Entry) -> int | None:
    field, is_dropped = family.root.expiring_field, "expiration" in family.drops
    if field is None or family.root.expiration is None:
        return None if is_dropped else entry.expiration
    try:
        value = get(json.loads(entry.value), field.steps)
    except (ValueError, RecursionError):
        return entry.expiration
    form = field.format if field.type == "timestamp" else family.root.expiration.store
    milliseconds = in_milliseconds(value, form)
    decided = None if milliseconds is None else milliseconds // 1000
    if is_dropped or decided is None or entry.expiration is None:
        return decided if is_dropped else entry.expiration
    is_near = abs(decided - entry.expiration) <= limits.EXPIRATION_SKEW_SECONDS
    return decided if is_near else entry.expiration


def _changed(document: Document, text: str | bytes, key: dict[str, Any]) -> str | None:
    try:
        data = json.loads(text if isinstance(text, str) else text.decode())
        before = to_json(data)
        _apply(document, data, key)
        after = to_json(data)
    except (ValueError, RecursionError):
        return None
    return None if after == before else after


def _apply(document: Document, data: Any, key: dict[str, Any]) -> None:
    for field in document.fields:
        for steps in field.paths if field.is_converted else ():
            if get(data, steps) not in (ABSENT, None):
                _set(data, steps, converted(field, get(data, steps)))
        if get(data, field.steps) in (ABSENT, None):
            _stand_in(field, data, key)
    for child in document.children:
        found, nothing = get(data, child.steps), json.loads(child.brackets)
        if isinstance(found, type(nothing)) and found:
            _apply_to_elements(child, found, key)
        elif child.steps and child.empty == child.json_type and found in (ABSENT, None):
            _set(data, child.steps, nothing)
        elif child.steps and child.empty == "absent" and found in (None, nothing):
            _remove(data, child.steps)
    for steps in document.drops:
        _remove(data, steps)


def _stand_in(field: Field, data: Any, key: dict[str, Any]) -> None:
    """Gives an absent or null field its fallback, its default or its declared null."""
    for root, steps in field.fallbacks:
        value = key[steps[0]] if root == "key" else get(data, steps)
        if value not in (ABSENT, None):
            _set(data, field.steps, value)
            if root != "key":
                _remove(data, steps)
            return
    if field.default or field.null == "null":
        _set(data, field.steps, json.loads(field.default or "null"))
    elif field.null:
        _remove(data, field.steps)


def _apply_to_elements(child: Child, found: Any, key: dict[str, Any]) -> None:
    if isinstance(child.content, Document):
        for element in found.values() if child.map else found:
            _apply(child.content, element, key)
    if child.sorted_by:
        found.sort(key=lambda element: [_rank(f, get(element, f.steps)) for f in child.sorted_by])


def _rank(field: Field, value: Any) -> tuple[int, Any]:
    """SQLite's order: NULL, then numbers, then text by its bytes."""
    if value in (ABSENT, None):
        return 0, 0
    if field.type != "json" and isinstance(value, int | float):
        return 1, value
    return 2, value if isinstance(value, str) and field.type != "json" else to_json(value)


def get(data: Any, steps: Steps) -> Any:
    for step in steps:
        data = data.get(step, ABSENT) if isinstance(data, dict) else ABSENT
    return data


def _set(data: Any, steps: Steps, value: Any) -> None:
    for step in steps[:-1]:
        if isinstance(data, dict) and data.get(step) is None:
            data[step] = {}
        data = get(data, (step,))
    if isinstance(data, dict):
        data[steps[-1]] = value


def _remove(data: Any, steps: Steps) -> None:
    if isinstance(parent := get(data, steps[:-1]), dict):
        parent.pop(steps[-1], None)
