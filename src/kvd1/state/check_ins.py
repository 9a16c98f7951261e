"""Which wrappers are running. Each checks in when it fetches the mode."""

from kvd1.spec.model import Timing
from kvd1.state.ledger import NOW, Ledger, mine
from kvd1.stores.base import Row, Statement

_FORMAT = 2  # the first release's wrapper gives none


def wrapper_id(fingerprint: str, timing: Timing) -> str:
    """It holds the timings, because a wrapper with longer ones would outlast the CLI's waits."""
    return f"{fingerprint}/{timing.mode_cache:g}/{timing.call_deadline:g}"


def id_with_format(fingerprint: str, timing: Timing) -> str:
    return f"{wrapper_id(fingerprint, timing)}/{_FORMAT}"


def check_in_sql(name: str, every_seconds: float) -> str:
    """?1 is the wrapper's id. To save rows, it is written at most `every_seconds`."""
    return (
        f"INSERT INTO _kvd1_wrappers SELECT migration, ?1, {NOW} FROM _kvd1_modes"
        f" WHERE {mine(name)} ON CONFLICT DO UPDATE SET seen_at = excluded.seen_at"
        f" WHERE seen_at < excluded.seen_at - {round(1000 * every_seconds)}"
    )


def ages(ledger: Ledger) -> dict[str, float]:
    """For each wrapper's id, the seconds since it last checked in."""
    return {_without_format(wrapper): age / 1000 for wrapper, age in _oldest_first(ledger)}


def latest_is_released(ledger: Ledger) -> bool | None:
    """Whether the first release made the wrapper that checked in last. None if none has."""
    rows = _oldest_first(ledger)
    return _without_format(rows[-1][0]) == rows[-1][0] if rows else None


def _without_format(wrapper: str) -> str:
    return "/".join(wrapper.split("/")[:3])


def _oldest_first(ledger: Ledger) -> list[Row]:
    return ledger.rows(
        f"SELECT mapping, {NOW} - seen_at FROM _kvd1_wrappers WHERE {ledger.mine} ORDER BY seen_at"
    )


def forget_all(name: str) -> Statement:
    return Statement(f"DELETE FROM _kvd1_wrappers WHERE {mine(name)}")
