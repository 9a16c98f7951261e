"""Time, randomness and progress, passed in so that a simulation can replace them."""

import secrets
import threading
import time

from kvd1.errors import StoreError


class Clock:
    def __init__(self) -> None:
        self._stopped = threading.Event()

    def now(self) -> float:
        """Seconds since the epoch."""
        return time.time()

    def sleep(self, seconds: float) -> None:
        if self._stopped.wait(seconds):
            raise StoreError("The migration was closed while a request was waiting.")

    def token(self) -> str:
        return secrets.token_hex(8)

    def stop(self) -> None:
        """Wake every sleeping thread, so that none keeps the process alive."""
        self._stopped.set()


class Observer:
    """Receives progress. This one ignores it; subclass it to show it."""

    wants_total = False  # a total costs an extra listing of the source

    def note(self, text: str) -> None:
        """Something that a person watching should know."""

    def progress(self, task: str, done: int, total: int | None) -> None:
        """`task` has handled `done` entries."""

    def waiting(self, reason: str, seconds: float) -> None:
        """A wait of known length begins."""
