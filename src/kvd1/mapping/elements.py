"""The elements of an array or a map in an entry, as rows, in time linear in their number."""

from typing import NamedTuple

from kvd1 import limits
from kvd1.mapping import sql
from kvd1.mapping.tree import Child, Field

KEY = "_j.key"  # a map's
GIVEN = "_j.value"  # the element as a SQL value


class Elements(NamedTuple):
    rows: str  # FROM items, and their WHERE clause
    text: str  # the element's JSON
    position: str  # in an array
    order: str  # of a map's keys


def elements_in(child: Child, source: str) -> Elements:
    if isinstance(child.content, Field):
        return _spelled_exactly(child, f"({source} -> {sql.path(child.steps)})")
    rows = f"json_each({source}, {sql.path(child.steps)}) AS _j WHERE _j.key IS NOT NULL"
    return Elements(rows, spelled("_j"), KEY, "_j.id")


def spelled(row: str) -> str:
    """The JSON of a row of json_each. A number may have lost digits."""
    scalar = f"iif({row}.type IN ('true', 'false'), {row}.type, json_quote({row}.value))"
    return f"iif({row}.type IN ('object', 'array'), {row}.value, {scalar})"


def _spelled_exactly(child: Child, text: str) -> Elements:
    """json_each rounds a number, and only a path gives its digits. But following a path takes as
    long as the elements before it. So the text is first cut into one piece for each element.

    The cut replaces every comma, even in a string, and each piece undoes that. Where it does not
    leave JSON, as among objects, there is one piece, which is told by a key that is no number.
    """
    opening, closing = child.brackets[0], child.brackets[1]
    seam = f"'{closing},{opening}'"
    cut = f"'[' || replace({text}, ',', {seam}) || ']'"
    grown = f"3 * octet_length({text}) - 2 * octet_length(replace({text}, ',', ''))"
    can_be_cut = f"iif({grown} < {limits.ENTRY_BYTES}, json_valid({cut}), 0)"
    pieces = f"iif({can_be_cut}, {cut}, '{{\"\":' || {text} || '}}')"
    piece = f"iif(typeof(_piece.key) = 'integer', replace(_piece.value, {seam}, ','), _piece.value)"
    return Elements(
        rows=f"json_each({pieces}) AS _piece CROSS JOIN json_each({piece}) AS _j"
        " WHERE _j.key IS NOT NULL",
        text="iif(_j.type IN ('object', 'array'), _j.value, _j.json -> _j.fullkey)",
        position="_piece.key + _j.key",
        order="_piece.key, _j.id",
    )
