"""What the two stores hold, and what a request does to them at the instant that it lands."""

from typing import NamedTuple

import apsw

from tests.sim.loop import EPOCH_MS
from tests.sim.scenario import TABLE

WRITE_INTERVAL = 1000  # KV takes one write per key per second


class Refused(Exception):
    """The store answered with an error, and changed nothing."""


class RefusedByTrigger(Refused):
    pass


class EventualKV:
    """Each read sees the store as it was up to `staleness` ago, whatever an earlier read saw."""

    def __init__(self, loop, scenario, staleness):
        self.loop, self.staleness, self.stale = loop, staleness, scenario.stale
        self.random = scenario.random("staleness")
        self.versions = {}  # key to a list of (time, text or None)

    def write(self, key, text, who):
        versions = self.versions.setdefault(key, [])
        if versions and self.loop.now - versions[-1][0] < WRITE_INTERVAL:
            raise Refused("KV PUT failed: 429 Too Many Requests")
        versions.append((self.loop.now, text))
        self.loop.log(who, f"KV {key} = {text}")

    def write_many(self, changes, who):
        """Returns the keys that were refused."""
        refused = []
        for key, text in changes.items():
            try:
                self.write(key, text, who)
            except Refused:
                refused.append(key)
        return refused

    def get(self, key):
        moment = self.loop.now
        if self.random.random() < self.stale:
            moment -= self.random.choice([1, 1, 1, self.random.random()]) * (self.staleness - 1)
        seen = (text for at, text in reversed(self.versions.get(key, ())) if at <= moment)
        return next(seen, None)

    def list(self, prefix):
        keys = sorted(key for key in self.versions if key.startswith(prefix))
        return [key for key in keys if self.get(key) is not None]


class Record(NamedTuple):
    mode: int
    active: bool
    settled: bool


class Sqlite:
    def __init__(self, loop, origin):
        self.loop = loop
        self.record = Record(origin, False, True)
        self.active_since = None
        self.connection = apsw.Connection(":memory:", statementcachesize=256)
        self.connection.create_scalar_function("unixepoch", self._unixepoch, -1)
        self.connection.execute(f"PRAGMA foreign_keys = ON; {TABLE}")

    def _unixepoch(self, *subsec):
        # The half keeps a float's rounding from losing a millisecond.
        seconds = (EPOCH_MS + self.loop.now + 0.5) / 1000
        return seconds if subsec else int(seconds)

    def batch(self, statements):
        try:
            with self.connection:
                return [list(self.connection.execute(*statement)) for statement in statements]
        except apsw.ConstraintError as error:
            by_trigger = error.extendedresult == apsw.SQLITE_CONSTRAINT_TRIGGER
            kind = RefusedByTrigger if by_trigger else Refused
            raise kind(f"D1_ERROR: {error}: SQLITE_CONSTRAINT") from None
        except apsw.SQLError as error:
            raise Refused(f"D1_ERROR: {error}: SQLITE_ERROR") from None

    def peek(self, query, *params):
        """Rows for the simulation's own use; none if the table is not there yet."""
        try:
            return list(self.connection.execute(query, params))
        except apsw.SQLError as error:
            if "no such table" not in str(error):
                raise
            return []

    def refresh_record(self):
        for mode, active, settled in self.peek("SELECT mode, active, settled FROM _kvd1_modes"):
            if active != self.record.active:
                self.active_since = self.loop.now if active else None
            self.record = Record(mode, bool(active), bool(settled))
