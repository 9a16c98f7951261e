"""What each of the product's waits guarantees, whatever the spec's timings are.

The model has no clock. A wait is a barrier, and counts as one only if it is long enough under
every timing here. So a result holds for all of them at once.
"""

from itertools import product
from typing import NamedTuple

from kvd1.clock import Observer
from kvd1.protocol import waits
from kvd1.protocol.modes import Mode
from kvd1.spec.model import Timing

# A wait is a sum or a maximum of the three settings, so it is shortest beside each bound where one
# setting dwarfs the others.
_SECONDS = (0, 0.001, 1, 15, 90, 86400)
TIMINGS = [
    Timing(mode_cache=cache, kv_staleness=staleness, call_deadline=deadline)
    for cache, staleness, deadline in product(_SECONDS, _SECONDS, _SECONDS[1:])
]


class Barrier(NamedTuple):
    shows: bool  # KV shows every write that landed before it began: at least W
    lands: bool  # every write that began before it has landed: at least 2R


class Barriers(NamedTuple):
    settle_ends_old_modes: bool  # at least L + W
    settle_lands_their_writes: bool  # and 2R more
    lease_outlasts_a_push: bool
    early_pushes_land: bool  # before a relay's push can clear their key
    after_the_mark: Barrier
    before_comparing: Barrier
    for_racing_writes: Barrier
    for_pushes_to_show: Barrier


class _Stopwatch:
    def __init__(self):
        self.slept = 0

    def sleep(self, seconds):
        self.slept += seconds


def _seconds(timing, wait, *arguments):
    stopwatch = _Stopwatch()
    getattr(waits.Waits(timing, stopwatch, Observer()), wait)(*arguments)
    return stopwatch.slept


def barriers(timings=TIMINGS):
    def barrier(wait):
        return Barrier(
            shows=all(_seconds(t, wait) >= t.kv_staleness for t in timings),
            lands=all(_seconds(t, wait) >= 2 * t.call_deadline for t in timings),
        )

    def settle_covers(deadlines):
        return all(
            _seconds(t, "to_settle", Mode.KV)
            >= t.mode_cache + t.kv_staleness + deadlines * t.call_deadline
            for t in timings
        )

    return Barriers(
        settle_ends_old_modes=settle_covers(0),
        settle_lands_their_writes=settle_covers(2),
        lease_outlasts_a_push=all(waits.lease_seconds(t) >= 2 * t.call_deadline for t in timings),
        early_pushes_land=all(waits.early_push_seconds(t) >= 2 * t.call_deadline for t in timings),
        after_the_mark=barrier("after_the_mark"),
        before_comparing=barrier("before_comparing"),
        for_racing_writes=barrier("for_racing_writes"),
        for_pushes_to_show=barrier("for_pushes_to_show"),
    )
