"""`sync`: runs the relay from the CLI, in cache mode."""

from dataclasses import dataclass
from typing import NoReturn

from kvd1.commands.health import require_sound_tables
from kvd1.commands.identity import checked_state
from kvd1.commands.problems import Kind, Problem, ProblemError
from kvd1.engine.engine import Engine
from kvd1.errors import GateError, TransientError
from kvd1.protocol.modes import Mode
from kvd1.protocol.relay import relay_all, relay_once
from kvd1.protocol.waits import Waits
from kvd1.protocol.walk import Walk
from kvd1.schema.tables import Tables
from kvd1.state import journal
from kvd1.state.ledger import Ledger
from kvd1.state.options import RollbackOptions
from kvd1.state.run import claim
from kvd1.words import counted


@dataclass(frozen=True)
class Synced:
    pushed: int
    stuck: list[str]  # the keys that KV cannot take, as they may be shown


def sync(tables: Tables, ledger: Ledger, engine: Engine, waits: Waits) -> Synced:
    """Pushes what is dirty now."""
    _require_a_sound_cache(tables, ledger, engine, waits)
    pushed = relay_all(engine, ledger, waits)
    return Synced(pushed, list(map(engine.mapping.show_key, journal.stuck_keys(ledger))))


def follow(
    tables: Tables, ledger: Ledger, engine: Engine, waits: Waits, interval: float
) -> NoReturn:
    """Relays until it is interrupted, or until the migration leaves cache mode."""
    while True:
        try:
            _require_a_sound_cache(tables, ledger, engine, waits)
            relayed = relay_once(engine, ledger, waits)
            if relayed and relayed.pushed:
                ledger.observer.note(f"Pushed {counted(relayed.pushed, 'key')}.")
        except TransientError as error:
            ledger.observer.note(f"{error.message} Carrying on.")
        waits.clock.sleep(interval)
        tables.read_again()


def _require_a_sound_cache(tables: Tables, ledger: Ledger, engine: Engine, waits: Waits) -> None:
    """Lost triggers, or conflicts, leave keys stale for good. So reads are moved back to D1."""
    state = checked_state(ledger, engine)
    if state.live is None or state.live.mode != Mode.CACHE:
        raise GateError(
            "Only cache mode has a relay, and this migration is not in it.",
            'With to = "cache", run `kvd1 start` and `kvd1 cutover`. '
            "For a one-off, use `kvd1 copy`.",
        )
    if state.live.fingerprint != engine.mapping.fingerprint:
        raise GateError(
            "The spec's mapping is not the one that the cache was filled with.",
            "Restore the spec; or run `kvd1 rollback`, then `start` and `cutover` "
            "with the new one.",
        )
    try:
        require_sound_tables(state.live, tables, ledger)
        if state.live.conflicts and not state.unfinished_move:  # which may be resolving them
            raise ProblemError(Problem(Kind.CONFLICTS, counted(state.live.conflicts, "key")))
    except ProblemError:
        ledger.observer.note("The cache cannot be trusted; returning to mode d1.")
        options = RollbackOptions(accept=(), undoes_start=False)
        walk = Walk(
            engine, claim(ledger, options, state.live.fingerprint, state), waits, Mode.CACHE
        )
        walk.to(Mode.D1)
        walk.finish(refused="the cache could not be trusted")
        raise
