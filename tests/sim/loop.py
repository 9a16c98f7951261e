"""Virtual time. Processes are greenlets, so the product's blocking code runs unchanged."""

import heapq
from itertools import count

from greenlet import getcurrent, greenlet

EPOCH_MS = 1_800_000_000_000


class Violation(Exception):
    """A promise was broken. The message begins with the promise's name."""


class Loop:
    def __init__(self):
        self.now = 0  # in milliseconds, as every time in the simulation is
        self.trace = []
        self._events, self._order, self._processes = [], count(), []
        self._hub = getcurrent()

    def log(self, who, text):
        self.trace.append(f"{self.now / 1000:9.3f} {who:<8} {text}")

    def after(self, delay, action, *arguments):
        heapq.heappush(self._events, (self.now + int(delay), next(self._order), action, arguments))

    def spawn(self, delay, body, *arguments):
        process = greenlet(body, self._hub)
        self._processes.append(process)
        self.after(delay, process.switch, *arguments)
        return process

    def sleep(self, delay):
        self.after(delay, getcurrent().switch)
        self._hub.switch()

    def wait(self, signal):
        if not signal.fired:
            signal.waiting.append(getcurrent())
            self._hub.switch()

    def fire(self, signal):
        signal.fired = True
        while signal.waiting:
            self.after(0, signal.waiting.pop().switch)

    def run(self, body):
        """Until `body` returns."""
        main = self.spawn(0, body)
        try:
            while not main.dead:
                self.now, _, action, arguments = heapq.heappop(self._events)
                action(*arguments)
        finally:
            for process in self._processes:
                process.throw()


class Signal:
    def __init__(self):
        self.fired, self.waiting = False, []
