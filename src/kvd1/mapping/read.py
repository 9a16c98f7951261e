"""The queries that rebuild entries from rows.

A row gives its key, value, metadata, expiration and `problem`. A column is read as what it holds,
even if plain SQL put another type there; `problem` is set only where JSON cannot express it.
The value, metadata and expiration use no CASE, because triggers contain them too.
"""

from kvd1.mapping import sql, wire
from kvd1.mapping.columns import table_columns
from kvd1.mapping.shape import Child, Document, Family, Field

Cases = list[tuple[str, str]]
# A Worker's binding gives rows as objects, so every column needs a name of its own.
NOTHING_ELSE = "NULL AS _m, NULL AS _x, NULL AS _problem"


def read_query(family: Family) -> str:
    """Looks up keys, sent as `[index, key, [parts]]`."""
    table = sql.name(family.table)
    found = sql.every([*wire.finds(family), *sql.visible(family)])
    columns = f"{value(family)} AS _v, {_described(family)}, {_problem(family)} AS _problem"
    return (
        f"{wire.keys_table(family)} SELECT _k, {columns} FROM _e CROSS JOIN {table} WHERE {found}"
    )


def list_query(family: Family) -> str:
    """Keys in KV's order. ?1 is `[from, limit, prefix]`, less the family's own prefix."""
    table, order = sql.name(family.table), key_order(family)
    conditions = [f"{order} >= ?1 ->> 0", f"{order} < (?1 ->> 2) || x'ff'", *sql.visible(family)]
    return (
        f"SELECT {sql.key_of(family, table)} AS _k, {_described(family)} FROM {table}"
        f" WHERE {sql.every(conditions)} ORDER BY {order} LIMIT ?1 ->> 1"
    )


def key_order(family: Family) -> str:
    """What sorts a family's rows as KV sorts their keys."""
    if in_key_order(family) and family.key.parts:
        return f"{sql.name(family.key.names[0])} COLLATE BINARY"
    return f"({sql.key_tail(family, [sql.name(part) for part in family.key.names])})"


def in_key_order(family: Family) -> bool:
    parts = family.key.parts
    return len(parts) < 2 and not any(part.integer or part.after for part in parts)


def answers(family: Family) -> str:
    """A query family's entries, as the columns `_k`, `_v` and one for each key part."""
    parts = "".join(f", _q.{sql.name(part)}" for part in family.key.names)
    return (
        f"SELECT {sql.key_of(family, '_q')} AS _k, CAST(_q.value AS TEXT) AS _v{parts}"
        f" FROM {sql.users(family.query)} AS _q WHERE _k IS NOT NULL AND _v IS NOT NULL"
    )


def answer_query(family: Family) -> str:
    """Looks up one key of a query family, in a form that SQLite can push down to an index."""
    conditions = ["_k = ?1 ->> '$[0][1]'"]
    for index, part in enumerate(family.key.parts):
        text = f"(?1 ->> '$[0][2][{index}]')"
        conditions.append(
            f"{sql.name(part.name)} IN ({text}, CAST({text} AS INTEGER))"  # whichever it holds
        )
    return f"SELECT _k, _v, {NOTHING_ELSE} FROM ({answers(family)}) WHERE {sql.every(conditions)}"


def answer_list_query(family: Family) -> str:
    """As `list_query`, for a query family."""
    prefix = sql.literal(family.key.prefix)
    return (
        f"SELECT _k, {NOTHING_ELSE} FROM ({answers(family)}) WHERE _k >= {prefix} || (?1 ->> 0)"
        f" AND _k < {prefix} || (?1 ->> 2) || x'ff' ORDER BY _k LIMIT ?1 ->> 1"
    )


def value(family: Family) -> str:
    table = sql.name(family.table)
    if isinstance(family.value, Field):
        column = f"{table}.{sql.name(family.value.column)}"
        return f"hex({column})" if family.whole == "blob" else f"CAST({_plain(column)} AS TEXT)"
    if family.value.is_array:
        return _array(family, family.children[0])
    return _document(family, family.value, table)


def metadata(family: Family) -> str:
    document, table = family.metadata, sql.name(family.table)
    if not document.fields:
        return _json(f"{table}.{sql.name(document.rest)}") if document.rest else "NULL"
    present = [_present(family, field, table) for field in document.fields]
    present += [f"{table}.{sql.name(document.rest)} IS NOT NULL"] if document.rest else []
    return f"iif({sql.either(present)}, {_document(family, document, table)}, NULL)"


def expiration(family: Family) -> str:
    field = family.expiration
    if field is None:
        return "NULL"
    column = f"{sql.name(family.table)}.{sql.name(field.column)}"
    return f"CAST({sql.convert_time(column, field.store, 'seconds')} AS INTEGER)"


def _described(family: Family) -> str:
    return f"{metadata(family)} AS _m, {expiration(family)} AS _x"


def is_expired(family: Family) -> str | None:
    field = family.expiration
    if field is None:
        return None
    column = f"{sql.name(family.table)}.{sql.name(field.column)}"
    if field.store == "iso":
        return f"({column} IS NOT NULL AND {expiration(family)} <= unixepoch())"
    return f"{column} <= {sql.convert_time('unixepoch()', 'seconds', field.store)}"


def belongs(child: Child, parent: str, row: str) -> str:
    return sql.every(
        f"{row}.{sql.name(own)} = {parent}.{sql.name(theirs)}" for own, theirs in child.link
    )


def link_columns(family: Family, child: Child) -> tuple[str, str]:
    """The child's columns that point at its parent, and the parent's, as two SQL lists."""
    own = (f"{sql.name(child.table)}.{sql.name(column)}" for column, _ in child.link)
    theirs = (f"{sql.name(family.table)}.{sql.name(column)}" for _, column in child.link)
    return ", ".join(own) or "1", ", ".join(theirs) or "1"


def size(family: Family) -> str:
    """Roughly the bytes of a row's entry, without loading them."""
    sizes = []
    for table, columns in table_columns(family).items():
        lengths = [
            f"coalesce(octet_length({sql.name(table)}.{sql.name(c.name)}), 0)" for c in columns
        ]
        sizes.append(sql.total(lengths))
    children = zip(family.children, sizes[1:], strict=True)
    return sql.total(
        [sizes[0], *(f"(SELECT total({n}) {_child_rows(family, c)})" for c, n in children)]
    )


def _child_rows(family: Family, child: Child) -> str:
    table = sql.name(child.table)
    return f"FROM {table} WHERE {belongs(child, sql.name(family.table), table)}"


def _array(family: Family, child: Child) -> str:
    table = sql.name(child.table)
    if isinstance(child.element, Field):
        element = _field(child.element, table)
    else:
        element = f"json({_document(family, child.element, table)})"
    columns = [child.position] if child.position else child.order
    order = ", ".join(f"{table}.{sql.name(column)} COLLATE BINARY" for column in columns)
    return f"(SELECT json_group_array({element} ORDER BY {order}) {_child_rows(family, child)})"


def _document(family: Family, document: Document, table: str) -> str:
    base, sets = "'{}'", []
    if document.rest:
        base = f"coalesce({_json(f'{table}.{sql.name(document.rest)}')}, '{{}}')"
        for level in document.levels[1:]:  # a column overrides a null above it in `rest`
            present = sql.either(_present(family, leaf, table) for leaf in document.under(level))
            blocked = f"json_type({base}, {sql.path(level)}) != 'object'"
            sets += [f"iif({present} AND {blocked}, {sql.path(level)}, NULL)", "json('{}')"]
    for leaf in document.leaves:
        present, path = _present(family, leaf, table), sql.path(leaf.steps)
        sets.append(path if present == "1" else f"iif({present}, {path}, NULL)")
        sets.append(
            _field(leaf, table) if isinstance(leaf, Field) else f"json({_array(family, leaf)})"
        )
    return sql.edit("json_set", base, sets)


def _present(family: Family, leaf: Field | Child, table: str) -> str:
    if isinstance(leaf, Child):
        return "1" if leaf.empty == "array" else f"EXISTS (SELECT 1 {_child_rows(family, leaf)})"
    return "1" if leaf.null == "null" else f"{table}.{sql.name(leaf.column)} IS NOT NULL"


def _plain(column: str) -> str:
    return f"iif(typeof({column}) = 'blob', NULL, {column})"


def _json(column: str) -> str:
    return f"json(iif(typeof({column}) != 'blob' AND json_valid({column}), {column}, NULL))"


def _field(field: Field, table: str) -> str:
    column = f"{table}.{sql.name(field.column)}"
    plain = _plain(column)
    if field.part is not None:
        return f"CAST({column} AS {field.type.upper()})"
    if field.type == "json":
        return _json(column)
    if field.type == "boolean":
        return (
            f"json(iif(+{column} IS 1, 'true', iif(+{column} IS 0, 'false', json_quote({plain}))))"
        )
    if field.type == "blob":
        return f"iif({column} IS NULL, NULL, lower(hex({column})))"
    if field.type in ("real", "any"):
        shortest = f"json_quote({plain})"
        for digits in (16, 15):  # the shortest spelling that reads back the same, as in JavaScript
            text = f"printf('%!.{digits}g', {column})"
            shortest = (
                f"iif(typeof({column}) = 'real' AND {text} + 0.0 = {column}, {text}, {shortest})"
            )
        return f"json({shortest})"
    if field.store != field.format:
        return f"coalesce({sql.convert_time(plain, field.store, field.format)}, {plain})"
    return plain


def _problem(family: Family) -> str:
    table = sql.name(family.table)
    cases = _problems(family.metadata, family.table, any_rest=not family.metadata.fields)
    if isinstance(family.value, Document):
        cases += _problems(family.value, family.table)
    else:
        column = family.value.column
        cases += [] if family.whole == "blob" else [_blob(family.table, column)]
        cases.append((f"{table}.{sql.name(column)} IS NULL", _say(family.table, column, "is NULL")))
    if field := family.expiration:
        column = f"{table}.{sql.name(field.column)}"
        timed = (
            f"unixepoch({column}) IS NOT NULL"
            if field.store == "iso"
            else f"{column} + 0 = {column}"
        )
        cause = f"is not a time in the form {field.store}"
        cases.append(
            (f"{column} IS NOT NULL AND NOT ({timed})", _say(family.table, field.column, cause))
        )
    for child in family.children:
        found = (
            f"(SELECT min({sql.first(_problems(child.element, child.table))}) "
            f"{_child_rows(family, child)})"
        )
        cases.append((f"{found} IS NOT NULL", found))
    return sql.first(cases)


def _say(table: str, column: str, cause: str) -> str:
    return f"{sql.literal(f'{table}.{column}')} || char(9) || {sql.literal(cause)}"


def _blob(table: str, column: str) -> tuple[str, str]:
    holds = f"typeof({sql.name(table)}.{sql.name(column)}) = 'blob'"
    return holds, _say(table, column, 'holds a BLOB, which needs type = "blob"')


def _problems(holder: Document | Field, table: str, any_rest: bool = False) -> Cases:
    cases = []
    for field in holder.fields if isinstance(holder, Document) else (holder,):
        column = f"{sql.name(table)}.{sql.name(field.column)}"
        other = f"typeof({column}) NOT IN ('blob', 'null')", _say(table, field.column, "is no BLOB")
        cases.append(other if field.type == "blob" else _blob(table, field.column))
        if field.type == "json":
            invalid = f"{column} IS NOT NULL AND NOT json_valid({column})"
            cases.append((invalid, _say(table, field.column, "is not JSON")))
    if isinstance(holder, Document) and holder.rest:
        column = f"{sql.name(table)}.{sql.name(holder.rest)}"
        kind = f"json_type({_json(column)})"
        wrong = f"{kind} IS NULL" if any_rest else f"{kind} IS NOT 'object'"
        cause = "is not JSON" if any_rest else "is not a JSON object"
        cases.append((f"{column} IS NOT NULL AND {wrong}", _say(table, holder.rest, cause)))
    return cases
