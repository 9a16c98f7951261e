"""Writes to KV, each request straight after a check that this process may still write."""

import dataclasses
from collections.abc import Callable, Collection, Sequence

from kvd1.context import Context
from kvd1.engine.item import Item
from kvd1.engine.judge import SHORTEST_LIFE
from kvd1.engine.tally import Tally
from kvd1.entry import Entry
from kvd1.errors import TransientError

Changes = dict[str, Entry | None]  # None deletes the key


class KeyWriter:
    def __init__(
        self,
        context: Context,
        check: Callable[[], None],
        live: bool,
        superseded: Callable[[Sequence[str]], Collection[str]] = lambda _: (),
    ) -> None:
        """`superseded` picks, from the keys whose write failed, those that need no other try."""
        self.context, self.check, self.live, self.superseded = context, check, live, superseded

    def __call__(self, items: list[Item], tally: Tally) -> None:
        """The checkpoint follows KV's acknowledgement, so a crash repeats writes but skips none."""
        self.write({item.key: item.d1 for item in items if item.pending})
        tally.commit(items)

    def write(self, changes: Changes) -> None:
        """Repeats what failed until all of it is written."""
        left = dict(changes)

        def attempt() -> None:
            before = len(left) + 1
            while 0 < len(left) < before:
                before = len(left)
                failed, error = self.attempt(left)
                failed.difference_update(self.superseded(sorted(failed)))
                for key in left.keys() - failed:
                    del left[key]
                if error:
                    raise error
            if left:
                raise TransientError(f"KV keeps refusing {len(left):,} of a batch's writes.")

        self.context.retry(attempt)

    def attempt(self, changes: Changes) -> tuple[set[str], TransientError | None]:
        """One try at each change. Returns the keys that may not be written."""
        kv, clock = self.context.kv, self.context.clock
        failed = set(changes)
        puts = [key for key, entry in changes.items() if entry and not entry.expired(clock.now())]
        deletes = sorted(failed.difference(puts))
        error = None
        try:
            for keys in (puts, deletes):
                for start in range(0, len(keys), kv.write_keys):
                    some = keys[start : start + kv.write_keys]
                    self._check_just_now()
                    refused = (
                        kv.put(self._entries(changes, some)) if keys is puts else kv.delete(some)
                    )
                    failed -= set(some).difference(refused)
        except TransientError as caught:
            error = caught
        if failed:
            # A write that seemed to fail may still land, and must not land on a later one.
            clock.sleep(self.context.spec.timing.call_deadline if self.live else 1)
        return failed, error

    def _check_just_now(self) -> None:
        clock = self.context.clock
        for _ in range(5):
            asked = clock.now()
            self.check()
            if not self.live or clock.now() - asked < self.context.spec.timing.call_deadline:
                return
        raise TransientError("D1 answers too slowly to confirm that this process may write.")

    def _entries(self, changes: Changes, keys: Sequence[str]) -> list[Entry]:
        earliest = int(self.context.clock.now()) + SHORTEST_LIFE
        return [
            dataclasses.replace(entry, expiration=earliest) if entry.expired(earliest) else entry
            for key in keys
            if (entry := changes[key])
        ]
