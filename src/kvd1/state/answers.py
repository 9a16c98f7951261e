"""The answers of query families, and the entries of views, as they were when last computed.

A push sends these. To find which have changed, a new run is compared with them and not with KV,
because KV lags, and so cannot say what it was last sent.
"""

from collections.abc import Sequence

from kvd1.mapping import queries, sql
from kvd1.mapping.families import QueryFamily, TableFamily
from kvd1.state.ledger import GIVEN_KEYS, NOW, mine
from kvd1.stores.base import Statement


def read_sql(name: str) -> str:
    """Gives rows like those of a table family's `read_query`, for the keys in ?1."""
    columns = f"key, value, {queries.NOTHING_ELSE}"
    return f"SELECT {columns} FROM _kvd1_answers WHERE {mine(name)} AND {GIVEN_KEYS}"


def read_entries_sql(name: str) -> str:
    """Stands in for the `read_query` of a family that reads a view."""
    columns = "value ->> 0 AS _v, value ->> 1 AS _m, value ->> 2 AS _x, value ->> 3 AS _problem"
    keys = "key IN (SELECT value ->> 1 FROM json_each(?1))"
    return f"SELECT key, {columns} FROM _kvd1_answers WHERE {mine(name)} AND {keys}"


def refresh_sql(name: str, families: Sequence[QueryFamily | TableFamily]) -> list[str]:
    """Runs every query again, keeps the answers, and marks dirty the keys whose answer changed."""
    if not families:
        return []
    union, *others = (f"SELECT _k, _v FROM ({queries.answers(family)})" for family in families)
    for other in others:  # nested, because D1 allows five terms in a compound SELECT
        union = f"SELECT _k, _v FROM ({union}) UNION ALL {other}"
    fresh = f"WITH _e AS MATERIALIZED (SELECT _k, min(_v) AS _v FROM ({union}) GROUP BY _k)"
    ours, literal = mine(name), sql.literal(name)
    seq = f"(SELECT seq FROM _kvd1_modes WHERE {ours})"
    kept = f"SELECT key, value FROM _kvd1_answers WHERE {ours}"
    changed = f"SELECT key FROM _kvd1_journal WHERE {ours} AND dirty > 0 AND seq = {seq}"
    return [
        f"UPDATE _kvd1_modes SET seq = seq + 1, answers_seq = seq + 1 WHERE {ours}",
        f"{fresh} INSERT INTO _kvd1_journal SELECT {literal}, _k, {seq}, {NOW}, 1 FROM"
        f" (SELECT _k FROM (SELECT * FROM _e EXCEPT {kept})"
        f" UNION SELECT key FROM ({kept} EXCEPT SELECT * FROM _e)) WHERE true"
        " ON CONFLICT DO UPDATE SET seq = excluded.seq, stamp = excluded.stamp, dirty = 1",
        f"DELETE FROM _kvd1_answers WHERE {ours} AND key IN ({changed})",
        f"{fresh} INSERT INTO _kvd1_answers SELECT {literal}, _k, _v FROM _e"
        f" WHERE _k IN ({changed})",
    ]


def refresh(name: str, families: Sequence[QueryFamily | TableFamily]) -> list[Statement]:
    return [Statement(text) for text in refresh_sql(name, families)]


def forget_all(name: str) -> Statement:
    return Statement(f"DELETE FROM _kvd1_answers WHERE {mine(name)}")
