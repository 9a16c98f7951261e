"""Gives a pass the staged keys and the selected rows, as pairs."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import cached_property, partial
from itertools import groupby

from kvd1.engine.kv_side import KVSide
from kvd1.engine.pairs import UNREADABLE, Pair, batches
from kvd1.engine.selects import trigger_effects
from kvd1.engine.selects.rows import Row, Selected
from kvd1.engine.selects.showing import show_row
from kvd1.engine.selects.staging import Staging
from kvd1.engine.selects.steps import StepRunner
from kvd1.engine.selects.workbench import Workbench
from kvd1.mapping.model.families import StagedFamily
from kvd1.outcomes import ROWS_OF, Finding, Outcome
from kvd1.schema.layout import Layout
from kvd1.state import selected
from kvd1.state.checkpoint import Position
from kvd1.state.ledger import Ledger

_BEGUN = Position("")  # this stage is never carried on from the middle: it begins again


class SelectsSide:
    def __init__(
        self, layout: Layout, ledger: Ledger, kv: KVSide, exact: bool, copy: float
    ) -> None:
        """`copy` is when the copy began, or 0 in any other pass."""
        self._layout, self._ledger, self._kv, self._copy = layout, ledger, kv, copy
        self._staging = Staging(layout.mapping, ledger.clock, exact)
        self._is_staged = False

    @property
    def names(self) -> list[str]:
        """Those under which its keys and rows are counted."""
        tables = dict.fromkeys(ROWS_OF + step.table.name for step in self._layout.steps)
        return [*(family.name for family in self._layout.mapping.staged_families), *tables]

    def staging_from(self, scan: Iterator[list[Pair]]) -> Iterator[list[Pair]]:
        """Takes the staged keys out of a scan of all KV, so that none is read twice."""
        for batch in scan:
            self._staging.add(batch)
            yield [
                Pair(pair.key, None, position=pair.position, counted_elsewhere=True)
                if isinstance(pair.family, StagedFamily)
                else pair
                for pair in batch
            ]
        self._is_staged = True

    def has_keys(self) -> bool:
        self._stage()
        return self._staging.has(*Outcome)

    @cached_property
    def entries_made(self) -> set[str]:
        """The keys that an ordinary family would take selected rows for. They are not its own."""
        shares = any(step.table.name.lower() in self._layout.owners for step in self._layout.steps)
        return selected.entries(self._ledger) if shares else set()

    def emptied_table(self) -> str | None:
        """Names a table that earlier runs wrote to, and for which the selects now give no row."""
        found = {(row.table, row.is_given) for row in self._bench.rows() if row.outcome}
        return min((table for table, _ in found if (table, True) not in found), default=None)

    def refuse_repairs_whose_triggers_harm(self, repairs: Collection[Outcome]) -> None:
        trigger_effects.check_the_repairs(self._bench, self._layout, repairs)

    def pairs(self) -> Iterator[list[Pair]]:
        """Gives the keys; the rows; their late foreign keys; and last, what is no longer given."""
        bench = self._bench
        yield from batches(map(self._of_key, self._staging.outcomes()))
        is_pending = bench.has_late_rows()
        # A key that could not be read is never taken for deleted.
        has_every_key = not self._staging.has(Outcome.REJECTED)
        for table, rows in groupby(bench.rows(), lambda row: row.is_given and row.table):
            if not table and is_pending:
                is_pending = False
                yield from self._pending()
            if table or has_every_key:
                yield from batches(map(self._of_row, rows))
        if is_pending:
            yield from self._pending()

    def again(self, finding: Finding) -> Pair:
        """Gives a row that D1 refused, now that the others are there."""
        row = self._bench.row(finding.key)
        if row is None:
            return Pair(finding.key, None, position=_BEGUN, counted_elsewhere=True, retried=finding)
        for _, detail in selected.pending(self._ledger, row.key) if row.late else ():
            row = self._half_written(row, detail)
        pair = self._of_row(replace(row, late={}))
        return pair._replace(position=Position(finding.key), retried=finding)

    def _stage(self) -> None:
        """Reads the staged keys, unless this process has seen them all go by."""
        if not self._is_staged:
            scan = self._kv.scan(None, "", lambda f: isinstance(f, StagedFamily), remember=True)
            for done, _ in enumerate(self.staging_from(batches(scan)), 1):
                self._ledger.observer.progress("Reading the staged keys", 1000 * done, None)

    @cached_property
    def _bench(self) -> Workbench:
        self._stage()
        self._staging.skip()
        bench = Workbench(self._staging.local, self._layout, self._ledger)
        bench.take_back(self._kv.listed)
        for step in self._layout.steps:
            progress = partial(self._ledger.observer.progress, f"Running {step.select.place}")
            progress(0, None)
            StepRunner(step, self._layout, self._staging, bench).run(partial(progress, total=None))
        trigger_effects.check_the_steps(bench, self._layout)
        bench.keep_those_no_longer_given()
        return bench

    def _pending(self) -> Iterator[list[Pair]]:
        found = ((self._bench.row(key), detail) for key, detail in selected.pending(self._ledger))
        rows = (self._half_written(row, detail) for row, detail in found if row and row.late)
        if self._copy:
            yield from batches(self._of_row(replace(row, late={})) for row in rows)

    def _half_written(self, row: Row, detail: str) -> Row:
        """Gives the row as D1 has it, once all but its late foreign keys have been written."""
        stored = (row.stored or row.made or {}) | row.values | row.late
        return replace(row, stored=stored, record=(row.key, selected.parse(detail)))

    def _of_key(self, staged: tuple[str, Outcome]) -> Pair:
        key, outcome = staged
        pair = Pair(key, self._layout.mapping.family_of(key), position=_BEGUN, staged=outcome)
        if outcome is Outcome.UNUSED:  # its entry may show that its key repeats a secret
            entry = self._staging.entry(key)
            return pair._replace(kv=entry, size=len(entry.value) if entry else 0)
        return pair._replace(key_problem=UNREADABLE) if outcome is Outcome.REJECTED else pair

    def _of_row(self, row: Row) -> Pair:
        row.copy = self._copy
        row.late = {column: value for column, value in row.late.items() if column in row.changed}
        values = (*(row.stored or row.made or {}).values(), *row.values.values())
        size = sum(len(value) for value in values if isinstance(value, str | bytes))
        show = partial(show_row, self._layout, self._staging)
        return Pair(row.key, None, (), _BEGUN, size, selected=Selected(row, show))
