"""The checks that `cutover` makes before it moves anything."""

import math
from collections import Counter
from dataclasses import dataclass
from enum import Enum, StrEnum, auto
from typing import NamedTuple

from kvd1.commands.problems import Kind, Problem, ProblemError
from kvd1.direction import Direction
from kvd1.mapping.compiled import Mapping
from kvd1.outcomes import DIFFERENCES, Outcome, how_many, totals
from kvd1.protocol.ladder import should_be_equal
from kvd1.protocol.waits import settle_seconds
from kvd1.spec.model import Spec
from kvd1.state import check_ins, misfits
from kvd1.state.check_ins import CheckIn
from kvd1.state.checkpoint import Checkpoint
from kvd1.state.current import State
from kvd1.state.ledger import Ledger
from kvd1.state.options import Accept, Accepted, VerifyOptions
from kvd1.state.record import ModeRecord
from kvd1.state.scope import first_wave


class Requirement(StrEnum):
    BACKFILL = "backfill"
    VERIFY = "verify"
    WRAPPER = "wrapper"
    BYPASS = "bypass"
    REJECTS = "rejects"
    UNMATCHED = "unmatched"


class Seen(Enum):
    """Which wrappers have checked in: one of this spec, or others."""

    NONE = auto()
    ONLY_OTHERS = auto()
    OTHERS_STILL_RUNNING = auto()
    ONLY_OURS = auto()


class Wrappers(NamedTuple):
    seen: Seen
    seconds_ago: float = 0  # since ours checked in


@dataclass(frozen=True)
class Readiness:
    direction: Direction
    backfilled: bool
    verified: Counter[str] | None  # the counts of a verify that vouches for this backfill
    wrappers: Wrappers
    obstacles: dict[Accept, int]  # how many keys there are of each kind that can be accepted
    accepted: Accepted

    def meets(self, requirement: Requirement) -> bool:
        match requirement:
            case Requirement.BACKFILL:
                return self.backfilled
            case Requirement.VERIFY:
                return self.verified is not None and not how_many(self.verified, DIFFERENCES)
            case Requirement.WRAPPER:
                return self.wrappers.seen is Seen.ONLY_OURS
        return not self.obstacles[Accept(requirement)] or Accept(requirement) in self.accepted

    @property
    def unmet(self) -> list[Requirement]:
        return [requirement for requirement in Requirement if not self.meets(requirement)]


def readiness(
    spec: Spec, mapping: Mapping, ledger: Ledger, state: State, accepted: Accepted = ()
) -> Readiness:
    verified = latest_verify(mapping, state)
    counts = totals(verified.counts if verified else {})
    held_raw = misfits.count_unexpired(ledger) if spec.direction is Direction.TO_D1 else 0
    return Readiness(
        direction=spec.direction,
        backfilled=state.live is not None and should_be_equal(state.live),
        verified=counts if verified else None,
        wrappers=_wrappers_of_the_wave(spec, mapping, ledger),
        obstacles={
            Accept.BYPASS: verified.facts.bypassed if verified else 0,
            Accept.REJECTS: max(counts[Outcome.REJECTED], held_raw),
            Accept.UNMATCHED: counts[Outcome.UNMATCHED],
        },
        accepted=accepted,
    )


def _wrappers_of_the_wave(spec: Spec, mapping: Mapping, ledger: Ledger) -> Wrappers:
    """The first release's wrapper knows only the first wave, and would bypass a later one."""
    found, first = running_wrappers(spec, mapping, ledger), first_wave(spec.name)
    if (
        first != spec.name
        and found.seen is Seen.ONLY_OURS
        and released_is_running(spec, ledger, first)
    ):
        return found._replace(seen=Seen.OTHERS_STILL_RUNNING)
    return found


def latest_verify(mapping: Mapping, state: State) -> Checkpoint | None:
    """The last verify, if it finished, and was of this mapping and the latest backfill."""
    run, record = state.verify, state.live
    if not (run and run.finished and record and record.backfill_seq is not None):
        return None
    of_this_mapping = run.fingerprint == record.fingerprint == mapping.fingerprint
    backfill = run.options.backfill if isinstance(run.options, VerifyOptions) else None
    return run.checkpoint if of_this_mapping and backfill == record.backfills else None


def running_wrappers(spec: Spec, mapping: Mapping, ledger: Ledger) -> Wrappers:
    """Only the first release's can have another mapping or timing: the rest follow the record."""
    own_id, seen = check_ins.released_id(mapping.fingerprint, spec.timing), check_ins.read(ledger)
    others = [one for one in seen if one.is_released and one.wrapper != own_id]
    ours = next((one for one in seen if one not in others), None)
    if ours is None:
        return Wrappers(Seen.ONLY_OTHERS if others else Seen.NONE)
    is_alone = not _are_running(others, spec, ours.age)
    return Wrappers(Seen.ONLY_OURS if is_alone else Seen.OTHERS_STILL_RUNNING, ours.age)


def released_is_running(spec: Spec, ledger: Ledger, name: str | None = None) -> bool:
    seen = check_ins.read(ledger, name)
    following = next((one.age for one in seen if not one.is_released), math.inf)
    return _are_running([one for one in seen if one.is_released], spec, following)


def _are_running(wrappers: list[CheckIn], spec: Spec, successors_age: float) -> bool:
    """One is taken for gone once it has been silent for a settle, and for longer than another."""
    return any(one.age < max(successors_age, settle_seconds(spec.timing)) for one in wrappers)


def require_same_mapping(mapping: Mapping, record: ModeRecord) -> None:
    if record.fingerprint != mapping.fingerprint:
        raise ProblemError(Problem(Kind.OTHER_MAPPING, mapping.fingerprint, record.fingerprint))
