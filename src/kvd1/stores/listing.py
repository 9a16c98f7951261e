"""Pages through KV to the very end, and can pick up where an earlier listing stopped."""

from collections.abc import Iterator

from kvd1.entry import INTERNAL_PREFIX
from kvd1.errors import CursorError, StoreError
from kvd1.stores.base import KV, Listed

_MOST_RESTARTS = 5


def pages(
    kv: KV, prefix: str = "", cursor: str | None = None, after: str = "", internal: bool = False
) -> Iterator[tuple[str | None, list[Listed]]]:
    """Each page's own cursor and its keys beyond `after`, without kvd1's own unless `internal`."""
    restarts, tried = 0, set[str | None]()  # since the last new key
    while True:
        try:
            page = kv.list(prefix, cursor)
        except CursorError as error:
            restarts += 1
            if restarts > _MOST_RESTARTS:
                raise StoreError(
                    "KV keeps refusing its own cursors.", "Run `kvd1 resume`."
                ) from error
            tried.clear()
            cursor = None  # list again from the start; `after` skips what is done
            continue
        # Python orders text by code point, which is the order of its UTF-8 bytes.
        keys = [
            listed
            for listed in page.keys
            if listed.key > after and (internal or not listed.key.startswith(INTERNAL_PREFIX))
        ]
        if keys:
            after, restarts = keys[-1].key, 0
            tried.clear()
            yield cursor, keys
        if page.cursor is None:
            return
        tried.add(cursor)
        if page.cursor in tried:
            raise StoreError("KV's listing does not advance.", "Run `kvd1 resume`.")
        cursor = page.cursor
