"""KV as one side of a pass.

Only a listing gives a key's expiration, so the listing is remembered in a scratch database. A
resumed pass lists again if it needs keys that an earlier process saw.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from kvd1 import limits
from kvd1.context import Context
from kvd1.engine.item import UNREADABLE, Item
from kvd1.entry import Entry, to_json
from kvd1.mapping.shape import Family
from kvd1.outcomes import Outcome
from kvd1.stores.base import Listed
from kvd1.stores.listing import pages
from kvd1.stores.sqlite_d1 import scratch

_FEW_KEYS = 300  # reading this many singly is quick, and well inside the rate limit


def unread(item: Item, listed: Listed, now: float) -> None:
    """A listed key that gives no value has expired, or else must not pass for deleted."""
    if listed.entry(b"").expired(now):
        item.kv = listed.entry(b"")
    else:
        item.reject(UNREADABLE)


class KVSide:
    def __init__(self, context: Context) -> None:
        self.context, self.kv, self.mapping = context, context.kv, context.mapping
        self.inexact = 0  # whole values that were read in a way that hides a BOM
        self._exact = context.exact
        self._complete = False
        self._index = scratch()
        self._index.execute(
            "CREATE TABLE listed (key TEXT PRIMARY KEY, metadata, expiration, from_ttl,"
            " seen DEFAULT 0) WITHOUT ROWID"
        )

    def scan(
        self,
        position: Any,
        prefix: str,
        wanted: Callable[[Family | None], bool],
        remember: bool = True,
    ) -> Iterator[Item]:
        """The wanted keys in order, with the entries of those that move to tables."""
        now = self.context.clock.now
        for cursor, keys in self._pages(position, prefix, remember):
            items, reads = [], []
            for listed in keys:
                family, parts = self.mapping.route(listed.key) or (None, ())
                if not wanted(family):
                    continue
                item = Item(listed.key, (cursor, listed.key), family, parts)
                items.append(item)
                if family is None or family.kind == "keep":
                    item.outcome = Outcome.KEPT if family else Outcome.UNMATCHED
                else:
                    reads.append(listed)
            entries = self._read(reads)
            for item in items:
                if item.outcome is None:
                    listed, item.kv = next(entries)
                    if item.kv:
                        item.size = len(item.kv.value)
                    else:
                        unread(item, listed, now())
                yield item

    def _pages(
        self, position: Any, prefix: str, remember: bool
    ) -> Iterator[tuple[str | None, list[Listed]]]:
        start, after = position or (None, "")
        if self._complete and position is None:
            yield from ((None, keys) for keys in self._remembered(prefix, ""))
            return
        whole = position is None and not prefix
        for cursor, keys in pages(self.kv, prefix, start, after):
            if whole and cursor is None and len(keys) <= _FEW_KEYS:
                self._exact = True
            elif cursor is not None:
                self._exact = self.context.exact
            if remember and whole:
                with self._index:
                    self._index.executemany("REPLACE INTO listed VALUES (?, ?, ?, ?, 0)", keys)
            yield cursor, keys
        self._complete |= remember and whole

    def _remembered(self, prefix: str, after: str, condition: str = "1") -> Iterator[list[Listed]]:
        query = (
            "SELECT key, metadata, expiration, from_ttl FROM listed WHERE key >= max(?1, ?2)"
            f" AND key != ?2 AND key < ?1 || x'ff' AND {condition} ORDER BY key LIMIT ?3"
        )
        while rows := list(self._index.execute(query, (prefix, after, limits.KV_LIST_KEYS))):
            yield [Listed(*row) for row in rows]
            after = rows[-1][0]

    def _read(self, keys: Sequence[Listed]) -> Iterator[tuple[Listed, Entry | None]]:
        def whole(key: str) -> str | None:
            route = self.mapping.route(key)
            return route[0].whole if route else None

        any_whole = any(family.whole for family in self.mapping.mapped)

        def exact(key: str) -> bool:
            kind = whole(key) if any_whole else None
            return kind == "blob" or (kind is not None and self._exact)

        for listed, entry in zip(keys, self.kv.get(keys, exact), strict=True):
            if any_whole and entry and not entry.exact and whole(entry.key):
                self.inexact += 1
            yield listed, entry

    def _list_all(self) -> None:
        if not self._complete:
            for done, _ in enumerate(self._pages(None, "", remember=True), 1):
                if done % 10 == 0:
                    self.context.observer.progress("Listing KV", done * limits.KV_LIST_KEYS, None)

    def count(self) -> int:
        self._list_all()
        return int(self._index.execute("SELECT count(*) FROM listed").get)

    def listed(self, keys: Sequence[str]) -> dict[str, Listed]:
        """Those of `keys` that KV listed."""
        self._list_all()
        rows = self._index.execute(
            "UPDATE listed SET seen = 1 WHERE key IN (SELECT value FROM json_each(?))"
            " RETURNING key, metadata, expiration, from_ttl",
            (to_json(keys),),
        )
        return {row[0]: Listed(*row) for row in rows}

    def fill(self, items: Sequence[Item]) -> Iterator[Item]:
        """Gives each item its entry as it yields it, so that the caller can let it go again."""
        listed = self.listed([item.key for item in items])
        entries = self._read([listed[item.key] for item in items if item.key in listed])
        for item in items:
            if item.key in listed:
                item.kv = next(entries)[1]
            yield item

    def unseen(self, prefix: str, after: str) -> Iterator[Listed]:
        """The keys that no call of `listed` or `fill` has asked for."""
        self._list_all()
        for keys in self._remembered(prefix, after, "NOT seen"):
            yield from keys
