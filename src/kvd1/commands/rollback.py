"""`rollback`: undoes the cutover; or, before a cutover, the start."""

from kvd1.commands.conflicts import refuse_conflicts
from kvd1.commands.health import require_sound_tables
from kvd1.commands.identity import checked_state
from kvd1.commands.next_step import Standing, standing
from kvd1.commands.upgrade import upgrade_and_claim
from kvd1.engine.engine import Engine
from kvd1.errors import GateError
from kvd1.protocol.install import FOR_SERVING, uninstall
from kvd1.protocol.ladder import COURSES, Course, mode_of
from kvd1.protocol.modes import Mode
from kvd1.protocol.waits import Waits
from kvd1.protocol.walk import Walk
from kvd1.schema.tables import Tables
from kvd1.spec.model import Spec
from kvd1.state import record
from kvd1.state.current import State
from kvd1.state.ledger import Ledger
from kvd1.state.options import Accept, Accepted, CutoverOptions, RollbackOptions


def rollback(
    spec: Spec, tables: Tables, ledger: Ledger, engine: Engine, waits: Waits, accepted: Accepted
) -> Standing:
    state, course, mapping = checked_state(ledger, engine), COURSES[spec.to], engine.mapping
    mode = mode_of(state, spec.to)
    if state.live is None:
        if mode == course.origin:
            return standing(spec, mapping, ledger, moved=False)
        raise GateError(
            "The migration is finished, and the old store has not been written since.",
            "To move back, reverse `to` in the spec and run `kvd1 start --overwrite --prune`.",
        )
    undoes_start = _undoes_start(state, course, mode)
    if not undoes_start and spec.to != "cache":  # with no gate on the way, any mapping will do
        require_sound_tables(state.live, tables, ledger)
    options = RollbackOptions(accept=accepted, undoes_start=undoes_start)
    run = upgrade_and_claim(spec, tables, ledger, options, state)
    walk, goal = Walk(engine, run, waits, mode), course.origin if undoes_start else course.start
    if spec.to != "cache" and mode in (course.cutover, course.finish):
        refuse_conflicts(spec, tables, engine, waits, walk, accepted)
    if (
        spec.to == "kv"
    ):  # whatever its sweep finds now, saving and repairing that is the safe course
        accepted = (*accepted, Accept.BYPASS)
    walk.to(goal, accepted, retreat=course.cutover)
    if undoes_start:
        # First, so that if this run dies no cutover can go ahead without the triggers.
        run.commit([record.forget_backfill(spec.name)])
        uninstall(run, keep=FOR_SERVING if goal is Mode.D1 else ())
        walk.finish([record.deactivate(spec.name)])
    else:
        walk.finish()
    return standing(spec, mapping, ledger, moved=True)


def _undoes_start(state: State, course: Course, mode: Mode) -> bool:
    """An interrupted run may have reached the start's mode, and must not be taken further back."""
    interrupted = state.unfinished_move
    if isinstance(interrupted, RollbackOptions):
        return interrupted.undoes_start
    return course.is_before_cutover(mode) and not isinstance(interrupted, CutoverOptions)
