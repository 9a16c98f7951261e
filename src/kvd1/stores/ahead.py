"""Overlaps the wait for a store with the work on what it gave last."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")


def one_ahead(source: Iterator[T], wait: bool = False) -> Iterator[T]:
    """Takes the next item, which is never None, in a thread while the caller works on this one.

    An error is raised only when the caller asks for the item that it prevented. With `wait`, a
    caller that stops early waits for the thread, which may be using a file about to be closed.
    """
    pool = ThreadPoolExecutor(1)
    try:
        coming = pool.submit(next, source, None)
        while (item := coming.result()) is not None:
            coming = pool.submit(next, source, None)
            yield item
    finally:
        pool.shutdown(wait)
