"""The statements that write one batch of repairs to D1."""

from collections.abc import Iterator, Sequence

from kvd1.engine.job import Job, Rows
from kvd1.engine.pairs import (
    Numbered,
    Repairs,
    by_table_family,
    in_kv,
    pack_entries,
    pack_keys,
)
from kvd1.engine.restrictions import Restrictions, restricted, restrictions
from kvd1.mapping import links, sql, wire
from kvd1.mapping.families import TableFamily
from kvd1.outcomes import Outcome
from kvd1.schema.layout import Layout
from kvd1.state import misfits
from kvd1.stores.base import Statement

ORPHAN = "orphan"  # the word with which a reference guard aborts

_ByFamily = dict[str, Numbered]


class RowStatements:
    def __init__(self, name: str, layout: Layout, job: Job) -> None:
        self._name, self._mapping, self._families = name, layout.mapping, layout.load_order
        self._began_empty = job.rows is Rows.NONE
        self._guarded = {family.name for family in self._families if layout.can_alter(family)}
        unrestricted = job.live or self._began_empty
        self._restrictions = Restrictions([], []) if unrestricted else restrictions(layout)
        # A sample lacks most of the rows that foreign keys point at.
        checked = [] if job.sample else self._families
        self._reference_guards = {f.name: _reference_guards(layout, f) for f in checked}

    def for_batch(self, repairs: Repairs) -> list[Statement]:
        rejects = [(n, v) for n, v in repairs if v.outcome is Outcome.REJECTED]
        others = [(n, v.pair) for n, v in repairs if v.outcome is not Outcome.REJECTED]
        deleted = _by_family([(n, pair) for n, pair in others if pair.kv is None])
        evicted = _by_family([(n, verdict.pair) for n, verdict in rejects])
        statements = restricted(self._restrictions.on_removals, [*self._removals(deleted, evicted)])
        if not self._began_empty:
            statements.append(misfits.delete(self._name, [verdict.key for _, verdict in repairs]))
        for _, reject in rejects:
            if reject.pair.kv and reject.reason:
                statements += misfits.add(self._name, reject.pair.kv, reject.reason)
        writes = self._writes(_by_family([(n, pair) for n, pair in others if pair.kv]))
        return statements + restricted(self._restrictions.on_writes, writes)

    def _removals(self, deleted: _ByFamily, evicted: _ByFamily) -> Iterator[Statement]:
        for family in reversed(self._families):
            if members := deleted.get(family.name):
                yield from _each(self._mapping.statements[family.name].delete, pack_keys(members))
            if members := evicted.get(family.name):
                evictions = misfits.evict_sql(self._name, self._mapping, family)
                yield from _each(evictions, pack_keys(members))

    def _writes(self, written: _ByFamily) -> list[Statement]:
        statements, guards = [], []
        for family in self._families:
            if members := written.get(family.name):
                compiled = self._mapping.statements[family.name]
                entries = pack_entries(family, members, in_kv)
                statements += _each(compiled.add if self._began_empty else compiled.write, entries)
                if family.name in self._guarded:
                    statements += _each(compiled.guards, entries)
                if references := self._reference_guards.get(family.name):
                    guards += _each(references, pack_keys(members))
        if not guards:
            return statements
        # Deferred, so that the guards can name the orphans before the commit would fail on them.
        return [Statement("PRAGMA defer_foreign_keys = ON"), *statements, *guards]


def tables_deleted_from(repairs: Repairs) -> set[str]:
    """Writing an entry can delete its children's rows. Removing one deletes its own too."""
    found: set[str] = set()
    for _, verdict in repairs:
        if isinstance(family := verdict.pair.family, TableFamily):
            is_removed = verdict.pair.kv is None or verdict.outcome is Outcome.REJECTED
            found.update(family.tables if is_removed else (c.table for c in family.children))
    return found


def _by_family(numbered: Numbered) -> _ByFamily:
    return {family.name: members for family, members in by_table_family(numbered)}


def _each(texts: Sequence[str], parameter: str) -> list[Statement]:
    return [Statement(text, (parameter,)) for text in texts]


def _reference_guards(layout: Layout, family: TableFamily) -> list[str]:
    """Abort with `orphan:<reference>:<entries>`, naming every offender in one attempt."""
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
