"""Keeps a copy's deletes from reaching rows that it was not asked to change.

Under traffic, `state.dependents` turns such entries into misfits. A copy has no place for those, so
it rejects the entry whose rows would take others along. The triggers exist only within a batch.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from kvd1.mapping import sql
from kvd1.mapping.tree import Lookup
from kvd1.schema.catalog import ForeignKey
from kvd1.schema.layout import Layout
from kvd1.stores.base import Statement

REFERRED_TO = "kvd1 would also change a row of "  # how a trigger's message begins


class Restrictions(NamedTuple):
    on_removals: list[ForeignKey]
    on_writes: list[ForeignKey]  # which delete the elements that have changed


def restrictions(layout: Layout) -> Restrictions:
    """Pruning an entry may cascade to a table outside the spec, since the user declared that."""
    families = layout.mapping.table_families
    mapped = {rows.table.lower() for family in families for rows in family.holders}
    roots = {family.root.table.lower() for family in families}
    on_removals = [key for key in layout.cascades if key.table.lower() in mapped]
    on_writes = [
        key
        for key in layout.cascades
        if ({key.parent} | layout.catalog.cascading_to(key.parent)) & (layout.owners.keys() - roots)
    ]
    return Restrictions([*on_removals, *_lookups(layout)], on_writes)


def _lookups(layout: Layout) -> Iterator[ForeignKey]:
    for family in layout.mapping.table_families:
        for branch in family.branches:
            if isinstance(branch, Lookup) and branch.table.lower() in layout.owners:
                its, ours = zip(*branch.link, strict=True)
                yield ForeignKey(
                    family.parent_of(branch).table, ours, branch.table.lower(), its, ""
                )


def restricted(keys: Sequence[ForeignKey], statements: list[Statement]) -> list[Statement]:
    if not statements:
        return []
    names = [sql.name(f"_kvd1_restriction_{number}") for number in range(len(keys))]
    creates = [Statement(_trigger(name, key)) for name, key in zip(names, keys, strict=True)]
    return [*creates, *statements, *(Statement(f"DROP TRIGGER {name}") for name in names)]


def _trigger(name: str, key: ForeignKey) -> str:
    pairs = list(zip(map(sql.name, key.columns), map(sql.name, key.parent_columns), strict=True))
    refers = [f"OLD.{theirs} = _r.{own}" for own, theirs in pairs]
    if key.table.lower() == key.parent:  # a row may refer to itself
        refers.append(sql.either(f"OLD.{theirs} IS NOT _r.{theirs}" for _, theirs in pairs))
    message = sql.literal(REFERRED_TO + key.table)
    return (
        f"CREATE TRIGGER {name} BEFORE DELETE ON {sql.name(key.parent)}"
        f" WHEN EXISTS (SELECT 1 FROM {sql.name(key.table)} AS _r WHERE {sql.every(refers)})"
        f" BEGIN SELECT RAISE(ABORT, {message}); END"
    )
