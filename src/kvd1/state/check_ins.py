"""Which wrappers are running. Each checks in when it fetches the mode.

The first release's wrapper gives its mapping and timings, since it can follow no others. A later
one follows the record's plan.
"""

from typing import NamedTuple

from kvd1.spec.model import Timing
from kvd1.state.ledger import NOW, Ledger, mine
from kvd1.stores.base import Statement

_FOLLOWS = "follows/"
# ?1 is a migration's name and ?2 the wrapper's id. To save rows, it is written every ?3 ms at most.
CHECK_IN_SQL = (
    f"INSERT INTO _kvd1_wrappers SELECT migration, ?2, {NOW} FROM _kvd1_modes WHERE migration = ?1"
    " ON CONFLICT DO UPDATE SET seen_at = excluded.seen_at WHERE seen_at < excluded.seen_at - ?3"
)


class CheckIn(NamedTuple):
    wrapper: str
    age: float  # in seconds

    @property
    def is_released(self) -> bool:
        return not self.wrapper.startswith(_FOLLOWS)

    @property
    def lingers(self) -> float:
        """See `following_id`."""
        return 0 if self.is_released else float(self.wrapper.removeprefix(_FOLLOWS))


def released_id(fingerprint: str, timing: Timing) -> str:
    return f"{fingerprint}/{timing.mode_cache:g}/{timing.call_deadline:g}"


def following_id(lingers: float) -> str:
    """`lingers`: for how many seconds after `start` it may go by its own timings."""
    return f"{_FOLLOWS}{lingers:g}"


def read(ledger: Ledger, name: str | None = None) -> list[CheckIn]:
    """The latest first. By default, those of the ledger's own migration."""
    rows = ledger.rows(
        f"SELECT mapping, ({NOW} - seen_at) / 1000.0 FROM _kvd1_wrappers"
        f" WHERE {mine(name or ledger.name)} ORDER BY seen_at DESC"
    )
    return [CheckIn(*row) for row in rows]


def latest_is_released(ledger: Ledger) -> bool | None:
    """Whether the first release made the wrapper that checked in last. None if none has."""
    found = read(ledger)
    return found[0].is_released if found else None


def forget_all(name: str) -> Statement:
    return Statement(f"DELETE FROM _kvd1_wrappers WHERE {mine(name)}")
