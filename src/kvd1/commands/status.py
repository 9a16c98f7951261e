"""`status`: where the migration stands. It only looks."""

from dataclasses import dataclass
from typing import NamedTuple

from kvd1.commands.next_step import NextStep, next_step
from kvd1.commands.readiness import Wrappers, running_wrappers
from kvd1.mapping.compiled import Mapping
from kvd1.protocol.ladder import mode_of
from kvd1.protocol.modes import Mode
from kvd1.spec.model import Spec, Target
from kvd1.state import journal, misfits
from kvd1.state.current import State, read_state
from kvd1.state.journal import Backlog
from kvd1.state.ledger import Ledger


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
    next: NextStep

    @property
    def mapping_has_changed(self) -> bool:
        earlier = self.state.live or self.state.move
        return earlier is not None and earlier.fingerprint != self.fingerprint


def status(spec: Spec, mapping: Mapping, ledger: Ledger) -> Status:
    state, traffic = read_state(ledger), None
    if state.live:
        traffic = Traffic(running_wrappers(spec, mapping, ledger), journal.backlog(ledger))
    return Status(
        name=spec.name,
        to=spec.to,
        fingerprint=mapping.fingerprint,
        state=state,
        mode=mode_of(state, spec.to),
        misfits=misfits.count_unexpired(ledger),
        traffic=traffic,
        next=next_step(spec, mapping, ledger, state),
    )
