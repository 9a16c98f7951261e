"""Judges each call by the clients' own record, which knows nothing of journals or gates.

P1: at rest, a read returns the last acknowledged write, or one that overlapped it or failed later.
P2: so does a live read, counting only the writes acknowledged W before it began. Once a cache may
    be serving, it counts those acknowledged before a relay began that finished W before; and
    if writers push early, only those acknowledged 2R before that relay began.
P3: a call fails only if a store that its settled mode depends on has failed it.
"""

import json
import math
from dataclasses import dataclass

from tests.sim.loop import Violation


@dataclass
class Write:
    value: int | None  # unique, or None for a delete
    began: int
    acknowledged: float = math.inf
    failed: float = math.inf
    call: object = None

    @property
    def over(self):
        """A write that begins after this replaces it for good.

        A failed put can land in plain KV after a later one, and so can one in D1 while no migration
        is running. The protocol promises no better, so such a put lasts until it has landed.
        """
        lingers = self.call.unguarded_until if self.call else 0
        return min(self.acknowledged, max(self.failed, lingers))


class Oracle:
    def __init__(self, keys, staleness, early_pushes_land=0):
        self.staleness, self._early_pushes_land = staleness, early_pushes_land
        self.writes = {key: [Write(None, -math.inf, -math.inf)] for key in keys}
        self.reads = 0
        self._relays = []  # (began, ended) of those that left nothing undone
        self._cached_from = math.inf

    def cache_may_serve(self, now):
        self._cached_from = min(self._cached_from, now)

    @property
    def caching(self):
        return self._cached_from < math.inf

    def relayed(self, began, ended):
        self._relays.append((began - self._early_pushes_land, ended))

    def check_value(self, key, text, call, at_rest):
        value = text and json.loads(text)["n"]
        self._check(key, call, at_rest, value, lambda written: written == value)

    def check_listing(self, call, at_rest):
        names = {listed["name"] for listed in call.result["keys"]}
        for key in self.writes:
            there = key in names
            seen = "listed" if there else "not listed"
            self._check(key, call, at_rest, seen, lambda n, there=there: (n is not None) == there)

    def _check(self, key, call, at_rest, seen, matches):
        self.reads += 1
        horizon = call.began - self.staleness
        if horizon > self._cached_from and not at_rest:
            done = [began for began, ended in self._relays if ended <= horizon]
            horizon = max([self._cached_from, *done])
        writes = self.writes[key]
        last = max((w for w in writes if w.acknowledged <= horizon), key=lambda w: w.began)
        if not any(matches(w.value) for w in writes if w.over >= last.began):
            raise Violation(
                f"{'P1' if at_rest else 'P2'}: {call.who} read {key} as {seen}, but "
                f"{last.value} was acknowledged at {last.acknowledged / 1000}"
            )

    def check_failure(self, call, settled_mode):
        needed = {1: "KV", 2: "KV", 5: "D1", 6: "D1"}.get(settled_mode)
        if call.error and (not call.hurt_by or (needed and needed not in call.hurt_by)):
            raise Violation(f"P3: {call.who} failed in mode {settled_mode}: {call.error}")
