"""The queries that list a family's keys in KV's order, each with its metadata and expiration.

?1 is `[from, limit, prefix]`, less the family's own prefix.
"""

from kvd1.mapping import links, queries, read, sql
from kvd1.mapping.families import Family, QueryFamily, TableFamily

_FROM, _LIMIT, _END = "(?1 ->> 0)", "?1 ->> 1", "((?1 ->> 2) || x'ff')"


def by_key_order(family: TableFamily) -> str:
    """Unless the key's columns sort as its keys do, it needs one of `triggers.wrapper_indexes`."""
    table, order = sql.name(family.root.table), read.key_order(family)
    bounds = [f"{order} >= {_FROM}", f"{order} < {_END}"]
    return (
        f"SELECT {links.key_of(family, table)} AS _k, {read.described(family)} FROM {table}"
        f" WHERE {sql.every([*bounds, *links.is_entry(family)])} ORDER BY {order} LIMIT {_LIMIT}"
    )


def without_that_index(family: TableFamily) -> str:
    table = sql.name(family.root.table)
    first = f"{table}.{sql.name(family.key.names[0])}"
    rows = (
        f"SELECT {links.key_of(family, table)} AS _k, {read.described(family)}, {first} AS _first"
        f" FROM {table} WHERE {sql.every(links.is_entry(family))}"
    )
    return _by_first_part(family, rows, "_first")


def of_a_query(family: QueryFamily) -> str:
    first = sql.name(family.key.names[0]) if family.key.parts else "NULL"
    return _by_first_part(family, queries.answers(family), first)


def _by_first_part(family: Family, rows: str, column: str) -> str:
    """No index has the whole key, but one may have its first part, which begins the key's tail.

    Any `limit` keys give an upper bound for the first `limit`. The bound is tight if the rows come
    in the order of that index, and right in any case.
    """
    prefix = sql.literal(family.key.prefix)
    wanted = f"_k >= {prefix} || {_FROM} AND _k < {prefix} || {_END}"
    in_order = f"ORDER BY _k LIMIT {_LIMIT}"
    if not family.key.parts or family.key.parts[0].integer:  # numbers do not sort as their digits
        return f"SELECT _k, _m, _x FROM ({rows}) WHERE {wanted} {in_order}"
    part = f"{column} COLLATE BINARY"
    some = f"SELECT _k FROM _all WHERE {part} >= {_FROM} AND {part} < {_END} AND {wanted}"
    tail = f"substr(max(_k), {len(family.key.prefix) + 1})"
    bound = f"SELECT iif(count(*) < {_LIMIT}, {_END}, {tail}) FROM ({some} LIMIT {_LIMIT})"
    # A column may also hold numbers, which sort before all text, and BLOBs, which sort after it.
    ranges = [f"{part} BETWEEN {_FROM} AND ({bound})", f"{part} < ''", f"{part} >= x''"]
    if family.key.parts[0].after:  # `from` may lie among the keys of one first part
        ranges.append(
            f"{part} IN (WITH RECURSIVE _n(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM _n"
            f" WHERE n + 1 < length({_FROM})) SELECT substr({_FROM}, 1, n) FROM _n)"
        )
    # Joined by OR, they would not use the index.
    each = (f"SELECT _k, _m, _x FROM _all WHERE {one} AND {wanted}" for one in ranges)
    return (
        f"WITH _all AS NOT MATERIALIZED ({rows}) SELECT * FROM ({' UNION '.join(each)}) {in_order}"
    )
