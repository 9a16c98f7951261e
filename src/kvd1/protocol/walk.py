"""Moves a migration along the ladder, one settled rung at a time.

Killing, doubling or reversing the CLI is safe because each run begins by publishing the mode in
D1 and letting it settle, unless the previous run is known to have done so and ended.
"""

from collections.abc import Collection

from kvd1.context import Context
from kvd1.engine.key_writer import KeyWriter
from kvd1.entry import INTERNAL_PREFIX, Entry, to_json
from kvd1.errors import GateError, QuotaError
from kvd1.protocol.drain import drain, fill
from kvd1.protocol.ladder import GATES, Mode, steps
from kvd1.protocol.sweep import sweep
from kvd1.state.run import Run, TakenOverError
from kvd1.stores.base import Statement

_GATES = {"sweep": sweep, "drain": drain, "fill": fill}


def mode_key(name: str) -> str:
    return f"{INTERNAL_PREFIX}mode:{name}"


class Walk:
    def __init__(self, context: Context, run: Run) -> None:
        self.context, self.run = context, run
        record = context.ledger.state().record
        assert record
        self.mode = Mode(record.mode)
        self._settled = run.found_settled

    def to(self, goal: Mode, accepted: Collection[str] = (), retreat: Mode | None = None) -> None:
        """If a gate refuses, go back to `retreat`, so that no strict mode is left standing."""
        self._settle()
        for step in steps(self.mode, goal):
            try:
                if step in GATES:
                    record_bookmark(self.context, self.run, f"the {GATES[step]}")
                    _GATES[GATES[step]](self.context, self.run, accepted)
            except GateError as error:
                if retreat and not isinstance(error, TakenOverError):
                    self.context.observer.note(
                        f"The {GATES[step]} refused; returning to mode {retreat.label}."
                    )
                    self.to(retreat)
                    self.finish(refused=error.message)
                raise
            self._set(step[1])
            self._settle()

    def finish(self, *writes: Statement, **detail: object) -> None:
        settled = Statement(f"UPDATE _kvd1_modes SET settled = 1 WHERE {self.context.sql.mine}")
        self.run.finish([*writes, settled], **detail)

    def _set(self, mode: Mode) -> None:
        """A change of mode also erases the checkpoint, whose seq was of the old mode."""
        change = (
            f"UPDATE _kvd1_modes SET mode = {mode:d}, relay = NULL WHERE {self.context.sql.mine}"
        )
        event = self.run.event("mode", mode=mode.label, previous=self.mode.label)
        self.run.save(None, [Statement(change), event])
        self.mode, self._settled = mode, False

    def _settle(self) -> None:
        if self._settled:
            return
        key = mode_key(self.context.spec.name)
        copy = Entry(key, to_json({"mode": int(self.mode)}).encode())
        try:
            KeyWriter(self.context, self.run.check, live=True).write({key: copy})
        except QuotaError as error:
            waiting = f"Mode {self.mode.label} cannot be published, so the migration waits there."
            raise QuotaError(f"{error.message} {waiting}", error.hint) from error
        self.context.wait(f"Settling in mode {self.mode.label}", self.context.spec.timing.settle)
        self._settled = True


def record_bookmark(context: Context, run: Run, before: str) -> None:
    if bookmark := context.d1.bookmark():
        run.commit([run.event("bookmark", bookmark=bookmark, before=before)])
        context.observer.note(f"D1 Time Travel bookmark before {before}: {bookmark}")
