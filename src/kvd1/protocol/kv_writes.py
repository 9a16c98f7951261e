"""How the CLI writes to KV under traffic.

KV cannot check who owns the migration. So the CLI asks D1 just before each request, and relies on
the request landing within R. A process that takes over waits longer than that before it trusts KV.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from kvd1.engine.engine import Engine
from kvd1.engine.key_writer import KeyWriter
from kvd1.errors import TransientError
from kvd1.protocol.waits import Waits

_TRIES = 5


def live_writer(engine: Engine, waits: Waits, check: Callable[[], None]) -> KeyWriter:
    """`check` raises unless this process may still write."""
    writer = engine.key_writer(partial(confirm_just_now, waits, check))
    return replace(writer, after_failure=waits.after_a_failed_write)


def confirm_just_now(waits: Waits, check: Callable[[], None]) -> None:
    """An answer that took R to arrive may be out of date, so it is asked for again."""
    for _ in range(_TRIES):
        asked = waits.clock.now()
        check()
        if waits.clock.now() - asked < waits.timing.call_deadline:
            return
    raise TransientError("D1 answers too slowly to confirm that this process may write.")
