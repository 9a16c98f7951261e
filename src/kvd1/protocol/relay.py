"""`sync`: feeds KV from the journal in cache mode.

Two relays pushing one key could leave the older value in KV for good, so a relay holds a lease.
It renews the lease before each KV write, and gives it up early only if no write can still land.
"""

from typing import NoReturn

from kvd1.context import Context
from kvd1.errors import GateError, TransientError
from kvd1.protocol.ladder import Mode
from kvd1.protocol.push import STUCK, clear, dirty_pages, push
from kvd1.results import Result, plural
from kvd1.stores.base import Statement

_LEASE_TRIES = 20


class _LeaseLostError(Exception):
    pass


def sync(context: Context) -> Result:
    """Push what is dirty now."""
    total = 0
    for _ in range(_LEASE_TRIES):
        _require_cache_mode(context)
        pushed = relay_once(context)
        if pushed is None:
            context.wait("Another relay is at work", context.spec.timing.call_deadline / 2)
            continue
        total += pushed[0]
        if not pushed[1]:
            return _result(context, total)
    raise TransientError(
        "The relay did not finish: KV keeps refusing, or another relay holds the lease."
    )


def follow(context: Context, interval: float) -> NoReturn:
    """Relay until interrupted, or until the migration leaves cache mode."""
    while True:
        try:
            _require_cache_mode(context)
            pushed = relay_once(context)
            if pushed and pushed[0]:
                context.observer.note(f"Pushed {plural(pushed[0], 'key')}.")
        except TransientError as error:
            context.observer.note(f"{error.message} Carrying on.")
        context.clock.sleep(interval)


def relay_once(context: Context) -> tuple[int, int] | None:
    """The numbers of keys pushed and failed, or None if another relay has the lease."""
    control, database, token = context.sql, context.database, context.clock.token()
    acquired = database.rows(control.relay_acquire, token)
    if not acquired:
        return None

    def renew() -> None:
        if not database.rows(control.relay_renew, token):
            raise _LeaseLostError

    if acquired[0][0]:  # some table has changed since the queries last ran
        database.batch([Statement(text) for text in control.refresh_answers])
    written = failed = 0
    try:
        for page in dirty_pages(context):
            pushed = push(context, page, renew)
            stuck = clear(context, list(pushed.refused), STUCK)
            database.batch([*clear(context, pushed.written), *stuck])
            written, failed = written + len(pushed.written), failed + pushed.failed
    except _LeaseLostError:
        return None
    database.batch([Statement(control.relay_prune), Statement(control.relay_release, (token,))])
    return written, failed


def _require_cache_mode(context: Context) -> None:
    record = context.ledger.state().live
    if record is None or record.mode != Mode.CACHE:
        raise GateError(
            "Only cache mode has a relay, and this migration is not in it.",
            'With to = "cache", run `kvd1 start` and `kvd1 cutover`. '
            "For a one-off, use `kvd1 copy`.",
        )
    if record.mapping != context.mapping.hash:
        raise GateError(
            "The spec's mapping is not the one that the cache was filled with.",
            "Restore the spec; or run `kvd1 rollback`, then `start` and `cutover` "
            "with the new one.",
        )


def _result(context: Context, pushed: int) -> Result:
    stuck = [key for key, _ in context.ledger.by_key("journal", "seq", "dirty > 0 AND dirty = 2")]
    result = Result("sync", f"Pushed {plural(pushed, 'key')} to KV.", failed=bool(stuck))
    result.details = {"pushed": pushed, "stuck": [context.mapping.show_key(key) for key in stuck]}
    result.next = (
        "`kvd1 sync --follow`, or the wrapper's `relay` in a cron trigger, keeps KV current."
    )
    if stuck:
        result.summary += (
            f" KV cannot take {plural(len(stuck), 'more key')}, and keeps the old values."
        )
        result.next = "`kvd1 verify` says why."
    return result
