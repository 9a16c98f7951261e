"""`rejects`: what the last copy or verify could not move, and the misfits that D1 holds raw."""

from dataclasses import dataclass

from kvd1.direction import Direction
from kvd1.engine.summary import Summary, summarize_findings
from kvd1.mapping.compiled import Mapping
from kvd1.outcomes import LEFT_BEHIND, Finding, Outcome
from kvd1.spec.model import Spec
from kvd1.state import findings, misfits
from kvd1.state.current import read_state
from kvd1.state.ledger import Ledger
from kvd1.state.options import CopyOptions, Lane, RetryOptions


@dataclass(frozen=True)
class Rejects:
    summary: Summary
    can_retry: bool


def rejects(spec: Spec, mapping: Mapping, ledger: Ledger) -> Rejects:
    state = read_state(ledger)
    copied = isinstance(state.last_move, CopyOptions | RetryOptions)
    lane = Lane.MOVE if copied else Lane.VERIFY
    # Once D1 holds rejects as misfits, those are more current than any pass's findings.
    held_raw = state.record is not None and spec.direction is Direction.TO_D1
    found = list(findings.read(ledger, lane, [Outcome.UNMATCHED] if held_raw else LEFT_BEHIND))
    for key, _, _, (field, cause, _) in misfits.listing(ledger) if held_raw else ():
        family = mapping.family_of(key)
        found.append(Finding(key, Outcome.REJECTED, family.name if family else "", field, cause))
    return Rejects(summarize_findings(mapping, found), can_retry=copied)
