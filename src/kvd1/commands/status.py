"""`status`: where the migration stands. It only looks."""

from dataclasses import dataclass
from typing import NamedTuple

from kvd1.commands.health import health
from kvd1.commands.next_step import NextStep, next_step
from kvd1.commands.problems import Kind, Problem
from kvd1.commands.readiness import Wrappers, running_wrappers
from kvd1.commands.shadow_results import ShadowResults, shadow_results
from kvd1.engine.engine import Engine
from kvd1.protocol import relay
from kvd1.protocol.ladder import mode_of
from kvd1.protocol.modes import Mode
from kvd1.schema.tables import Tables
from kvd1.spec.model import Spec, Target
from kvd1.state import misfits
from kvd1.state.current import State
from kvd1.state.journal import Backlog
from kvd1.state.ledger import Ledger

_RECORD_IN_DOUBT = (Kind.LOST_TABLES, Kind.WRONG_DATABASE, Kind.NO_RECORD, Kind.RECORD_BEHIND)


class Traffic(NamedTuple):
    wrappers: Wrappers
    backlog: Backlog


@dataclass(frozen=True)
class Status:
    name: str
    to: Target
    fingerprint: str
    state: State
    mode: Mode
    misfits: int
    traffic: Traffic | None  # in a live migration
    shadow: ShadowResults | None
    next: NextStep
    problems: list[Problem]

    @property
    def is_doubtful(self) -> bool:
        """Whether the wrappers may be in another mode than the one that this D1 gives."""
        return any(problem.kind in _RECORD_IN_DOUBT for problem in self.problems)

    @property
    def mapping_has_changed(self) -> bool:
        earlier = self.state.live or self.state.move
        return earlier is not None and earlier.fingerprint != self.fingerprint


def status(spec: Spec, tables: Tables, ledger: Ledger, engine: Engine, max_lag: float) -> Status:
    state, problems = health(tables, ledger, engine, max_lag)
    mapping, traffic = tables.mapping, None
    if state.live:
        traffic = Traffic(
            running_wrappers(spec, ledger), relay.backlog(mapping, ledger, state.live.mode)
        )
    return Status(
        name=spec.name,
        to=spec.to,
        fingerprint=mapping.fingerprint,
        state=state,
        mode=mode_of(state, spec.to),
        misfits=misfits.count_unexpired(ledger),
        traffic=traffic,
        shadow=shadow_results(engine, ledger, state) if state.live else None,
        next=next_step(spec, mapping, ledger, state),
        problems=problems,
    )
