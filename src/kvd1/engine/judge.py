"""Gives each item its outcome, from what the two stores hold."""

import dataclasses
from collections.abc import Iterable, Iterator
from typing import Any

import apsw

from kvd1 import limits
from kvd1.context import Context
from kvd1.engine.item import Item, by_family
from kvd1.entry import Entry, Reason, bulk_refusal, kv_refusal, to_json
from kvd1.mapping import wire
from kvd1.mapping.diff import Difference, differences
from kvd1.mapping.expected import expected
from kvd1.mapping.fit import parse_reason
from kvd1.mapping.shape import Family
from kvd1.outcomes import Outcome

TOO_LARGE = Reason("value", f"is over {limits.ENTRY_BYTES:,} bytes encoded, too large for a D1 row")
# KV refuses an expiration under 60 s away; the rest covers the request and the clocks.
SHORTEST_LIFE = limits.KV_MIN_TTL_SECONDS + 15
_KEY_AND_METADATA_BYTES = 10_000


def encoded(family: Family, items: Iterable[tuple[int, Item]], side: str) -> list[list[Any]]:
    return [wire.encode(n, family, item.parts, getattr(item, side)) for n, item in items]


class Judge:
    def __init__(self, context: Context, live: bool) -> None:
        self.context = context
        # A TTL becomes an expiration twice in a live write: in KV, and in the wrapper.
        self._slack = context.spec.timing.call_deadline + 1 if live else 0
        self._local = apsw.Connection(":memory:")

    def toward_d1(self, item: Item) -> None:
        if item.outcome or item.family is None:
            return
        now = self.context.clock.now()
        source, target = item.kv, _alive(item.d1, now)
        if source is None:
            item.outcome = Outcome.EXTRA if target else None
        elif source.expired(now):
            item.outcome, item.kv = Outcome.EXTRA if target else Outcome.EXPIRED, None
        elif item.reason:  # the rows make no entry
            item.outcome = Outcome.DIFFERS
            item.differences = [Difference(item.reason.field, "an entry", item.reason.cause)]
            item.reason = None
        else:
            wanted = source if item.misfit else expected(item.family, item.parts, source)
            item.changed = wanted is not source
            self._compare(item, item.family, wanted, target)
            if item.misfit and item.outcome is Outcome.SAME:
                item.reject(item.misfit)

    def toward_kv(self, item: Item) -> None:
        if item.outcome or item.family is None:
            return
        now = self.context.clock.now()
        source, target = _alive(item.d1, now), _alive(item.kv, now)
        if reason := item.reason or (source and kv_refusal(source)):
            item.reject(reason)
        elif source is None:
            # kvd1 lengthens a life that is too short for KV, so such a key may linger.
            if item.d1 and (target is None or target.expired(now + SHORTEST_LIFE)):
                item.outcome = Outcome.EXPIRED
            elif target:
                item.outcome = Outcome.EXTRA
        else:
            if target and not item.misfit:
                target = expected(item.family, item.parts, target)
                source = expected(item.family, item.parts, source)
            if target and _lengthened(source, target, now):
                target = dataclasses.replace(target, expiration=source.expiration)
            self._compare(item, item.family, source, target)
            unsent = item.outcome is not Outcome.SAME and self.context.kv.remote
            if unsent and (reason := bulk_refusal(source)):
                item.reject(reason)

    def _compare(self, item: Item, family: Family, source: Entry, target: Entry | None) -> None:
        if target is None:
            item.outcome = Outcome.MISSING
        elif found := differences(family, source, target, self._slack):
            item.outcome, item.differences = Outcome.DIFFERS, found
        else:
            item.outcome = Outcome.CHANGED if item.changed else Outcome.SAME

    def misfits(self, items: list[Item], side: str) -> Iterator[tuple[Item, Reason]]:
        """The items whose entry on that side would not come back from rows equal, and why."""
        for family, members in by_family(items):
            if family.kind != "table":
                continue
            small = []
            for number, item in enumerate(members):
                if not too_large(getattr(item, side), family.whole == "blob"):
                    small.append((number, item))
                elif side == "kv":  # KV can take what no row could
                    yield item, TOO_LARGE
            query = self.context.mapping.statements[family.name].fit
            for number, why in list(
                self._local.execute(query, (to_json(encoded(family, small, side)),))
            ):
                yield members[number], parse_reason(why)


def too_large(entry: Entry, blob: bool) -> bool:
    """Whether the entry, with its key and metadata, is more than one SQL parameter can carry."""
    size, most = len(entry.value), limits.ENTRY_BYTES - _KEY_AND_METADATA_BYTES
    if blob or size * 6 < most or size > most:  # no escape takes more than six bytes
        return size * (2 if blob else 1) > most
    return len(to_json(entry.value.decode(errors="replace")).encode()) > most


def _alive(entry: Entry | None, now: float) -> Entry | None:
    return None if entry is None or entry.expired(now) else entry


def _lengthened(source: Entry, target: Entry, now: float) -> bool:
    if source.expiration is None or target.expiration is None:
        return False
    return source.expiration <= target.expiration <= now + SHORTEST_LIFE
