"""The application: it writes and reads at the moments when the protocol's waits run out."""

import json
from itertools import count

import apsw

from kvd1.protocol.modes import Mode
from tests.sim.oracle import Write
from tests.sim.stores import WRITE_INTERVAL, Refused, RefusedByTrigger, Version

_MOST_BURSTS = 30
_LONG_AGO = -1_000_000
_JOURNAL_TRIGGERS = (
    "SELECT 1 FROM sqlite_master JOIN _kvd1_objects USING (name) WHERE purpose = 'journal'"
)


class Clients:
    def __init__(self, world):
        self.world, self.loop, self.oracle = world, world.loop, world.oracle
        self.scenario, self.random = world.scenario, world.scenario.random("clients")
        self.stopped = False
        self._numbers, self._bursts = count(1), 0

    def begin(self):
        for key in self.scenario.keys:
            if self.random.random() < 0.7:
                self._preload(key, next(self._numbers))
        if self.scenario.hot_period:
            self.loop.spawn(0, self._keep_hot)

    def _preload(self, key, n):
        if self.scenario.to == "d1":
            self.world.kv.versions[key] = [Version(_LONG_AGO, json.dumps({"n": n, "tag": f"t{n}"}))]
        else:
            self.world.d1.batch([("INSERT INTO items VALUES (?, ?, ?)", (_id(key), n, f"t{n}"))])
        self.oracle.writes[key].append(Write(n, _LONG_AGO, _LONG_AGO))

    def stir(self, step, span):
        """A step has begun that lasts `span`."""
        busy = self.world.d1.record.mode in self.scenario.busy_modes
        if not busy or step not in self.scenario.busy_steps:
            return
        for _ in range(1 + len(self.scenario.keys) // 3):
            if self.random.random() < self.scenario.density and self._bursts < _MOST_BURSTS:
                self._bursts += 1
                self.loop.spawn(self._moment(span), self._burst, step)
                if self.world.d1.record.mode == Mode.CACHE:
                    self.loop.spawn(self._moment(span), self.relay)

    def watch(self, span):
        if self.random.random() < 0.5:
            self.loop.spawn(self._moment(span), self.read)

    def _moment(self, span):
        world, random = self.world, self.random
        cache, lag = world.mode_cache, world.staleness
        edges = [0, cache, lag, cache + lag, span - world.deadline, span]
        edges += [span * random.random(), (cache + lag) * random.random()]
        return max(0, min(span, random.choice(edges)) - random.choice([-3, 30, 30, 1200]))

    def _burst(self, step):
        dirty = [key for (key,) in self.world.d1.peek("SELECT key FROM _kvd1_journal WHERE dirty")]
        races_a_push = dirty and step in ("wait", "request") and self.random.random() < 0.5
        key = self.random.choice(dirty if races_a_push else self.scenario.keys)
        # A faulty write and then a sound one: the first may land on the second.
        for faulty in self.random.choice([[0], [1], [1], [1, 0], [1, 0], [0, 1], [1, 1, 0]]):
            weak = self.random.choice(2 * ["KV write", "D1 write"] + ["read"])
            if not faulty or self.random.random() >= self.scenario.weak_writes:
                weak = None
            if self.stopped:
                return
            if self.random.random() < self.scenario.sql:
                self._write_sql(key)
            elif self.random.random() < 0.15:
                self.loop.spawn(0, self._write, key, weak)
            else:
                self._write(key, weak)
            self.loop.sleep(self.random.choice([1, WRITE_INTERVAL + 10]))

    def _keep_hot(self):
        while not self.stopped:
            self.loop.spawn(0, self._write, self.scenario.keys[0])
            self.loop.sleep(self.scenario.hot_period)

    def _write(self, key, weak=None):
        workers, random, n = self.world.workers, self.random, next(self._numbers)
        # One misfit is found before the write, and the other by the table's UNIQUE constraint.
        fields = random.choice([None, None, {}, {}, {}, {"tag": "shared"}, {"unmapped": 1}])
        if fields is None:
            call = workers.call("delete", key, weak=weak)
        else:
            text = json.dumps({"n": n, "tag": f"t{n}"} | fields)
            call = workers.call("put", key, text, weak=weak)
        write = Write(None if fields is None else n, call.began, call=call)
        self.oracle.writes[key].append(write)
        self._maybe_die(call)
        if self._succeeds(call):
            write.acknowledged = call.ended
        else:
            write.failed = call.ended

    def _maybe_die(self, call):
        if self.random.random() < self.scenario.deaths and not self.world.network.calm:
            delay = self.random.randrange(self.random.choice([30, self.world.deadline]))
            self.loop.after(delay, self.world.workers.kill, call.isolate)

    def _write_sql(self, key):
        d1, n = self.world.d1, next(self._numbers)
        guarded = d1.peek(_JOURNAL_TRIGGERS)
        if d1.record.mode < Mode.D1_MIRROR and len(guarded) < 3:
            return  # KV is the record, and no trigger is there to say so
        misfits = {name for (name,) in d1.peek("SELECT key FROM _kvd1_misfits")}
        rows = {f"item:{name}": tag for name, tag in d1.peek("SELECT id, tag FROM items")}
        shown = {name: tag for name, tag in rows.items() if name not in misfits}
        others = [name for name, tag in shown.items() if name != key and tag]
        insert = "INSERT OR REPLACE INTO items VALUES (?, ?, ?)"
        choices = [(insert, (_id(key), n, f"t{n}"), {key: n})]
        if key in shown:
            choices.append(("UPDATE items SET n = ? WHERE id = ?", (n, _id(key)), {key: n}))
            choices.append(("DELETE FROM items WHERE id = ?", (_id(key),), {key: None}))
        if others and self._may_displace(other := self.random.choice(others)):
            choices += 2 * [(insert, (_id(key), n, shown[other]), {key: n, other: None})]
        text, params, changes = self.random.choice(choices)
        if self.scenario.unseen_deletes and len(changes) > 1:
            d1.connection.config(apsw.SQLITE_DBCONFIG_ENABLE_TRIGGER, 0)
            d1.batch([("DELETE FROM items WHERE id = ?", (_id(other),))])
            d1.connection.config(apsw.SQLITE_DBCONFIG_ENABLE_TRIGGER, 1)
        try:
            d1.batch([(text, params)])
        except Refused as error:
            assert isinstance(error, RefusedByTrigger) and d1.record.mode < Mode.D1_MIRROR
            return
        self.loop.log("sql", f"{text} {params}")
        for name, value in changes.items():
            self.oracle.writes[name].append(Write(value, self.loop.now, self.loop.now))
        if self.scenario.early and self.random.random() < 0.7:
            weak = "KV write" if self.random.random() < self.scenario.weak_writes else None
            self._maybe_die(self.world.workers.call("refresh", [key], weak=weak))

    def _may_displace(self, key):
        """REPLACE removes another key's row unseen: it gets no stamp, and no relay hears of it."""
        landed = self.loop.now - 2 * self.world.deadline
        pending = any(w.began > landed and w.acknowledged > landed for w in self.oracle.writes[key])
        return not pending and not self.oracle.caching

    def read(self, at_rest=False):
        keys = self.scenario.keys
        call = self.world.workers.call("get", keys if len(keys) > 1 else keys[0])
        if self._succeeds(call):
            texts = call.result if len(keys) > 1 else {keys[0]: call.result}
            for key in keys:
                self.oracle.check_value(key, texts[key], call, at_rest)

    def list(self, at_rest=False):
        call = self.world.workers.call("list", {"prefix": "item:"})
        if self._succeeds(call):
            self.oracle.check_listing(call, at_rest)

    def relay(self):
        if self.stopped:
            return
        if self.random.random() < 0.4:
            self.world.launch("sync")
            return
        weak = "KV write" if self.random.random() < self.scenario.weak_writes / 2 else None
        call = self.world.workers.call("relay", weak=weak)
        self._maybe_die(call)
        self.loop.wait(call.done)
        self.oracle.check_failure(call, None)
        if call.result and not call.result["busy"] and not call.result["failed"]:
            self.oracle.relayed(call.began, call.ended)
            self.loop.spawn(self.world.staleness, self.read)

    def _succeeds(self, call):
        pause = self.world.pause
        self.loop.wait(call.done)
        settled = pause is not None and pause is self.world.pause
        self.oracle.check_failure(call, pause.mode if settled else None)
        return call.error is None


def _id(key):
    return key.removeprefix("item:")
