"""Pages through KV to the very end, and can pick up where an earlier listing stopped."""

from collections.abc import Iterator

from kvd1.entry import INTERNAL_PREFIX
from kvd1.errors import CursorError, StoreError
from kvd1.stores.base import KV, Listed

_MOST_RESTARTS = 5


def pages(
    kv: KV, prefix: str = "", cursor: str | None = None, after: str = ""
) -> Iterator[tuple[str | None, list[Listed]]]:
    """Each page's own cursor and its keys beyond `after`, without kvd1's own."""
    restarts = 0
    while True:
        try:
            page = kv.list(prefix, cursor)
        except CursorError as error:
            restarts += 1
            if restarts > _MOST_RESTARTS:
                raise StoreError(
                    "KV keeps refusing its own cursors.", "Run `kvd1 resume`."
                ) from error
            cursor = None  # list again from the start; `after` skips what is done
            continue
        # Python orders text by code point, which is the order of its UTF-8 bytes.
        keys = [k for k in page.keys if k.key > after and not k.key.startswith(INTERNAL_PREFIX)]
        if keys:
            after, restarts = keys[-1].key, 0
            yield cursor, keys
        if page.cursor is None:
            return
        if page.cursor == cursor:
            raise StoreError("KV's listing does not advance.", "Run `kvd1 resume`.")
        cursor = page.cursor
