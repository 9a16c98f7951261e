"""Claims a run for a command, and first upgrades whatever an earlier release stored.

An upgrade stops that release's wrappers. So nothing is changed until they have been replaced.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import TypeVar

from kvd1.converge.edits import recorded_spec, storing_the_plan
from kvd1.converge.wave import Wave
from kvd1.errors import GateError, Kvd1Error
from kvd1.protocol.install import install, lacking_objects
from kvd1.protocol.ladder import uses_the_tables
from kvd1.protocol.waits import lingering_seconds, settle_seconds
from kvd1.render.results import Result
from kvd1.state import check_ins, history, record
from kvd1.state.check_ins import CheckIn
from kvd1.state.options import Lane, Options
from kvd1.state.run import Run, TakenOverError, claim
from kvd1.state.scope import first_wave
from kvd1.stores.base import Statement

DEPLOY = "Run `kvd1 worker`, deploy it in every Worker that uses the namespace, and send a request."
_OR_EJECT = "If no Worker uses a wrapper any more, run `kvd1 eject`."
_R = TypeVar("_R", bound=Result)


def claim_run(wave: Wave, options: Options, writes: Sequence[Statement] = ()) -> Run:
    """Takes the command's lane in this wave, and commits `writes` with that.

    A move fails here if the record is no longer as it was observed.
    """
    is_a_move = options.lane is Lane.MOVE
    needs_upgrade = wave.state.record and wave.record.needs_upgrade
    if is_a_move or needs_upgrade or wave.ledger.control.pending:
        require_upgradable(wave)
    checked = wave.state if is_a_move else None
    run = claim(wave.ledger, options, wave.mapping.fingerprint, checked, writes)
    if needs_upgrade:
        _upgrade_the_record(wave, run)
    return run


def in_turn(
    waves: Sequence[Wave], take: Callable[[Wave], Run], act: Callable[[Wave, Run], _R]
) -> list[_R]:
    """Claims every wave's run by `take`, and then acts on each.

    So if the process dies between two waves, `resume` finds the rest unfinished. If a wave refuses,
    the error says what was done before it.
    """
    for wave in waves[1:]:  # the first checks for itself, before anything has changed
        require_upgradable(wave)
    runs = [take(wave) for wave in waves]
    results: list[_R] = []
    try:
        for wave, run in zip(waves, runs, strict=True):
            results.append(act(wave, run))
    except Kvd1Error as error:
        for wave, result in zip(waves, results, strict=False):
            error.message += f" Before that, for {wave.in_words}: {result.summary}"
        if isinstance(error, GateError) and not isinstance(error, TakenOverError):
            _give_up(list(zip(waves, runs, strict=True))[len(results) + 1 :])
        raise
    return results


def _give_up(unreached: list[tuple[Wave, Run]]) -> None:
    """Ends the runs that have done nothing. A repair's claim may already have restored a record."""
    for wave, run in unreached:
        if not wave.state.unfinished_command and run.command != "repair":
            run.finish(refused="an earlier wave refused")


def require_upgradable(wave: Wave) -> None:
    """Refuses if a change could stop a deployed wrapper."""
    require_current_wrappers(wave, check_ins.read_all(wave.ledger))


def require_current_wrappers(wave: Wave, wrappers: list[CheckIn], begins: bool = False) -> None:
    """Refuses if a change could stop one of these wrappers. A `start` `begins` to use D1."""
    seen: dict[str, list[CheckIn]] = defaultdict(list)
    for check_in in wrappers:
        seen[first_wave(check_in.migration)].append(check_in)
    own, found, settle = first_wave(wave.name), wave.state.record, settle_seconds(wave.spec.timing)
    # The control tables are shared, so their upgrade reaches every migration's wrappers.
    for name in {own, *seen} if wave.ledger.control.pending else {own}:
        if check_ins.an_old_one_is_running(seen[name], settle):
            raise GateError(
                f'A wrapper from an earlier kvd1 is still serving "{name}", and this command '
                "would stop it. Nothing was changed.",
                f"{DEPLOY} After {settle:g} s, repeat this command. {_OR_EJECT}",
            )
    is_in_use = found is not None and uses_the_tables(found)
    if (found and not found.needs_upgrade) or not (begins or is_in_use):
        return
    # An old wrapper does not always check in. No Worker can bind a file.
    if not (wave.spec.d1.file or any(check_in.is_current for check_in in seen[own])):
        raise GateError(
            "No wrapper from this version of kvd1 has served a request yet, so nothing was "
            "changed.",
            f"{DEPLOY} Then repeat this command." + (f" {_OR_EJECT}" if is_in_use else ""),
        )
    if found and is_in_use and recorded_spec(wave, found) is None:
        raise GateError(
            "An earlier kvd1 began this migration, and the spec has been edited since.",
            "Restore the spec and run `kvd1 repair`. Then make the edit again.",
        )


def outlast_slower_wrappers(wave: Wave, wrappers: Sequence[CheckIn]) -> None:
    """Waits until no isolate can still be going by timings longer than the record's.

    One that last read the record before `start` has only the timings that were built into it.
    """
    longest = max((one.lingers for one in wrappers if one.migration == wave.name), default=0)
    if longest > lingering_seconds(wave.spec.timing):
        wave.waits.for_slower_wrappers(longest - record.read(wave.ledger).active_for)


def _upgrade_the_record(wave: Wave, run: Run) -> None:
    """Gives an earlier release's record this release's triggers, and then its plan."""
    found = record.read(run.ledger)
    spec = recorded_spec(wave, found)
    if spec is None or not found.needs_upgrade:
        return
    recorded = wave.with_spec(spec)
    # Tables that have lost columns or triggers are left for `repair`, which must see that.
    is_complete = uses_the_tables(found) and recorded.tables.are_complete()
    if is_complete and not lacking_objects(found, recorded.tables, run.ledger):
        install(run, recorded.tables.layout())
    run.commit([*storing_the_plan(recorded), history.add(run.name, "upgraded")])
