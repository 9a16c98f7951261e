"""The commands that `resume` can carry on, and the choice of the wave that a command is for."""

from collections.abc import Sequence
from dataclasses import replace

from kvd1.commands import (
    cleanup,
    copy,
    cutover,
    finish,
    rejects,
    remap,
    repair,
    resume,
    rollback,
    start,
    verify,
)
from kvd1.commands.health import health
from kvd1.commands.identity import checked_state, read_records, require_same_mapping
from kvd1.commands.problems import Kind
from kvd1.commands.remap_checks import as_recorded
from kvd1.parts import Parts, for_spec
from kvd1.protocol.ladder import is_over
from kvd1.reports import moves, passes
from kvd1.reports import remap as remap_report
from kvd1.reports import repair as repair_report
from kvd1.reports.hints import will_throw
from kvd1.reports.results import Report, Result
from kvd1.state.current import read_state
from kvd1.state.options import (
    Accepted,
    CleanupOptions,
    CopyOptions,
    CutoverOptions,
    FinishOptions,
    RemapOptions,
    RepairOptions,
    RetryOptions,
    RollbackOptions,
    StartOptions,
    VerifyOptions,
)


def current_wave(waves: Sequence[Parts]) -> Parts:
    """The first that has not come to its end."""
    for wave in waves[:-1]:
        state = read_state(wave.ledger)
        if state.unfinished_move or not is_over(state.record, wave.spec.to):
            return wave
    return waves[-1]


def last_live_wave(waves: Sequence[Parts]) -> Parts:
    live = (wave for wave in reversed(waves) if len(waves) > 1 and read_state(wave.ledger).live)
    return next(live, None) or current_wave(waves)


def check_earlier_waves(waves: Sequence[Parts], current: Parts) -> None:
    """A new wave has no record by which to tell that these are the right stores."""
    for wave in waves[: waves.index(current)]:
        if found := checked_state(wave.ledger, wave.engine, allowed=[Kind.SHORTER_TIMING]).record:
            require_same_mapping(wave.tables.mapping, found)


def run_resume(parts: Parts) -> Result:
    match found := resume.interrupted(parts.spec, parts.ledger, parts.engine):
        case resume.NothingInterrupted():
            return moves.nothing_interrupted(found)
        case CopyOptions():
            return run_copy(found, parts)
        case RetryOptions():
            return run_retry(parts)
        case VerifyOptions():
            return run_verify(found.allow_empty, parts)
        case StartOptions():
            return run_start(found, parts)
        case CutoverOptions():
            return run_cutover(found.accept, parts)
        case RollbackOptions():
            return run_rollback(found.accept, parts)
        case FinishOptions():
            return run_finish(found.accept or (), parts)
        case RepairOptions():  # its export may have been written already
            return run_repair(RepairOptions(keep=found.keep), parts)
        case RemapOptions():
            return run_remap(found.unchecked, parts)
        case CleanupOptions():
            return run_cleanup(CleanupOptions(), parts)
    raise NotImplementedError(found.command)


def run_copy(options: CopyOptions, parts: Parts) -> Report:
    return passes.copied(copy.copy(parts.spec, parts.tables, parts.ledger, parts.engine, options))


def run_rejects(parts: Parts) -> Report:
    return passes.rejects(rejects.rejects(parts.spec, parts.tables.mapping, parts.ledger))


def run_retry(parts: Parts) -> Report:
    if rejects.refit_misfits(parts.spec, *parts.for_a_move):
        return run_rejects(parts)
    return passes.copied(copy.retry_rejects(parts.spec, parts.tables, parts.ledger, parts.engine))


def run_verify(allow_empty: bool, parts: Parts) -> Report:
    found = verify.verify(parts.spec, *parts.for_a_move, allow_empty, suspects_rows=True)
    return passes.verified(found)


def run_start(options: StartOptions, parts: Parts) -> Report:
    return passes.started(start.start(parts.spec, *parts.for_a_move, options))


def run_cutover(accepted: Accepted, parts: Parts) -> Result:
    result = moves.cut_over(cutover.cutover(parts.spec, *parts.for_a_move, accepted))
    result.notes += map(will_throw, cutover.families_that_will_throw(parts.spec, parts.ledger))
    return result


def run_rollback(accepted: Accepted, parts: Parts) -> Result:
    return moves.rolled_back(rollback.rollback(parts.spec, *parts.for_a_move, accepted))


def run_finish(accepted: Accepted, parts: Parts) -> Result:
    return moves.finished(parts.spec, finish.finish(parts.spec, *parts.for_a_move, accepted))


def run_repair(options: RepairOptions, parts: Parts) -> Result:
    """An edit that is still to be adopted must not stand in the way."""
    recorded = _as_recorded(parts)
    found = repair.repair(recorded.spec, *recorded.for_a_move, options)
    if recorded is not parts:
        again = for_spec(parts, parts.spec)
        found = replace(found, health=health(again.tables, again.ledger, again.engine))
    return repair_report.repaired(found, parts.labels)


def _as_recorded(parts: Parts) -> Parts:
    state, copy = read_records(parts.ledger, parts.engine)
    found = state.record
    if found is None or found.fingerprint == parts.tables.mapping.fingerprint:
        return parts
    if copy and copy.epoch > found.epoch and copy.mapping != found.fingerprint:
        return parts  # D1 was restored to before a remap
    earlier = as_recorded(parts.spec, parts.tables, parts.ledger, parts.engine, found)
    if earlier is None:
        return parts
    return for_spec(parts, parts.spec.model_copy(update={"families": earlier.spec.families}))


def run_remap(unchecked: bool, parts: Parts) -> Report:
    return remap_report.remapped(remap.remap(parts.spec, *parts.for_a_move, unchecked))


def run_cleanup(options: CleanupOptions, parts: Parts) -> Result:
    found = cleanup.cleanup(parts.spec, parts.tables, parts.ledger, parts.engine, options)
    return moves.cleaned_up(found)
