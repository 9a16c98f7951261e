"""`cutover`: lets the new store serve, and keeps the old one current. Then its dry run."""

from typing import TypeVar

from kvd1.commands.rejects import recorded_rejects
from kvd1.converge.claims import claim_run, outlast_slower_wrappers, require_upgradable
from kvd1.converge.conflicts import verify_or_refuse
from kvd1.converge.gap import IDENTITY, Gap, Premise
from kvd1.converge.gaps import add_problems, problems, require
from kvd1.converge.next_step import next_step
from kvd1.converge.readiness import cutover_checks, unmet
from kvd1.converge.shadow_results import ShadowResults, add_shadow_results, shadow_results
from kvd1.converge.wave import Wave
from kvd1.converge.wave_results import after_a_move, with_those_waiting
from kvd1.converge.waves import current
from kvd1.engine.summary import summarize_findings
from kvd1.errors import GateError
from kvd1.outcomes import Outcome
from kvd1.protocol.ladder import Gate, Step, steps
from kvd1.protocol.modes import Mode
from kvd1.protocol.refit import refit
from kvd1.protocol.relay import relay_once
from kvd1.protocol.waits import settle_seconds, strict_seconds
from kvd1.protocol.walk import Walk
from kvd1.render.results import EXAMPLE_KEYS, Block, Checklist, Report, Result
from kvd1.render.text import counts_grid, duration, when
from kvd1.session import Session
from kvd1.state import check_ins, findings, misfits, trust
from kvd1.state.current import RunRecord
from kvd1.state.options import Accept, Accepted, Lane, Options, parse_accepted
from kvd1.words import counted

_GATES = {
    Gate.SWEEP: "compare every key, and copy to D1 what differs",
    Gate.DRAIN: "compare every key, and push to KV what differs",
    Gate.FILL: "compare every key, and push to KV what differs",
}
_WAYS_BACK = {
    "d1": "`kvd1 rollback` moves the reads back to KV, with every write made since, and no "
    "deploy. It works until `kvd1 finish`.",
    "kv": "`kvd1 rollback` moves the reads back to D1, with every write made since, and no "
    "deploy. It works until `kvd1 finish`.",
    "cache": "`kvd1 rollback` moves the reads back to D1 at any time, with no deploy.",
}
_SHOWN_CAUSES = 5
_R = TypeVar("_R", bound=Result)


class CutoverOptions(Options):
    command = "cutover"
    accept: Accepted


def cutover(session: Session, accepted: Accepted) -> Result:
    waves = session.waves()
    wave = current(waves)
    require(waves, IDENTITY)
    if _is_cut_over(wave):
        return _with_misfit_warnings(
            after_a_move("cutover", "Already cut over", waves, wave.name), wave
        )

    _require_readiness(wave, accepted)
    if _turns_a_rollback_round(wave):
        # The sweep saves whatever it repairs. A refusal would retreat to kv-mirror, and so
        # complete the rollback that the user is undoing.
        accepted = parse_accepted([*accepted, Accept.BYPASS])

    run, course = claim_run(wave, CutoverOptions(accept=accepted)), wave.course
    outlast_slower_wrappers(wave, check_ins.read(wave.ledger))  # `start` may not have seen them all
    walk = Walk(wave.engine, run, wave.waits, wave.mode)
    if wave.spec.to == "kv" and course.is_before_cutover(wave.mode):
        verify_or_refuse(wave, walk, accepted)  # the drain will overwrite what KV holds
    walk.to(course.cutover, accepted, retreat=course.start)
    if course.cutover is Mode.D1_MIRROR:
        refit(wave.engine, run)  # SQL is about to be used, and cannot see misfits
    walk.end()
    if course.cutover is Mode.CACHE:  # for what was written while the mode settled
        relay_once(wave.engine, wave.ledger, wave.waits)
    return _with_misfit_warnings(
        after_a_move("cutover", "Cut over", session.waves(), wave.name), wave
    )


def resume(session: Session, run: RunRecord) -> Result:
    return cutover(session, run.options_as(CutoverOptions).accept)


def _is_cut_over(wave: Wave) -> bool:
    """Whether the cutover's mode has settled, or the wave has gone on to its finish."""
    if wave.state.record is None:
        return False
    is_there = wave.mode is wave.course.cutover
    return wave.record.settled if is_there else wave.mode is wave.course.finish


def _require_readiness(wave: Wave, accepted: Accepted) -> None:
    """Raises the first reason not to cut over. The dry run asks this too."""
    require([wave], [Premise.MAPPING])
    require_upgradable(wave)
    is_before_cutover = wave.course.is_before_cutover(wave.mode)
    if is_before_cutover and (failed := unmet(cutover_checks(wave, accepted))):
        said = "\n".join(["Cutover refused.", *failed])
        raise GateError(said, "`kvd1 cutover --dry-run` lists every check.")
    require([wave], [Premise.TABLES])  # last, since an unfinished start may still be making them


def _turns_a_rollback_round(wave: Wave) -> bool:
    """Whether a move to D1 is between its two mirror modes, and no cutover took it there."""
    is_between = wave.spec.to == "d1" and not wave.course.is_before_cutover(wave.mode)
    return is_between and wave.state.unfinished_command != "cutover"


def _with_misfit_warnings(result: _R, wave: Wave) -> _R:
    """Names each family that has had misfits, and whose next such put will throw."""
    had_misfits = misfits.families_that_had_any(wave.ledger) if wave.spec.to == "d1" else ()
    result.notes += [
        f"families.{name} has had values that do not fit its tables. After the cutover, such "
        "a put throws. If your code may still put one, change the mapping so that it fits, or add "
        'misfits = "keep", which rules out `kvd1 code`. Then run `kvd1 remap`.'
        for name in wave.families
        if name in had_misfits and wave.spec.families[name].misfits == "throw"
    ]
    return result


# --dry-run


def dry_run(session: Session, accepted: Accepted) -> Checklist:
    """Gives all that someone needs to know to give the go-ahead. It only looks."""
    waves = session.waves()
    wave = current(waves)
    require(waves, IDENTITY)
    if wave.state.live:
        require([wave], [Premise.MAPPING])
    found, shadow = problems(waves), shadow_results(wave) if wave.state.live else None
    unaccepted = [gap for gap in found if gap.accepted_by not in accepted]
    if _is_cut_over(wave):
        result = Checklist(
            "cutover", "Already cut over.", next_step(waves), failed=bool(unaccepted)
        )
        add_problems(result, found)
        add_shadow_results(result, shadow)
        return with_those_waiting(result, waves, [wave])

    ahead = steps(wave.mode, wave.course.cutover) if wave.mode is not wave.course.finish else []
    result = Checklist(
        "cutover", checks=cutover_checks(wave, accepted), steps=_in_words(wave, ahead)
    )
    add_problems(result, found)
    is_verified = trust.verify_that_counts(wave.state, wave.mapping.fingerprint) is not None
    _add_the_verify(result, wave.state.verify if is_verified else None)
    add_shadow_results(result, shadow)
    if not shadow and wave.spec.to != "cache":
        unused = "None. `kvd1 shadow --percent 1` compares the stores under your own traffic."
        result.blocks.append(Block("Shadow reads", [unused]))
    _add_the_rejects(result, wave)
    _add_the_index_keys(result, wave, is_verified)
    _add_the_wrappers(result, wave)
    _add_the_outlook(result, wave, ahead)
    _add_the_verdict(result, wave, accepted, unaccepted, shadow)
    return with_those_waiting(_with_misfit_warnings(result, wave), waves, [wave])


def _in_words(wave: Wave, ahead: list[Step]) -> list[str]:
    lines = []
    for gate, mode in ahead:
        if gate:
            lines.append(f"{gate}: {_GATES[gate]}")
        lines.append(f"mode {mode.label}, then settle for {settle_seconds(wave.spec.timing):g} s")
    return lines


def _add_the_verify(result: Checklist, run: RunRecord | None) -> None:
    result.details["verify"] = run and run.details
    if not (run and run.checkpoint):
        result.blocks.append(
            Block("The last verify", ["None has finished since `start` copied the data."])
        )
        return
    said = f"It ended {when(run.updated_at)}, after {counted(run.counts.total(), 'entry')}."
    grid = counts_grid(Report("verify", families=run.checkpoint.counts)) if run.counts else None
    result.blocks.append(Block("The last verify", [said], grid))


def _add_the_rejects(result: Checklist, wave: Wave) -> None:
    report = recorded_rejects(wave)
    result.details["rejects"] = report.to_json()["rejects"]
    groups = report.reject_groups[:_SHOWN_CAUSES]
    lines = [f"{group.line}, such as {group.keys[0]}" for group in groups]
    lines.append("`kvd1 rejects` lists them all." if lines else "None.")
    result.blocks.append(Block("Misfits" if wave.spec.to == "d1" else "Rejected", lines))


def _add_the_index_keys(result: Checklist, wave: Wave, is_verified: bool) -> None:
    """Shows the application's own index keys for which the queries give something else."""
    has_any = is_verified and wave.spec.to == "d1"
    stale = list(findings.read(wave.ledger, Lane.VERIFY, [Outcome.STALE])) if has_any else []
    shown = summarize_findings(wave.mapping, stale[:EXAMPLE_KEYS]).findings
    result.details |= {"stale": len(stale), "stale_keys": [finding.key for finding in shown]}
    if has_any:
        lines = [f"{finding.key}: {finding.reason}" for finding in shown]
        result.blocks.append(Block("Index keys that would change", lines or ["None."]))


def _add_the_wrappers(result: Checklist, wave: Wave) -> None:
    wrappers = check_ins.read(wave.ledger)
    result.details["wrappers"] = [
        {"first_release": not seen.is_current, "seconds_ago": round(seen.age)} for seen in wrappers
    ]
    lines = [
        f"{'An up-to-date one' if seen.is_current else 'One from an earlier kvd1'} checked in "
        f"{duration(seen.age)} ago."
        for seen in wrappers
    ]
    unseen = "A Worker that has no wrapper, or has had no request, cannot be seen here."
    result.blocks.append(Block("Wrappers", [*(lines or ["None has checked in."]), unseen]))


def _add_the_outlook(result: Checklist, wave: Wave, ahead: list[Step]) -> None:
    needed, way_back = "A write will need only one store throughout.", _WAYS_BACK[wave.spec.to]
    if seconds := strict_seconds(wave.spec.timing, ahead):
        needed = (
            f"For about {duration(seconds)}, and one comparison of every key, "
            "a write will fail unless both stores are up."
        )
    result.details |= {"both_stores_seconds": seconds, "way_back": way_back}
    result.blocks.append(Block("While both stores are needed", [needed]))
    result.blocks.append(Block("The way back", [way_back]))


def _add_the_verdict(
    result: Checklist,
    wave: Wave,
    accepted: Accepted,
    unaccepted: list[Gap],
    shadow: ShadowResults | None,
) -> None:
    undecided = sum(reads.undecided for reads in shadow.families.values()) if shadow else 0
    result.summary = "Ready for cutover."
    result.next = f"`kvd1 cutover{''.join(f' --accept {what}' for what in accepted)}`"
    if failed := [check for check in result.checks if not check.passed]:
        result.summary, result.next = "Cutover would refuse.", failed[0].remedy
    elif refusal := _refusal(wave, accepted):
        result.summary, result.next = f"Cutover would refuse. {refusal.message}", refusal.hint
        result.failed = True
    elif unaccepted:
        result.summary = f"Not ready: the health check found {counted(len(unaccepted), 'problem')}."
        result.next, result.failed = unaccepted[0].remedy, True
    elif undecided:
        reads = counted(undecided, "shadow read")
        result.summary, result.failed = f"Not yet: {reads} differed a moment ago.", True
        result.next = "A write may yet explain that. Repeat this in a minute."
    elif result.details["problems"]:
        result.summary = "Ready for cutover, with the problems that you accept."


def _refusal(wave: Wave, accepted: Accepted) -> GateError | None:
    try:
        _require_readiness(wave, accepted)
    except GateError as refusal:
        return refusal
    return None
