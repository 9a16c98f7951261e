"""The statements that write one batch of repairs to D1."""

from collections.abc import Sequence

from kvd1 import sql
from kvd1.engine.job import ExistingRows, Job
from kvd1.engine.pairs import (
    Numbered,
    Repairs,
    Verdict,
    by_table_family,
    in_d1,
    in_kv,
    pack_entries,
    pack_keys,
)
from kvd1.engine.write import restrictions
from kvd1.engine.write.selected_statements import for_selected_rows
from kvd1.mapping import compiled
from kvd1.mapping.check.guards import deleted_guard
from kvd1.mapping.model.families import TableFamily
from kvd1.mapping.sql import links, wire
from kvd1.outcomes import Outcome
from kvd1.schema.layout import Layout
from kvd1.spec.model import Target
from kvd1.state import misfits, saved
from kvd1.state.checkpoint import Task
from kvd1.state.run import Run
from kvd1.state.triggers import dependents
from kvd1.stores.base import Statement

ORPHAN = "orphan"  # the word with which a reference guard aborts

_ByFamily = dict[str, Numbered]


class RowStatements:
    def __init__(
        self, name: str, to: Target, layout: Layout, job: Job, saving: list[dependents.Stored]
    ) -> None:
        """`saving` are the triggers that save the entries which refer to a deleted one."""
        self._name, self._to, self._layout, self._job = name, to, layout, job
        self._mapping, self._families, self._saving = layout.mapping, layout.load_order, saving
        self._began_empty = job.rows is ExistingRows.NONE
        self._guarded = {family.name for family in self._families if layout.can_alter(family)}
        is_restricted = not (job.live or self._began_empty)
        self._on_removals = restrictions.on_a_copys_removals(layout) if is_restricted else []
        # A sample lacks most of the rows that foreign keys point at.
        checked = [] if job.sample else self._families
        self._reference_guards = {f.name: _reference_guards(layout, f) for f in checked}

    def for_batch(self, repairs: Repairs) -> list[Statement]:
        selected = for_selected_rows(self._name, self._layout, repairs)
        repairs = [(n, verdict) for n, verdict in repairs if not verdict.pair.selected]
        return selected + (self._for_entries(repairs) if repairs else [])

    def _for_entries(self, repairs: Repairs) -> list[Statement]:
        rejects = [(n, v) for n, v in repairs if v.outcome is Outcome.REJECTED]
        others = [(n, v) for n, v in repairs if v.outcome is not Outcome.REJECTED]
        deleted = _by_family([(n, v.pair) for n, v in others if v.pair.kv is None])
        evicted = _by_family([(n, verdict.pair) for n, verdict in rejects])
        statements = self._removals(deleted, evicted)
        if not self._began_empty:
            statements.append(misfits.delete(self._name, [verdict.key for _, verdict in repairs]))
        for _, reject in rejects:
            if reject.pair.kv and reject.reason:
                statements += misfits.add(self._name, reject.pair.kv, reject.reason)
        written = _by_family([(n, v.pair) for n, v in others if v.pair.kv and not self._fills(v)])
        filled = _by_family([(n, v.pair) for n, v in others if self._fills(v)])
        return statements + self._writes(written, filled)

    def _fills(self, verdict: Verdict) -> bool:
        """Whether a remap only has columns to fill in the entry's rows."""
        is_equal = verdict.is_a_rewrite or self._job.task is Task.REWRITE
        return self._job.fills is not None and is_equal and not verdict.pair.misfit

    def _removals(self, deleted: _ByFamily, evicted: _ByFamily) -> list[Statement]:
        statements, tables = [], []
        for family in reversed(self._families):
            if members := deleted.get(family.name):
                tables += family.tables
                statements += _each(self._deletes(family), pack_keys(members))
            if members := evicted.get(family.name):
                evictions = misfits.evict_sql(self._name, self._to, self._mapping, family)
                statements += _each(evictions, pack_keys(members))
        restricted = restrictions.around(self._on_removals, statements)
        return dependents.around(self._saving, tables, restricted)

    def _deletes(self, family: TableFamily) -> list[str]:
        may_stay = self._layout.catalog.ignoring_deletes(family.root.table)
        checks = [deleted_guard(family)] if may_stay else []
        return [*self._mapping.statements[family.name].delete, *checks]

    def _writes(self, written: _ByFamily, filled: _ByFamily) -> list[Statement]:
        statements, guards = [], []
        for family in self._families:
            if self._job.fills and (members := filled.get(family.name)):
                fill = compiled.fill(family, self._job.fills)
                statements += _each(fill, pack_entries(family, members, in_d1))
            if members := written.get(family.name):
                statements += self._write(family, pack_entries(family, members, in_kv))
            members = [*filled.get(family.name, []), *written.get(family.name, [])]
            if members and (references := self._reference_guards.get(family.name)):
                guards += _each(references, pack_keys(members))
        if not guards:
            return statements
        # Deferred, so that the guards can name the orphans before the commit would fail on them.
        return [Statement("PRAGMA defer_foreign_keys = ON"), *statements, *guards]

    def _write(self, family: TableFamily, entries: str) -> list[Statement]:
        statements = self._mapping.statements[family.name]
        checks = statements.guards if family.name in self._guarded else []
        if self._began_empty:
            return _each([*statements.add, *checks], entries)
        # Under traffic, plain SQL may have changed a `sql` column on purpose.
        recomputes = not self._job.live or self._job.rows is ExistingRows.OUTDATED
        write = compiled.write_anew(family) if recomputes else statements.write
        triggers = list(self._layout.keep_triggers[family.name])
        if self._job.keeps_unmapped_data:
            triggers += restrictions.on_unmapped_data(self._layout, family)
        return restrictions.around(triggers, _each([*write, *checks], entries))


def _by_family(numbered: Numbered) -> _ByFamily:
    return {family.name: members for family, members in by_table_family(numbered)}


def _each(texts: Sequence[str], packed: str) -> list[Statement]:
    return [Statement(*statement) for statement in wire.with_entries(texts, packed)]


def _reference_guards(layout: Layout, family: TableFamily) -> list[str]:
    """Gives guards that abort with `orphan:<reference>:<entries>`, naming every offender."""
    guards = []
    for number, key in enumerate(layout.references(family)):
        own = [sql.column(key.table, column) for column in key.columns]
        pairs = zip(key.parent_columns, own, strict=True)
        target = sql.every(f"_r.{sql.name(theirs)} = +{column}" for theirs, column in pairs)
        offends = [
            *wire.finds(family),
            *(f"{column} IS NOT NULL" for column in own),
            f"NOT EXISTS (SELECT 1 FROM {sql.name(key.parent)} AS _r WHERE {target})",
        ]
        rows = links.joined_down_to(family, family.node_in(key.table))
        offenders = (
            f"SELECT '{ORPHAN}:{number}:' || group_concat(DISTINCT _i)"
            f" FROM _e CROSS JOIN {rows} WHERE {sql.every(offends)}"
        )
        guards.append(f"{wire.keys_table(family)} {sql.abort(offenders)}")
    return guards


def setting_misfits_aside(run: Run, keys: Sequence[str]) -> list[Statement]:
    """Statements that turn misfits into saved values. Any rows that they hid stay."""
    return [saved.from_misfits(run, keys), misfits.delete(run.name, keys)]
