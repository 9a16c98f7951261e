"""A row that selects give, once every step has had its say."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from kvd1.entry import Reason
from kvd1.mapping.check.diff import Difference
from kvd1.outcomes import Outcome
from kvd1.state import selected
from kvd1.state.selected import Values, Written

KEYS_OF_A_ROW = 20


@dataclass
class Row:
    table: str
    match: Values
    step: int = 0  # the last select that gave it
    keys: list[str] = field(default_factory=list)  # the first few that it came from
    values: Values = field(default_factory=dict)  # what selects gave
    stored: Values | None = None  # the whole row, as D1 has it
    record: tuple[str, Written] | None = None  # what an earlier run wrote to it, under which key
    made: Values | None = None  # if a select made it: the whole row, with its ids and defaults
    generated: str | None = None  # the column whose id was chosen locally
    was: Values = field(default_factory=dict)  # otherwise: what `values` replace
    entry: str | None = None  # the key that an ordinary family has for it
    # Foreign keys that a later step set, as they were before. Their rows may not be in D1 yet.
    late: Values = field(default_factory=dict)
    vacant: bool = False  # it is an ordinary family's, and `was` has only the table's defaults
    is_given: bool = True  # False for a row that no select gives any more
    problem: Reason | None = None
    copy: float = 0  # when the copy that is to write it began
    identity: str | None = None  # see `LocalTable.identity`

    @property
    def key(self) -> str:
        """What stands for it among findings and records."""
        key = self.record[0] if self.record and not self.match else ""
        key = key or selected.key_of(self.table, self.match)
        return f"{key}/{self.step}" if self.problem else key

    @property
    def changed(self) -> list[str]:
        """Names the columns in which D1's row is not what the selects gave."""
        stored = self.stored or {}
        return [c for c, value in self.values.items() if c not in stored or stored[c] != value]

    @property
    def is_extra(self) -> bool:
        return not (self.is_given or self.values) and self.stored is not None

    @property
    def outcome(self) -> Outcome | None:
        """How D1 compares. None if there is only a record to forget."""
        if self.problem:
            return Outcome.REJECTED
        if self.is_extra:
            return Outcome.EXTRA
        if not (self.is_given or self.changed):
            return None
        if self.stored is None or (self.changed and self.vacant and not self.record):
            return Outcome.MISSING
        return Outcome.DIFFERS if self.changed else Outcome.SAME

    def written(self) -> Written | None:
        """What to record once D1 has the row. None if it is not kvd1's to take back."""
        if not self.is_given or not (self.made or self.record or self.changed):
            return None
        was, entry = (None, self.entry) if self.made else (self.was, None)
        table, columns = self.table.lower(), sorted(self.values)
        return Written(table, list(self.match), columns, was, entry, identity=self.identity)


class Shown(NamedTuple):
    """A row as it may be shown."""

    label: str  # its table and its match
    keys: list[str]
    values: dict[str, str]
    differences: list[Difference]
    problem: Reason | None


class Selected(NamedTuple):
    row: Row
    show: Callable[[Row], Shown]  # it costs too much to do for every row
