"""`sync`: runs the relay from the CLI, in cache mode."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NoReturn

from kvd1.commands.health import require_sound_tables
from kvd1.commands.identity import checked_state, require_same_mapping
from kvd1.commands.problems import Kind, Problem, ProblemError
from kvd1.commands.upgrade import upgrade_and_claim
from kvd1.engine.engine import Engine
from kvd1.errors import GateError, TransientError
from kvd1.protocol.modes import Mode
from kvd1.protocol.relay import relay_all, relay_once
from kvd1.protocol.waits import Waits
from kvd1.protocol.walk import Walk
from kvd1.schema.tables import Tables
from kvd1.spec.model import Spec
from kvd1.state import cache_health, journal
from kvd1.state.journal import DirtyKey
from kvd1.state.ledger import Ledger
from kvd1.state.options import RollbackOptions
from kvd1.words import counted

BROKEN_QUERY = "A row makes a query or a view fail, so the keys that are computed are out of date."


@dataclass(frozen=True)
class Synced:
    pushed: int
    stuck: list[str]  # the keys that KV cannot take, as they may be shown
    broken_query: bool


Waves = Sequence[tuple[Spec, Tables, Ledger, Engine, Waits]]


def sync(waves: Waves) -> Synced:
    """Pushes what is dirty now."""
    pushed, stuck, broken_query = 0, [], False
    for spec, tables, ledger, engine, waits in waves:
        _require_a_sound_cache(spec, tables, ledger, engine, waits)
        relayed = relay_all(engine, ledger, waits)
        pushed, broken_query = pushed + relayed.pushed, broken_query or relayed.broken_query
        stuck += [engine.mapping.show_key(key) for key in journal.stuck_keys(ledger)]
    return Synced(pushed, stuck, broken_query)


def follow(waves: Waves, interval: float) -> NoReturn:
    """Relays until it is interrupted, or until the migration leaves cache mode."""
    too_soon: dict[str, set[DirtyKey]] = defaultdict(set)
    checked: dict[str, str | None] = {}  # each wave's mark when it last passed the check
    while True:
        for spec, tables, ledger, engine, waits in waves:
            try:
                mark = cache_health.idle_mark(ledger, bool(engine.mapping.recomputed))
                if mark and mark == checked.get(ledger.name):
                    continue
                tables.read_again()
                _require_a_sound_cache(spec, tables, ledger, engine, waits)
                checked[ledger.name] = mark
                relayed = relay_once(engine, ledger, waits, too_soon[ledger.name])
                if relayed and relayed.broken_query:
                    ledger.observer.note(BROKEN_QUERY)
                if relayed and relayed.pushed:
                    ledger.observer.note(f"Pushed {counted(relayed.pushed, 'key')}.")
            except TransientError as error:
                ledger.observer.note(f"{error.message} Carrying on.")
        waits.clock.sleep(interval)


def _require_a_sound_cache(
    spec: Spec, tables: Tables, ledger: Ledger, engine: Engine, waits: Waits
) -> None:
    """Lost triggers, or conflicts, leave keys stale for good. So reads are moved back to D1."""
    state = checked_state(ledger, engine)
    if state.live is None or state.live.mode != Mode.CACHE:
        raise GateError(
            "Only cache mode has a relay, and this migration is not in it.",
            'With to = "cache", run `kvd1 start` and `kvd1 cutover`. '
            "For a one-off, use `kvd1 copy`.",
        )
    require_same_mapping(engine.mapping, state.live)
    try:
        require_sound_tables(state.live, tables, ledger)
        if state.live.conflicts and not state.unfinished_move:  # which may be resolving them
            raise ProblemError(Problem(Kind.CONFLICTS, counted(state.live.conflicts, "key")))
    except ProblemError:
        ledger.observer.note("The cache cannot be trusted; returning to mode d1.")
        options = RollbackOptions(accept=(), undoes_start=False)
        run = upgrade_and_claim(spec, tables, ledger, options, state)
        walk = Walk(engine, run, waits, Mode.CACHE)
        walk.to(Mode.D1)
        walk.finish(refused="the cache could not be trusted")
        raise
