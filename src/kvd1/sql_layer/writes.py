"""The statements of a put, a delete and a purge. Each list is one batch."""

import re

from kvd1.discovery.names import in_sql
from kvd1.mapping.model import expressions
from kvd1.sql_layer.cells import Cells, Values
from kvd1.sql_layer.conditions import hangs_from, is_of_the_entry
from kvd1.sql_layer.reads import expiry_against_now, own_rows
from kvd1.sql_layer.tables import Place, is_loose
from kvd1.sql_layer.typescript import Lines, filled, indented, template, variable_in_sql


def put(cells: dict[Place, Cells], root: Place) -> Lines:
    """Gives the root's row; then drops the elements that have gone, and writes the others."""
    children, lines = root.walk()[1:], []
    for place in root.walk():
        for lookup, row in cells[place].creations:
            lines += _with_its_cells(cells[place], _create(cells[place], lookup.table, row))
    for statement in _write_the_root(cells[root]):
        lines += _with_its_cells(cells[root], statement)
    for place in reversed(children):
        lines += _drop_those_gone(cells[place])
    for place in children:
        lines += _with_its_cells(cells[place], _write_elements(cells[place]))
    return lines


def delete(root: Place) -> Lines:
    entry = is_of_the_entry(root)
    return [line for text in _deletes(root, entry) for line in _bound([text], "...keys")]


def purge(root: Place) -> Lines:
    """Deletes expired rows, if nothing else would go with them or the spec says so."""
    field, family = root.node.expiration, root.family
    if field is None or family.readonly or family.purge is False:
        return []
    if family.purge is None and any(place.more_than_its_entry for place in root.walk()):
        return []
    expired = " AND ".join([*own_rows(root), expiry_against_now(field, "<=")])
    return [line for text in _deletes(root, expired) for line in _bound([text], "")]


def _deletes(root: Place, condition: str) -> list[str]:
    """Deletes the root's rows that meet the condition, and first those that would not cascade."""

    def belongs(place: Place) -> str:
        if place.parent is None:
            return condition
        return hangs_from(place, f"{place.parent.name} WHERE {belongs(place.parent)}")

    return [
        f"DELETE FROM {place.name} WHERE {belongs(place)}"
        for place in reversed(root.walk())
        if place is root or not place.layout.goes_with_its_parent(place.family, place.child)
    ]


def _write_the_root(cells: Cells) -> list[Lines]:
    root, values = cells.place, cells.values
    changing = _changing(cells)
    if root.can_be_upserted:
        insert = [*_insert_into(root.name, values), *filled("VALUES (", [*values.values()], ")")]
        return [[*insert, *_on_conflict(root, changing)]]
    entry = is_of_the_entry(root)
    sets = filled(f"UPDATE {root.name} SET ", [f"{in_sql(c)} = {values[c]}" for c in changing])
    insert = [*_insert_into(root.name, values), *filled("SELECT ", [*values.values()])]
    insert.append(f"WHERE NOT EXISTS (SELECT 1 FROM {root.name} WHERE {entry})")
    return [[*sets, f"WHERE {entry}"], insert] if changing else [insert]


def _write_elements(cells: Cells) -> Lines:
    place, values = cells.place, cells.values
    lines = [*_insert_into(place.name, values), *filled("SELECT ", [*values.values()])]
    if place.is_rewritten:
        return [*lines, f"FROM {_elements(cells)}"]
    changing = _changing(cells)
    lines += [f"FROM {_elements(cells)} WHERE true", *_on_conflict(place, changing)]
    timed = {d.column for d in place.node.derived if expressions.changes_with_time(d.sql)}
    if compared := [column for column in changing if column not in timed]:
        lines += filled("WHERE (", [_exactly(place, column) for column in compared], ")")
        lines += filled("IS NOT (", [f"excluded.{in_sql(column)}" for column in compared], ")")
    return lines


def _exactly(place: Place, column: str) -> str:
    return in_sql(column) + " COLLATE BINARY" * is_loose(place.table, column)


def _changing(cells: Cells) -> list[str]:
    """Names the columns that a later put sets again. A random id is chosen once."""
    fixed = (*cells.place.identity, *cells.place.random_ids)
    return [column for column in cells.values if column not in fixed]


def _insert_into(table: str, values: Values) -> Lines:
    return filled(f"INSERT INTO {table} (", [*map(in_sql, values)], ")")


def _on_conflict(place: Place, changing: list[str]) -> Lines:
    start = f"ON CONFLICT ({', '.join(map(in_sql, place.identity))})"
    sets = [f"{name} = excluded.{name}" for name in map(in_sql, changing)]
    return [f"{start} DO UPDATE", *filled("SET ", sets)] if sets else [f"{start} DO NOTHING"]


def _create(cells: Cells, table: str, row: Values) -> Lines:
    """Inserts a looked-up row, if the document has its fields and the table lacks it."""
    name, source = in_sql(table), f" FROM {_elements(cells)}" if cells.place.parent else ""
    given = " OR ".join(f"{value} IS NOT NULL" for value in row.values())
    same = " AND ".join(f"{in_sql(column)} IS {value}" for column, value in row.items())
    return [
        *_insert_into(name, row),
        *filled("SELECT DISTINCT ", [*row.values()], source),
        f"WHERE ({given}) AND NOT EXISTS (SELECT 1 FROM {name} WHERE {same})",
    ]


def _drop_those_gone(cells: Cells) -> Lines:
    place, child = cells.place, cells.place.child
    start = f"DELETE FROM {place.name} WHERE {is_of_the_entry(place)}"
    parameter = f"?{len(place.family.key.parts) + 1}"
    if place.is_rewritten:
        return _bound([start], "...keys")
    if place.parent and place.parent.parent is None and child.position and not child.map:
        return _bound(
            [f"{start} AND {in_sql(child.position)} >= {parameter}"],
            f"...keys, {place.rows}.length",
        )
    shared = {own for own, _ in place.root_link or ()}
    columns = [column for column in place.identity if column not in shared]
    sides = [", ".join(map(in_sql, columns)), ", ".join(cells.values[c] for c in columns)]
    stored, wanted = (f"json_array({side})" if len(columns) > 1 else side for side in sides)
    kept = f"SELECT {wanted} FROM json_each({parameter}) AS {cells.each}"
    lines = [start, f"AND {stored} NOT IN ({kept})"]
    return _bound(lines, f"...keys, places({place.rows}, {cells.identity_cells})")


def _elements(cells: Cells) -> str:
    return f"{variable_in_sql('rows')} AS {cells.each}"


def _with_its_cells(cells: Cells, statement: Lines) -> Lines:
    place = cells.place
    if place.parent:
        start = f"...inChunks({place.rows}, keys).map(([rows, params]) =>"
        return [start, *indented(_bound(statement, "...params")), "),"]
    # D1 wants exactly as many values as the highest parameter.
    used = max(map(int, re.findall(r"\?(\d+)", " ".join(statement))), default=0)
    own = used - len(place.family.key.parts)
    row = "...row" if own == len(cells.expressions) else f"...row.slice(0, {own})"
    return _bound(statement, f"...keys, {row}" if own > 0 else "...keys")


def _bound(statement: Lines, values: str) -> Lines:
    after = f").bind({values})," if values else "),"
    if len(statement) == 1 and len(statement[0]) + len(after) < 80:
        return template(statement, "db.prepare(", after)
    return ["db.prepare(", *indented(template(statement, after=",")), after]
