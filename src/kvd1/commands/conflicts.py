"""A conflict is a difference between the stores that the journal does not explain.

It means a writer that bypasses the wrapper, a failed mirror write, a broken timing assumption or
SQL that the triggers missed. Either store may then hold the only copy of a value.
"""

from kvd1.commands.problems import Kind, Problem, ProblemError
from kvd1.commands.verify import verify
from kvd1.direction import Store
from kvd1.engine.engine import Engine
from kvd1.protocol.install import lacking_objects
from kvd1.protocol.ladder import should_be_equal
from kvd1.protocol.modes import Mode
from kvd1.protocol.waits import Waits
from kvd1.protocol.walk import Walk
from kvd1.schema.tables import Tables
from kvd1.spec.model import Spec
from kvd1.state.ledger import Ledger
from kvd1.state.options import Accept, Accepted
from kvd1.state.record import ModeRecord
from kvd1.state.run import Run, forget_verify
from kvd1.words import counted


def count_conflicts(spec: Spec, tables: Tables, run: Run, engine: Engine, waits: Waits) -> int:
    """By a new verify. An old one would not look again at the keys that it had passed."""
    run.commit([forget_verify(run.name)])
    return verify(spec, tables, run.ledger, engine, waits, allow_empty=True).conflicts


def may_hold_only_copies(live: ModeRecord, tables: Tables, ledger: Ledger) -> bool:
    """Whether the other store may have values of its own, which a backfill would overwrite."""
    if not should_be_equal(live) or live.fingerprint != tables.mapping.fingerprint:
        return False  # the stores differ anyway, so a comparison could not tell
    if Mode(live.mode).store_of_record is Store.KV:  # only SQL that no trigger refused
        return live.unguarded or bool(lacking_objects(live, tables, ledger))
    return live.mode != Mode.CACHE or live.conflicts > 0


def refuse_conflicts(
    spec: Spec, tables: Tables, engine: Engine, waits: Waits, walk: Walk, accepted: Accepted
) -> None:
    """For a walk that is about to overwrite one store with the other, or to abandon one.

    It comes after the claim, so that if it is interrupted, `resume` carries on the whole command.
    """
    # In mode kv the journal explains nothing, and D1 has been abandoned already.
    if Accept.BYPASS in accepted or walk.mode is Mode.KV:
        return
    walk.to(walk.mode)
    if conflicts := count_conflicts(spec, tables, walk.run, engine, waits):
        walk.finish(refused="the stores conflict")
        raise ProblemError(Problem(Kind.CONFLICTS, counted(conflicts, "key")))
