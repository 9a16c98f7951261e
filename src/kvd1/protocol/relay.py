"""The relay: feeds KV from the journal in cache mode. `relay` in the wrapper does the same.

It pushes each dirty key, and marks it clean if its seq has not moved. Nothing else writes KV in
this mode, except another relay: two that push one key could leave the older value there for good.
So a relay holds a lease. It renews that before each KV write, and gives it up early only if no
write of its own can still land.
"""

from typing import NamedTuple

from kvd1.engine.engine import Engine
from kvd1.errors import TransientError
from kvd1.protocol import waits as durations
from kvd1.protocol.kv_writes import live_writer
from kvd1.protocol.modes import Mode
from kvd1.protocol.push import push
from kvd1.protocol.waits import Waits
from kvd1.spec.model import Timing
from kvd1.state import answers, journal
from kvd1.state.journal import Dirty
from kvd1.state.lease import Lease
from kvd1.state.ledger import Ledger
from kvd1.stores.base import Statement

_TRIES = 20


class Relayed(NamedTuple):
    pushed: int
    failed: int


class _LeaseLostError(Exception):
    pass


def lease_of(name: str, timing: Timing) -> Lease:
    return Lease(name, Mode.CACHE, durations.lease_seconds(timing))


def prune_sql(name: str, timing: Timing) -> str:
    """A cache is permanent, so its journal must not grow for good."""
    return journal.prune_sql(name, Mode.CACHE, durations.stamp_life_seconds(timing))


def relay_all(engine: Engine, ledger: Ledger, waits: Waits) -> int:
    """Goes on until what is dirty now has been pushed. Gives the number of keys."""
    pushed = 0
    for _ in range(_TRIES):
        relayed = relay_once(engine, ledger, waits)
        if relayed is None:
            waits.for_another_relay()
            continue
        pushed += relayed.pushed
        if not relayed.failed:
            return pushed
    raise TransientError(
        "The relay did not finish: KV keeps refusing, another relay holds the lease, "
        "or the migration has left cache mode."
    )


def relay_once(engine: Engine, ledger: Ledger, waits: Waits) -> Relayed | None:
    """None if another relay has the lease."""
    name, database, token = ledger.name, ledger.database, waits.clock.token()
    lease = lease_of(name, waits.timing)
    acquired = database.rows(lease.acquire_sql(), token)
    if not acquired:
        return None

    def renew() -> None:
        if not database.rows(lease.renew_sql(), token):
            raise _LeaseLostError

    [(tables_changed,)] = acquired
    if tables_changed:
        database.batch(answers.refresh(name, engine.mapping.recomputed))
    writer, written, failed = live_writer(engine, waits, renew), 0, 0
    try:
        for page in journal.waiting_pages(ledger):
            pushed = push(engine, writer, page)
            stuck = journal.mark_pushed(name, list(pushed.refused), Dirty.STUCK)
            database.batch([*journal.mark_pushed(name, pushed.written), *stuck])
            written, failed = written + len(pushed.written), failed + pushed.failed
    except _LeaseLostError:
        return None
    release = Statement(lease.release_sql(), (token,))
    database.batch([Statement(prune_sql(name, waits.timing)), release])
    return Relayed(written, failed)
