"""The queries that rebuild entries from rows.

A row gives its key, value, metadata, expiration and `problem`. A column is read as what it holds,
even if plain SQL put another type there; `problem` is set only where JSON cannot express it.
The value, metadata and expiration use no CASE, because triggers contain them too.
"""

from kvd1.mapping import links, sql, wire
from kvd1.mapping.columns import columns_of
from kvd1.mapping.families import TableFamily
from kvd1.mapping.tree import Child, Document, Field, Node


def read_query(family: TableFamily) -> str:
    """Looks up keys, sent as `wire.pack_keys` makes them."""
    found = sql.every([*wire.finds(family), *links.is_entry(family)])
    columns = f"{value(family)} AS _v, {_described(family)}, {_problem(family.root)} AS _problem"
    return (
        f"{wire.keys_table(family)} SELECT _k, {columns}"
        f" FROM _e CROSS JOIN {sql.name(family.root.table)} WHERE {found}"
    )


def list_query(family: TableFamily) -> str:
    """Keys in KV's order. ?1 is `[from, limit, prefix]`, less the family's own prefix."""
    table, order = sql.name(family.root.table), key_order(family)
    bounds = [f"{order} >= ?1 ->> 0", f"{order} < (?1 ->> 2) || x'ff'"]
    return (
        f"SELECT {links.key_of(family, table)} AS _k, {_described(family)} FROM {table}"
        f" WHERE {sql.every([*bounds, *links.is_entry(family)])} ORDER BY {order} LIMIT ?1 ->> 1"
    )


def key_order(family: TableFamily) -> str:
    """What sorts a family's rows as KV sorts their keys."""
    if in_key_order(family) and family.key.parts:
        return f"{sql.name(family.key.names[0])} COLLATE BINARY"
    return f"({links.key_tail(family, [sql.name(part) for part in family.key.names])})"


def in_key_order(family: TableFamily) -> bool:
    """Whether the key's columns alone sort the rows as KV sorts their keys."""
    parts = family.key.parts
    return len(parts) < 2 and not any(part.integer or part.after for part in parts)


def value(family: TableFamily) -> str:
    root = family.root
    if isinstance(root.content, Field):
        column = sql.column(root.table, root.content.column)
        return f"hex({column})" if family.whole == "blob" else f"CAST({_plain(column)} AS TEXT)"
    if root.content.is_array:
        return _array(root, root.children[0])
    return _document(root, root.content)


def metadata(family: TableFamily) -> str:
    root, document = family.root, family.root.metadata
    rest = document.rest and sql.column(root.table, document.rest)
    if not document.fields:
        return _json(rest) if rest else "NULL"
    present = [_present(root, field) for field in document.fields]
    if rest:
        present.append(f"{rest} IS NOT NULL")
    return f"iif({sql.either(present)}, {_document(root, document)}, NULL)"


def expiration(family: TableFamily) -> str:
    field = family.root.expiration
    return _seconds(field, sql.column(family.root.table, field.column)) if field else "NULL"


def _seconds(field: Field, column: str) -> str:
    return f"CAST({sql.convert_time(column, field.store, 'seconds')} AS INTEGER)"


def _described(family: TableFamily) -> str:
    return f"{metadata(family)} AS _m, {expiration(family)} AS _x"


def is_expired(family: TableFamily, row: str | None = None) -> str | None:
    """`row` is what SQL calls the root's row, if not by its table's name."""
    field = family.root.expiration
    if field is None:
        return None
    column = f"{row or sql.name(family.root.table)}.{sql.name(field.column)}"
    if field.store == "iso":
        return f"({column} IS NOT NULL AND {_seconds(field, column)} <= unixepoch())"
    return f"{column} <= {sql.convert_time('unixepoch()', 'seconds', field.store)}"


def expired_query(family: TableFamily, condition: str = sql.TRUE) -> str | None:
    """Up to ?1 keys whose rows have expired, if `condition` holds."""
    table, expired = sql.name(family.root.table), is_expired(family)
    return expired and (
        f"SELECT {links.key_of(family, table)} FROM {table}"
        f" WHERE {sql.every([condition, expired, *links.is_entry(family)])} LIMIT 0 + ?1"
    )


def size(family: TableFamily, node: Node) -> str:
    """Roughly the bytes of a row and of the rows below it, without loading them."""
    columns = (sql.column(node.table, column.name) for column in columns_of(family, node))
    own = sql.total(f"coalesce(octet_length({column}), 0)" for column in columns)
    below = (f"(SELECT total({size(family, c)}) {elements_of(node, c)})" for c in node.children)
    return sql.total([own, *below])


def elements_of(parent: Node, child: Child) -> str:
    """The FROM and WHERE clauses for the child's rows of the parent's current row."""
    table = sql.name(child.table)
    return f"FROM {table} WHERE {links.belongs(child, sql.name(parent.table), table)}"


def element(child: Child) -> str:
    if isinstance(child.content, Field):
        return _field(child, child.content)
    return f"json({_document(child, child.content)})"


def _array(parent: Node, child: Child) -> str:
    columns = [child.position] if child.position else child.order
    order = ", ".join(f"{sql.column(child.table, column)} COLLATE BINARY" for column in columns)
    return (
        f"(SELECT json_group_array({element(child)} ORDER BY {order}) {elements_of(parent, child)})"
    )


def _document(node: Node, document: Document) -> str:
    base, sets = "'{}'", []
    if document.rest:
        base = f"coalesce({_json(sql.column(node.table, document.rest))}, '{{}}')"
        for level in document.levels[1:]:  # a column overrides a null above it in `rest`
            present = sql.either(_present(node, member) for member in document.under(level))
            blocked = f"json_type({base}, {sql.path(level)}) != 'object'"
            sets += [f"iif({present} AND {blocked}, {sql.path(level)}, NULL)", "json('{}')"]
    for member in document.members:
        present, path = _present(node, member), sql.path(member.steps)
        sets.append(path if present == sql.TRUE else f"iif({present}, {path}, NULL)")
        if isinstance(member, Field):
            sets.append(_field(node, member))
        else:
            sets.append(f"json({_array(node, member)})")
    return sql.edit("json_set", base, sets)


def _present(node: Node, member: Field | Child) -> str:
    """Whether the rebuilt document has the member."""
    if isinstance(member, Field):
        has_value = f"{sql.column(node.table, member.column)} IS NOT NULL"
        return sql.TRUE if member.null == "null" else has_value
    has_rows = f"EXISTS (SELECT 1 {elements_of(node, member)})"
    return sql.TRUE if member.empty == "array" else has_rows


def _plain(column: str) -> str:
    """A BLOB would make SQLite's JSON functions fail the whole query, so it reads as NULL."""
    return f"iif(typeof({column}) = 'blob', NULL, {column})"


def _json(column: str) -> str:
    return f"json(iif(typeof({column}) != 'blob' AND json_valid({column}), {column}, NULL))"


def _field(node: Node, field: Field) -> str:
    column = sql.column(node.table, field.column)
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


def _problem(node: Node) -> str:
    """Why the row and those below it make no entry, or NULL."""
    cases = _metadata_problems(node) + _content_problems(node)
    if node.expiration:
        cases.append(_expiration_problem(node, node.expiration))
    for child in node.children:
        found = f"(SELECT min({_problem(child)}) {elements_of(node, child)})"
        cases.append((f"{found} IS NOT NULL", found))
    return sql.first(cases)


def _say(node: Node, column: str, cause: str) -> str:
    return sql.reason(f"{node.table}.{column}", cause)


def _metadata_problems(node: Node) -> sql.Cases:
    document = node.metadata
    if document.fields or not document.rest:
        return _document_problems(node, document)
    column = sql.column(node.table, document.rest)  # it holds all the metadata, of any JSON type
    invalid = f"{column} IS NOT NULL AND json_type({_json(column)}) IS NULL"
    return [(invalid, _say(node, document.rest, "is not JSON"))]


def _content_problems(node: Node) -> sql.Cases:
    content = node.content
    if isinstance(content, Document):
        return _document_problems(node, content)
    if isinstance(node, Child):
        return _field_problems(node, content)
    # A whole value is its column's bytes, so they need not be JSON, but there must be some.
    is_null = f"{sql.column(node.table, content.column)} IS NULL"
    cases = [] if content.type == "blob" else [_holds_blob(node, content.column)]
    return [*cases, (is_null, _say(node, content.column, "is NULL"))]


def _expiration_problem(node: Node, field: Field) -> tuple[str, str]:
    column = sql.column(node.table, field.column)
    is_time = f"{column} + 0 = {column}"
    if field.store == "iso":
        is_time = f"unixepoch({column}) IS NOT NULL"
    cause = f"is not a time in the form {field.store}"
    return f"{column} IS NOT NULL AND NOT ({is_time})", _say(node, field.column, cause)


def _document_problems(node: Node, document: Document) -> sql.Cases:
    cases = [case for field in document.fields for case in _field_problems(node, field)]
    if document.rest:
        column = sql.column(node.table, document.rest)
        no_object = f"{column} IS NOT NULL AND json_type({_json(column)}) IS NOT 'object'"
        cases.append((no_object, _say(node, document.rest, "is not a JSON object")))
    return cases


def _field_problems(node: Node, field: Field) -> sql.Cases:
    column = sql.column(node.table, field.column)
    if field.type == "blob":
        other = f"typeof({column}) NOT IN ('blob', 'null')"
        return [(other, _say(node, field.column, "is no BLOB"))]
    cases = [_holds_blob(node, field.column)]
    if field.type == "json":
        invalid = f"{column} IS NOT NULL AND NOT json_valid({column})"
        cases.append((invalid, _say(node, field.column, "is not JSON")))
    return cases


def _holds_blob(node: Node, column: str) -> tuple[str, str]:
    holds = f"typeof({sql.column(node.table, column)}) = 'blob'"
    return holds, _say(node, column, 'holds a BLOB, which needs type = "blob"')
