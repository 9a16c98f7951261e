"""The SQL on the control tables that the CLI and the Worker both run."""

from dataclasses import dataclass

from kvd1.entry import to_json
from kvd1.mapping import read, sql
from kvd1.mapping.compiled import Mapping
from kvd1.spec.model import Timing

NOW = "CAST(unixepoch('subsec') * 1000 AS INTEGER)"  # D1's clock, in milliseconds
MISFIT_CHUNK_BYTES = 1_200_000  # a multiple of 3, so that chunks of base64 join
CACHE_MODE = 7


@dataclass(frozen=True)
class ControlSql:
    mine: str  # the condition for a control row to be this migration's
    mode: str
    check_in: str
    own: str
    disown: str
    stamp_guard: str
    journal: list[str]
    mark_dirty: str
    misfit_read: str
    misfit_list: str
    misfit_add: str
    misfit_delete: str
    misfit_purge: str
    relay_acquire: str
    relay_renew: str
    relay_release: str
    relay_clear: str
    relay_prune: str
    dirty: str
    answer_read: str
    refresh_answers: list[str]


def wrapper_id(mapping: Mapping, timing: Timing) -> str:
    """A wrapper with other timings would make the CLI's waits too short."""
    return f"{mapping.hash}/{timing.mode_cache:g}/{timing.call_deadline:g}"


def schema_size(mapping: Mapping) -> str:
    """Grows when a mapped table gains a column, or another table a foreign key to one."""
    tables = sql.literal(to_json([table for f in mapping.mapped for table in f.tables]))
    return (
        f"(SELECT coalesce(sum(length(sql)), 0) FROM sqlite_master, json_each({tables}) AS _t"
        " WHERE sqlite_master.type = 'table' AND (lower(name) = lower(_t.value)"
        " OR (instr(lower(sql), 'references') AND instr(lower(sql), lower(_t.value)))))"
    )


def not_spared(mapping: Mapping, family: str) -> str:
    """Whether a misfit may replace the family's rows. With no mode record, nobody has checked."""
    return (
        f"(SELECT {sql.literal(family)} NOT IN (SELECT value FROM json_each(spared))"
        f" AND schema_size = {schema_size(mapping)}"
        f" FROM _kvd1_modes WHERE migration = {sql.literal(mapping.name)})"
    )


def control_sql(mapping: Mapping, timing: Timing) -> ControlSql:
    name = sql.literal(mapping.name)
    mine = f"migration = {name}"
    keys = "key IN (SELECT value FROM json_each(?1))"
    flagged = f"WHERE {mine} AND (active OR linked)"
    # A KV write starts within R of a renewal and lands within R more.
    lease = f"relay_until = {NOW} + {round(2000 * timing.call_deadline)}"
    relaying = f"{mine} AND mode = {CACHE_MODE}"
    return ControlSql(
        mine=mine,
        mode=f"SELECT mode, active FROM _kvd1_modes WHERE {mine}",
        check_in=(
            f"INSERT INTO _kvd1_wrappers SELECT migration, ?1, {NOW} FROM _kvd1_modes"
            f" WHERE {mine} AND active ON CONFLICT DO UPDATE SET seen_at = excluded.seen_at"
            f" WHERE seen_at < excluded.seen_at - {round(250 * timing.settle)}"
        ),
        own=(
            "UPDATE _kvd1_modes SET own = (SELECT char(10) || group_concat(json_quote(value),"
            f" char(10)) || char(10) FROM json_each(?1)) {flagged}"
        ),
        disown=f"UPDATE _kvd1_modes SET own = NULL {flagged}",
        stamp_guard=sql.abort(
            f"SELECT 'stamp:' || stamp FROM _kvd1_journal WHERE {mine}"
            " AND key = ?1 ->> 0 AND stamp > ?1 ->> 1"
        ),
        # ?1 is [key, stamp, dirty]. Only the CLI and the relay ever clear `dirty`.
        journal=[
            f"UPDATE _kvd1_modes SET own = NULL, seq = seq + 1 {flagged} AND ?1 IS NOT NULL",
            "INSERT INTO _kvd1_journal SELECT migration, ?1 ->> 0, seq, ?1 ->> 1, ?1 ->> 2"
            f" FROM _kvd1_modes WHERE {mine} AND active ON CONFLICT DO UPDATE"
            " SET seq = excluded.seq, stamp = excluded.stamp,"
            " dirty = iif(excluded.dirty, 1, dirty)",
        ],
        mark_dirty=(
            f"INSERT INTO _kvd1_journal SELECT {name}, value, 0, 0, 1 FROM json_each(?1) WHERE true"
            " ON CONFLICT DO UPDATE SET dirty = 1"
        ),
        misfit_read=(
            "SELECT key, data, encoding, metadata, expiration, reason FROM _kvd1_misfits"
            f" WHERE {mine} AND {keys} ORDER BY key, chunk"
        ),
        misfit_list=(
            f"SELECT key, metadata, expiration FROM _kvd1_misfits WHERE {mine} AND chunk = 0"
            " AND key >= ?1 ->> 0 AND key < (?1 ->> 2) || x'ff' ORDER BY key LIMIT ?1 ->> 1"
        ),
        # ?1 is [key, chunk, encoding, metadata, expiration, reason].
        misfit_add=(
            f"INSERT INTO _kvd1_misfits VALUES ({name}, ?1 ->> 0, ?1 ->> 1, ?2, ?1 ->> 2,"
            " ?1 ->> 3, ?1 ->> 4, ?1 ->> 5)"
        ),
        misfit_delete=f"DELETE FROM _kvd1_misfits WHERE {mine} AND {keys}",
        # A misfit that hides spared rows must stay, or they would show again.
        misfit_purge=(
            f"DELETE FROM _kvd1_misfits WHERE {mine} AND expiration <= unixepoch()"
            f" AND (SELECT spared = '[]' AND schema_size = {schema_size(mapping)}"
            f" FROM _kvd1_modes WHERE {mine}) RETURNING key"
        ),
        relay_acquire=(
            f"UPDATE _kvd1_modes SET relay = ?1, {lease} WHERE {relaying}"
            f" AND (relay = ?1 OR relay_until < {NOW}) RETURNING answers_seq IS NOT seq"
        ),
        relay_renew=f"UPDATE _kvd1_modes SET {lease} WHERE {relaying} AND relay = ?1 RETURNING 1",
        relay_release=(
            f"UPDATE _kvd1_modes SET relay = NULL, relay_until = 0 WHERE {mine} AND relay = ?1"
        ),
        # ?1 is a list of [key, seq]; ?2 is 0 once pushed, or 2 if KV cannot take the key.
        relay_clear=(
            f"UPDATE _kvd1_journal SET dirty = 0 + ?2 WHERE {mine}"
            " AND key IN (SELECT value ->> 0 FROM json_each(?1))"
            " AND (key, seq) IN (SELECT value ->> 0, value ->> 1 FROM json_each(?1))"
        ),
        # A clean row matters only while a write older than its stamp could still land.
        relay_prune=(
            f"DELETE FROM _kvd1_journal WHERE {mine} AND dirty = 0"
            f" AND stamp < {NOW} - {round(1000 * timing.settle)}"
            f" AND EXISTS (SELECT 1 FROM _kvd1_modes WHERE {relaying})"
        ),
        dirty=(
            f"SELECT key, seq FROM _kvd1_journal INDEXED BY _kvd1_journal_dirty WHERE {mine}"
            " AND dirty > 0 AND dirty = 1 AND key > ?1 ORDER BY key LIMIT 0 + ?2"
        ),
        answer_read=(
            f"SELECT key, value, {read.NOTHING_ELSE} FROM _kvd1_answers WHERE {mine} AND {keys}"
        ),
        refresh_answers=_refresh_answers(mapping, name),
    )


def _refresh_answers(mapping: Mapping, name: str) -> list[str]:
    """Rerun every query, keep the answers, and mark the keys whose answer changed as dirty.

    Relays push these kept answers. KV itself lags, so it cannot say what it was last sent.
    """
    mine = f"migration = {name}"
    current = f"(SELECT seq FROM _kvd1_modes WHERE {mine})"
    if not mapping.queried:
        return []
    union, *others = (f"SELECT _k, _v FROM ({read.answers(f)})" for f in mapping.queried)
    for other in others:  # nested, because D1 allows five terms in a compound SELECT
        union = f"SELECT _k, _v FROM ({union}) UNION ALL {other}"
    now = f"WITH _e AS MATERIALIZED (SELECT _k, min(_v) AS _v FROM ({union}) GROUP BY _k)"
    kept = f"SELECT key, value FROM _kvd1_answers WHERE {mine}"
    changed = f"SELECT key FROM _kvd1_journal WHERE {mine} AND dirty > 0 AND seq = {current}"
    return [
        f"UPDATE _kvd1_modes SET seq = seq + 1, answers_seq = seq + 1 WHERE {mine}",
        f"{now} INSERT INTO _kvd1_journal SELECT {name}, _k, {current}, {NOW}, 1 FROM"
        f" (SELECT _k FROM (SELECT * FROM _e EXCEPT {kept})"
        f" UNION SELECT key FROM ({kept} EXCEPT SELECT * FROM _e)) WHERE true"
        " ON CONFLICT DO UPDATE SET seq = excluded.seq, stamp = excluded.stamp, dirty = 1",
        f"DELETE FROM _kvd1_answers WHERE {mine} AND key IN ({changed})",
        f"{now} INSERT INTO _kvd1_answers SELECT {name}, _k, _v FROM _e WHERE _k IN ({changed})",
    ]
