"""Splits a spec into waves: the families that were moved together share one record.

A family that is added after a cutover begins a new wave. The earlier ones are not touched, so no
wrapper ever sees a mode go back. Each wave runs as a migration of its own, to which the other
waves' families are kept families.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from kvd1.protocol.ladder import COURSES
from kvd1.protocol.modes import Mode
from kvd1.spec.keys import parse_template
from kvd1.spec.model import FamilySpec, Spec, Target
from kvd1.state.scope import wave_name

Families = dict[str, FamilySpec]


class Recorded(NamedTuple):
    """What a wave's record, or KV's copy of it, says."""

    to: Target
    mode: int
    outline: Mapping[str, Any]

    @property
    def families(self) -> list[Mapping[str, str]]:
        """Empty in a record of the first release."""
        return list(self.outline["families"])


def split(spec: Spec, recorded: Sequence[Recorded]) -> list[Spec]:
    waves: list[Families] = []
    taken: set[str] = set()
    left = {name for name, family in spec.families.items() if not family.keep}
    for number, wave in enumerate(recorded, 1):
        own = {name for name in left if _has(wave, name, spec.families[name])}
        # A wave whose families have all left the spec is edited, and must not vanish.
        has_gone = number > 1 and not left and wave.mode != COURSES[wave.to].origin
        if number == len(recorded) and not has_gone and (own == left or _is_open(spec, wave)):
            break
        waves.append(_as_it_was(spec.families, own, wave))
        taken, left = taken | own, left - own
    if left or not waves:
        waves.append({n: _kept(f) if n in taken else f for n, f in spec.families.items()})
    return [
        spec.model_copy(update={"name": wave_name(spec.name, number), "families": families})
        for number, families in enumerate(waves, 1)
    ]


def _has(wave: Recorded, name: str, family: FamilySpec) -> bool:
    """Its name or its key may have been edited, which is for `remap` to judge."""
    moved = (other for other in wave.families if other["kind"] != "keep")
    return any(name == other["name"] or family.key == other["key"] for other in moved)


def _is_open(spec: Spec, wave: Recorded) -> bool:
    """Whether a new family joins it."""
    if not wave.families or "cache" in (spec.to, wave.to):
        return True
    return COURSES[wave.to].is_before_cutover(Mode(wave.mode))


def _as_it_was(families: Families, own: set[str], wave: Recorded) -> Families:
    """With the kept families that it had, unless others now come in the way of its keys."""
    before = {
        old["name"]: FamilySpec(key=old["key"], keep=True)
        if old["name"] not in own
        else families[old["name"]]
        for old in wave.families
    }
    now = {name: family if name in own else _kept(family) for name, family in families.items()}
    is_same = all(n in before and _in_the_way(before, n) == _in_the_way(now, n) for n in own)
    return before if is_same and own else now


def _in_the_way(families: Families, name: str) -> set[str]:
    """The keys of earlier families that could take some of this one's."""
    own = parse_template(families[name].key).prefix
    earlier = list(families.values())[: list(families).index(name)]
    prefixes = {family.key: parse_template(family.key).prefix for family in earlier}
    return {
        key for key, other in prefixes.items() if own.startswith(other) or other.startswith(own)
    }


def _kept(family: FamilySpec) -> FamilySpec:
    return FamilySpec(key=family.key, keep=True, secret_key=family.secret_key)
