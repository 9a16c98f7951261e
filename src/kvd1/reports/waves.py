"""One result for a command that ran on each wave of a spec."""

from typing import TypeVar

from kvd1.commands.next_step import Do
from kvd1.reports.hints import hint
from kvd1.reports.results import Block, Report, Result

R = TypeVar("R", bound=Result)


def with_waiting(result: R, families: list[str]) -> R:
    """`families` are of a later wave, which has not begun."""
    if families:
        listed = ", ".join(f"families.{name}" for name in families)
        result.notes.append(f"Still to be moved, once this move is finished: {listed}.")
        if result.ok and result.next in (hint(Do.CLEANUP), hint(Do.NOTHING_AFTER_CLEANUP)):
            result.next = f"`kvd1 start` begins to move {listed}."
    return result


def joined(current: R, others: list[tuple[list[str], R]]) -> R:
    """Each of the `others` comes with the names of its families. The first failure leads."""
    if not others:
        return current
    current.details["other_waves"] = [
        result.to_json() | {"wave_families": names} for names, result in others
    ]
    for names, result in reversed(others):
        problems = result.details.get("problems", [])
        lines = [result.summary, *(problem["message"] for problem in problems), *result.notes]
        current.blocks.append(Block(f"The wave of {', '.join(names)}", lines))
        if isinstance(current, Report) and isinstance(result, Report):
            current.findings += result.findings
        if problems:
            current.details["problems"] = problems + current.details.get("problems", [])
        if problems or not result.ok:
            current.next, current.failed = result.next, current.failed or not result.ok
    return current
