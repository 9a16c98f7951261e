"""Writes repairs to D1, each batch together with its checkpoint.

One bad entry never stops its neighbours. A guard that fails names its entries; any other refusal
is narrowed down by halving the batch.
"""

import re
from collections.abc import Iterator
from functools import cached_property

from kvd1 import limits
from kvd1.context import Context
from kvd1.engine.item import UNREADABLE, Item
from kvd1.engine.judge import encoded
from kvd1.engine.tally import Tally
from kvd1.entry import Reason, to_json
from kvd1.errors import SqlError, StoreError
from kvd1.mapping import sql, write
from kvd1.mapping.shape import Family
from kvd1.outcomes import Outcome
from kvd1.state.misfits import add_misfit
from kvd1.state.run import ShrinkError
from kvd1.state.statements import not_spared
from kvd1.stores.base import Listed, Statement
from kvd1.stores.sqlite_d1 import SqliteD1

Numbered = list[tuple[int, Item]]

_ABOUT_AN_ENTRY = re.compile(
    "CONSTRAINT|TOOBIG|too big|datatype mismatch|malformed JSON|JSON path"
    "|JSON cannot|integer overflow"
)
_ABOUT_ONE_ROW = re.compile("(NOT NULL|CHECK) constraint failed")
_UNDO = Statement(sql.abort("'undo'"))
_BUSY_SECONDS = 1.0  # D1 runs one query at a time, so a long batch stalls the application
_FEWEST_ENTRIES = 20


class RowWriter:
    def __init__(
        self,
        context: Context,
        *,
        fresh: bool = False,
        since: int | None = None,
        references: bool = True,
    ) -> None:
        """`fresh`: the tables began empty. `since`: live; leave keys written after this seq."""
        self.context, self.fresh, self.since = context, fresh, since
        layout = context.layout
        self._families = [family for tier in layout.tiers for family in tier]
        self._checked = {family.name for family in self._families if layout.can_alter(family)}
        self._references = {f.name: layout.reference_guards(f) * references for f in self._families}
        self._most = limits.BATCH_ENTRIES

    def __call__(self, items: list[Item], tally: Tally) -> None:
        for item in items:
            if item.outcome is Outcome.REJECTED and item.pending:
                self._set_aside(item)
        self._write(items, tally)

    def _write(self, items: list[Item], tally: Tally) -> None:
        while True:
            todo = [(number, item) for number, item in enumerate(items) if item.pending]
            statements = self._statements(todo) if len(todo) <= self._most else None
            if statements is not None and (len(todo) < 2 or _small_enough(statements)):
                try:
                    tally.commit(items, statements, shrinkable=len(todo) > 1)
                except ShrinkError:
                    self._most = len(todo) // 2
                    self.context.wait("D1 is overloaded; sending smaller batches", 2)
                except SqlError as error:
                    if self._blame(error, items, todo):
                        continue
                else:
                    self._pace(len(todo))
                    return
            middle = todo[len(todo) // 2][0]
            self._write(items[:middle], tally)
            self._write(items[middle:], tally)
            return

    def _pace(self, written: int) -> None:
        duration = self.context.usage.last_duration
        if duration > _BUSY_SECONDS:
            self._most = max(_FEWEST_ENTRIES, written // 2)
        elif duration < _BUSY_SECONDS / 4:
            self._most = min(limits.BATCH_ENTRIES, self._most + self._most // 4 + 1)

    def _blame(self, error: SqlError, items: list[Item], todo: Numbered) -> bool:
        """Settle the items that the error points to. False if it points to none."""
        match sql.aborted(error.message):
            case ["newer", numbers]:
                for item in _picked(items, numbers):
                    item.outcome, item.pending, item.differences = Outcome.IN_FLIGHT, False, ()
                return True
            case ["altered" | "orphan" as kind, *where, numbers]:
                for item in _picked(items, numbers):
                    assert item.family
                    self._reject(item, self._guard_reason(item.family, kind, *map(int, where)))
                return True
        if not todo or not _ABOUT_AN_ENTRY.search(error.message):
            raise StoreError(
                f"D1 refused a batch: {error.message}", "Check the tables with `kvd1 plan`."
            ) from error
        if len(todo) == 1:
            refused = [(todo[0][1], error)]
        else:
            refused = (
                list(self._refused_locally(todo)) if _ABOUT_ONE_ROW.match(error.message) else []
            )
        for item, cause in refused:
            self._reject(item, _refusal(cause.message))
        return bool(refused)

    def _refused_locally(self, todo: Numbered) -> Iterator[tuple[Item, SqlError]]:
        """New rows that even empty tables refuse. Halving would cost requests for each of them."""
        for number, item in todo:
            is_new = item.outcome is Outcome.MISSING and item.d1 is None
            if is_new and item.family and item.family_name not in self._checked:
                entry = (to_json(encoded(item.family, [(number, item)], "kv")),)
                adds = self.context.mapping.statements[item.family_name].add
                try:
                    self._empty_tables.batch([*(Statement(text, entry) for text in adds), _UNDO])
                except SqlError as error:
                    if _ABOUT_ONE_ROW.match(error.message):
                        yield item, error

    @cached_property
    def _empty_tables(self) -> SqliteD1:
        local = SqliteD1(self.context.layout.catalog.local_copy())
        local.connection.execute("PRAGMA foreign_keys = OFF")
        return local

    def _guard_reason(self, family: Family, kind: str, number: int, column: int = 0) -> Reason:
        if kind == "orphan":
            key = self.context.layout.references(family)[number]
            columns = ", ".join(f"{key.table}.{name}" for name in key.columns)
            return Reason(columns, f"fails a FOREIGN KEY constraint: {key.parent} has no such row")
        cause = "would be altered or hidden by a column's type, a collation, a trigger or `where`"
        return Reason(write.guarded_columns(family)[number][column], cause)

    def _reject(self, item: Item, reason: Reason) -> None:
        if self.since is not None and (item.kv is None or item.outcome is Outcome.REJECTED):
            raise StoreError(
                f"The rows of {self.context.mapping.show_key(item.key)} cannot be removed: "
                f"{' '.join(reason)}.",
                "Remove what holds on to them, then run `kvd1 resume`.",
            )
        item.reject(reason)
        self._set_aside(item)

    def _set_aside(self, item: Item) -> None:
        """A copy only reports a reject. A live migration must still serve it, as a misfit."""
        item.pending = self.since is not None
        if item.pending and item.kv and not item.kv.exact:
            listed = Listed(item.key, item.kv.metadata, item.kv.expiration)
            item.kv = next(self.context.kv.get([listed], lambda _: True))
        if item.pending and item.kv is None:
            item.pending = False
            item.reject(UNREADABLE)

    def _statements(self, todo: Numbered) -> list[Statement]:
        if not todo:
            return []
        control = self.context.sql
        keys = (to_json([item.key for _, item in todo]),)
        groups: dict[tuple[str, str], Numbered] = {}
        for number, item in todo:
            rejected = item.outcome is Outcome.REJECTED
            kind = "misfit" if rejected else "write" if item.kv else "delete"
            groups.setdefault((kind, item.family_name), []).append((number, item))
        statements = list(self._removals(groups))
        if not self.fresh:
            statements.append(Statement(control.misfit_delete, keys))
        for _, item in todo:
            if item.outcome is Outcome.REJECTED and item.kv and item.reason:
                statements += add_misfit(control, item.kv, item.reason)
        statements += self._writes(groups)
        if self.since is None:
            return statements
        newer = sql.abort(
            "SELECT 'newer:' || group_concat(j.value ->> 0) FROM json_each(?1) AS j CROSS JOIN"
            f" _kvd1_journal ON {control.mine} AND _kvd1_journal.key = j.value ->> 1"
            f" WHERE seq > {self.since}"
        )
        return [
            Statement(newer, (to_json([(number, item.key) for number, item in todo]),)),
            Statement(control.own, keys),
            *statements,
            Statement(control.disown),
        ]

    def _removals(self, groups: dict[tuple[str, str], Numbered]) -> Iterator[Statement]:
        mapping = self.context.mapping
        for family in reversed(self._families):
            if members := groups.get(("delete", family.name)):
                keys = _keys(members)
                yield from (
                    Statement(text, keys) for text in mapping.statements[family.name].delete
                )
            if members := groups.get(("misfit", family.name)):
                deletes = write.delete_statements(family, not_spared(mapping, family.name))
                yield from (Statement(text, _keys(members)) for text in deletes)

    def _writes(self, groups: dict[tuple[str, str], Numbered]) -> list[Statement]:
        statements, guards = [], []
        for family in self._families:
            if members := groups.get(("write", family.name)):
                compiled = self.context.mapping.statements[family.name]
                entries = (to_json(encoded(family, members, "kv")),)
                texts = compiled.add if self.fresh else compiled.write
                texts = texts + compiled.guards * (family.name in self._checked)
                statements += [Statement(text, entries) for text in texts]
                guards += [
                    Statement(text, _keys(members)) for text in self._references[family.name]
                ]
        # Deferred, so that the guards can name the orphans before the commit would fail on them.
        deferred = [Statement("PRAGMA defer_foreign_keys = ON")] if guards else []
        return deferred + statements + guards


def _keys(members: Numbered) -> tuple[str]:
    return (to_json([(number, item.key, item.parts) for number, item in members]),)


def _picked(items: list[Item], numbers: str) -> list[Item]:
    return [items[int(number)] for number in numbers.split(",")]


def _small_enough(statements: list[Statement]) -> bool:
    params = [param for statement in statements for param in statement.params]
    sizes = [len(param) if param.isascii() else len(param.encode()) for param in params]
    return sum(sizes) < 4 * limits.BATCH_BYTES and max(sizes, default=0) <= limits.ENTRY_BYTES


def _refusal(message: str) -> Reason:
    message = re.sub(r":? SQLITE_[A-Z]+.*", "", message, flags=re.S)
    if found := re.match(r"(UNIQUE|NOT NULL|CHECK) constraint failed: (.*)", message, re.S):
        kind, subject = found.groups()
        if kind == "CHECK":
            return Reason("row", f"fails a CHECK constraint: {' '.join(subject.split())}")
        return Reason(subject, f"fails a {kind} constraint")
    if "JSON path" in message:  # the rest would quote the entry's own data
        message = "bad JSON path"
    return Reason("row", f"was refused by D1: {message}")
