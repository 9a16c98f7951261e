"""`cutover --dry-run`: all that someone needs to know to give the go-ahead. It only looks."""

from dataclasses import dataclass

from kvd1.commands.cutover import families_that_will_throw, is_cut_over
from kvd1.commands.health import health
from kvd1.commands.identity import checked_state, require_same_mapping
from kvd1.commands.next_step import NextStep, next_step
from kvd1.commands.problems import Kind, Problem
from kvd1.commands.readiness import Readiness, latest_verify, readiness
from kvd1.commands.rejects import rejects
from kvd1.commands.shadow_results import ShadowResults, shadow_results
from kvd1.direction import Direction
from kvd1.engine.engine import Engine
from kvd1.engine.summary import Summary, summarize_findings
from kvd1.outcomes import Outcome
from kvd1.protocol.ladder import COURSES, Step, mode_of, steps
from kvd1.protocol.waits import settle_seconds, strict_seconds
from kvd1.schema.tables import Tables
from kvd1.spec.model import Spec, Target
from kvd1.state import check_ins, findings
from kvd1.state.check_ins import CheckIn
from kvd1.state.current import RunRecord
from kvd1.state.ledger import Ledger
from kvd1.state.options import Accept, Accepted, Lane

_ACCEPTED_BY = {Kind.MISFITS: Accept.REJECTS, Kind.SHADOW_MISMATCH: Accept.BYPASS}


@dataclass(frozen=True)
class GoAhead:
    to: Target
    instead: NextStep | None  # if the cutover has happened
    readiness: Readiness
    problems: list[Problem]
    verify: RunRecord | None  # the last, if it vouches for this backfill
    shadow: ShadowResults | None
    rejects: Summary
    stale: Summary  # the application's index keys for which the queries give something else
    will_throw: list[str]  # the families that have had misfits, and do not keep them
    wrappers: list[CheckIn]
    steps: list[Step]
    settle_seconds: float
    strict_seconds: float  # not counting the gate's comparison

    @property
    def unaccepted_problems(self) -> list[Problem]:
        accepted = self.readiness.accepted
        return [one for one in self.problems if _ACCEPTED_BY.get(one.kind) not in accepted]

    @property
    def undecided_reads(self) -> int:
        return sum(reads.undecided for reads in self.shadow.families.values()) if self.shadow else 0


def go_ahead(
    spec: Spec, tables: Tables, ledger: Ledger, engine: Engine, accepted: Accepted
) -> GoAhead:
    state, course, mapping = checked_state(ledger, engine), COURSES[spec.to], engine.mapping
    if state.live:
        require_same_mapping(mapping, state.live)
    mode, is_verified = mode_of(state, spec.to), latest_verify(mapping, state) is not None
    ahead = steps(mode, course.cutover) if mode != course.finish else []
    has_index_keys = is_verified and spec.direction is Direction.TO_D1
    stale = findings.read(ledger, Lane.VERIFY, [Outcome.STALE]) if has_index_keys else []
    return GoAhead(
        to=spec.to,
        instead=next_step(spec, mapping, ledger, state) if is_cut_over(spec, state) else None,
        readiness=readiness(spec, mapping, ledger, state, accepted),
        problems=health(tables, ledger, engine).problems,
        verify=state.verify if is_verified else None,
        shadow=shadow_results(engine, ledger, state) if state.live else None,
        rejects=rejects(spec, mapping, ledger).summary,
        stale=summarize_findings(mapping, list(stale)),
        will_throw=families_that_will_throw(spec, ledger),
        wrappers=check_ins.read(ledger),
        steps=ahead,
        settle_seconds=settle_seconds(spec.timing),
        strict_seconds=strict_seconds(spec.timing, ahead),
    )
