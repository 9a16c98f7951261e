"""Words for `cutover --dry-run`: the checks, the evidence, the steps and the way back."""

from kvd1.commands.go_ahead import GoAhead
from kvd1.commands.readiness import Requirement
from kvd1.direction import Store
from kvd1.outcomes import Outcome
from kvd1.protocol.ladder import Gate
from kvd1.reports import checks, problems, shadow
from kvd1.reports.hints import hint, will_throw
from kvd1.reports.results import EXAMPLE_KEYS, Block, Checklist, Report
from kvd1.reports.status import run_details
from kvd1.reports.text import counts_grid, duration, when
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


def go_ahead(found: GoAhead, labels: dict[Store, str]) -> Checklist:
    if found.instead:
        return _already(found, hint(found.instead), labels)
    made = [checks.check(found.readiness, requirement) for requirement in Requirement]
    result = Checklist("cutover", "Ready for cutover.", checks=made, steps=_steps(found))
    problems.add_to(result, found.problems, labels)
    _add_verify(result, found)
    shadow.add_to(result, found.shadow)
    if not found.shadow and found.to != "cache":
        unused = "None. `kvd1 shadow --percent 1` compares the stores under your own traffic."
        result.blocks.append(Block("Shadow reads", [unused]))
    _add_rejects(result, found)
    _add_index_keys(result, found)
    _add_wrappers(result, found)
    _add_outlook(result, found)
    _add_verdict(result, found, labels)
    return result


def _already(found: GoAhead, next_step: str, labels: dict[Store, str]) -> Checklist:
    result = Checklist("cutover", "Already cut over.", next_step)
    result.failed = bool(found.unaccepted_problems)
    problems.add_to(result, found.problems, labels)
    shadow.add_to(result, found.shadow)
    return result


def _add_verdict(result: Checklist, found: GoAhead, labels: dict[Store, str]) -> None:
    failed = [check for check in result.checks if not check.passed]
    result.next = " ".join(["`kvd1 cutover", *(f"--accept {a}" for a in found.readiness.accepted)])
    result.next += "`"
    if failed:
        result.summary, result.next = "Cutover would refuse.", failed[0].remedy
    elif unaccepted := found.unaccepted_problems:
        result.summary = f"Not ready: the health check found {counted(len(unaccepted), 'problem')}."
        result.next, result.failed = problems.worded(unaccepted[0], labels).remedy, True
    elif found.undecided_reads:
        reads = counted(found.undecided_reads, "shadow read")
        result.summary, result.failed = f"Not yet: {reads} differed a moment ago.", True
        result.next = "A write may yet explain that. Repeat this in a minute."
    elif found.problems:
        result.summary = "Ready for cutover, with the problems that you accept."


def _steps(found: GoAhead) -> list[str]:
    steps = []
    for gate, mode in found.steps:
        if gate:
            steps.append(f"{gate}: {_GATES[gate]}")
        steps.append(f"mode {mode.label}, then settle for {found.settle_seconds:g} s")
    return steps


def _add_verify(result: Checklist, found: GoAhead) -> None:
    run = found.verify
    result.details["verify"] = run_details(run)
    if not (run and run.checkpoint):
        result.blocks.append(Block("The last verify", ["None has finished since the backfill."]))
        return
    said = f"It ended {when(run.updated_at)}, after {counted(run.counts.total(), 'entry')}."
    grid = counts_grid(Report("verify", families=run.checkpoint.counts)) if run.counts else None
    result.blocks.append(Block("The last verify", [said], grid))


def _add_rejects(result: Checklist, found: GoAhead) -> None:
    report = Report("rejects", families=found.rejects.families, findings=found.rejects.findings)
    result.details["rejects"] = report.to_json()["rejects"]
    lines = [
        f"{group.line}, such as {group.keys[0]}" for group in report.reject_groups[:_SHOWN_CAUSES]
    ]
    lines.append("`kvd1 rejects` lists them all." if lines else "None.")
    result.blocks.append(Block("Misfits" if found.to == "d1" else "Rejected", lines))
    result.notes += map(will_throw, found.will_throw)


def _add_index_keys(result: Checklist, found: GoAhead) -> None:
    count, shown = found.stale.counts[Outcome.STALE], found.stale.findings[:EXAMPLE_KEYS]
    result.details |= {"stale": count, "stale_keys": [finding.key for finding in shown]}
    if found.to == "d1" and found.verify:
        lines = [f"{finding.key}: {finding.reason}" for finding in shown]
        result.blocks.append(Block("Index keys that would change", lines or ["None."]))


def _add_wrappers(result: Checklist, found: GoAhead) -> None:
    result.details["wrappers"] = [
        {"first_release": not seen.is_current, "seconds_ago": round(seen.age)}
        for seen in found.wrappers
    ]
    lines = [
        f"{'An up-to-date one' if seen.is_current else 'One from an earlier kvd1'} checked in "
        f"{duration(seen.age)} ago."
        for seen in found.wrappers
    ]
    unseen = "A Worker that has no wrapper, or has had no request, cannot be seen here."
    result.blocks.append(Block("Wrappers", [*(lines or ["None has checked in."]), unseen]))


def _add_outlook(result: Checklist, found: GoAhead) -> None:
    needed = "A write will need only one store throughout."
    if found.strict_seconds:
        needed = (
            f"For about {duration(found.strict_seconds)}, and one comparison of every key, "
            "a write will fail unless both stores are up."
        )
    result.details |= {
        "both_stores_seconds": found.strict_seconds,
        "way_back": _WAYS_BACK[found.to],
    }
    result.blocks.append(Block("While both stores are needed", [needed]))
    result.blocks.append(Block("The way back", [_WAYS_BACK[found.to]]))
