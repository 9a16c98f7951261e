"""The mode record: a live migration's row in `_kvd1_modes`, and its copy in KV."""

from dataclasses import dataclass

from kvd1.entry import INTERNAL_PREFIX, Entry, to_json
from kvd1.spec.model import Target
from kvd1.state.ledger import Ledger, mine
from kvd1.stores.base import Row, Statement

NO_CONTROL_TABLES = "no such table: _kvd1_modes"  # what D1 tells a wrapper before any run


@dataclass(frozen=True)
class ModeRecord:
    """`tables` says what each column means."""

    to: Target
    fingerprint: str
    mode: int
    active: bool
    settled: bool
    linked: bool
    backfill_seq: int | None
    backfills: int

    @staticmethod
    def query(name: str) -> str:
        columns = "target, mapping, mode, active, settled, linked, backfill_seq, backfills"
        return f"SELECT {columns} FROM _kvd1_modes WHERE {mine(name)}"

    @classmethod
    def from_row(cls, row: Row) -> "ModeRecord":
        to, fingerprint, mode, active, settled, linked, *backfill = row
        return cls(to, fingerprint, mode, bool(active), bool(settled), bool(linked), *backfill)


def mode_sql(name: str) -> str:
    return f"SELECT mode, active FROM _kvd1_modes WHERE {mine(name)}"


def kv_key(name: str) -> str:
    return f"{INTERNAL_PREFIX}mode:{name}"


def kv_copy(name: str, mode: int) -> Entry:
    """It lets a wrapper learn the mode while D1 is down."""
    return Entry(kv_key(name), to_json({"mode": int(mode)}).encode())


def seq(ledger: Ledger) -> int:
    """The journal's counter: every later write gets a higher one."""
    return ledger.number(f"SELECT seq FROM _kvd1_modes WHERE {ledger.mine}")


def _update(name: str, assignments: str) -> Statement:
    return Statement(f"UPDATE _kvd1_modes SET {assignments} WHERE {mine(name)}")


def activate(name: str, to: Target, fingerprint: str, first_mode: int) -> Statement:
    """Begins journalling. A record that exists keeps its mode."""
    return Statement(
        "INSERT INTO _kvd1_modes (migration, target, mapping, spared, mode, active)"
        f" VALUES (?1, ?2, ?3, '[]', {first_mode:d}, 1) ON CONFLICT DO UPDATE"
        " SET target = ?2, mapping = ?3, active = 1, backfill_seq = NULL",
        (name, to, fingerprint),
    )


def deactivate(name: str) -> Statement:
    return _update(name, "active = 0, backfill_seq = NULL")


def set_linked(has_foreign_keys: bool) -> Statement:
    """A foreign key may lead to another migration's table, so this holds for all or for none."""
    condition = "1" if has_foreign_keys else "(SELECT max(linked) FROM _kvd1_modes)"
    return Statement(f"UPDATE _kvd1_modes SET linked = 1 WHERE {condition}")


def set_mode(name: str, mode: int) -> Statement:
    """It also takes the lease from any relay."""
    return _update(name, f"mode = {mode:d}, relay = NULL")


def set_settled(name: str, settled: bool) -> Statement:
    return _update(name, f"settled = {settled:d}")


def complete_backfill(name: str, mark: int) -> Statement:
    return _update(name, f"backfill_seq = {mark:d}, backfills = backfills + 1")


def forget_backfill(name: str) -> Statement:
    return _update(name, "backfill_seq = NULL")
