"""What can be wrong with a migration. `reports/problems.py` has the words, and the remedies."""

from enum import StrEnum, auto
from typing import NamedTuple

from kvd1.errors import GateError


class Kind(StrEnum):
    """The values are the `kind` of each of the `problems` in `status --json`."""

    # Found by `identity`: the command is not pointed at what the migration was made for.
    EJECTED = auto()
    LOST_TABLES = auto()
    WRONG_NAMESPACE = auto()
    WRONG_DATABASE = auto()
    MOVED_STORE = auto()  # both records agree, but one is in a store with another name
    NO_RECORD = auto()
    RECORD_BEHIND = auto()
    NO_COPY = auto()
    OTHER_DIRECTION = auto()
    NOTHING_TO_MOVE = auto()
    SHORTER_TIMING = auto()
    OTHER_OWNER = auto()
    OWNED_KEYS = auto()
    OTHER_RUN = auto()
    # Found by `health`.
    KV_UNREADABLE = auto()
    STRICT_MODE = auto()
    COPY_BEHIND = auto()
    UNFINISHED_REPAIR = auto()
    UNFINISHED_REMAP = auto()
    OTHER_MAPPING = auto()
    OTHER_SETTINGS = auto()
    OUTDATED_ROWS = auto()
    UNSUITED_TABLES = auto()
    MISSING_COLUMNS = auto()
    MISSING_TRIGGERS = auto()
    CONFLICTS = auto()
    RELAY_LAG = auto()
    STUCK_KEYS = auto()
    SHADOW_MISMATCH = auto()
    WRITTEN_SINCE_FINISH = auto()
    MISFITS = auto()
    # Only a refusal of `repair`.
    KEEPS_NOTHING = auto()


class Problem(NamedTuple):
    kind: Kind
    found: str = ""  # what the spec or the stores have now
    expected: str = ""  # what was recorded


class ProblemError(GateError):
    """`reports` puts its problem into words."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem.kind)
        self.problem = problem
