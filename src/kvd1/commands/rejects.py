"""`rejects`: what the last copy or verify could not move, and the misfits that D1 holds raw."""

from dataclasses import dataclass

from kvd1.commands.identity import checked_state
from kvd1.commands.problems import Kind
from kvd1.commands.repair import repair
from kvd1.commands.start import start
from kvd1.direction import Direction
from kvd1.engine.engine import Engine
from kvd1.engine.summary import Summary, summarize_findings
from kvd1.errors import GateError
from kvd1.mapping.compiled import Mapping
from kvd1.outcomes import LEFT_BEHIND, Finding, Outcome
from kvd1.protocol.ladder import COURSES, mode_of
from kvd1.protocol.modes import Mode
from kvd1.protocol.waits import Waits
from kvd1.schema.tables import Tables
from kvd1.spec.model import Spec
from kvd1.state import findings, misfits
from kvd1.state.current import read_state
from kvd1.state.ledger import Ledger
from kvd1.state.options import CopyOptions, Lane, RepairOptions, RetryOptions, StartOptions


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
    listed = {finding.key for finding in found}
    for key, _, _, (field, cause, _) in misfits.listing(ledger):
        if key in listed:
            continue
        family = mapping.family_of(key)
        found.append(Finding(key, Outcome.REJECTED, family.name if family else "", field, cause))
    return Rejects(summarize_findings(mapping, found), can_retry=copied or held_raw)


def refit_misfits(spec: Spec, tables: Tables, ledger: Ledger, engine: Engine, waits: Waits) -> bool:
    """`--retry` once D1 holds rejects as misfits. False if there is only a copy to retry."""
    state = checked_state(ledger, engine, allowed=[Kind.OTHER_OWNER])
    mode = mode_of(state, spec.to)
    serves_from_d1 = state.record is not None and state.record.to == spec.to and mode is Mode.D1
    if not (state.live or (serves_from_d1 and spec.direction is Direction.TO_D1)):
        return False
    if state.unfinished_move and not isinstance(state.unfinished_move, RepairOptions):
        raise GateError("Another command has not finished.", "Run `kvd1 resume` first.")
    if COURSES[spec.to].is_before_cutover(mode) and spec.direction is Direction.TO_D1:
        # KV is the record, so that is where the entries, or the spec, may have been fixed.
        start(spec, tables, ledger, engine, waits, StartOptions())
    else:
        repair(spec, tables, ledger, engine, waits, RepairOptions())
    return True
