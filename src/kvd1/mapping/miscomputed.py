"""Finds the `sql` columns that do not hold what their expressions give for an entry."""

from functools import lru_cache

from kvd1.mapping import expressions, links, sql, stored, wire
from kvd1.mapping.families import TableFamily
from kvd1.mapping.tree import Child
from kvd1.mapping.wanted import wanted_rows


@lru_cache(maxsize=256)
def miscomputed_queries(family: TableFamily) -> list[str]:
    """For entries that their rows rebuild. Each gives `_i` and `table.column`.

    An expression that reads the time or other rows is left out, since it may rightly differ.
    """
    queries = []
    for node in family.root.walk():
        names = [
            derived.column
            for derived in node.derived
            if expressions.is_repeatable(derived.sql) and family.writes(node.table, derived.column)
        ]
        if not names:
            continue
        wanted, held = wanted_rows(family, node), [links.column(node, name) for name in names]
        rows = f"{wanted.table} ON {sql.every(wire.finds(family, '_w'))}"
        if isinstance(node, Child):
            rows = f"{stored.stored_rows(family, node, held)} AS _s USING (_id)"
            held = [f"_s._s{number}" for number in range(len(names))]
        wrong = sql.first(
            (
                f"{had} IS NOT {wanted.written[name]} COLLATE BINARY",
                sql.literal(f"{node.table}.{name}"),
            )
            for name, had in zip(names, held, strict=True)
        )
        found = (
            f"SELECT _i, min({wrong}) FROM _w CROSS JOIN {rows} WHERE {wrong} NOT NULL GROUP BY _i"
        )
        queries.append(f"{wanted.prelude} {found}")
    return queries
