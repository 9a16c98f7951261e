"""The mode record: a live migration's row in `_kvd1_modes`, and its copy in KV."""

import json
from dataclasses import dataclass

from pydantic import BaseModel, Field

from kvd1.entry import INTERNAL_PREFIX, Entry, to_json
from kvd1.mapping import sql
from kvd1.spec.model import Target, Timing
from kvd1.state.ledger import Ledger, mine
from kvd1.state.scope import Scope, StoreNames
from kvd1.stores.base import Row, Statement

NO_CONTROL_TABLES = "no such table: _kvd1_modes"  # what D1 tells a wrapper before any run
MOVED = "moved"  # the word with which `abort_if_moved` aborts
# Wrappers may have seen epochs in D1 that never reached KV. There are fewer than this.
_UNPUBLISHED_EPOCHS = 1000

# Every migration's record, since one may own tables that another's spec maps.
ALL_RECORDS = (
    "SELECT migration, target, mapping, mode, active, settled, linked, backfill_seq, backfills,"
    " id, epoch, published, conflicts, unguarded, kv, d1, timing, tables, objects FROM _kvd1_modes"
)


@dataclass(frozen=True)
class ModeRecord:
    """`tables.py` says what each column means."""

    name: str
    to: Target
    fingerprint: str
    mode: int
    active: bool
    settled: bool
    linked: bool
    backfill_seq: int | None
    backfills: int
    id: str | None
    epoch: int
    published: bool
    conflicts: int
    unguarded: bool
    stores: StoreNames | None
    timing: Timing | None
    tables: tuple[str, ...]
    objects: dict[str, str] | None  # each name, with its table

    @classmethod
    def from_row(cls, row: Row) -> "ModeRecord":
        name, to, fingerprint, mode, active, settled, linked, backfill_seq, backfills = row[:9]
        own_id, epoch, published, conflicts, unguarded, kv, d1, timing, tables, objects = row[9:]
        return cls(
            name=name,
            to=to,
            fingerprint=fingerprint,
            mode=mode,
            active=bool(active),
            settled=bool(settled),
            linked=bool(linked),
            backfill_seq=backfill_seq,
            backfills=backfills,
            id=own_id,
            epoch=epoch,
            published=bool(published),
            conflicts=conflicts,
            unguarded=bool(unguarded),
            stores=StoreNames(kv, d1) if own_id else None,
            timing=Timing.model_validate_json(timing) if timing else None,
            tables=tuple(json.loads(tables or "[]")),
            objects=json.loads(objects) if objects else None,
        )


class KvCopy(BaseModel):
    """It gives a wrapper the mode while D1 is down, and outlives a restore of D1.

    The first release stored only the mode.
    """

    mode: int = Field(ge=1, le=7)
    id: str | None = None
    epoch: int = 0
    to: Target | None = None
    mapping: str | None = None
    d1: str | None = None


def read(ledger: Ledger) -> ModeRecord:
    """For a run that knows that there is one."""
    [row] = ledger.rows(f"{ALL_RECORDS} WHERE {ledger.mine}")
    return ModeRecord.from_row(row)


def mode_sql(name: str) -> str:
    """Gives [mode, active, id, epoch] as JSON, or NULL.

    Until the table is upgraded it has no id or epoch, and those names mean the outer query's.
    """
    found = f"SELECT json_array(mode, active, id, epoch) FROM _kvd1_modes WHERE {mine(name)}"
    return f"SELECT ({found}) FROM (SELECT NULL AS id, 0 AS epoch)"


def kv_key(name: str) -> str:
    return f"{INTERNAL_PREFIX}mode:{name}"


def kv_entry(record: ModeRecord) -> Entry:
    copy = KvCopy(
        mode=record.mode,
        id=record.id,
        epoch=record.epoch,
        to=record.to,
        mapping=record.fingerprint,
        d1=record.stores.d1 if record.stores else None,
    )
    return Entry(kv_key(record.name), copy.model_dump_json().encode())


def seq(ledger: Ledger) -> int:
    """The journal's counter: every later write gets a higher one."""
    return ledger.number(f"SELECT seq FROM _kvd1_modes WHERE {ledger.mine}")


def abort_if_moved(name: str, checked: ModeRecord | None) -> Statement:
    """Aborts unless the record is still the one that was `checked`."""
    place = "SELECT mode || ' ' || active || ' ' || epoch FROM _kvd1_modes"
    expected = f"{checked.mode:d} {checked.active:d} {checked.epoch:d}" if checked else ""
    moved = f"SELECT '{MOVED}' WHERE coalesce(({place} WHERE {mine(name)}), '') != ?1"
    return Statement(sql.abort(moved), (expected,))


def _update(name: str, assignments: str, *params: str) -> Statement:
    return Statement(f"UPDATE _kvd1_modes SET {assignments} WHERE {mine(name)}", params)


def activate(name: str, scope: Scope, fingerprint: str, first_mode: int) -> Statement:
    """Begins journalling. A record that exists keeps its mode. A new one then needs `identify`."""
    return Statement(
        "INSERT INTO _kvd1_modes"
        " (migration, target, mapping, timing, tables, spared, mode, active, epoch)"
        f" VALUES (?1, ?2, ?3, ?4, ?5, '[]', {first_mode:d}, 1, 1) ON CONFLICT DO UPDATE"
        " SET epoch = epoch + (NOT active OR mapping != ?3), target = ?2, mapping = ?3,"
        " timing = ?4, tables = ?5, active = 1, backfill_seq = NULL, conflicts = 0,"
        " unguarded = 0",
        (name, scope.to, fingerprint, scope.timing.model_dump_json(), to_json(scope.tables)),
    )


def identify(name: str, scope: Scope, new_id: str) -> Statement:
    """Names the record's stores, and fills in what a new or a released record lacks."""
    return _update(
        name,
        "id = coalesce(id, ?1), kv = ?2, d1 = ?3, timing = coalesce(timing, ?4),"
        " tables = coalesce(tables, ?5)",
        new_id,
        *scope.stores,
        scope.timing.model_dump_json(),
        to_json(scope.tables),
    )


def catch_up(name: str, copy: KvCopy) -> Statement:
    """Makes a record that was lost or restored the successor of KV's copy."""
    return _update(
        name,
        f"mode = {copy.mode:d}, epoch = max(epoch, {copy.epoch:d}) + {_UNPUBLISHED_EPOCHS},"
        " settled = 0, unguarded = 1, relay = NULL, id = coalesce(nullif(?1, ''), id)",
        copy.id or "",
    )


def deactivate(name: str) -> Statement:
    return _update(name, "active = 0, backfill_seq = NULL, conflicts = 0")


def set_linked(has_foreign_keys: bool) -> Statement:
    """A foreign key may lead to another migration's table, so this holds for all or for none."""
    condition = "1" if has_foreign_keys else "(SELECT max(linked) FROM _kvd1_modes)"
    return Statement(f"UPDATE _kvd1_modes SET linked = 1 WHERE {condition}")


def set_mode(name: str, mode: int) -> Statement:
    """It also takes the lease from any relay."""
    return _update(name, f"mode = {mode:d}, epoch = epoch + 1, relay = NULL")


def forget_conflicts(name: str) -> Statement:
    return _update(name, "conflicts = 0")


def set_settled(name: str, settled: bool) -> Statement:
    return _update(name, f"settled = {settled:d}")


def set_published(name: str) -> Statement:
    """Only once KV has had time to show a copy with the record's id."""
    return _update(name, "published = 1")


def set_conflicts(name: str, count: int, epoch: int) -> Statement:
    """Unless the migration has moved on since `epoch`, in which they were found."""
    return Statement(
        f"UPDATE _kvd1_modes SET conflicts = {count:d}, unguarded = unguarded AND {count:d}"
        f" WHERE {mine(name)} AND epoch = {epoch:d}"
    )


def set_unguarded(name: str) -> Statement:
    return _update(name, "unguarded = 1")


def complete_backfill(name: str, mark: int) -> Statement:
    return _update(name, f"backfill_seq = {mark:d}, backfills = backfills + 1, conflicts = 0")


def forget_backfill(name: str) -> Statement:
    return _update(name, "backfill_seq = NULL, conflicts = 0")
