"""Turns Cloudflare's failures into kvd1's errors, in one place for every path to a store."""

import re
from collections.abc import Collection

from kvd1.errors import (
    OverloadedError,
    QuotaError,
    SqlError,
    StoreError,
    TransientError,
)

_QUOTA = re.compile(r"free tier daily row|free usage limit|limit exceeded for the day", re.I)
_FULL = re.compile(r"maximum DB size|account storage limit|SQLITE_FULL", re.I)
_OVERLOADED = re.compile(r"overloaded|exceeded timeout|memory limit|CPU time limit", re.I)
_PASSING = re.compile(
    r"Network connection lost|object to be reset|code was updated|transient issue"
    r"|client disconnected|SQLITE_BUSY|internal error",
    re.I,
)


class TooLargeError(OverloadedError):
    """The request or its reply must be split."""


class NotFoundError(StoreError):
    """KV has no such key."""


def failure(store: str, status: int, codes: Collection[int], message: str) -> StoreError:
    said = f"{store} answered {status}" + (f": {message.rstrip('.')}." if message else ".")
    if 10048 in codes or _QUOTA.search(message):
        return QuotaError(
            f"{store}'s daily quota on the free plan is spent.",
            "Run `kvd1 resume` after 00:00 UTC, or move to the paid plan.",
        )
    if _FULL.search(message):
        return StoreError(f"{store} is full.", "Free some space, then run `kvd1 resume`.")
    if "SQLITE_" in message and "SQLITE_BUSY" not in message:
        return SqlError(re.sub(r"^D1_ERROR: ", "", message))
    if status == 413:
        return TooLargeError(said)
    if 7429 in codes or _OVERLOADED.search(message):
        return OverloadedError(said)
    if status >= 500 or status in (408, 429) or _PASSING.search(message):
        return TransientError(said)
    if status in (401, 403) or 7403 in codes:
        return StoreError(
            said,
            "The token may have expired. It needs the account permissions Workers KV Storage Edit "
            "and D1 Edit; `kvd1 doctor` checks them.",
        )
    if 7500 in codes:
        return SqlError(message)
    if 10009 in codes:
        return NotFoundError(said)
    if status == 404:
        return StoreError(said, "Check the id, the account and --env.")
    return StoreError(said, "`kvd1 doctor` checks the connection.")
