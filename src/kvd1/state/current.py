"""Where a migration stands, read at one instant. A command decides from this what it may do."""

from collections import Counter
from dataclasses import dataclass

from kvd1.outcomes import totals
from kvd1.spec.model import Target
from kvd1.state import record, rows_mapping
from kvd1.state.checkpoint import Checkpoint
from kvd1.state.ledger import Ledger
from kvd1.state.options import Lane, Options, VerifyOptions, parse_options
from kvd1.state.record import ALL_RECORDS, ModeRecord


@dataclass(frozen=True)
class RunRecord:
    """A lane's latest run."""

    options: Options
    fingerprint: str
    checkpoint: Checkpoint | None
    finished: bool
    began_at: int  # 0 in a run of the first release
    updated_at: int
    to: Target | None  # the first release stored neither this nor the namespace
    kv: str | None

    @property
    def counts(self) -> Counter[str]:
        return totals(self.checkpoint.counts if self.checkpoint else {})


@dataclass(frozen=True)
class State:
    record: ModeRecord | None
    move: RunRecord | None
    verify: RunRecord | None
    rows_mapping: str | None  # None until kvd1 has written a row
    other_records: tuple[ModeRecord, ...] = ()  # of the other migrations in this database

    @property
    def live(self) -> ModeRecord | None:
        """The record, from `start` until `finish` or the last rollback."""
        return self.record if self.record and self.record.active else None

    @property
    def last_move(self) -> Options | None:
        return self.move.options if self.move else None

    @property
    def unfinished_move(self) -> Options | None:
        return self.move.options if self.move and not self.move.finished else None

    @property
    def unfinished(self) -> RunRecord | None:
        """The run that `resume` would carry on."""
        if self.move and not self.move.finished:
            return self.move
        if self.verify is None or self.verify.finished:
            return None
        options = self.verify.options
        was_live = isinstance(options, VerifyOptions) and options.mode is not None
        return None if was_live and not self.live else self.verify

    def has_rows_of_another_mapping(self, fingerprint: str) -> bool:
        return self.rows_mapping not in (None, fingerprint)


def read_state(ledger: Ledger) -> State:
    records, runs, mappings = ledger.read_as_upgraded(
        [
            ALL_RECORDS,
            "SELECT lane, command, options, mapping, checkpoint, finished, began_at,"
            f" updated_at, target, kv FROM _kvd1_runs WHERE {ledger.mine}",
            rows_mapping.query(ledger.name),
        ]
    )
    lanes = {
        lane: RunRecord(
            options=parse_options(command, options),
            fingerprint=mapping,
            checkpoint=Checkpoint.parse(checkpoint) if checkpoint else None,
            finished=bool(finished),
            began_at=began,
            updated_at=updated,
            to=to,
            kv=kv,
        )
        for lane, command, options, mapping, checkpoint, finished, began, updated, to, kv in runs
    }
    by_name = record.by_name(records, ledger.scope)
    return State(
        record=by_name.pop(ledger.name, None),
        move=lanes.get(Lane.MOVE),
        verify=lanes.get(Lane.VERIFY),
        rows_mapping=mappings[0][0] if mappings else None,
        other_records=tuple(by_name.values()),
    )
