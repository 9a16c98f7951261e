"""The way to the stores: delays, failures, late writes, lost replies and outages."""

from typing import NamedTuple

from tests.sim.stores import Refused

LOST = "Network connection lost."


class Fate(NamedTuple):
    lands: int | None  # after how long the store acts on the request, if ever
    returns: int  # after how long the caller hears
    answered: bool  # whether it hears the store's answer, or only of a failure
    healthy: bool = False


class Network:
    def __init__(self, loop, deadline):
        self.loop, self.deadline = loop, deadline
        self.calm = False
        self._outages = {}  # store to (end, whether requests hang)

    def begin_outage(self, store, length, hangs):
        self.loop.log("network", f"{store} is down for {length} ms")
        self._outages[store] = (self.loop.now + length, hangs)

    def fate(self, random, store, faults, latest):
        """`latest` is the timing assumption: a request lands sooner than that, or never."""
        quick = min(random.randint(1, 8), latest - 1)
        end, hangs = self._outages.get(store, (0, False))
        if self.loop.now < end and not self.calm:
            return Fate(None, 2 * self.deadline if hangs else quick, False)
        if self.calm or random.random() >= faults:
            return Fate(quick, 2 * quick, True, healthy=True)
        nearly = self.deadline * random.choice([45, 95]) // 100
        slow = min(latest - 1, random.choice([latest, nearly, random.randrange(latest)]))
        return random.choice(
            [
                Fate(None, quick, False),
                Fate(quick, 2 * quick, False),
                Fate(slow, quick, False),
                Fate(latest - 1, quick, False),
                Fate(latest - 1, quick, False),
                Fate(slow, slow + quick, True),
                Fate(quick, quick + slow, True),
            ]
        )

    def send(self, fate, action, reply):
        """Calls `reply(result, error)` once. The action lands even if the caller has died."""

        def land():
            try:
                outcome = action(), None
            except Refused as error:
                outcome = None, str(error)
            if fate.answered:
                self.loop.after(fate.returns - fate.lands, reply, *outcome)

        if fate.lands is not None:
            self.loop.after(fate.lands, land)
        if not fate.answered:
            self.loop.after(fate.returns, reply, None, LOST)
