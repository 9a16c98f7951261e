"""What one field should be after `convert`, its formats and `truncate`. See `expected`."""

import json
import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import cache
from typing import Any

import apsw

from kvd1.entry import not_json, to_json
from kvd1.mapping import sql
from kvd1.mapping.times import FEWEST_MILLISECONDS
from kvd1.mapping.tree import Field
from kvd1.spec.model import TimeUnit

_EPOCH, _MILLISECOND = datetime(1970, 1, 1, tzinfo=UTC), timedelta(milliseconds=1)
_FINER_THAN_MILLISECONDS = re.compile(r"\.\d{3}\d*[1-9]")


def converted(field: Field, value: Any) -> Any:
    """A value that cannot be converted stays as it is. Its entry is rejected for that."""
    if field.convert:
        with suppress(apsw.Error, UnicodeError):
            value = _by_expression(field, field.convert, value)
    if field.older_formats or field.truncate:
        with suppress(OverflowError):
            value = _as_today(field, value)
    return value


def in_milliseconds(value: Any, form: TimeUnit) -> int | None:
    """None if it is no time in that form."""
    if form != "iso":
        return value * (1000 if form == "seconds" else 1) if type(value) is int else None
    try:
        time = datetime.fromisoformat(re.sub(r"\s+(?=[Z+-]|$)", "", value.upper()))
    except (ValueError, AttributeError):
        return None
    return (time.replace(tzinfo=time.tzinfo or UTC) - _EPOCH) // _MILLISECOND


@cache
def _sqlite() -> apsw.Connection:
    return apsw.Connection(":memory:")


def _by_expression(field: Field, expression: str, value: Any) -> Any:
    """Only the user's own SQL is left to SQLite."""
    given = "?" if field.type == "json" else "? ->> '$'"
    query = f"SELECT value, {sql.users(expression)} FROM (SELECT {given} AS value)"
    [(before, after)] = _sqlite().execute(query, (to_json(value),)).fetchall()
    if isinstance(after, bytes):
        return value
    if field.type == "json":
        with suppress(ValueError):
            return json.loads(str(after), parse_constant=not_json)
        return after
    if field.type == "boolean" and after in (0, 1):
        return bool(after)
    is_unchanged = type(after) is type(before) and after == before and not isinstance(value, bool)
    return value if is_unchanged else after


def _as_today(field: Field, value: Any) -> Any:
    form = _form_of(field, value)
    milliseconds = in_milliseconds(value, form) if form else None
    if milliseconds is None or (form == field.format and not field.truncate):
        return value
    if field.truncate and "seconds" in (field.format, field.store):
        milliseconds -= milliseconds % 1000
    is_too_fine = form == "iso" and not field.truncate and _FINER_THAN_MILLISECONDS.search(value)
    if is_too_fine or (field.format == "seconds" and milliseconds % 1000):
        return value
    if field.format == "iso":
        time = _EPOCH + milliseconds * _MILLISECOND
        return time.isoformat(timespec="milliseconds").replace("+00:00", "Z")
    return milliseconds // 1000 if field.format == "seconds" else milliseconds


def _form_of(field: Field, value: Any) -> TimeUnit | None:
    is_text = isinstance(value, str)
    forms = [form for form in (field.format, *field.older_formats) if (form == "iso") == is_text]
    if len(forms) == 2 and type(value) is int:
        return "seconds" if abs(value) < FEWEST_MILLISECONDS else "milliseconds"
    return forms[0] if forms else None
