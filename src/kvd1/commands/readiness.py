"""The checks that `cutover` makes before it moves anything."""

from collections import Counter
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from kvd1.commands.shadow_results import open_mismatches
from kvd1.direction import Direction
from kvd1.engine.compare import ONLY_ANSWERED
from kvd1.mapping.compiled import Mapping
from kvd1.outcomes import DIFFERENCES, Outcome, how_many, totals
from kvd1.protocol.ladder import should_be_equal
from kvd1.protocol.waits import settle_seconds
from kvd1.spec.model import Spec
from kvd1.state import check_ins, findings, misfits
from kvd1.state.checkpoint import Checkpoint
from kvd1.state.current import State
from kvd1.state.ledger import Ledger
from kvd1.state.options import Accept, Accepted, Lane, VerifyOptions


class Wrappers(NamedTuple):
    """Which wrappers are running, as their check-ins show."""

    seconds_ago: float | None  # since a current one checked in, if any has
    has_an_old_one: bool


def running_wrappers(spec: Spec, ledger: Ledger) -> Wrappers:
    seen = check_ins.read(ledger)
    latest = next((one.age for one in seen if one.is_current), None)
    return Wrappers(latest, check_ins.an_old_one_is_running(seen, settle_seconds(spec.timing)))


class Requirement(StrEnum):
    BACKFILL = "backfill"
    VERIFY = "verify"
    WRAPPER = "wrapper"
    BYPASS = "bypass"
    REJECTS = "rejects"
    UNMATCHED = "unmatched"
    STALE = "stale"


@dataclass(frozen=True)
class Readiness:
    direction: Direction
    backfilled: bool
    verified: Counter[str] | None  # the counts of a verify that vouches for this backfill
    wrappers: Wrappers
    obstacles: dict[Accept, int]  # how many keys there are of each kind that can be accepted
    mismatches: int  # keys, by shadow reads since the last verify; a bypass would explain them
    accepted: Accepted

    def meets(self, requirement: Requirement) -> bool:
        match requirement:
            case Requirement.BACKFILL:
                return self.backfilled
            case Requirement.VERIFY:
                return self.verified is not None and not how_many(self.verified, DIFFERENCES)
            case Requirement.WRAPPER:
                return self.wrappers.seconds_ago is not None and not self.wrappers.has_an_old_one
            case Requirement.BYPASS if self.mismatches:
                return Accept.BYPASS in self.accepted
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
        wrappers=running_wrappers(spec, ledger),
        obstacles={
            Accept.BYPASS: verified.facts.bypassed if verified else 0,
            Accept.REJECTS: max(counts[Outcome.REJECTED], held_raw),
            Accept.UNMATCHED: counts[Outcome.UNMATCHED],
            Accept.STALE: _stale_values(ledger, counts[Outcome.STALE]) if spec.to == "d1" else 0,
        },
        mismatches=open_mismatches(ledger, state),
        accepted=accepted,
    )


def _stale_values(ledger: Ledger, stale: int) -> int:
    """How many of the last verify's stale keys have a value in KV, which the answer would hide."""
    found = findings.read(ledger, Lane.VERIFY, [Outcome.STALE]) if stale else ()
    return stale - sum(finding.reason == ONLY_ANSWERED for finding in found)


def latest_verify(mapping: Mapping, state: State) -> Checkpoint | None:
    """The last verify, if it finished, and was of this mapping and the latest backfill."""
    run, record = state.verify, state.live
    if not (run and run.finished and record and record.backfill_seq is not None):
        return None
    of_this_mapping = run.fingerprint == record.fingerprint == mapping.fingerprint
    backfill = run.options.backfill if isinstance(run.options, VerifyOptions) else None
    return run.checkpoint if of_this_mapping and backfill == record.backfills else None
