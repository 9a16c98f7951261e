"""`rollback`: undoes the cutover; or, before a cutover, the start."""

from pydantic import Field

from kvd1.converge.claims import claim_run
from kvd1.converge.conflicts import verify_or_refuse
from kvd1.converge.gap import IDENTITY, Premise
from kvd1.converge.gaps import require
from kvd1.converge.wave import Wave
from kvd1.converge.wave_results import after_a_move
from kvd1.converge.waves import current
from kvd1.errors import GateError
from kvd1.protocol.install import FOR_SERVING, uninstall
from kvd1.protocol.modes import Mode
from kvd1.protocol.walk import Walk
from kvd1.render.results import Result
from kvd1.session import Session
from kvd1.state import record, trust
from kvd1.state.current import RunRecord
from kvd1.state.options import Accept, Accepted, Options


class RollbackOptions(Options):
    command = "rollback"
    accept: Accepted
    undoes_start: bool = Field(validation_alias="leaves", serialization_alias="leaves")


def rollback(session: Session, accepted: Accepted) -> Result:
    waves = session.waves()
    require(waves, IDENTITY)
    wave = _last_moved(waves)
    course, to = wave.course, wave.spec.to
    if wave.state.live is None:
        if wave.mode is course.origin:
            return after_a_move("rollback", "Nothing to roll back", waves, wave.name)
        raise GateError(
            "The migration is finished, and the old store has not been written since.",
            "To move back, reverse `to` in the spec and run `kvd1 start --overwrite --prune`.",
        )
    undoes_start = _undoes_start(wave)
    if not undoes_start and to != "cache":  # with no gate on the way, any mapping will do
        require([wave], [Premise.MAPPING, Premise.TABLES])

    run = claim_run(wave, RollbackOptions(accept=accepted, undoes_start=undoes_start))
    walk = Walk(wave.engine, run, wave.waits, wave.mode)
    if to != "cache" and wave.mode in (course.cutover, course.finish):
        verify_or_refuse(wave, walk, accepted)
    if to == "kv":  # whatever its sweep finds now, saving and repairing that is the safe course
        accepted = (*accepted, Accept.BYPASS)
    walk.to(course.origin if undoes_start else course.start, accepted, retreat=course.cutover)
    if undoes_start:
        # First, so that if this run dies no cutover can go ahead without the triggers.
        run.commit(trust.before_the_stores_part(wave.name))
        uninstall(run, keep=FOR_SERVING if walk.mode is Mode.D1 else ())
    walk.end([record.deactivate(wave.name)] if undoes_start else [])
    result = after_a_move("rollback", "Rolled back", session.waves(), wave.name)
    if to == "d1" and not undoes_start:
        result.notes.append(
            "If you use a module from `kvd1 code`, each of its puts and deletes now throws. Use "
            "the wrapper for those until the next cutover."
        )
    return result


def resume(session: Session, run: RunRecord) -> Result:
    return rollback(session, run.options_as(RollbackOptions).accept)


def _last_moved(waves: list[Wave]) -> Wave:
    """Picks the wave whose rollback has not finished; or else the last that is live."""
    interrupted = (wave for wave in waves if wave.state.unfinished_command == "rollback")
    live = (wave for wave in reversed(waves) if wave.state.live)
    return next(interrupted, None) or next(live, None) or current(waves)


def _undoes_start(wave: Wave) -> bool:
    """Whether this rollback goes back to the origin, rather than to the start's mode.

    An interrupted run may have reached the start's mode, and must not be taken further back.
    """
    move, interrupted = wave.state.move, wave.state.unfinished_command
    if move and interrupted == "rollback":
        return move.options_as(RollbackOptions).undoes_start
    return wave.course.is_before_cutover(wave.mode) and interrupted != "cutover"
