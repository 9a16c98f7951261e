"""Reads one migration's rows in the control tables."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from kvd1.state.statements import ControlSql
from kvd1.stores.base import Statement
from kvd1.stores.retry import Database

Lane = Literal["move", "verify"]  # each has its own owner, so a verify never stops a move
_PAGE = 5000


@dataclass(frozen=True)
class ModeRecord:
    target: str
    mapping: str
    mode: int
    active: bool
    settled: bool
    seq: int
    backfill_seq: int | None


@dataclass(frozen=True)
class RunRecord:
    command: str
    options: dict[str, Any]
    mapping: str
    checkpoint: dict[str, Any] | None
    finished: bool
    updated_at: int


@dataclass(frozen=True)
class State:
    record: ModeRecord | None = None
    move: RunRecord | None = None
    verify: RunRecord | None = None

    @property
    def live(self) -> ModeRecord | None:
        return self.record if self.record and self.record.active else None


class Event(NamedTuple):
    at: int
    event: str
    detail: dict[str, Any]


class Ledger:
    def __init__(self, database: Database, name: str, sql: ControlSql, exists: bool) -> None:
        self.database, self.name, self.sql, self.exists = database, name, sql, exists

    def state(self) -> State:
        if not self.exists:
            return State()
        modes, runs = self.database.batch(
            [
                Statement(
                    "SELECT target, mapping, mode, active, settled, seq, backfill_seq"
                    f" FROM _kvd1_modes WHERE {self.sql.mine}"
                ),
                Statement(
                    "SELECT lane, command, options, mapping, checkpoint, finished, updated_at"
                    f" FROM _kvd1_runs WHERE {self.sql.mine}"
                ),
            ]
        )
        lanes = {
            lane: RunRecord(
                command, json.loads(options), mapping, json.loads(saved or "null"), bool(done), at
            )
            for lane, command, options, mapping, saved, done, at in runs
        }
        records = [ModeRecord(t, m, n, bool(a), bool(s), *seqs) for t, m, n, a, s, *seqs in modes]
        return State(next(iter(records), None), lanes.get("move"), lanes.get("verify"))

    def number(self, expression: str, table: str, condition: str = "1") -> int:
        """One aggregate over this migration's rows of a control table."""
        if not self.exists:
            return 0
        query = f"SELECT {expression} FROM _kvd1_{table} WHERE {self.sql.mine} AND {condition}"
        rows = self.database.rows(query)
        return int(rows[0][0] or 0) if rows else 0

    def seq(self) -> int:
        return self.number("seq", "modes")

    def misfits(self) -> int:
        unexpired = "chunk = 0 AND coalesce(expiration > unixepoch(), 1)"
        return self.number("count(*)", "misfits", unexpired)

    def history(self) -> list[Event]:
        query = f"SELECT at, event, detail FROM _kvd1_history WHERE {self.sql.mine} ORDER BY id"
        rows = self.database.rows(query) if self.exists else []
        return [Event(at, event, json.loads(detail)) for at, event, detail in rows]

    def by_key(self, table: str, columns: str, condition: str, after: str = "") -> Iterator[Any]:
        """Rows of (key, *columns) in key order, a page at a time."""
        while self.exists:
            rows = self.database.rows(
                f"SELECT key, {columns} FROM _kvd1_{table} WHERE {self.sql.mine} AND {condition}"
                f" AND key > ?1 ORDER BY key LIMIT {_PAGE}",
                after,
            )
            yield from rows
            if len(rows) < _PAGE:
                return
            after = rows[-1][0]
