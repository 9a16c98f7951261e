"""A process's hold on a lane of a migration.

Every write through a Run commits at most once, and only while this process is still the owner.
A later process takes the lane over at once, and the earlier one stops at its next write.
"""

import json
from collections.abc import Sequence
from typing import Any

from kvd1.clock import Clock
from kvd1.entry import to_json
from kvd1.errors import GateError, OverloadedError, SqlError, TransientError
from kvd1.mapping import sql
from kvd1.state.ledger import Lane, Ledger, State
from kvd1.stores.base import Row, Statement


class TakenOverError(GateError):
    def __init__(self) -> None:
        super().__init__(
            "Another kvd1 process has taken over this migration, so this one has stopped.",
            "Nothing was lost. `kvd1 status` shows how the other is doing.",
        )


class ShrinkError(Exception):
    """D1 was overloaded, and the batch did not commit and never will."""


class Run:
    def __init__(
        self,
        ledger: Ledger,
        clock: Clock,
        lane: Lane,
        command: str,
        mapping: str,
        options: dict[str, Any],
    ) -> None:
        """Takes the lane. An unfinished run of the same command hands over its checkpoint."""
        self.ledger, self.clock, self.lane, self.command = ledger, clock, lane, command
        self.database = ledger.database
        self._token = clock.token()
        self._step = 0
        self._unsaved = False
        self._row = f"{ledger.sql.mine} AND lane = '{lane}'"
        same = " AND ".join(f"{c} = excluded.{c}" for c in ("command", "options", "mapping"))
        claim = [
            Statement(f"SELECT settled, mode, active FROM _kvd1_modes WHERE {ledger.sql.mine}"),
            Statement(
                "INSERT INTO _kvd1_runs VALUES (?1, ?2, ?3, ?4, ?5, ?6, 0, NULL, 0, unixepoch())"
                f" ON CONFLICT DO UPDATE SET checkpoint = iif(NOT finished AND {same}, checkpoint,"
                " NULL), command = ?3, options = ?4, mapping = ?5, owner = ?6, step = 0,"
                " finished = 0, updated_at = unixepoch() WHERE owner != ?6",
                (ledger.name, lane, command, to_json(options), mapping, self._token),
            ),
            Statement(f"SELECT checkpoint FROM _kvd1_runs WHERE {self._row}"),
        ]
        if lane == "move":
            claim.append(Statement(f"UPDATE _kvd1_modes SET settled = 0 WHERE {ledger.sql.mine}"))
        record, _, saved, *_ = self.database.batch(claim)
        self.found_settled = not record or bool(record[0][0])  # no record: no mode ever changed
        self._found = (record[0][1], bool(record[0][2])) if record else None
        self.checkpoint: dict[str, Any] | None = json.loads(saved[0][0] or "null")

    def require(self, checked: State) -> None:
        """Ends the run unless the migration is still where the command's checks saw it.

        Any time can pass between those checks and the claim. A cutover that went on after a
        rollback had ended the migration would pass its gate with no journal.
        """
        record = checked.record
        if self._found != (record and (record.mode, record.active)):
            self.finish(refused="the migration had moved on")
            raise GateError(
                "Another kvd1 process moved the migration while this one was starting.",
                "Nothing was lost. `kvd1 status` says what comes next.",
            )

    def defer(self, checkpoint: dict[str, Any] | None) -> None:
        """A checkpoint that guards no write can ride along with the next request."""
        self.checkpoint, self._unsaved = checkpoint, True

    def read(self, reads: Sequence[Statement]) -> list[list[Row]]:
        return self.commit((), reads) if self._unsaved else self.database.batch(reads)

    def check(self) -> None:
        """Raises unless this process is still the owner."""
        if self._unsaved:
            self.commit(())
            return
        owner = self.database.rows(f"SELECT owner FROM _kvd1_runs WHERE {self._row}")
        if not owner or owner[0][0] != self._token:
            raise TakenOverError

    def save(
        self,
        checkpoint: dict[str, Any] | None,
        writes: Sequence[Statement],
        shrinkable: bool = False,
    ) -> None:
        """Commit `writes` and the checkpoint together."""
        before = self.checkpoint, self._unsaved
        self.defer(checkpoint)
        try:
            self.commit(writes, shrinkable=shrinkable)
        except BaseException:
            self.checkpoint, self._unsaved = before
            raise

    def commit(
        self, writes: Sequence[Statement], reads: Sequence[Statement] = (), shrinkable: bool = False
    ) -> list[list[Row]]:
        """Returns the results of `reads`."""

        def attempt() -> list[list[Row]]:
            try:
                results = self.database.store.batch(
                    [self._guard(), *writes, *reads, self._advance()]
                )
            except SqlError as error:
                if sql.aborted(error.message) == ["owner"]:
                    raise TakenOverError from error
                raise
            except TransientError as error:
                if self._landed():
                    return self.database.batch(reads)
                if shrinkable and isinstance(error, OverloadedError):
                    raise ShrinkError from error
                raise
            self._step += 1
            return results[1 + len(writes) : -1]

        results = self.database.retry(attempt)
        self._unsaved = False
        return results

    @property
    def _held(self) -> str:
        return f"{self._row} AND owner = '{self._token}'"

    def _guard(self) -> Statement:
        held = f"SELECT 1 FROM _kvd1_runs WHERE {self._row} AND owner = ?1 AND step = 0 + ?2"
        return Statement(
            sql.abort(f"SELECT 'owner' WHERE NOT EXISTS ({held})"), (self._token, str(self._step))
        )

    def _advance(self) -> Statement:
        return Statement(
            "UPDATE _kvd1_runs SET step = step + 1, checkpoint = nullif(?1, 'null'),"
            f" updated_at = unixepoch() WHERE {self._row}",
            (to_json(self.checkpoint),),
        )

    def _landed(self) -> bool:
        """Whether the batch whose reply was lost has committed. If not, it now never can."""
        step = self._step
        fence = f"UPDATE _kvd1_runs SET step = {step + 2} WHERE {self._held} AND step = {step}"
        _, rows = self.database.batch(
            [Statement(fence), Statement(f"SELECT step FROM _kvd1_runs WHERE {self._held}")]
        )
        if not rows:
            raise TakenOverError
        self._step = int(rows[0][0])
        return self._step == step + 1

    def event(self, event: str, **detail: Any) -> Statement:
        """A line of history, to commit with what it describes."""
        return Statement(
            "INSERT INTO _kvd1_history SELECT ?1, coalesce(max(id), 0) + 1, unixepoch(), ?2, ?3"
            " FROM _kvd1_history WHERE migration = ?1",
            (self.ledger.name, event, to_json(detail)),
        )

    def finish(self, writes: Sequence[Statement] = (), **detail: Any) -> None:
        finished = Statement(f"UPDATE _kvd1_runs SET finished = 1 WHERE {self._row}")
        self.commit([*writes, self.event(f"{self.command} ended", **detail), finished])
