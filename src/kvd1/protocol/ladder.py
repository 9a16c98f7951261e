"""The modes, and which command leads from which to which. docs/guarantees.md has the reasons."""

from enum import IntEnum
from typing import NamedTuple

from kvd1.spec.model import Target
from kvd1.state.ledger import State


class Mode(IntEnum):
    KV = 1  # reads and writes KV
    KV_MIRROR = 2  # reads KV; writes KV, then D1 at best effort
    KV_STRICT = 3  # reads KV; writes KV, then D1, and both must succeed
    D1_STRICT = 4  # reads D1; writes as KV_STRICT
    D1_MIRROR = 5  # reads D1; writes D1, then KV at best effort
    D1 = 6  # reads and writes D1
    CACHE = 7  # reads KV; writes D1, and a relay feeds KV

    @property
    def label(self) -> str:
        return self.name.lower().replace("_", "-")

    @property
    def reads(self) -> str:
        return "D1" if Mode.D1_STRICT <= self <= Mode.D1 else "KV"


class Route(NamedTuple):
    """The mode in which each command leaves a migration. `rollback` goes one column left."""

    origin: Mode
    start: Mode
    cutover: Mode
    finish: Mode


ROUTES: dict[Target, Route] = {
    "d1": Route(Mode.KV, Mode.KV_MIRROR, Mode.D1_MIRROR, Mode.D1),
    "kv": Route(Mode.D1, Mode.D1_MIRROR, Mode.KV_MIRROR, Mode.KV),
    "cache": Route(Mode.D1, Mode.D1, Mode.CACHE, Mode.CACHE),
}

# What must hold before a step. Every other step between neighbours needs only a settled mode.
GATES = {
    (Mode.KV_STRICT, Mode.D1_STRICT): "sweep",
    (Mode.D1_STRICT, Mode.KV_STRICT): "drain",
    (Mode.D1, Mode.CACHE): "fill",
}


def steps(mode: Mode, goal: Mode) -> list[tuple[Mode, Mode]]:
    """One rung at a time."""
    way = 1 if goal > mode else -1
    return [(Mode(rung), Mode(rung + way)) for rung in range(mode, goal, way)]


def mode_of(state: State, to: Target) -> Mode:
    return Mode(state.record.mode) if state.record else ROUTES[to].origin
