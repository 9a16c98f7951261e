"""The SQL that gets a query family's answers from the user's query."""

from kvd1.mapping import links, read, sql
from kvd1.mapping.families import QueryFamily, TableFamily

# An answer has no metadata, expiration or problem. A Worker's binding gives rows as objects, so
# each of these columns still needs a name of its own.
NOTHING_ELSE = "NULL AS _m, NULL AS _x, NULL AS _problem"


def answers(family: QueryFamily | TableFamily) -> str:
    """Every answer, as the columns `_k`, `_v` and, of a query, one for each key part."""
    if isinstance(family, TableFamily):
        return read.every_entry_query(family)
    parts = "".join(f", _q.{sql.name(part)}" for part in family.key.names)
    return (
        f"SELECT {links.key_of(family, '_q')} AS _k, CAST(_q.value AS TEXT) AS _v{parts}"
        f" FROM {sql.users(family.query)} AS _q WHERE _k IS NOT NULL AND _v IS NOT NULL"
    )


def read_query(family: QueryFamily) -> str:
    """Looks up one key, in a form that SQLite can push down to an index."""
    conditions = ["_k = ?1 ->> '$[0][1]'"]
    for index, part in enumerate(family.key.parts):
        text = f"(?1 ->> '$[0][2][{index}]')"
        # The query's column may hold the part as text or as a number.
        conditions.append(f"{sql.name(part.name)} IN ({text}, CAST({text} AS INTEGER))")
    return f"SELECT _k, _v, {NOTHING_ELSE} FROM ({answers(family)}) WHERE {sql.every(conditions)}"


def list_query(family: QueryFamily) -> str:
    """Keys in KV's order. ?1 is `[from, limit, prefix]`, less the family's own prefix."""
    prefix = sql.literal(family.key.prefix)
    return (
        f"SELECT _k, {NOTHING_ELSE} FROM ({answers(family)}) WHERE _k >= {prefix} || (?1 ->> 0)"
        f" AND _k < {prefix} || (?1 ->> 2) || x'ff' ORDER BY _k LIMIT ?1 ->> 1"
    )
