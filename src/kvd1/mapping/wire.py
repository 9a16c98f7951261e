"""How raw entries reach SQL: one JSON parameter, unpacked as the table `_e`.

Each entry is `[index, key, [parts], value, metadata, expiration]`. The value is hex for a blob
family, else text, or null if it is not UTF-8. `_e` also has `_d` and `_md`: the value and the
metadata after the changes that the spec declares.
"""

from collections.abc import Sequence
from typing import Any

from kvd1.entry import Entry, to_text
from kvd1.mapping import sql
from kvd1.mapping.shape import Child, Document, Family, Field
from kvd1.spec.paths import FieldPath


def encode(index: int, family: Family, parts: Sequence[str], entry: Entry) -> list[Any]:
    value = entry.value.hex() if family.whole == "blob" else to_text(entry.value)
    return [index, entry.key, parts, value, entry.metadata, entry.expiration]


def keys_table(family: Family) -> str:
    return f"WITH _e AS MATERIALIZED (SELECT {_key_columns(family)} FROM json_each(?1))"


def entries_table(family: Family) -> str:
    raw = (
        f"SELECT {_key_columns(family)}, value ->> 3 AS _v, value ->> 4 AS _m, value ->> 5 AS _x"
        " FROM json_each(?1)"
    )
    if not family.declares_change:
        return f"WITH _e AS MATERIALIZED ({raw})"
    value = "_v"
    if isinstance(family.value, Document):
        value = f"iif(json_valid(_v), {declared(family, family.value, '_v')}, NULL)"
    return (
        f"WITH _kvd1_raw AS MATERIALIZED ({raw}), _e AS MATERIALIZED"
        f" (SELECT *, {value} AS _d, {_declared_metadata(family)} AS _md FROM _kvd1_raw AS _e)"
    )


def value_of(family: Family) -> str:
    return "_e._d" if family.declares_change else "_e._v"


def metadata_of(family: Family) -> str:
    return "_e._md" if family.declares_change else "_e._m"


def parts_of(family: Family, row: str = "_e") -> list[str]:
    return [f"{row}._p{index}" for index in range(len(family.key.parts))]


def finds(family: Family, row: str = "_e") -> list[str]:
    """Conditions that join an entry to its row: by index, then exactly."""
    table = sql.name(family.table)
    parts = zip(family.key.names, parts_of(family, row), strict=True)
    indexed = [f"{table}.{sql.name(name)} = {part}" for name, part in parts]
    return [*indexed, *sql.owned(family, table), f"{sql.key_of(family, table)} = {row}._k"]


def _key_columns(family: Family) -> str:
    columns = ["value ->> 0 AS _i", "value ->> 1 AS _k"]
    for index, part in enumerate(family.key.parts):
        text = f"value ->> '$[2][{index}]'"
        columns.append(f"{f'CAST({text} AS INTEGER)' if part.integer else text} AS _p{index}")
    return ", ".join(columns)


def _declared_metadata(family: Family) -> str:
    document = family.metadata
    if "metadata" in family.drops:
        return "NULL"
    changed = declared(family, document, "coalesce(_m, '{}')" if document.always_filled else "_m")
    return (
        f"nullif({changed}, '{{}}')" if document.declares_change and not document.rest else changed
    )


def declared(family: Family, document: Document, source: str) -> str:
    """`source` with its defaults, fallbacks, declared nulls and drops applied."""
    fills: list[tuple[Field | Child, str, str]] = []
    removals = []
    for field in document.fields:
        unfilled = [_lacks(source, field.steps)]
        for fallback in field.fallbacks:
            has, value = _fallback(family, field, fallback, source)
            used = sql.every([*unfilled, has])
            fills.append((field, used, value))
            if fallback.root != "key":
                removals.append(f"iif({used}, {sql.path(fallback.steps)}, {sql.NOWHERE})")
            unfilled.append(f"NOT {has}")
        if field.default or field.null == "null":
            value = sql.literal(field.default or "null")
            fills.append((field, sql.every(unfilled), f"json({value})"))
        elif field.null:
            removals.append(f"iif({sql.every(unfilled)}, {sql.path(field.steps)}, {sql.NOWHERE})")
    for child in document.children:
        path = sql.path(child.steps)
        if child.steps and child.empty == "array":
            fills.append((child, _lacks(source, child.steps), "json('[]')"))
        elif child.steps and child.empty:
            removals.append(f"iif({source} -> {path} IN ('[]', 'null'), {path}, {sql.NOWHERE})")
    sets = []
    for level in document.levels[1:]:  # json_set cannot descend into a null
        if filling := [used for leaf, used, _ in fills if leaf in document.under(level)]:
            is_null = f"json_type({source}, {sql.path(level)}) = 'null'"
            sets += [f"iif({is_null} AND {sql.either(filling)}, {sql.path(level)}, NULL)"]
            sets += ["json('{}')"]
    for leaf, used, value in fills:
        sets += [f"iif({used}, {sql.path(leaf.steps)}, NULL)", value]
    removals += [sql.path(steps) for steps in document.drops]
    return sql.edit("json_remove", sql.edit("json_set", source, sets), removals)


def _lacks(source: str, steps: tuple[str, ...]) -> str:
    return f"(coalesce(json_type({source}, {sql.path(steps)}), 'null') = 'null')"


def _fallback(family: Family, field: Field, path: FieldPath, source: str) -> tuple[str, str]:
    """Whether the fallback has a value, and that value."""
    if path.root == "key":
        return "1", parts_of(family)[family.key.names.index(path.steps[0])]
    return f"(NOT {_lacks(source, path.steps)})", f"({source} -> {sql.path(path.steps)})"


def taken(document: Document, leaf: Field | Child, source: str) -> str:
    """Whether the leaf's column or rows will bring it back, so that `rest` need not."""
    path = sql.path(leaf.steps)
    if isinstance(leaf, Child):
        return "1" if leaf.empty == "array" else f"coalesce(json_array_length({source}, {path}), 0)"
    if leaf.null == "null":
        return "1"
    if keeps_null(document, leaf):
        return f"(json_type({source}, {path}) IS NOT NULL)"
    return f"coalesce(json_type({source}, {path}) != 'null', 0)"


def keeps_null(document: Document, field: Field) -> bool:
    """With no `rest`, a json column can still hold an explicit null, as the text 'null'."""
    return field.type == "json" and not document.rest and not field.null
