"""Which wrappers are running, as their check-ins show."""

import math
from enum import Enum, auto
from typing import NamedTuple

from kvd1.mapping.compiled import Mapping
from kvd1.protocol.waits import settle_seconds
from kvd1.spec.model import Spec
from kvd1.state import check_ins
from kvd1.state.check_ins import CheckIn
from kvd1.state.ledger import Ledger
from kvd1.state.scope import first_wave


class Seen(Enum):
    """Which wrappers have checked in: one of this spec, or others."""

    NONE = auto()
    ONLY_OTHERS = auto()
    OTHERS_STILL_RUNNING = auto()
    ONLY_OURS = auto()


class Wrappers(NamedTuple):
    seen: Seen
    seconds_ago: float = 0  # since ours checked in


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


def wrappers_of_the_wave(spec: Spec, mapping: Mapping, ledger: Ledger) -> Wrappers:
    """The first release's wrapper knows only the first wave, and would bypass a later one."""
    found, first = running_wrappers(spec, mapping, ledger), first_wave(spec.name)
    if (
        first != spec.name
        and found.seen is Seen.ONLY_OURS
        and released_is_running(spec, ledger, first)
    ):
        return found._replace(seen=Seen.OTHERS_STILL_RUNNING)
    return found
