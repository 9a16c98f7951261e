"""How raw entries reach SQL: as one JSON parameter, which is unpacked as the table `_e`.

Each entry is `[index, key, [parts], value, metadata, expiration]`, and `_e` names those `_i`, `_k`,
`_p0` and so on, `_v`, `_m` and `_x`. The value is hex for a blob family, else text, or null if it
is not UTF-8. `_d` and `_md` are the value and the metadata after the spec's declared changes.
"""

from collections.abc import Iterable, Sequence

from kvd1.entry import Entry, to_json, to_text
from kvd1.mapping import links, sql
from kvd1.mapping.families import TableFamily
from kvd1.mapping.tree import Child, Document, Field
from kvd1.spec.paths import FieldPath


def pack_keys(keys: Iterable[tuple[int, str, Sequence[str]]]) -> str:
    """The parameter for `keys_table`, from each key's index, text and parts."""
    return to_json(list(keys))


def pack_entries(family: TableFamily, entries: Iterable[tuple[int, Sequence[str], Entry]]) -> str:
    """The parameter for `entries_table`, from each entry's index, key parts and contents."""
    encode = bytes.hex if family.whole == "blob" else to_text
    return to_json(
        [(n, e.key, parts, encode(e.value), e.metadata, e.expiration) for n, parts, e in entries]
    )


def keys_table(family: TableFamily) -> str:
    return f"WITH _e AS MATERIALIZED (SELECT {_key_columns(family)} FROM json_each(?1))"


def entries_table(family: TableFamily) -> str:
    raw = (
        f"SELECT {_key_columns(family)}, value ->> 3 AS _v, value ->> 4 AS _m, value ->> 5 AS _x"
        " FROM json_each(?1)"
    )
    if not family.declares_change:
        return f"WITH _e AS MATERIALIZED ({raw})"
    value = "_v"
    if isinstance(family.root.content, Document):
        value = f"iif(json_valid(_v), {declared(family, family.root.content, '_v')}, NULL)"
    return (
        f"WITH _kvd1_raw AS MATERIALIZED ({raw}), _e AS MATERIALIZED"
        f" (SELECT *, {value} AS _d, {_declared_metadata(family)} AS _md FROM _kvd1_raw AS _e)"
    )


def value_of(family: TableFamily) -> str:
    return "_e._d" if family.declares_change else "_e._v"


def metadata_of(family: TableFamily) -> str:
    return "_e._md" if family.declares_change else "_e._m"


def parts_of(family: TableFamily, row: str = "_e") -> list[str]:
    return [f"{row}._p{index}" for index in range(len(family.key.parts))]


def finds(family: TableFamily, row: str = "_e") -> list[str]:
    """Conditions that join an entry to its row: by index, then exactly."""
    table = sql.name(family.root.table)
    parts = zip(family.key.names, parts_of(family, row), strict=True)
    indexed = [f"{table}.{sql.name(name)} = {part}" for name, part in parts]
    return [
        *indexed,
        *links.has_constants(family, table),
        f"{links.key_of(family, table)} = {row}._k",
    ]


def _key_columns(family: TableFamily) -> str:
    columns = ["value ->> 0 AS _i", "value ->> 1 AS _k"]
    for index, part in enumerate(family.key.parts):
        text = f"value ->> '$[2][{index}]'"
        columns.append(f"{f'CAST({text} AS INTEGER)' if part.integer else text} AS _p{index}")
    return ", ".join(columns)


def _declared_metadata(family: TableFamily) -> str:
    document = family.root.metadata
    if "metadata" in family.drops:
        return "NULL"
    changed = declared(family, document, "coalesce(_m, '{}')" if document.always_present else "_m")
    return (
        f"nullif({changed}, '{{}}')" if document.declares_change and not document.rest else changed
    )


def declared(family: TableFamily, document: Document, source: str) -> str:
    """`source` with its defaults, fallbacks, declared nulls and drops applied."""
    additions: list[tuple[Field | Child, str, str]] = []  # what is set, when, and to what
    removals = []
    for field in document.fields:
        lacking = [_lacks(source, field.steps)]
        for fallback in field.fallbacks:
            has, value = _fallback(family, fallback, source)
            used = sql.every([*lacking, has])
            additions.append((field, used, value))
            if fallback.root != "key":
                removals.append(f"iif({used}, {sql.path(fallback.steps)}, {sql.NOWHERE})")
            lacking.append(f"NOT {has}")
        if field.default or field.null == "null":
            value = sql.literal(field.default or "null")
            additions.append((field, sql.every(lacking), f"json({value})"))
        elif field.null:
            removals.append(f"iif({sql.every(lacking)}, {sql.path(field.steps)}, {sql.NOWHERE})")
    for child in document.children:
        path = sql.path(child.steps)
        if child.steps and child.empty == "array":
            additions.append((child, _lacks(source, child.steps), "json('[]')"))
        elif child.steps and child.empty:
            removals.append(f"iif({source} -> {path} IN ('[]', 'null'), {path}, {sql.NOWHERE})")
    sets = []
    for level in document.levels[1:]:  # json_set cannot descend into a null
        if adding := [used for member, used, _ in additions if member in document.under(level)]:
            is_null = f"json_type({source}, {sql.path(level)}) = 'null'"
            sets += [f"iif({is_null} AND {sql.either(adding)}, {sql.path(level)}, NULL)"]
            sets += ["json('{}')"]
    for member, used, value in additions:
        sets += [f"iif({used}, {sql.path(member.steps)}, NULL)", value]
    removals += [sql.path(steps) for steps in document.drops]
    return sql.edit("json_remove", sql.edit("json_set", source, sets), removals)


def _lacks(source: str, steps: tuple[str, ...]) -> str:
    return f"(coalesce(json_type({source}, {sql.path(steps)}), 'null') = 'null')"


def _fallback(family: TableFamily, path: FieldPath, source: str) -> tuple[str, str]:
    """Whether the fallback has a value, and that value."""
    if path.root == "key":
        return sql.TRUE, parts_of(family)[family.key.names.index(path.steps[0])]
    return f"(NOT {_lacks(source, path.steps)})", f"({source} -> {sql.path(path.steps)})"


def taken(document: Document, member: Field | Child, source: str) -> str:
    """Whether the member's column or rows will bring it back, so that `rest` need not."""
    path = sql.path(member.steps)
    if isinstance(member, Child):
        return (
            sql.TRUE
            if member.empty == "array"
            else f"coalesce(json_array_length({source}, {path}), 0)"
        )
    if member.null == "null":
        return sql.TRUE
    if keeps_null(document, member):
        return f"(json_type({source}, {path}) IS NOT NULL)"
    return f"coalesce(json_type({source}, {path}) != 'null', 0)"


def keeps_null(document: Document, field: Field) -> bool:
    """With no `rest`, a json column can still hold an explicit null, as the text 'null'."""
    return field.type == "json" and not document.rest and not field.null
