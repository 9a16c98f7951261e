"""The SQL expression that says why an entry would not come back from its rows equal.

It is NULL for an entry that fits, else `field<TAB>cause`. It runs before the write, because a
comparison afterwards would share SQLite's blind spots: duplicate keys, JSON5, huge integers and
lone surrogates.
"""

from kvd1 import limits
from kvd1.mapping import links, sql, wire
from kvd1.mapping.families import TableFamily
from kvd1.mapping.sql import Cases
from kvd1.mapping.tree import Child, Document, Field
from kvd1.spec.paths import show_path

_JSON_TYPES = {
    "text": "'text'",
    "integer": "'integer'",
    "real": "'integer', 'real'",
    "boolean": "'true', 'false'",
    "blob": "'text'",
    "any": "'text', 'integer', 'real'",
}
_SQLITE_DEPTH = 1000


def fit_query(family: TableFamily) -> str:
    """Gives `_i` and `_why` for each entry that does not fit."""
    # JSON can spell NUL or a surrogate only with \u, so an entry without it skips those checks.
    escapes = sql.either(f"coalesce(instr({text}, '\\u'), 0)" for text in ("_v", "_m"))
    entries = sql.computed_once(f"SELECT *, {escapes} AS _escapes FROM _e")
    return (
        f"{wire.entries_table(family)}, _w AS MATERIALIZED (SELECT _i, {_reason(family)} AS _why"
        f" FROM {entries} AS _e) SELECT * FROM _w WHERE _why IS NOT NULL"
    )


def _reason(family: TableFamily) -> str:
    cases: Cases = []
    if any(part.integer for part in family.key.parts):
        key = f"{sql.literal(family.key.prefix)} || {links.key_tail(family, wire.parts_of(family))}"
        cases.append((f"{key} != _k", sql.reason("key", "has an integer part beyond 64 bits")))
    if not family.root.expiration and "expiration" not in family.drops:
        cause = 'has no column: add expiration = "expires_at" to the family, or drop it'
        cases.append(("_x IS NOT NULL", sql.reason("expiration", cause)))
    cases.append(
        ("_v IS NULL", sql.reason("value", "is not UTF-8 text: a blob column can hold it"))
    )
    if family.whole == "integer":
        canonical = "CAST(CAST(_v AS INTEGER) AS TEXT) = _v"
        cases.append((f"NOT {canonical}", sql.reason("value", "is not a plain 64-bit integer")))
    if family.whole in (None, "json"):
        # json_valid stops reading at a NUL.
        cases.append(
            ("NOT json_valid(_v) OR instr(_v, char(0))", sql.reason("value", "is not JSON"))
        )
    if isinstance(family.root.content, Document):
        too_deep = sql.reason("value", f"is nested more than {limits.DOCUMENT_DEPTH} deep")
        cases.append((_too_deep("_v"), too_deep))
        cases += _document(family, family.root.content, "_e._v", wire.value_of(family), "$")
    return sql.first(cases + _metadata(family))


def _too_deep(text: str) -> str:
    """SQLite refuses JSON beyond its own depth, so brackets around a text lower that limit."""
    pad = _SQLITE_DEPTH - limits.DOCUMENT_DEPTH
    opened = f"octet_length({text}) - octet_length(replace(replace({text}, '[', ''), '{{', ''))"
    padded = f"printf('%.{pad}c', '[') || {text} || printf('%.{pad}c', ']')"
    limit = limits.DOCUMENT_DEPTH
    return f"octet_length({text}) > {2 * limit} AND {opened} > {limit} AND NOT json_valid({padded})"


def _metadata(family: TableFamily) -> Cases:
    document, source = family.root.metadata, wire.metadata_of(family)
    if "metadata" in family.drops or (document.rest and not document.fields):
        return []
    if document == Document():
        cause = 'has no column: add metadata = "kv_metadata" to the family, or drop it'
        return [("_m IS NOT NULL", sql.reason("metadata", cause))]
    cases = _document(family, document, "_e._m", source, "metadata")
    if not document.rest:
        cause = 'is empty, which no column can record: add metadata = "kv_metadata"'
        cases.append((f"{source} = '{{}}'", sql.reason("metadata", cause)))
    return cases


def _document(family: TableFamily, document: Document, raw: str, source: str, root: str) -> Cases:
    """`raw` is the JSON as stored; `source`, the same after the declared changes."""
    label = "value" if root == "$" else root
    if document.is_array:
        wrong = _wrong_type(f"json_type({raw})", "'array'", label, "an array")
        return [wrong, *_child(family, document.children[0], source, root)]
    cases = [_wrong_type(f"json_type({raw})", "'object'", label, "an object")]
    ambiguous: Cases = []
    fallbacks = [path.steps for f in document.fields for path in f.fallbacks if path.root != "key"]
    edited = {steps[:n] for steps in (*fallbacks, *document.drops) for n in range(len(steps))}
    for level in sorted({*document.levels, *edited}):
        place, path = show_path(level, root) if level else label, sql.path(level)
        if level and level in document.levels:
            kind = f"json_type({raw}, {path})"
            cases.append(_wrong_type(kind, "'object', 'null'", place, "an object"))
        cause = "has a field name twice, or one that holds NUL"
        ambiguous.append((_ambiguous(raw, path), sql.reason(place, cause)))
    # json_patch merges equal names, so a small object that it leaves unchanged has none. That is
    # quicker to find out than counting its names.
    plain = f"NOT _escapes AND octet_length({raw}) < 2000"
    plain += f" AND json_patch('{{}}', {raw}) = json({raw})"
    cases.insert(1, (f"iif({plain}, 0, {sql.first(ambiguous)} IS NOT NULL)", sql.first(ambiguous)))
    for field in document.fields:
        cases += _field(family, field, source, show_path(field.steps, root))
    for child in document.children:
        kind, place = f"json_type({source}, {sql.path(child.steps)})", show_path(child.steps, root)
        cases.append(_wrong_type(kind, "'array', 'null'", place, "an array"))
        cases += _child(family, child, source, root)
    return cases if document.rest else cases + _leftovers(document, source, root)


def _ambiguous(raw: str, path: str) -> str:
    """SQLite reads the first of two equal names, JavaScript the last; a NUL ends a name early."""
    counted = "count(key) > count(DISTINCT key) OR max(instr(key, char(0)))"
    return f"(SELECT {counted} FROM json_each({raw}, {path}))"


def _wrong_type(kind: str, allowed: str, place: str, expected: str) -> tuple[str, str]:
    found = f"replace(replace({kind}, 'true', 'boolean'), 'false', 'boolean')"
    said = f"{sql.reason(place, 'is ')} || {found} || {sql.literal(f', not {expected}')}"
    return f"{kind} NOT IN ({allowed})", said


def _field(family: TableFamily, field: Field, source: str, place: str) -> Cases:
    path = sql.path(field.steps)
    kind, value, text = (
        f"json_type({source}, {path})",
        f"({source} ->> {path})",
        f"({source} -> {path})",
    )
    cases: Cases = []
    if field.required:
        cases.append((f"coalesce({kind}, 'null') = 'null'", sql.reason(place, "is required")))
    base: str = field.type
    if base == "timestamp":
        base = "text" if field.format == "iso" else "integer"
    if base == "json":
        return cases
    expected = {
        "timestamp": f'a timestamp with format = "{field.format}"',
        "blob": "a text of hex digits",
        "any": "text or a number",
    }.get(field.type, base)
    cases.append(_wrong_type(kind, f"{_JSON_TYPES[base]}, 'null'", place, expected))
    if base in ("text", "any"):
        cases.append(
            (_lone_surrogate(text, value), sql.reason(place, "holds half a surrogate pair"))
        )
    if base in ("integer", "any"):
        overflows = f"{kind} = 'integer' AND typeof({value}) = 'real'"
        cases.append((overflows, sql.reason(place, "is beyond 64 bits")))
    if base in ("real", "any"):
        rounded = _loses_digits(kind, text, value)
        if base == "any":  # it stores an integer as an integer
            rounded += f" AND {kind} = 'real'"
        cases.append((rounded, sql.reason(place, "has more digits than a real keeps")))
    if base == "blob":
        altered = f"lower(hex(unhex({value}))) != {value}"
        cases.append((altered, sql.reason(place, "is not lowercase hex")))
    if field.type == "timestamp":
        cases += _timestamp(field, value, place)
    if field.part is not None:
        part = wire.parts_of(family)[field.part]
        cases.append(
            (f"'' || {value} != '' || {part}", sql.reason(place, "disagrees with the key"))
        )
    return cases


def _lone_surrogate(text: str, value: str) -> str:
    # GLOB reads half a surrogate pair as U+FFFD. It reads three real characters the same way, so
    # those are removed first.
    cleaned = f"json_quote({value})"
    for code in (0xFFFD, 0xFFFE, 0xFFFF):
        cleaned = f"replace({cleaned}, char({code}), '')"
    return f"_escapes AND {text} GLOB '*\\u[dD]*' AND {cleaned} GLOB '*' || char(65533) || '*'"


def _loses_digits(kind: str, text: str, value: str) -> str:
    mantissa = f"substr({text}, 1, instr(lower({text}) || 'e', 'e') - 1)"
    digits = f"length(trim(replace({mantissa}, '.', ''), '-0'))"
    beyond = f"NOT {value} BETWEEN -9007199254740992 AND 9007199254740992"
    vanished = f"{value} = 0 AND {digits} > 0"
    return (
        f"iif({kind} = 'integer', {beyond},"
        f" {kind} = 'real' AND ({digits} > 17 OR abs({value}) = 9e999 OR ({vanished})))"
    )


def _timestamp(field: Field, value: str, place: str) -> Cases:
    cases = []
    if field.format == "iso":
        dated = f"{value} GLOB '[0-9][0-9][0-9][0-9]-*' AND unixepoch({value}) IS NOT NULL"
        cases.append(
            (f"{value} IS NOT NULL AND NOT ({dated})", sql.reason(place, "is not an ISO date"))
        )
    if field.store != field.format:
        stored = sql.convert_time(value, field.format, field.store)
        back = sql.convert_time(stored, field.store, field.format)
        cause = f'would not come back the same from store = "{field.store}"'
        cases.append(
            (f"{back} IS NOT {value} OR typeof({stored}) = 'real'", sql.reason(place, cause))
        )
    return cases


def _child(family: TableFamily, child: Child, source: str, root: str) -> Cases:
    place = f"{show_path(child.steps, root)}[]"
    raw = f"({source} -> _j.fullkey)"
    if isinstance(child.content, Field):
        element, cases = raw, _field(family, child.content, "_el", place)
    else:
        raw = "iif(_j.type = 'object', _j.value, json_quote(_j.value))"
        element = wire.declared(family, child.content, raw)
        cases = _document(family, child.content, "_raw", "_el", place)
    elements = sql.computed_once(
        f"SELECT {raw} AS _raw, {element} AS _el FROM json_each({source}, {sql.path(child.steps)})"
        " AS _j WHERE _j.key IS NOT NULL"
    )
    # `why` is both the condition and the result. Only a rejected entry computes it twice.
    why = f"(SELECT min({sql.first(cases)}) FROM {elements})"
    found = [(f"{why} IS NOT NULL", why)] if cases else []
    if child.sorted_by:
        order = ", ".join(f"_el ->> {sql.path(field.steps)}" for field in child.sorted_by)
        tied = f"EXISTS (SELECT 1 FROM {elements} GROUP BY {order} HAVING count(*) > 1)"
        found.append((tied, sql.reason(place, "has two elements that `order` cannot tell apart")))
    return found


def _leftovers(document: Document, source: str, root: str) -> Cases:
    """With no `rest`, whatever no column brings back would be lost."""
    cases = []
    for level in document.levels:
        names = sorted({member.steps[len(level)] for member in document.under(level)})
        known = ", ".join(map(sql.literal, names))
        stray = (
            f"(SELECT min(key) FROM json_each({source}, {sql.path(level)}) WHERE key NOT IN "
            f"({known}))"
        )
        cause = sql.literal("has no column: map it, drop it, or add `rest`")
        place = f"{sql.literal(show_path(level, root) + '.')} || {stray}"
        cases.append(
            (
                f"{stray} IS NOT NULL AND json_type({source}, {sql.path(level)}) = 'object'",
                f"{place} || char(9) || {cause}",
            )
        )
    for steps in [*(member.steps for member in document.members), *document.levels[1:]]:
        kept = sql.either(wire.taken(document, member, source) for member in document.under(steps))
        cause = "is null or empty, and would come back absent: add `rest`, `null` or `empty`"
        present = f"json_type({source}, {sql.path(steps)}) IS NOT NULL"
        cases.append((f"{present} AND NOT {kept}", sql.reason(show_path(steps, root), cause)))
    return cases
