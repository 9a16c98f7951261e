"""What a command asks of `converge`, and what it is told was done."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from kvd1.converge.edits import Edit
from kvd1.converge.gap import Fix
from kvd1.converge.verification import Verification
from kvd1.direction import Store
from kvd1.engine.summary import Summary
from kvd1.errors import GateError
from kvd1.mapping.sql.fill import NewColumns
from kvd1.state.check_ins import CheckIn
from kvd1.state.options import WriteOptions


@dataclass(frozen=True)
class Goal:
    """What `converge` is to reach. With no field given, that is what the record describes."""

    begins: WriteOptions | None = None  # `start`, with its flags: make the record live
    wrappers: Sequence[CheckIn] = ()  # those that were running before that
    edit: Edit | None = None  # `remap`: adopt this, if every entry allows it
    new_columns: NewColumns | None = None  # the edit's, which are all that need to be filled
    returns_to_cache: bool = False
    fixes: frozenset[Fix] = frozenset()  # of the gaps that were found
    keep: Store | None = None  # the store that wins a conflict
    export: Path = Path()  # where the other's values then go
    only_rejects: bool = False  # try those again, and verify only if something else was wrong

    @property
    def adopts_the_spec(self) -> bool:
        return bool(self.begins or self.edit)


@dataclass
class Work:
    fixes: set[Fix] = field(default_factory=set)
    was_cascaded: bool = False  # a rebuild may have deleted other tables' rows
    rewritten: Summary | None = None
    refitted: int = 0
    copied: Counter[str] = field(default_factory=Counter)  # for `Fix.OLD_ENTRIES`
    verification: Verification | None = None  # the last
    tried: int = 0  # conflicts
    resolved: int = 0
    refusal: GateError | None = None  # of `keep`, once the fixes have been made
