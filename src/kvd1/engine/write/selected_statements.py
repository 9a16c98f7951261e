"""The statements that write a batch of selected rows to D1, and record that selects wrote them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby

from kvd1 import sql
from kvd1.engine.pairs import Repairs, Verdict
from kvd1.engine.selects.rows import Row
from kvd1.entry import to_json
from kvd1.outcomes import Outcome
from kvd1.schema.catalog import Table
from kvd1.schema.layout import Layout
from kvd1.state import selected
from kvd1.state.selected import Values, Written
from kvd1.stores.base import Statement

# The words with which its guards abort. Each goes on `:<rows>`.
ID_IS_TAKEN = "clash"
ROW_ALTERED = "rowaltered"
ROW_REFERRED_TO = "referredto"

_Numbered = list[tuple[int, Row]]


def for_selected_rows(name: str, layout: Layout, repairs: Repairs) -> list[Statement]:
    verdicts = [(n, verdict, verdict.pair.selected) for n, verdict in repairs]
    rows = [(number, found.row) for number, _, found in verdicts if found]
    if not rows:
        return []
    statements = list(_deletes(layout, [(n, row) for n, row in rows if row.is_extra]))
    groups: dict[tuple[object, ...], _Numbered] = {}
    for number, row in rows:
        if row.changed or (row.is_given and row.stored is None):
            shape = map(tuple, (row.match, _sent(row), row.values, row.late))
            groups.setdefault((row.table, _is_new(row), *shape), []).append((number, row))
    statements += _inserts([(number, row) for number, row in rows if _is_new(row)])
    for members in groups.values():
        statements += _updates_and_guard(members)
    records = [(found.row, _record(found.row, verdict)) for _, verdict, found in verdicts if found]
    if earlier := [row.record[0] for row, _ in records if row.record]:
        statements.append(selected.forget(name, earlier))
    if current := [(row.key, written) for row, written in records if written]:
        statements.append(selected.store(name, current))
    return statements


def _is_new(row: Row) -> bool:
    return row.made is not None and row.stored is None


def _sent(row: Row) -> Values:
    """Gives what to write now. A late foreign key stays as it was."""
    if _is_new(row):
        return (row.made or {}) | row.values | row.late
    return {column: row.values[column] for column in row.changed if column not in row.late}


def _record(row: Row, verdict: Verdict) -> Written | None:
    written = row.written()
    if written is None or verdict.outcome not in (Outcome.MISSING, Outcome.DIFFERS):
        return written
    return written._replace(pending=verdict.outcome if row.late else None, copy=row.copy)


class _Given:
    """Some rows of one table as a parameter, which SQL knows as `_r`."""

    def __init__(self, members: _Numbered, values: Sequence[Values]) -> None:
        first = members[0][1]
        self.table = sql.name(first.table)
        rows = [
            [number, *map(selected.packed, (*row.match.values(), *own.values()))]
            for (number, row), own in zip(members, values, strict=True)
        ]
        self._param = to_json(rows)
        cells = [
            _cell(n, has_blobs=any(isinstance(row[n], list) for row in rows))
            for n in range(1, len(rows[0]))
        ]
        self.finds = sql.every(
            f"{self.column(column)} IS {cell}"
            for column, cell in zip(first.match, cells, strict=False)
        )
        self.cells = dict(zip(values[0], cells[len(first.match) :], strict=True))

    def column(self, name: str) -> str:
        return f"{self.table}.{sql.name(name)}"

    def statement(self, text: str) -> Statement:
        return Statement(text, (self._param,))

    def guard(self, word: str, offends: str, joined: str = "") -> Statement:
        rows = f"FROM json_each(?1) AS _r {joined} WHERE {offends}"
        return self.statement(sql.abort(f"SELECT '{word}:' || group_concat(_r.value ->> 0) {rows}"))


def _cell(number: int, has_blobs: bool) -> str:
    plain = f"(_r.value ->> {number})"
    is_blob = f"json_type(_r.value, '$[{number}]') = 'array'"
    return f"iif({is_blob}, unhex(_r.value ->> '$[{number}][0]'), {plain})" if has_blobs else plain


def _inserts(members: _Numbered) -> Iterator[Statement]:
    """Inserts new rows in their order, since each may refer to one before it."""
    for _, some in groupby(members, lambda member: (member[1].table, member[1].generated)):
        run = list(some)
        given = _Given([(n, replace(row, match={})) for n, row in run], [_sent(r) for _, r in run])
        if column := run[0][1].generated:
            taken = (
                f"SELECT 1 FROM {given.table} WHERE {given.column(column)} = {given.cells[column]}"
            )
            yield given.guard(ID_IS_TAKEN, f"EXISTS ({taken})")
        names, cells = ", ".join(map(sql.name, given.cells)), ", ".join(given.cells.values())
        yield given.statement(
            f"INSERT INTO {given.table} ({names}) SELECT {cells} FROM json_each(?1) AS _r"
        )


def _updates_and_guard(members: _Numbered) -> Iterator[Statement]:
    """Updates rows of one shape, unless they are new, and checks that the table has kept them."""
    first = members[0][1]
    if not _is_new(first) and _sent(first):
        given = _Given(members, [_sent(row) for _, row in members])
        sets = ", ".join(f"{sql.name(column)} = {cell}" for column, cell in given.cells.items())
        yield given.statement(
            f"UPDATE {given.table} SET {sets} FROM json_each(?1) AS _r WHERE {given.finds}"
        )
    checked = [{c: v for c, v in row.values.items() if c not in row.late} for _, row in members]
    given = _Given(members, checked)
    is_kept = sql.every(sql.same(given.column(c), cell) for c, cell in given.cells.items())
    kept = f"SELECT {is_kept} AS _is_kept FROM {given.table} WHERE {given.finds}"
    yield given.guard(ROW_ALTERED, f"(SELECT count(*) != 1 OR NOT min(_is_kept) FROM ({kept}))")


def _deletes(layout: Layout, members: _Numbered) -> Iterator[Statement]:
    """Deletes rows, a later table's first. One that another row refers to stays: none cascades."""
    order = list(dict.fromkeys(step.table.name.lower() for step in layout.steps))
    groups: dict[tuple[int, tuple[str, ...]], _Numbered] = {}
    for number, row in members:
        groups.setdefault((order.index(row.table.lower()), tuple(row.match)), []).append(
            (number, row)
        )
    tables = [
        (layout.table(order[place]), place, match, _Given(some, [{}] * len(some)))
        for (place, match), some in sorted(groups.items(), reverse=True)
    ]
    for table, place, match, given in tables:  # so that rows in a cycle can go together
        forward = (
            c for key in table.foreign_keys if key.parent in order[place:] for c in key.columns
        )
        nullable = (table.columns[column.lower()] for column in forward)
        for column in (c.name for c in nullable if not (c.not_null or c.name in match)):
            yield given.statement(
                f"UPDATE {given.table} SET {sql.name(column)} = NULL FROM json_each(?1) AS _r"
                f" WHERE {given.finds} AND {given.column(column)} IS NOT NULL"
            )
    for table, _, _, given in tables:
        joined = f"CROSS JOIN {given.table} ON {given.finds}"
        yield from (
            given.guard(ROW_REFERRED_TO, t, joined) for t in _referring(layout, table, given)
        )
        address = ", ".join(map(given.column, table.row_order))
        rows = f"SELECT {address} FROM json_each(?1) AS _r {joined}"
        yield given.statement(f"DELETE FROM {given.table} WHERE ({address}) IN ({rows})")
        if layout.catalog.ignoring_deletes(table.name):
            yield given.guard(ROW_ALTERED, "true", joined)


def _referring(layout: Layout, table: Table, given: _Given) -> Iterator[str]:
    """Gives, for each foreign key to the table, the condition for a row to be referred to."""
    for other in layout.catalog.tables.values():
        for key in (key for key in other.foreign_keys if key.parent == table.name.lower()):
            theirs = ", ".join(f"_o.{sql.name(column)}" for column in key.columns)
            ours = ", ".join(map(given.column, key.parent_columns))
            yield f"({ours}) IN (SELECT {theirs} FROM {sql.name(other.name)} AS _o)"
