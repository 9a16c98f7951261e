"""What an entry should be after the changes that its spec declares.

This is written in Python, apart from the SQL that applies those changes, so that `verify` does
not judge the mapping by itself.
"""

import json
from collections.abc import Sequence
from typing import Any

from kvd1.entry import Entry, to_json
from kvd1.mapping.families import Family, TableFamily
from kvd1.mapping.tree import Child, Document, Field
from kvd1.spec.paths import Steps

_ABSENT = object()


def expected(family: Family, parts: Sequence[str], entry: Entry) -> Entry:
    """Returns `entry` itself if the spec changes nothing in it."""
    if not (isinstance(family, TableFamily) and family.declares_change):
        return entry
    key = {p.name: int(v) if p.integer else v for p, v in zip(family.key.parts, parts, strict=True)}
    root, value, metadata = family.root, entry.value, entry.metadata
    if isinstance(root.content, Document) and (text := _changed(root.content, value, key)):
        value = text.encode()
    if "metadata" in family.drops:
        metadata = None
    elif root.metadata.declares_change and (metadata or root.metadata.always_present):
        metadata = _changed(root.metadata, metadata or "{}", key) or metadata
        metadata = None if metadata == "{}" and not root.metadata.rest else metadata
    expiration = None if "expiration" in family.drops else entry.expiration
    result = entry._replace(value=value, metadata=metadata, expiration=expiration)
    return entry if result == entry else result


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
        if _get(data, field.steps) in (_ABSENT, None):
            _stand_in(field, data, key)
    for child in document.children:
        array = _get(data, child.steps)
        if isinstance(array, list) and array:
            _apply_to_elements(child, array, key)
        elif child.steps and child.empty == "array" and array in (_ABSENT, None):
            _set(data, child.steps, [])
        elif child.steps and child.empty == "absent" and array in (None, []):
            _remove(data, child.steps)
    for steps in document.drops:
        _remove(data, steps)


def _stand_in(field: Field, data: Any, key: dict[str, Any]) -> None:
    """Gives an absent or null field its fallback, its default or its declared null."""
    for root, steps in field.fallbacks:
        value = key[steps[0]] if root == "key" else _get(data, steps)
        if value not in (_ABSENT, None):
            _set(data, field.steps, value)
            if root != "key":
                _remove(data, steps)
            return
    if field.default or field.null == "null":
        _set(data, field.steps, json.loads(field.default or "null"))
    elif field.null:
        _remove(data, field.steps)


def _apply_to_elements(child: Child, array: list[Any], key: dict[str, Any]) -> None:
    if isinstance(child.content, Document):
        for element in array:
            _apply(child.content, element, key)
    if child.sorted_by:
        array.sort(key=lambda element: [_rank(f, _get(element, f.steps)) for f in child.sorted_by])


def _rank(field: Field, value: Any) -> tuple[int, Any]:
    """SQLite's order: NULL, then numbers, then text by its bytes."""
    if value in (_ABSENT, None):
        return 0, 0
    if field.type != "json" and isinstance(value, int | float):
        return 1, value
    return 2, value if isinstance(value, str) and field.type != "json" else to_json(value)


def _get(data: Any, steps: Steps) -> Any:
    for step in steps:
        data = data.get(step, _ABSENT) if isinstance(data, dict) else _ABSENT
    return data


def _set(data: Any, steps: Steps, value: Any) -> None:
    for step in steps[:-1]:
        if isinstance(data, dict) and data.get(step) is None:
            data[step] = {}
        data = _get(data, (step,))
    if isinstance(data, dict):
        data[steps[-1]] = value


def _remove(data: Any, steps: Steps) -> None:
    if isinstance(parent := _get(data, steps[:-1]), dict):
        parent.pop(steps[-1], None)
