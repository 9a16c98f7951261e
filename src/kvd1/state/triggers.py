"""The triggers and indexes that a live migration adds to the user's tables.

A trigger names only its own table and kvd1's. An ORM changes a table by creating, copying, dropping
and renaming, and SQLite refuses the rename while another table's trigger names the dropped one.
"""

from typing import NamedTuple

from kvd1.mapping import links, read, sql
from kvd1.mapping.compiled import Mapping
from kvd1.mapping.families import TableFamily
from kvd1.mapping.tree import Lookup, Node
from kvd1.schema.layout import Layout
from kvd1.spec.model import Target
from kvd1.state import answers, row_keys
from kvd1.state.journal import BY_KVD1
from kvd1.state.ledger import NOW, mine
from kvd1.state.misfits import is_misfit
from kvd1.state.objects import Purpose, Wanted, define, trigger

_ROWS = {"INSERT": ["NEW"], "UPDATE": ["OLD", "NEW"], "DELETE": ["OLD"]}
# kvd1's batches name their own keys. Any other key is plain SQL's, or a cascade's.
_IS_NOT_OWN = "NOT instr(coalesce(own, ''), char(10) || json_quote(_k) || char(10))"


class SqlBan(NamedTuple):
    """The modes in which plain SQL is refused."""

    until: int  # the first mode in which it is allowed
    strict_from: int  # before this mode, a gate will still repair whatever got through


def journal_triggers(name: str, layout: Layout, ban: SqlBan, to: Target) -> list[Wanted]:
    """They journal plain SQL's writes, or refuse them."""
    found = []
    for family in (family for family in layout.mapping.table_families if not family.is_recomputed):
        for rows in (*family.root.walk(), *family.referred):
            found += [_journal(name, layout, family, rows, event, ban) for event in _ROWS]
            # Elsewhere a gate's comparison finds what OR REPLACE has removed. A cache has no more.
            if to == "cache" or layout.table(rows.table).replaces:
                found += _displacing(name, layout, family, rows)
    for table in (
        table for table in sorted(layout.query_tables) if not layout.table(table).is_virtual
    ):
        for event in ("INSERT", _update_of(layout.queried_from(table)), "DELETE"):
            body = [answers.outdate_sql(name)]
            found.append(trigger(name, Purpose.JOURNAL, f"AFTER {event}", table, sql.TRUE, body))
    return found


def misfit_triggers(name: str, family: TableFamily) -> list[Wanted]:
    """SQL's INSERT replaces a key's misfit, and its DELETE deletes that with the row it hides.

    An UPDATE leaves the misfit, since the row's other columns would come back with old values.
    """
    if family.root.table.lower() in family.views:
        return []
    table, old, new = family.root.table, links.key_of(family, "OLD"), links.key_of(family, "NEW")
    was_ours = links.has_constants(family, "OLD")
    renamed = sql.every([f"{old} != {new}", *was_ours, *links.has_constants(family, "NEW")])
    move = f"UPDATE _kvd1_misfits SET key = {new} WHERE {mine(name)} AND key = {old}"
    deleted = [*was_ours, f"NOT {BY_KVD1}"]
    if expired := read.is_expired(family, "OLD"):  # clearing out old rows deletes no live entry
        deleted.append(f"NOT coalesce({expired}, 0)")
    return [
        _replacing_a_misfit(name, family, "INSERT"),
        trigger(name, Purpose.MISFIT, "AFTER UPDATE", table, renamed, [_forget(name, new), move]),
        trigger(
            name, Purpose.MISFIT, "AFTER DELETE", table, sql.every(deleted), [_forget(name, old)]
        ),
    ]


def wrapper_indexes(name: str, mapping: Mapping) -> list[Wanted]:
    """For `list` in KV's order, and for `purge`."""
    definitions = {}  # each with its table
    for family in mapping.table_families:
        if family.root.table.lower() in family.views:
            continue
        on = f"ON {sql.name(family.root.table)}"
        if not read.in_key_order(family):
            definitions[f"{on} ({read.key_order(family)})"] = family.root.table
        if family.root.expiration:
            column = sql.name(family.root.expiration.column)
            definitions[f"{on} ({column}) WHERE {column} IS NOT NULL"] = family.root.table
    return [define(name, Purpose.INDEX, table, text) for text, table in definitions.items()]


def _forget(name: str, key: str) -> str:
    return f"DELETE FROM _kvd1_misfits WHERE {mine(name)} AND key = {key}"


def _replacing_a_misfit(name: str, family: TableFamily, event: str) -> Wanted:
    is_ours = sql.every(links.has_constants(family, "NEW"))
    body = [_forget(name, links.key_of(family, "NEW"))]
    return trigger(name, Purpose.MISFIT, f"AFTER {event}", family.root.table, is_ours, body)


def _journal(
    name: str, layout: Layout, family: TableFamily, rows: Node | Lookup, event: str, ban: SqlBan
) -> Wanted:
    queries = [row_keys.keys_of(name, layout, family, rows, row) for row in _ROWS[event]]
    keys = _among_modes(name, " UNION ".join(queries))
    when, body = [_IS_NOT_OWN], _journalling(name, keys)
    if event == "DELETE":  # an entry that kvd1 has just moved to a misfit has not changed
        when.append(f"NOT ({BY_KVD1} AND {is_misfit(name, '_k')})")
    if rows.alias:  # the table is not kvd1's to hold still; while KV is the record, gates compare
        when.append(f"mode >= {ban.until:d}")
    else:
        body.insert(0, _refusing(name, ban))
    if event != "INSERT" and (parents := layout.catalog.cascading_to(rows.table)):
        when.append(f"NOT (mode < {ban.strict_from:d} AND {_is_being_rebuilt(parents)})")
    fires = f"EXISTS (SELECT 1 FROM {keys} AND {sql.every(when)})"
    if event == "UPDATE":
        event = _update_of(layout.read_from(rows.table))
    return trigger(name, Purpose.JOURNAL, f"AFTER {event}", rows.table, fires, body)


def _update_of(columns: set[str] | None) -> str:
    """An UPDATE of any other column changes no entry, and so costs nothing."""
    return f"UPDATE OF {', '.join(map(sql.name, sorted(columns)))}" if columns else "UPDATE"


def _displacing(
    name: str, layout: Layout, family: TableFamily, rows: Node | Lookup
) -> list[Wanted]:
    """REPLACE deletes a row and fires no trigger, so these look for that row first."""
    table, old = layout.table(rows.table), "_kvd1_old"
    identity = set(map(str.lower, family.identity)) if rows is family.root else {""}
    unique = dict.fromkeys(
        i.columns for i in table.indexes if i.unique and not identity <= set(i.columns)
    )
    if not unique:  # whatever it replaces has its own key
        return []
    clashes = sql.either(
        sql.every(f"{old}.{sql.name(column)} = NEW.{sql.name(column)}" for column in columns)
        for columns in unique
    )
    its_keys, new_keys = (row_keys.keys_of(name, layout, family, rows, row) for row in (old, "NEW"))
    displaced = (
        f"SELECT _j.value AS _k FROM {sql.name(table.name)} AS {old},"
        f" json_each((SELECT json_group_array(_k) FROM ({its_keys}))) AS _j WHERE {clashes}"
        f" EXCEPT {new_keys}"
    )
    keys = _among_modes(name, displaced)
    body = _journalling(name, keys)
    if table.replaces:  # kvd1's own write fails as in any other table, and its entry is a misfit
        refusal = sql.literal(f"UNIQUE constraint failed: {table.name}")
        body.insert(0, f"SELECT RAISE(ABORT, {refusal}) WHERE {BY_KVD1}")
    fires = f"EXISTS (SELECT 1 FROM {keys} AND {_IS_NOT_OWN})"
    columns = {column for columns in unique for column in columns}
    is_generated = any(table.columns[column].generated for column in columns)
    return [
        trigger(name, Purpose.JOURNAL, f"BEFORE {event}", table.name, fires, body)
        for event in ("INSERT", _update_of(None if is_generated else columns))
    ]


def _among_modes(name: str, keys: str) -> str:
    """For a FROM clause: each key as `_k`, beside the migration's record."""
    return f"_kvd1_modes, ({keys}) WHERE {mine(name)} AND _k IS NOT NULL"


def _refusing(name: str, ban: SqlBan) -> str:
    refusal = (
        f"kvd1: KV is the record for {name}, so plain SQL cannot write this table. See kvd1 status"
    )
    # A stalled `start` can create this trigger after a rollback has ended the migration.
    in_force = "(active OR target = 'kv')"
    return (
        f"SELECT RAISE(ABORT, {sql.literal(refusal)}) FROM _kvd1_modes"
        f" WHERE {mine(name)} AND {in_force} AND mode < {ban.until:d}"
    )


def _journalling(name: str, keys: str) -> list[str]:
    return [
        f"UPDATE _kvd1_modes SET seq = seq + 1 WHERE {mine(name)} AND active",
        # An UPSERT, because a statement's OR IGNORE would override a trigger's OR REPLACE.
        f"INSERT INTO _kvd1_journal SELECT migration, _k, seq, {NOW}, 1 FROM {keys} AND active"
        " ON CONFLICT DO UPDATE"
        " SET seq = excluded.seq, stamp = max(stamp, excluded.stamp), dirty = 1",
    ]


def _is_being_rebuilt(tables: set[str]) -> str:
    """On D1, DROP TABLE cascades. Refusing that cascade would fail the user's migration.

    The only sign of a rebuild is its new table: newer than kvd1's objects, and named after the old.
    """
    newest = "SELECT max(rowid) FROM sqlite_master WHERE name GLOB '_kvd1_*'"
    named = sql.either(f"instr(lower(name), {sql.literal(table)})" for table in sorted(tables))
    return (
        f"EXISTS (SELECT 1 FROM sqlite_master WHERE type = 'table' AND rowid > ({newest})"
        f" AND {named})"
    )
