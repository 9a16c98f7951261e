"""The triggers and indexes that a live migration adds to the user's tables.

Each trigger is one uppercase line with no CASE or comment, and is sent alone: D1's statement
splitter has failed on every other form.
"""

from kvd1.mapping import links, read, sql
from kvd1.mapping.families import TableFamily
from kvd1.mapping.tree import Child, Node
from kvd1.schema.catalog import ForeignKey
from kvd1.schema.layout import Layout
from kvd1.state.ledger import NOW, mine
from kvd1.state.objects import Purpose, Wanted, define

_ROWS = {"INSERT": ["NEW"], "UPDATE": ["OLD", "NEW"], "DELETE": ["OLD"]}


def journal_triggers(name: str, layout: Layout, first_mode_for_sql: int) -> list[Wanted]:
    """They journal plain SQL's writes, and refuse them in the modes before the one given."""
    found = [
        _journal(name, family, node, event, first_mode_for_sql)
        for family in layout.mapping.table_families
        for event in _ROWS
        for node in family.root.walk()
    ]
    # A changed seq tells a relay to run the queries again.
    count = f"UPDATE _kvd1_modes SET seq = seq + 1 WHERE {mine(name)}"
    return found + [
        _trigger(name, Purpose.JOURNAL, f"AFTER {event}", table, sql.TRUE, [count])
        for table in sorted(layout.query_tables)
        if not layout.table(table).is_virtual
        for event in _ROWS
    ]


def misfit_triggers(name: str, family: TableFamily) -> list[Wanted]:
    """A row that SQL writes replaces its key's misfit."""
    forget = f"DELETE FROM _kvd1_misfits WHERE {mine(name)} AND key = {links.key_of(family, 'NEW')}"
    is_ours = sql.every(links.has_constants(family, "NEW"))
    return [
        _trigger(name, Purpose.MISFIT, f"AFTER {event}", family.root.table, is_ours, [forget])
        for event in ("INSERT", "UPDATE")
    ]


def dependent_triggers(name: str, layout: Layout) -> list[Wanted]:
    """KV lets a key go while keys that refer to it stay, so those become misfits first."""
    return [
        _dependents(name, family, reference)
        for family in layout.mapping.table_families
        for reference in layout.references(family)
    ]


def wrapper_indexes(name: str, layout: Layout) -> list[Wanted]:
    """For `list` in KV's order, and for `purge`."""
    definitions = {}  # each with its table
    for family in layout.mapping.table_families:
        on = f"ON {sql.name(family.root.table)}"
        if not read.in_key_order(family):
            definitions[f"{on} ({read.key_order(family)})"] = family.root.table
        if family.root.expiration:
            column = sql.name(family.root.expiration.column)
            definitions[f"{on} ({column}) WHERE {column} IS NOT NULL"] = family.root.table
    return [define(name, Purpose.INDEX, table, text) for text, table in definitions.items()]


def _trigger(
    name: str, purpose: Purpose, event: str, table: str, when: str, body: list[str]
) -> Wanted:
    definition = f"{event} ON {sql.name(table)} WHEN {when} BEGIN {'; '.join(body)}; END"
    return define(name, purpose, table, definition)


def _is_misfit(name: str, key: str) -> str:
    return f"EXISTS (SELECT 1 FROM _kvd1_misfits WHERE {mine(name)} AND key = {key})"


def _journal(
    name: str, family: TableFamily, node: Node, event: str, first_mode_for_sql: int
) -> Wanted:
    keys = [links.key_of_any(family, node, row) for row in _ROWS[event]]
    # kvd1's batches name their own keys. Any other key is plain SQL's, or a cascade's.
    is_not_own = sql.either(
        f"({key} IS NOT NULL"
        f" AND NOT instr(coalesce(own, ''), char(10) || json_quote({key}) || char(10)))"
        for key in keys
    )
    when = f"EXISTS (SELECT 1 FROM _kvd1_modes WHERE {mine(name)} AND {is_not_own})"
    if event == "DELETE":  # an entry that was just moved to a misfit has not changed
        when += f" AND NOT {_is_misfit(name, keys[0])}"
    refusal = (
        f"kvd1: KV is the record for {name}, so plain SQL cannot write this table. See kvd1 status"
    )
    # A stalled `start` can create this trigger after a rollback has ended the migration.
    in_force = "(active OR target = 'kv')"
    body = [
        f"SELECT RAISE(ABORT, {sql.literal(refusal)}) FROM _kvd1_modes"
        f" WHERE {mine(name)} AND {in_force} AND mode < {first_mode_for_sql:d}",
        f"UPDATE _kvd1_modes SET seq = seq + 1 WHERE {mine(name)} AND active",
    ]
    # An UPSERT, because a statement's OR IGNORE would override a trigger's OR REPLACE.
    body += [
        f"INSERT INTO _kvd1_journal SELECT migration, {key}, seq, {NOW}, 1 FROM _kvd1_modes"
        f" WHERE {mine(name)} AND active AND {key} IS NOT NULL ON CONFLICT DO UPDATE"
        " SET seq = excluded.seq, stamp = max(stamp, excluded.stamp), dirty = 1"
        for key in keys
    ]
    return _trigger(name, Purpose.JOURNAL, f"AFTER {event}", node.table, when, body)


def _dependents(name: str, family: TableFamily, reference: ForeignKey) -> Wanted:
    """Before kvd1 deletes a row, moves the family's entries that refer to it into misfits."""
    root, referring = family.root, family.node_in(reference.table)
    table, key = sql.name(root.table), links.key_of(family, sql.name(root.table))
    pairs = zip(reference.columns, reference.parent_columns, strict=True)
    refers = sql.every(
        f"OLD.{sql.name(theirs)} = {sql.column(reference.table, own)}" for own, theirs in pairs
    )
    if isinstance(referring, Child):
        own, theirs = links.link_columns(root, referring)
        refers = f"({theirs}) IN (SELECT {own} FROM {sql.name(reference.table)} WHERE {refers})"
    dependent = sql.every([refers, *links.is_entry(family)])
    encoding = sql.literal("hex" if family.whole == "blob" else "text")
    reason = sql.reason(
        f"{reference.table}.{reference.columns[0]}",
        f"refers to a row of {reference.parent} that was deleted",
    )
    body = [
        f"INSERT INTO _kvd1_misfits SELECT {sql.literal(name)}, {key}, 0, {read.value(family)},"
        f" {encoding}, {read.metadata(family)}, {read.expiration(family)}, {reason} FROM {table}"
        f" WHERE {dependent} AND NOT {_is_misfit(name, key)}"
    ]
    # Children are deleted before their parents. If a child holds the reference, `dependent` then
    # matches nothing, so the parents are found by the misfits that were just made of them.
    saved = sql.every([_is_misfit(name, key), *links.is_entry(family)])
    deleted = saved if isinstance(referring, Child) else dependent
    for child in root.children:
        own, theirs = links.link_columns(root, child)
        parents = f"SELECT {theirs} FROM {table} WHERE {deleted}"
        body.append(f"DELETE FROM {sql.name(child.table)} WHERE ({own}) IN ({parents})")
    body.append(f"DELETE FROM {table} WHERE {deleted}")
    by_kvd1 = "EXISTS (SELECT 1 FROM _kvd1_modes WHERE own IS NOT NULL)"
    when = f"{by_kvd1} AND EXISTS (SELECT 1 FROM {table} WHERE {dependent})"
    return _trigger(name, Purpose.DEPENDENTS, "BEFORE DELETE", reference.parent, when, body)
