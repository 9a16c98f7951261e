"""The triggers and indexes that a live migration adds to the user's tables.

Each trigger is one uppercase line with no CASE or comment, and is sent alone: D1's statement
splitter has failed on every other form.
"""

import hashlib

from kvd1.mapping import read, sql
from kvd1.mapping.shape import Child, Family
from kvd1.schema.catalog import ForeignKey
from kvd1.schema.layout import Layout
from kvd1.state.statements import NOW

Objects = dict[str, str]  # name to DDL
SQL_WRITES_FROM_MODE = 5
_ROWS = {"INSERT": ["NEW"], "UPDATE": ["OLD", "NEW"], "DELETE": ["OLD"]}


def object_prefix(migration: str) -> str:
    return f"_kvd1_{migration}/"


def journal_triggers(layout: Layout) -> Objects:
    """Journal plain SQL, and refuse it while KV could not learn of it."""
    migration, found = layout.mapping.name, Objects()
    for family in layout.mapping.mapped:
        for event in _ROWS:
            found |= _journal(migration, family, None, event)
            for child in family.children:
                found |= _journal(migration, family, child, event)
    bump = f"UPDATE _kvd1_modes SET seq = seq + 1 WHERE migration = {sql.literal(migration)}"
    for table in sorted(layout.query_tables):
        if not layout.table(table).sql.upper().startswith("CREATE VIRTUAL"):
            for event in _ROWS:  # tells the relay to run the queries again
                found |= _trigger(migration, "journal", f"AFTER {event}", table, "1", [bump])
    return found


def misfit_trigger(migration: str, family: Family) -> Objects:
    """A row written by SQL replaces its key's misfit."""
    forget = (
        f"DELETE FROM _kvd1_misfits WHERE migration = {sql.literal(migration)}"
        f" AND key = {sql.key_of(family, 'NEW')}"
    )
    found, owned = Objects(), sql.every(sql.owned(family, "NEW"))
    for event in ("INSERT", "UPDATE"):
        found |= _trigger(migration, "misfit", f"AFTER {event}", family.table, owned, [forget])
    return found


def dependent_triggers(layout: Layout) -> Objects:
    """KV lets a key go while keys that refer to it stay, so those become misfits first."""
    found = Objects()
    for family in layout.mapping.mapped:
        for reference in layout.references(family):
            found |= _dependents(layout.mapping.name, family, reference)
    return found


def wrapper_indexes(layout: Layout) -> Objects:
    """For `list` in KV's order, and for `purge`."""
    found = Objects()
    for family in layout.mapping.mapped:
        bodies = [] if read.in_key_order(family) else [f"({read.key_order(family)})"]
        if family.expiration:
            column = sql.name(family.expiration.column)
            bodies.append(f"({column}) WHERE {column} IS NOT NULL")
        for body in bodies:
            found |= _named(
                layout.mapping.name, "INDEX", "index", f"ON {sql.name(family.table)} {body}"
            )
    return found


def _named(migration: str, kind: str, purpose: str, definition: str) -> Objects:
    """The name holds a digest of the definition, so a changed one is simply another object."""
    digest = hashlib.sha256(definition.encode()).hexdigest()[:10]
    name = f"{object_prefix(migration)}{purpose}_{digest}"
    return {name: f"CREATE {kind} IF NOT EXISTS {sql.name(name)} {definition}"}


def _trigger(
    migration: str, purpose: str, event: str, table: str, when: str, body: list[str]
) -> Objects:
    definition = f"{event} ON {sql.name(table)} WHEN {when} BEGIN {'; '.join(body)}; END"
    return _named(migration, "TRIGGER", purpose, definition)


def _key(family: Family, child: Child | None, row: str) -> str:
    """The key that a row belongs to, or NULL."""
    if child is None:
        return f"iif({sql.every(sql.owned(family, row))}, {sql.key_of(family, row)}, NULL)"
    linked = sql.every([read.belongs(child, "_p", row), *sql.owned(family, "_p")])
    return f"(SELECT {sql.key_of(family, '_p')} FROM {sql.name(family.table)} AS _p WHERE {linked})"


def _journal(migration: str, family: Family, child: Child | None, event: str) -> Objects:
    mine = f"migration = {sql.literal(migration)}"
    keys = [_key(family, child, row) for row in _ROWS[event]]
    # kvd1's batches name their own keys. Any other key is plain SQL's, or a cascade's.
    foreign = sql.either(
        f"({key} IS NOT NULL"
        f" AND NOT instr(coalesce(own, ''), char(10) || json_quote({key}) || char(10)))"
        for key in keys
    )
    when = f"EXISTS (SELECT 1 FROM _kvd1_modes WHERE {mine} AND {foreign})"
    if event == "DELETE":  # rows that were just moved to a misfit
        moved = f"SELECT 1 FROM _kvd1_misfits WHERE {mine} AND key = {keys[0]}"
        when += f" AND NOT EXISTS ({moved})"
    refusal = (
        f"kvd1: KV is the record for {migration}, so plain SQL cannot write this table."
        " See kvd1 status"
    )
    body = [
        f"SELECT RAISE(ABORT, {sql.literal(refusal)}) FROM _kvd1_modes"
        f" WHERE {mine} AND mode < {SQL_WRITES_FROM_MODE}",
        f"UPDATE _kvd1_modes SET seq = seq + 1 WHERE {mine} AND active",
        *(
            # An UPSERT, because a statement's OR IGNORE would override a trigger's OR REPLACE.
            f"INSERT INTO _kvd1_journal SELECT migration, {key}, seq, {NOW}, 1 FROM _kvd1_modes"
            f" WHERE {mine} AND active AND {key} IS NOT NULL ON CONFLICT DO UPDATE"
            " SET seq = excluded.seq, stamp = max(stamp, excluded.stamp), dirty = 1"
            for key in keys
        ),
    ]
    table = child.table if child else family.table
    return _trigger(migration, "journal", f"AFTER {event}", table, when, body)


def _dependents(migration: str, family: Family, reference: ForeignKey) -> Objects:
    table, row = sql.name(family.table), sql.name(reference.table)
    pairs = zip(reference.columns, reference.parent_columns, strict=True)
    refers = sql.every(f"OLD.{sql.name(theirs)} = {row}.{sql.name(own)}" for own, theirs in pairs)
    holder = next((c for c in family.children if c.table.lower() == reference.table.lower()), None)
    if holder:
        own, theirs = read.link_columns(family, holder)
        refers = f"({theirs}) IN (SELECT {own} FROM {row} WHERE {refers})"
    dependent = sql.every([refers, *sql.visible(family)])
    value, encoding = read.value(family), sql.literal("hex" if family.whole == "blob" else "text")
    reason = f"{sql.literal(f'{reference.table}.{reference.columns[0]}')} || char(9)"
    reason += f" || {sql.literal(f'refers to a row of {reference.parent} that was deleted')}"
    name, key = sql.literal(migration), sql.key_of(family, table)
    moved = f"EXISTS (SELECT 1 FROM _kvd1_misfits WHERE migration = {name} AND key = {key})"
    body = [
        f"INSERT INTO _kvd1_misfits SELECT {name}, {key}, 0, {value}, {encoding},"
        f" {read.metadata(family)}, {read.expiration(family)}, {reason} FROM {table}"
        f" WHERE {dependent} AND NOT {moved}"
    ]
    # Once the child that refers is gone, only the new misfits tell which parents to delete.
    gone = sql.every([moved, *sql.visible(family)]) if holder else dependent
    for child in family.children:
        own, theirs = read.link_columns(family, child)
        parents = f"SELECT {theirs} FROM {table} WHERE {gone}"
        body.append(f"DELETE FROM {sql.name(child.table)} WHERE ({own}) IN ({parents})")
    body.append(f"DELETE FROM {table} WHERE {gone}")
    running = "EXISTS (SELECT 1 FROM _kvd1_modes WHERE own IS NOT NULL)"
    running += f" AND EXISTS (SELECT 1 FROM {table} WHERE {dependent})"
    return _trigger(migration, "dependents", "BEFORE DELETE", reference.parent, running, body)
