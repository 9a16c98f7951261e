"""A clock that only sleeping advances, so that backoffs and lock-outs cost no real time.

`python -m tests.faults.virtual_time copy` is a real kvd1 process on such a clock.
"""

import threading
import time
from contextlib import contextmanager
from unittest.mock import patch

from kvd1.cli import main
from kvd1.clock import Clock


class Killed(BaseException):
    """Ends a kvd1 that runs in this process."""


class VirtualTime:
    def __init__(self):
        self.began, self.elapsed = time.time(), 0.0
        self.killing = False  # the next sleep raises Killed
        self._lock = threading.Lock()

    def now(self):
        return self.began + self.elapsed

    def advance(self, seconds):
        with self._lock:
            self.elapsed += seconds and max(seconds, 0.001)  # less could be lost to rounding

    @contextmanager
    def installed(self):
        real_sleep = Clock.sleep

        def sleep(clock, seconds):
            real_sleep(clock, 0)  # raises if the clock was stopped
            if self.killing:
                raise Killed
            self.advance(seconds)

        now = {"now": lambda _: self.now(), "local_time": lambda _: self.now()}
        with patch.multiple(Clock, sleep=sleep, **now):
            yield self


if __name__ == "__main__":
    with VirtualTime().installed():
        main()
