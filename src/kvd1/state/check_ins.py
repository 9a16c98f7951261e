"""Which wrappers are running. Each checks in when it fetches the mode."""

from kvd1.spec.model import Timing
from kvd1.state.ledger import NOW, Ledger, mine
from kvd1.stores.base import Statement


def wrapper_id(fingerprint: str, timing: Timing) -> str:
    """It holds the timings, because a wrapper with longer ones would outlast the CLI's waits."""
    return f"{fingerprint}/{timing.mode_cache:g}/{timing.call_deadline:g}"


def check_in_sql(name: str, every_seconds: float) -> str:
    """?1 is the wrapper's id. To save rows, it is written at most `every_seconds`."""
    return (
        f"INSERT INTO _kvd1_wrappers SELECT migration, ?1, {NOW} FROM _kvd1_modes"
        f" WHERE {mine(name)} AND active ON CONFLICT DO UPDATE SET seen_at = excluded.seen_at"
        f" WHERE seen_at < excluded.seen_at - {round(1000 * every_seconds)}"
    )


def ages(ledger: Ledger) -> dict[str, float]:
    """For each wrapper's id, the seconds since it last checked in."""
    rows = ledger.rows(f"SELECT mapping, {NOW} - seen_at FROM _kvd1_wrappers WHERE {ledger.mine}")
    return {wrapper: age / 1000 for wrapper, age in rows}


def forget_all(name: str) -> Statement:
    return Statement(f"DELETE FROM _kvd1_wrappers WHERE {mine(name)}")
