"""`sync`: runs the relay from the CLI, in cache mode."""

from dataclasses import dataclass
from typing import NoReturn

from kvd1.commands.identity import checked_state
from kvd1.engine.engine import Engine
from kvd1.errors import GateError, TransientError
from kvd1.protocol.modes import Mode
from kvd1.protocol.relay import relay_once
from kvd1.protocol.waits import Waits
from kvd1.state import journal
from kvd1.state.ledger import Ledger
from kvd1.words import counted

_TRIES = 20


@dataclass(frozen=True)
class Synced:
    pushed: int
    stuck: list[str]  # the keys that KV cannot take, as they may be shown


def sync(ledger: Ledger, engine: Engine, waits: Waits) -> Synced:
    """Pushes what is dirty now."""
    pushed = 0
    for _ in range(_TRIES):
        _require_cache_mode(ledger, engine)
        relayed = relay_once(engine, ledger, waits)
        if relayed is None:
            waits.for_another_relay()
            continue
        pushed += relayed.pushed
        if not relayed.failed:
            return Synced(pushed, list(map(engine.mapping.show_key, journal.stuck_keys(ledger))))
    raise TransientError(
        "The relay did not finish: KV keeps refusing, or another relay holds the lease."
    )


def follow(ledger: Ledger, engine: Engine, waits: Waits, interval: float) -> NoReturn:
    """Relays until it is interrupted, or until the migration leaves cache mode."""
    while True:
        try:
            _require_cache_mode(ledger, engine)
            relayed = relay_once(engine, ledger, waits)
            if relayed and relayed.pushed:
                ledger.observer.note(f"Pushed {counted(relayed.pushed, 'key')}.")
        except TransientError as error:
            ledger.observer.note(f"{error.message} Carrying on.")
        waits.clock.sleep(interval)


def _require_cache_mode(ledger: Ledger, engine: Engine) -> None:
    record, mapping = checked_state(ledger, engine).live, engine.mapping
    if record is None or record.mode != Mode.CACHE:
        raise GateError(
            "Only cache mode has a relay, and this migration is not in it.",
            'With to = "cache", run `kvd1 start` and `kvd1 cutover`. '
            "For a one-off, use `kvd1 copy`.",
        )
    if record.fingerprint != mapping.fingerprint:
        raise GateError(
            "The spec's mapping is not the one that the cache was filled with.",
            "Restore the spec; or run `kvd1 rollback`, then `start` and `cutover` "
            "with the new one.",
        )
