"""`cutover`: lets the new store serve, and keeps the old one current."""

from kvd1.commands.conflicts import refuse_conflicts
from kvd1.commands.health import require_sound_tables
from kvd1.commands.identity import checked_state, require_same_mapping
from kvd1.commands.next_step import Standing, standing
from kvd1.commands.readiness import Readiness, readiness
from kvd1.commands.upgrade import require_upgradable, upgrade_and_claim
from kvd1.engine.engine import Engine
from kvd1.errors import GateError
from kvd1.protocol.ladder import COURSES, mode_of
from kvd1.protocol.modes import Mode
from kvd1.protocol.refit import refit
from kvd1.protocol.relay import relay_once
from kvd1.protocol.waits import Waits, lingering_seconds
from kvd1.protocol.walk import Walk
from kvd1.schema.tables import Tables
from kvd1.spec.model import Spec
from kvd1.state import check_ins, misfits, record
from kvd1.state.current import State
from kvd1.state.ledger import Ledger
from kvd1.state.options import Accept, Accepted, CutoverOptions, parse_accepted


class NotReadyError(GateError):
    """`reports` adds each requirement that is not met."""

    def __init__(self, found: Readiness) -> None:
        super().__init__("Cutover refused.", "`kvd1 cutover --dry-run` lists every check.")
        self.readiness = found


def is_cut_over(spec: Spec, state: State) -> bool:
    course, mode = COURSES[spec.to], mode_of(state, spec.to)
    if state.record is None:
        return False
    return state.record.settled if mode == course.cutover else mode == course.finish


def families_that_will_throw(spec: Spec, ledger: Ledger) -> list[str]:
    """Those that have had misfits, and whose next such put fails once D1 is the record."""
    had = misfits.families_that_had_any(ledger) if spec.to == "d1" else ()
    return [name for name, f in spec.families.items() if name in had and f.misfits == "throw"]


def cutover(
    spec: Spec, tables: Tables, ledger: Ledger, engine: Engine, waits: Waits, accepted: Accepted
) -> Standing:
    state, course, mapping = checked_state(ledger, engine), COURSES[spec.to], engine.mapping
    mode = mode_of(state, spec.to)
    if is_cut_over(spec, state):
        return standing(spec, mapping, ledger, moved=False)
    if state.live:
        require_same_mapping(mapping, state.live)
    require_upgradable(spec, tables, ledger, state)
    if course.is_before_cutover(mode):
        found = readiness(spec, mapping, ledger, state, accepted)
        if found.unmet:
            raise NotReadyError(found)
    elif spec.to == "d1" and not isinstance(state.unfinished_move, CutoverOptions):
        # It turns an interrupted rollback round. Whatever a sweep finds then, it should repair.
        accepted = parse_accepted([*accepted, Accept.BYPASS])
    if state.live:
        require_sound_tables(state.live, tables, ledger)
    run = upgrade_and_claim(spec, tables, ledger, CutoverOptions(accept=accepted), state)
    _outlast_slower_wrappers(spec, ledger, waits)
    walk = Walk(engine, run, waits, mode)
    if spec.to == "kv" and course.is_before_cutover(mode):  # the drain overwrites what KV holds
        refuse_conflicts(spec, tables, engine, waits, walk, accepted)
    walk.to(course.cutover, accepted, retreat=course.start)
    if course.cutover is Mode.D1_MIRROR:
        refit(engine, run)
    walk.finish()
    if course.cutover is Mode.CACHE:
        relay_once(engine, ledger, waits)  # for what was written while the mode settled
    return standing(spec, mapping, ledger, moved=True)


def _outlast_slower_wrappers(spec: Spec, ledger: Ledger, waits: Waits) -> None:
    """An isolate that last asked before the start goes by the timings that it was built with."""
    longest = max((seen.lingers for seen in check_ins.read(ledger)), default=0)
    if longest > lingering_seconds(spec.timing):
        waits.for_slower_wrappers(longest - record.read(ledger).active_for)
