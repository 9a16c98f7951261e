"""Runs one select on the workbench: each row that it gives makes a row, or completes one."""

from collections.abc import Callable, Iterator
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple

import apsw

from kvd1 import limits, sql
from kvd1.engine.selects.local_table import ROWID
from kvd1.engine.selects.rows import KEYS_OF_A_ROW, Row
from kvd1.engine.selects.staging import Staging
from kvd1.engine.selects.workbench import Workbench
from kvd1.engine.write.blame import refusal
from kvd1.entry import TOO_LARGE, Reason, to_json
from kvd1.mapping.model.columns import columns_of
from kvd1.mapping.sql import links
from kvd1.schema.layout import Layout
from kvd1.schema.selects import Step
from kvd1.state.selected import Value, Values, Written, packed
from kvd1.stores.sqlite_d1 import transaction

_TWO_ROWS = Reason(
    "match", "is the same in two rows of one select that differ: pick one, as with GROUP BY"
)
_NO_MATCH = Reason("match", "is NULL, so it does not say which row this is")
_SEVERAL_IN_D1 = Reason("match", "is that of more than one row in the table")
_NOT_UNICODE = Reason("row", "holds text that is not Unicode")
_ALTERED = "would be altered or hidden by the column's type or a trigger; CAST it, if that is meant"


class _Given(NamedTuple):
    """What one select gives for one match."""

    values: Values
    keys: list[str]
    problem: Reason | None


class _RefusedError(Exception):
    def __init__(self, reason: Reason) -> None:
        self.reason = reason


class StepRunner:
    def __init__(self, step: Step, layout: Layout, staging: Staging, bench: Workbench) -> None:
        self._step, self._layout, self._staging, self._bench = step, layout, staging, bench
        self._local, self._name = staging.local, step.table.name.lower()
        self._table, self._in_d1 = bench.tables[self._name], bench.in_d1[self._name]
        self._has_triggers = bool(layout.catalog.users_triggers(self._name))
        self._owners = layout.owners.get(self._name, [])
        keys = step.table.foreign_keys
        self._pointers = {self._spelled(column) for key in keys for column in key.columns}
        self._refers_to_itself = any(key.parent == self._name for key in keys)

    def run(self, report_progress: Callable[[int], None]) -> None:
        self._gather()
        waiting: list[_Given] = []
        for done, given in enumerate(self._given(), 1):
            if reason := given.problem or self._try(given):
                if self._refers_to_itself and "FOREIGN KEY" in reason.cause:
                    waiting.append(given._replace(problem=reason))
                else:
                    self._reject(given, reason)
            if done % limits.BATCH_ENTRIES == 0:
                report_progress(done)
        while waiting:  # each may refer to a row that came after it
            tried = [given._replace(problem=self._try(given)) for given in reversed(waiting)]
            left = [given for given in tried if given.problem]
            if len(left) == len(waiting):
                break
            waiting = left
        for given in waiting:
            self._reject(given, given.problem or _TWO_ROWS)

    def _gather(self) -> None:
        """Runs the select to its end, and brings the results of each match together."""
        step, staged = self._step, self._layout.mapping.staged_families
        columns = ", ".join(f"c{n}" for n in range(len(step.results)))
        match = ", ".join(f"c{step.results.index(column)}" for column in step.match)
        first = f"min(rowid) OVER (PARTITION BY {match})"
        self._local.execute(
            f"DROP TABLE IF EXISTS _work.given; CREATE TABLE _work.given (first, {columns});"
            f" CREATE TABLE _work.results ({columns})"
        )
        with self._staging.running(
            step.select.place, (f for f in staged if f.name in step.families)
        ):
            self._local.execute(
                f"INSERT INTO _work.results SELECT * FROM {sql.users(step.select.sql)}"
            )
        self._local.execute(
            f"INSERT INTO _work.given SELECT {first}, * FROM _work.results ORDER BY 1, rowid;"
            " DROP TABLE _work.results"
        )

    def _given(self) -> Iterator[_Given]:
        results = self._step.results
        for _, group in groupby(self._results(), itemgetter(0)):
            merged: _Given | None = None
            with transaction(self._local):
                for _, is_unicode, *row in group:
                    cells = list(zip(results, row, strict=True))
                    values = {column: value for column, value in cells if column}
                    keys = [k for c, named in cells if not c for k in self._staging.use(named)]
                    merged = merged or _Given(values, [], None if is_unicode else _NOT_UNICODE)
                    _add_keys(merged.keys, keys)
                    if values != merged.values:
                        merged = merged._replace(problem=_TWO_ROWS)
            assert merged
            yield merged

    def _results(self) -> Iterator[tuple[Any, ...]]:
        """Gives each result's group, whether its text is Unicode, and its values.

        They are read one at a time, since a write that is rolled back would end an open query.
        """
        as_bytes = ", ".join(
            f"typeof(c{n}) = 'text', iif(typeof(c{n}) = 'text', CAST(c{n} AS BLOB), c{n})"
            for n in range(len(self._step.results))
        )
        last = self._local.execute("SELECT max(rowid) FROM _work.given").get or 0
        for rowid in range(1, last + 1):
            try:
                first, *row = self._local.execute(
                    "SELECT * FROM _work.given WHERE rowid = ?", (rowid,)
                ).get
                yield first, True, *row
            except UnicodeDecodeError:
                query = f"SELECT first, {as_bytes} FROM _work.given WHERE rowid = ?"
                first, *row = self._local.execute(query, (rowid,)).get
                cells = zip(row[::2], row[1::2], strict=True)
                yield (
                    first,
                    False,
                    *(v.decode(errors="replace") if text else v for text, v in cells),
                )

    def _try(self, given: _Given) -> Reason | None:
        """Writes one row locally. Gives the reason if the table would not keep it."""
        match = self._match_of(given.values)
        nulls = {column for column, value in match.items() if value is None}
        if nulls == match.keys() or nulls & {*self._step.table.primary_key}:
            return _NO_MATCH
        try:
            found = self._table.find(match)
            if len(found) > 1:
                return _SEVERAL_IN_D1
            with transaction(self._local):
                row, local_row = self._complete(given, found[0]) if found else self._make(given)
                if _is_too_large(row):
                    raise _RefusedError(TOO_LARGE._replace(field="row"))
                row.step = self._step.select.number
                _add_keys(row.keys, given.keys)
                self._bench.keep(row, local_row)
                if row.record:
                    self._bench.claim(row.record)
        except _RefusedError as refused:
            return refused.reason
        except (apsw.ConstraintError, apsw.MismatchError, apsw.SQLError) as error:
            field, cause, _ = refusal(str(error))
            if "FOREIGN KEY" in cause:
                field = ", ".join(sorted(self._pointers & given.values.keys())) or "row"
                cause = "fails a FOREIGN KEY constraint: there is no such row"
            return Reason(field, cause)
        return None

    def _make(self, given: _Given) -> tuple[Row, Values]:
        """Inserts a row. One that an earlier run made keeps its ids, and its other columns."""
        row = Row(self._step.table.name, {})
        row.stored, row.record = self._made_earlier(given)
        kept: Values = {}
        if row.stored and row.record:
            renewed = {*row.record[1].columns, *self._pointers} - {*self._step.table.primary_key}
            kept = {column: value for column, value in row.stored.items() if column not in renewed}
        elif self._table.rowid and self._table.rowid not in given.values:
            kept = {self._table.rowid: self._bench.next_id(self._name)}
            row.generated = None if self._table.rowid == ROWID else self._table.rowid
        self._bench.fire_triggers(row.record is None)
        made = self._table.insert(kept | given.values)
        row.values = self._as_kept(given.values, made)
        assert made
        row.match, row.entry = self._match_of(made), self._entry_of(made)
        row.identity = self._table.identity(made)
        row.made = {column: value for column, value in made.items() if column != ROWID}
        if row.record:  # a column that no select gives any more goes back to its default
            row.values = {c: made[c] for c in row.record[1].columns if c in made} | row.values
        return row, made

    def _made_earlier(self, given: _Given) -> tuple[Values | None, tuple[str, Written] | None]:
        for stored in self._in_d1.find(self._match_of(given.values)):
            record = self._bench.record_of(self._name, stored)
            if record and record[1].was is None:
                return stored, record
        return None, None

    def _complete(self, given: _Given, local_row: Values) -> tuple[Row, Values]:
        """Updates a row that is the user's, an ordinary family's or an earlier step's."""
        row = self._bench.row_at(self._name, local_row) or self._first_seen(local_row)
        values = {c: value for c, value in given.values.items() if c not in self._step.match}
        changing = {c for c, value in values.items() if not _is_kept(value, local_row[c])}
        if changing and row.step == self._step.select.number:  # equal only by type or collation
            raise _RefusedError(_TWO_ROWS)
        for column, why in self._fixed_columns(row).items():
            if column in changing:
                raise _RefusedError(Reason(f"{row.table}.{column}", why))
        self._bench.fire_triggers(row.record is None)
        self._table.update(local_row, {column: values[column] for column in changing})
        [*_, after] = [None, *self._table.find(self._table.address(local_row))]
        row.values |= self._as_kept(values, after)
        for column in values:
            if row.made is None:
                row.was.setdefault(column, local_row[column])
                row.vacant &= column not in changing or self._is_default(column, row.was[column])
            if row.step and column in changing & self._pointers:
                row.late.setdefault(column, local_row[column])
        return row, local_row

    def _first_seen(self, local_row: Values) -> Row:
        row = Row(self._step.table.name, self._match_of(local_row), entry=self._entry_of(local_row))
        row.vacant = row.entry is not None
        # There is none if a trigger made it.
        for stored in self._in_d1.find(self._table.address(local_row)):
            row.stored, row.record = stored, self._bench.record_of(self._name, stored)
            row.identity = self._table.identity(stored)
        if row.record:  # a column that no select gives any more goes back to what it was
            row.was = {c: value for c, value in (row.record[1].was or {}).items() if c in local_row}
            row.values = dict(row.was)
        return row

    def _fixed_columns(self, row: Row) -> dict[str, str]:
        """Gives the columns that a completion may not change, each with the reason."""
        identity = (*row.match, *self._step.table.primary_key)
        fixed = dict.fromkeys(
            identity, "says which row this is, so a later select cannot change it"
        )
        for family in self._owners if row.entry and row.made is None else ():
            mapped = (self._spelled(column.name) for column in columns_of(family, family.root))
            fixed |= dict.fromkeys(mapped, f"is mapped by families.{family.name}: stage that too")
        return fixed

    def _as_kept(self, given: Values, kept: Values | None) -> Values:
        """Gives the values as the table holds them. Raises if that is not as they were given."""
        if kept and self._has_triggers:
            [*_, kept] = [None, *self._table.find(self._table.address(kept))]
        if kept is None:
            raise _RefusedError(Reason("row", "would be passed over by ON CONFLICT or a trigger"))
        for column in (c for c, value in given.items() if not _is_kept(value, kept[c])):
            raise _RefusedError(Reason(f"{self._step.table.name}.{column}", _ALTERED))
        return {column: kept[column] for column in given}

    def _reject(self, given: _Given, reason: Reason) -> None:
        match, number = self._match_of(given.values), self._step.select.number
        self._bench.keep(Row(self._step.table.name, match, number, given.keys, problem=reason))
        for stored in self._in_d1.find(match):  # what D1 has for it stays, and is not extra
            if record := self._bench.record_of(self._name, stored):
                self._bench.claim(record)

    def _entry_of(self, local_row: Values) -> str | None:
        for family in self._owners:
            key = links.key_of(family, sql.name(family.root.table))
            found = f"iif({sql.every(links.is_entry(family))}, {key}, NULL)"
            if entry := self._table.compute(local_row, found):
                return str(entry)
        return None

    def _is_default(self, column: str, value: Value) -> bool:
        default = self._step.table.columns[column.lower()].default
        if value is None or default is None:
            return value is None
        return _is_kept(self._local.execute(f"SELECT {default}").get, value)

    def _match_of(self, values: Values) -> Values:
        return {column: values[column] for column in self._step.match}

    def _spelled(self, column: str) -> str:
        return self._step.table.columns[column.lower()].name


def _is_kept(given: Value, stored: Value) -> bool:
    """Whether a column holds what it was given. 5 and '5' are the same; '007' and 7 are not."""
    if isinstance(stored, float) and stored.is_integer() and given == str(int(stored)):
        return True
    are_plain = not any(value is None or isinstance(value, bytes) for value in (given, stored))
    return given == stored or (are_plain and str(given) == str(stored))


def _is_too_large(row: Row) -> bool:
    values = ((row.made or {}) | row.values).values()
    if 6 * sum(len(v) for v in values if isinstance(v, str | bytes)) < limits.ENTRY_BYTES // 4:
        return False
    return len(to_json([packed(value) for value in values]).encode()) > limits.ENTRY_BYTES - 100


def _add_keys(keys: list[str], more: list[str]) -> None:
    for key in more:
        if len(keys) < KEYS_OF_A_ROW and key not in keys:
            keys.append(key)
