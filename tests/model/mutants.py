"""The protocol with one named rule replaced at a time. The model must find a counterexample."""

from typing import NamedTuple
from unittest.mock import patch

from kvd1.direction import Store
from kvd1.protocol import ladder, waits
from kvd1.protocol.ladder import Step, steps
from kvd1.protocol.modes import BEHAVIOUR, Mode
from kvd1.protocol.waits import Waits

_WITHOUT_CACHE = tuple(mode for mode in Mode if mode is not Mode.CACHE)


class Mutant(NamedTuple):
    patch: object
    goals: tuple = _WITHOUT_CACHE  # the modes that the CLI may make for


def _skipping(skipped):
    def shorter(mode, goal):
        """Any gate before the skipped mode is still passed."""
        kept, gate = [], None
        for step in steps(mode, goal):
            gate = gate or step.gate
            if step.mode is not skipped:
                kept.append(Step(gate, step.mode))
                gate = None
        return kept

    goals = tuple(mode for mode in _WITHOUT_CACHE if mode is not skipped)
    return Mutant(patch.object(ladder, "steps", shorter), goals)


def _waiting(rule, seconds):
    return Mutant(patch.object(Waits, rule, lambda it: it.clock.sleep(seconds(it.timing))))


_D1_FIRST = {
    mode: behaviour._replace(writes=(Store.D1, Store.KV))
    for mode, behaviour in BEHAVIOUR.items()
    if mode.is_strict
}

MUTANTS = {
    "KV is written first": Mutant(patch.dict(BEHAVIOUR, _D1_FIRST)),
    "mode 3 is not skipped": _skipping(Mode.KV_STRICT),
    "mode 4 is not skipped": _skipping(Mode.D1_STRICT),
    "2R in the settle": Mutant(
        patch.object(waits, "settle_seconds", lambda t: t.mode_cache + t.kv_staleness)
    ),
    "2R after a push": _waiting("for_racing_writes", lambda timing: timing.call_deadline),
    "2R before comparing": _waiting("before_comparing", lambda timing: timing.kv_staleness),
    "W before comparing": _waiting("before_comparing", waits.landing_seconds),
    "W after the mark": _waiting("after_the_mark", lambda timing: timing.kv_staleness / 2),
    "2R after an early push": Mutant(
        patch.object(waits, "early_push_seconds", lambda timing: timing.call_deadline), tuple(Mode)
    ),
    "2R in the lease": Mutant(
        patch.object(waits, "lease_seconds", lambda timing: timing.call_deadline), tuple(Mode)
    ),
}
