"""Adds to a mapping what the spec does not say, and its SQL must know about the real tables."""

from dataclasses import replace
from functools import partial

from kvd1.mapping.columns import columns_of, pointers_of
from kvd1.mapping.compiled import Mapping
from kvd1.mapping.families import TableFamily
from kvd1.mapping.tree import Child, Lookup, Node
from kvd1.schema.catalog import Catalog, Table
from kvd1.spec.model import Spec


def mapping_for(spec: Spec, catalog: Catalog) -> Mapping:
    return Mapping(spec, partial(suited, catalog))


def suited(catalog: Catalog, family: TableFamily) -> TableFamily:
    unwritten, views = set(), set()
    for rows in family.holders:
        if table := catalog.table(rows.table):
            unwritten |= {
                (table.name.lower(), c) for c in _filled_by_the_table(family, rows, table)
            }
            if table.is_view:
                views.add(table.name.lower())
    if not (unwritten or views):
        return family
    return replace(family, unwritten=frozenset(unwritten), views=frozenset(views))


def _filled_by_the_table(family: TableFamily, rows: Node | Lookup, table: Table) -> set[str]:
    """Its generated columns; and its own id, where another table's row is looked up by that."""
    used = {column.name.lower() for column in columns_of(family, rows)}
    used |= {to.lower() for branch in family.branches_of(rows) for _, to in branch.link}
    found = {name for name, column in table.columns.items() if column.generated and name in used}
    pointers = {column.name.lower() for column in pointers_of(family, rows)}
    if isinstance(rows, Child):
        pointers -= set(map(str.lower, rows.place))
    key = set(map(str.lower, table.primary_key))
    return found | key if key <= pointers else found
