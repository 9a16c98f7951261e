"""What each column is given: a cell that TypeScript computes, inside any SQL that it needs.

A *cell* is one value that the module binds. The root's are parameters. A child's are the items of a
JSON array for each row, so that one statement takes any number of rows.
"""

import json

from kvd1 import sql
from kvd1.discovery.names import in_sql, unused
from kvd1.mapping.model.tree import Child, Derived, Document, Field, Lookup
from kvd1.mapping.sql import links, live_rows
from kvd1.mapping.sql.values import keeps_null
from kvd1.sql_layer.tables import Place, exactly, kind_of_text
from kvd1.sql_layer.typescript import literal

Values = dict[str, str]  # by column, in SQL


class Cells:
    """Those of one node. `values` are its columns', and `identity_cells` say which row it is."""

    def __init__(self, place: Place) -> None:
        self.place, self._family = place, place.family
        self.expressions: list[str] = []
        self.each = unused("j", [table.lower() for table in place.layout.catalog.tables])
        self.creations: list[tuple[Lookup, Values]] = []
        self._pointers: Values = {}
        identity = {column: self.of(place, column) for column in place.identity}
        self.identity_cells = len(self.expressions)
        self.values = identity | self._other_values()

    def of(self, place: Place, column: str) -> str:
        """Gives the SQL for a column of this node's row, or of a row above it."""
        family, name = self._family, column.lower()
        if place.parent is None:
            known = {c.lower(): sql.literal(value) for c, value in family.constants}
            for number, part in enumerate(family.key.parts, 1):
                known[part.name.lower()] = _as_bound(f"?{number}", part.integer)
        else:
            child, link = place.child, {own.lower(): to for own, to in place.child.link}
            if name in link:
                return self.of(place.parent, link[name])
            if name == (child.map or child.position or "").lower():
                return self._add(place.index)
            known = self._sorting(name) if place is self.place else {}
        if name in known:
            return known[name]
        found = " AND ".join(f"{in_sql(c)} = {self.of(place, c)}" for c in place.identity)
        return f"(SELECT {in_sql(column)} FROM {place.name} WHERE {found})"

    def _sorting(self, name: str) -> Values:
        """Gives a column by which an array is sorted."""
        for lookup in (k for k in self.place.node.lookups if k.link[0][1].lower() == name):
            return {name: self._pointer(lookup)}
        fields = (f for f in self.place.node.fields if f.column.lower() == name and not f.via)
        return {field.column.lower(): self._field(field) for field in fields}

    def _other_values(self) -> Values:
        place, node = self.place, self.place.node
        own = (field for field in node.fields if not field.via and field.part is None)
        values = {field.column: self._field(field) for field in own}
        values |= {lookup.link[0][1]: self._pointer(lookup) for lookup in node.lookups}
        values |= {field.column: self._field(field, "metadata") for field in node.metadata.fields}
        if isinstance(node, Child) and node.map and node.position:
            values[node.position] = self._add(f"{place.rows}.length")  # only its order counts
        if (field := node.expiration) and not node.expiring_field:
            cell = "expiresAt(options)"
            if field.store != "seconds":
                cell = f'convertTime({cell}, "seconds", "{field.store}")'
            values[field.column] = self._add(cell)
        values |= {derived.column: self._derived(derived) for derived in node.derived}
        # Last, since these are what the others have left.
        if isinstance(node.content, Document) and node.content.rest:
            if_none = ' ?? "{}"' * place.table.columns[node.content.rest.lower()].not_null
            values[node.content.rest] = self._add(f"rest({place.item}){if_none}")
        if rest := node.metadata.rest:
            left = "options.metadata ?? undefined"
            left = "options.metadata ? metadata : undefined" if node.metadata.fields else left
            values[rest] = self._add(f"toJson({left})")
        return {c: value for c, value in values.items() if self._family.writes(node.table, c)}

    def _add(self, expression: str) -> str:
        if expression not in self.expressions:
            self.expressions.append(expression)
        number = self.expressions.index(expression)
        if self.place.parent is None:
            return f"?{len(self._family.key.parts) + number + 1}"
        return f"{self.each}.value ->> {number}"

    def _typed(self, column: str, value: str, is_an_integer: bool) -> str:
        """Casts a value where its column, having no type, would not do so."""
        has_no_type = self.place.table.columns[column.lower()].affinity == "BLOB"
        return _as_bound(value, is_an_integer and has_no_type)

    def _field(self, field: Field, root: str = "$") -> str:
        value = self._add(_taken(self.place, field, root))
        is_an_integer = field.type in ("integer", "boolean") or (
            field.type == "timestamp" and not field.stores_time_as_text
        )
        if not field.via:
            value = self._typed(field.column, value, is_an_integer)
        if field.convert:
            known = f"(SELECT {_as_bound(value, is_an_integer)} AS value) WHERE value NOT NULL"
            return f"(SELECT {sql.users(field.convert)} FROM {known})"
        return value

    def _pointer(self, lookup: Lookup) -> str:
        """Gives the id of the row that the document agrees with. With no such row, it fails."""
        [(its, ours)], node = lookup.link, self.place.node
        if ours in self._pointers:
            return self._pointers[ours]
        wanted = {f.column: self._field(f) for f in node.fields if f.via == lookup.alias}
        none_given = " AND ".join(f"{value} IS NULL" for value in wanted.values()) or "true"
        mapped = next((f for f in node.fields if f.column == ours and not f.via), None)
        link = mapped and (
            self.of(self.place, ours) if mapped.part is not None else self._field(mapped)
        )
        link = self.of(self.place, ours) if ours in self._family.key.names else link
        if lookup.create:
            self.creations.append((lookup, ({its: link} if link else {}) | wanted))
        table, real = in_sql(lookup.table), self.place.layout.table(lookup.table)
        agrees = [exactly(real, c, f"{in_sql(c)} IS {value}") for c, value in wanted.items()]
        # D1 has no RAISE outside a trigger, but it quotes a bad JSON path in its error.
        fails = f"json_extract('{{}}', {sql.literal(f'no single row of {lookup.table} agrees')})"
        if link:
            row = (
                f"SELECT {' AND '.join(agrees) or 'true'} FROM {table} WHERE {in_sql(its)} = {link}"
            )
            pointer = f"iif(coalesce(({row}), {none_given}), {link}, {fails})"
        else:
            one = f"iif(count(*) = 1, min({in_sql(its)}), {fails})"
            row = f"SELECT {one} FROM {table} WHERE {' AND '.join(agrees) or 'false'}"
            pointer = f"iif({none_given}, NULL, ({row}))"
        return self._pointers.setdefault(ours, pointer)

    def _derived(self, derived: Derived) -> str:
        """Gives a `sql` column's expression, with only the names that it uses."""
        place, key, root = self.place, self._family.key, self.place
        while root.parent:
            root = root.parent
        known = {part.name: self.of(root, part.name) for part in key.parts}
        known["key"] = links.key_from(self._family, [*known.values()])
        bound = {"value": _given(place), "metadata": "null", "expiration": "null"}
        bound |= {"metadata": "toJson(options.metadata)"} if takes_metadata(root) else {}
        bound |= {"expiration": "expiresAt(options)"} if takes_an_expiry(root) else {}
        is_whole = isinstance(content := place.node.content, Field) and content.type == "integer"
        integers = {"expiration", "value"} if is_whole else {"expiration"}
        used = [name for name in bound | known if live_rows.mentions(derived.sql, name)]
        scope = (
            f"{known.get(n) or _as_bound(self._add(bound[n]), n in integers)} AS {in_sql(n)}"
            for n in used
        )
        expression = sql.users(derived.sql)
        return f"(SELECT {expression} FROM (SELECT {', '.join(scope)}))" if used else expression


def _as_bound(value: str, is_an_integer: bool) -> str:
    """D1 binds every number as a real."""
    return f"CAST({value} AS INTEGER)" if is_an_integer else value


def takes_metadata(root: Place) -> bool:
    return bool(root.node.metadata.fields or root.node.metadata.rest)


def takes_an_expiry(root: Place) -> bool:
    return bool(root.node.expiration and not root.node.expiring_field)


def as_given(place: Place) -> str:
    """Names the variable that holds a document as it was given."""
    return f"{place.item}Given" if place.parent else "value"


def _given(place: Place) -> str:
    """Gives what a `sql` column sees as `value`."""
    content = place.node.content
    if isinstance(content, Field) and content.type != "json":
        return _taken(place, content, "$")
    return f"toJson({as_given(place)})" if place.parent is None else f"{place.item}Json"


def _taken(place: Place, field: Field, root: str) -> str:
    """Gives the expression that takes a field out of its document, as its column holds it."""
    node = place.node
    document = node.metadata if root == "metadata" else node.content
    variable = "metadata" if root == "metadata" else place.item
    name = literal(".".join(field.steps) or node.table)
    kind: str = field.type
    if kind == "text" and not field.via:
        kind = kind_of_text(place, field.column)
    elif kind == "timestamp":
        kind = "text" if field.format == "iso" else "integer"
    if not field.steps:
        cell = f'cell({as_given(place)}, "{kind}", {name})'
        cell = {"blob": as_given(place), "json": f"toJson({as_given(place)})"}.get(kind, cell)
        cell = cell if place.parent else f"required({cell}, {name})"
    elif (
        isinstance(document, Document) and keeps_null(document, field) and not field.declares_change
    ):
        cell = f"toJson(remove({variable}, {literal(field.steps)}))"
    else:
        choices = [f'take({variable}, {literal(steps)}, "{kind}")' for steps in field.paths]
        choices += [f"key.{path.steps[0]}" for path in field.fallbacks if path.root == "key"]
        choices += [_default(field.default, kind)] if field.default else []
        cell = " ?? ".join(choices)
    if field.type == "timestamp":
        convert = "convertTime" if field.truncate else "exactTime"
        cell = f'{convert}({cell}, "{field.format}", "{field.store}")'
    return f"required({cell}, {name})" if field.required else cell


def _default(text: str, kind: str) -> str:
    value = json.loads(text)
    return literal(text if kind == "json" else int(value) if kind == "boolean" else value)
