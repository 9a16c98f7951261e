"""Lists the gaps in every wave, and refuses a command whose premises they break."""

from collections.abc import Collection, Sequence

from kvd1.converge import health, identity
from kvd1.converge.gap import Gap, Premise
from kvd1.converge.wave import Wave
from kvd1.render.results import PROBLEMS, Block, Result


def gaps(waves: Sequence[Wave], breaking: Collection[Premise] | None = None) -> list[Gap]:
    """Lists the gaps, the gravest first; with `breaking`, only those that break these premises.

    It only looks, and reads no entry. In a wave with the wrong stores, it looks no further.
    """
    checks = [*identity.CHECKS, *health.CHECKS]
    ranked: list[tuple[int, Gap]] = []
    for wave in reversed(waves):
        has_wrong_stores = False
        for rank, (find, premise) in enumerate(checks):
            is_of_identity = rank < len(identity.CHECKS)
            is_asked = breaking is None or premise in breaking
            if is_asked and (is_of_identity or (wave.state.record and not has_wrong_stores)):
                found = list(find(wave))
                ranked += [(rank, gap) for gap in found]
                has_wrong_stores |= is_of_identity and any(not gap.is_expected for gap in found)
    return list(dict.fromkeys(gap for _, gap in sorted(ranked, key=lambda pair: pair[0])))


def require(waves: Sequence[Wave], premises: Collection[Premise]) -> None:
    """Raises for the gravest gap that breaks one of the premises, in any of the waves."""
    for wave in waves:
        if wave.kv_error:
            raise wave.kv_error
    for gap in gaps(waves, premises):
        raise gap.refusal()


def refuse_the_wrong_database(waves: Sequence[Wave]) -> None:
    """Raises only for that. It is for commands that must work whatever else has gone wrong."""
    for gap in gaps(waves, [Premise.STORES]):
        if gap.kind == "wrong_database":
            raise gap.refusal()


def problems(waves: Sequence[Wave]) -> list[Gap]:
    """Runs the health check."""
    return [gap for gap in gaps(waves) if not gap.is_expected]


def add_problems(result: Result, found: Sequence[Gap]) -> None:
    """Lists the gaps in the result, and makes the first one's remedy its next step."""
    result.details["problems"] = [
        {"kind": gap.kind, "message": gap.message, "next": gap.remedy} for gap in found
    ]
    if found:
        result.blocks.append(Block(PROBLEMS, [gap.message for gap in found]))
        otherwise = f" Or leave that for now. {result.next}" if found[0].can_wait else ""
        result.next = found[0].remedy + otherwise
