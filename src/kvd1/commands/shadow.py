"""`shadow`: has the wrappers repeat a share of their reads on the other store."""

from dataclasses import dataclass

from kvd1.commands.identity import checked_state
from kvd1.commands.next_step import OutOfTurnError, next_step
from kvd1.commands.upgrade import require_upgradable
from kvd1.engine.engine import Engine
from kvd1.errors import GateError, UsageError
from kvd1.protocol.ladder import should_be_equal
from kvd1.protocol.modes import BEHAVIOUR, Mode
from kvd1.schema.tables import Tables
from kvd1.spec.model import Spec
from kvd1.state import history, shadow_reads
from kvd1.state.current import State
from kvd1.state.ledger import Ledger
from kvd1.state.options import ShadowOptions
from kvd1.state.run import still_as_checked


@dataclass(frozen=True)
class Shadowing:
    percent: float
    counts_afresh: bool


def shadow(spec: Spec, tables: Tables, ledger: Ledger, engine: Engine, percent: float) -> Shadowing:
    """Stopping keeps the results. Starting again counts from zero."""
    if not 0 <= percent <= 100:
        raise UsageError(f"{percent:g} is not a percentage.", "Pass --percent from 0 to 100.")
    state = checked_state(ledger, engine)
    earlier = state.record.shadow_percent if state.record else None
    if not (percent or earlier):
        return Shadowing(0, counts_afresh=False)
    if percent:
        _require_two_equal_stores(spec, ledger, engine, state)
    name, options = ledger.name, ShadowOptions(percent=percent)
    if ledger.pending_revisions:
        require_upgradable(spec, tables, ledger, state)
        ledger.upgrade()
    ledger.database.batch(
        [
            *still_as_checked(name, state),
            *([] if earlier else shadow_reads.count_afresh(name, keeps_keys=earlier is not None)),
            shadow_reads.set_percent(name, percent),
            history.add_command(name, options, engine.mapping.fingerprint, ledger.scope.stores.kv),
        ]
    )
    return Shadowing(percent, earlier == 0)


def _require_two_equal_stores(spec: Spec, ledger: Ledger, engine: Engine, state: State) -> None:
    if spec.to == "cache":
        raise GateError(
            "A cache has no mirror mode, so it has no shadow reads.",
            "`kvd1 verify` compares KV with D1.",
        )
    live = state.live
    is_mirrored = live and BEHAVIOUR[Mode(live.mode)].mirror and should_be_equal(live)
    if state.unfinished_move or not is_mirrored:
        raise OutOfTurnError(
            "Shadow reads need both stores to be complete and current: after `kvd1 start` or "
            "`kvd1 cutover` has ended, and before `kvd1 finish`.",
            next_step(spec, engine.mapping, ledger, state),
        )
