"""What a migration needs next."""

from dataclasses import dataclass
from enum import Enum, auto

from kvd1.commands.readiness import Readiness, readiness
from kvd1.errors import GateError
from kvd1.mapping.compiled import Mapping
from kvd1.outcomes import LEFT_BEHIND, UNFINISHED, how_many
from kvd1.protocol.ladder import COURSES, mode_of
from kvd1.protocol.modes import Mode
from kvd1.spec.model import Spec
from kvd1.state import misfits
from kvd1.state.current import State, read_state
from kvd1.state.ledger import Ledger
from kvd1.state.options import CleanupOptions, StartOptions


class Do(Enum):
    PLAN = auto()
    LIST_REJECTS = auto()
    VERIFY = auto()
    NOTHING_AFTER_A_COPY = auto()
    REMAP = auto()
    CUTOVER = auto()
    KEEP_RELAYING = auto()
    FINISH = auto()
    CLEANUP = auto()
    NOTHING_AFTER_CLEANUP = auto()


@dataclass(frozen=True)
class Resume:
    command: str


NextStep = Do | Resume | Readiness  # the last: meet what `cutover` still requires


@dataclass(frozen=True)
class Standing:
    """Where `cutover`, `rollback` or `finish` left a migration."""

    mode: Mode
    next: NextStep
    moved: bool  # False if it was there already
    misfits: int


class OutOfTurnError(GateError):
    """Its hint is the next step, which `reports` puts into words."""

    def __init__(self, message: str, step: NextStep) -> None:
        super().__init__(message)
        self.step = step


def standing(spec: Spec, mapping: Mapping, ledger: Ledger, moved: bool) -> Standing:
    state = read_state(ledger)
    step = next_step(spec, mapping, ledger, state)
    return Standing(mode_of(state, spec.to), step, moved, misfits.count_unexpired(ledger))


def next_step(spec: Spec, mapping: Mapping, ledger: Ledger, state: State) -> NextStep:
    course, mode = COURSES[spec.to], mode_of(state, spec.to)
    if run := state.unfinished:
        return Resume(run.options.command)
    if state.record is None:
        return _without_dual_writes(state)
    is_promoted = state.record.to == spec.to == "d1" and mode >= Mode.D1_MIRROR
    if is_promoted and state.has_rows_of_another_mapping(state.record.fingerprint):
        return Do.REMAP
    if state.live is None:
        if mode != course.finish:
            return Do.PLAN
        cleaned = state.move is None or isinstance(state.last_move, CleanupOptions)
        return Do.NOTHING_AFTER_CLEANUP if cleaned else Do.CLEANUP
    if mode is Mode.CACHE:
        return Do.KEEP_RELAYING
    if mode in (course.cutover, course.finish):
        return Do.FINISH
    ready = readiness(spec, mapping, ledger, state)
    return ready if ready.unmet else Do.CUTOVER


def _without_dual_writes(state: State) -> Do:
    copy, verify = state.move, state.verify
    if copy is None or isinstance(copy.options, StartOptions):  # a start that was refused
        return Do.PLAN
    if how_many(copy.counts, LEFT_BEHIND):
        return Do.LIST_REJECTS
    if verify and verify.updated_at >= copy.updated_at and not how_many(verify.counts, UNFINISHED):
        return Do.NOTHING_AFTER_A_COPY
    return Do.VERIFY
