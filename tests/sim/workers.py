"""Isolates that run the wrapper, with their bindings and timers served by the simulation."""

from dataclasses import dataclass, field
from functools import partial

from tests.sim.loop import EPOCH_MS, Signal
from tests.sim.stores import Refused

_SLOTS = 3


@dataclass(eq=False)
class Call:
    who: str
    method: str
    isolate: int
    began: int
    weak: str | None  # the kind of request that is sure to go wrong
    kv: object
    d1: object
    ended: int | None = None
    result: object = None
    error: str | None = None
    hurt_by: set = field(default_factory=set)  # the stores that failed it or were slow
    unguarded_until: int = 0  # when it last wrote a store that had no means to refuse a late write
    done: Signal = field(default_factory=Signal)


class Workers:
    def __init__(self, world, node, source):
        self.world, self.loop, self.node = world, world.loop, node
        self.random = world.scenario.random("workers")
        self.calls = []
        self._module = node.begin(source)
        self._slots, self._dead, self._timers = list(range(_SLOTS)), set(), set()

    def call(self, method, *arguments, weak=None, stores=None):
        """Begins a call in some isolate. A new one has no mode cached.

        With other `stores`, it is another environment's Worker.
        """
        slot = self.random.randrange(_SLOTS)
        if self.random.random() < self.world.scenario.cold_starts:
            self._slots[slot] = max(self._slots) + 1
        isolate, number = self._slots[slot], len(self.calls)
        isolate, stores = (
            (-1 - number, stores) if stores else (isolate, (self.world.kv, self.world.d1))
        )
        call = Call(f"call {number}", method, isolate, self.loop.now, weak, *stores)
        self.calls.append(call)
        self.loop.log(call.who, f"isolate {isolate}: {method} {' '.join(map(str, arguments))}")
        has_context = self.random.random() < 0.7
        self._send("call", number, self._module, isolate, has_context, method, arguments)
        return call

    def deploy(self, source):
        """Only to new isolates, so the old wrapper goes on running beside it."""
        self._module = self.node.load(source)
        self._slots[0] = max(self._slots) + 1

    def kill(self, isolate):
        self._dead.add(isolate)
        if isolate in self._slots:
            self._slots[self._slots.index(isolate)] = max(self._slots) + 1
        for number, call in enumerate(self.calls):
            if call.isolate == isolate and call.ended is None:
                call.hurt_by |= {"KV", "D1"}
                self._done(number, None, "the isolate died")

    def _send(self, *event):
        for effect, *arguments in self.node.send(EPOCH_MS + self.loop.now, *event):
            getattr(self, f"_{effect}")(*arguments)

    def _resume(self, isolate, waiter, result=None, error=None):
        if isolate not in self._dead:
            self._send("resume", waiter, result, error)

    def _timer(self, isolate, timer, delay):
        self._timers.add(timer)
        self.loop.after(delay, lambda: timer in self._timers and self._resume(isolate, timer))

    def _clear(self, timer):
        self._timers.discard(timer)

    def _done(self, number, result, error):
        call = self.calls[number]
        call.ended, call.result, call.error = self.loop.now, result, error
        self.loop.log(call.who, f"failed: {error}" if error else f"returned {result}")
        self.loop.fire(call.done)

    def _request(self, number, waiter, kind, *arguments):
        call, world = self.calls[number], self.world
        store = "D1" if kind == "batch" else "KV"
        latest = world.deadline
        if call.method in ("put", "delete"):
            latest = max(2, call.began + 2 * world.deadline - self.loop.now)
        writes = kind == "put" or (kind == "batch" and len(arguments[0]) > 2)
        weak = call.weak == (f"{store} write" if writes else "read")
        faults = 1 if weak else world.scenario.worker_faults
        fate = world.network.fate(self.random, store, faults, latest)
        if not fate.healthy:
            call.hurt_by.add(store)
        action = partial(getattr(self, f"_land_{kind}"), call, *arguments)
        world.network.send(fate, action, partial(self._resume, call.isolate, waiter))

    def _land_get(self, call, keys):
        return {key: call.kv.get(key) for key in keys}

    def _land_list(self, call, prefix):
        return list(call.kv.list(prefix))

    def _land_put(self, call, key, text, expiration=None):
        try:
            call.kv.write(key, text, call.who, expiration)
        except Refused:
            call.hurt_by.add("KV")
            raise
        call.unguarded_until = self.loop.now

    def _land_batch(self, call, statements):
        d1 = call.d1
        changes = d1.connection.total_changes()
        results = d1.batch(statements)
        if len(statements) > 1 and d1.connection.total_changes() > changes:
            self.loop.log(call.who, "D1 committed")
            if d1.active_since is None or d1.active_since > call.began:
                call.unguarded_until = self.loop.now
        if call.method == "relay":
            self.world.clients.stir("request", self.world.deadline)
        return results
