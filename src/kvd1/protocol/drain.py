"""The gates after which KV serves reads: the drain (to kv-strict) and the fill (to cache).

Both begin by comparing the stores in full, because the journal can miss: a user's INSERT OR
REPLACE removes rows without firing a trigger.
"""

from collections.abc import Collection

from kvd1.context import Context
from kvd1.engine.item import Item
from kvd1.engine.job import Job
from kvd1.engine.running import open_tally, run_pass
from kvd1.engine.tally import Tally, read_findings
from kvd1.entry import Reason, to_json
from kvd1.errors import GateError, TransientError
from kvd1.outcomes import DIFFERENCES, Outcome
from kvd1.protocol.push import Dirty, Pushed, clear, dirty_pages, push
from kvd1.state.run import Run
from kvd1.stores.base import Statement

_FRUITLESS_ROUNDS = 6
_QUERY_ROUNDS = 4  # after these, index keys are left to the application, which still writes them


def drain(context: Context, run: Run, accepted: Collection[str]) -> None:
    timing = context.spec.timing
    _mark_differences(context, run, accepted, trust_index_keys=True)
    grace, fruitless, rounds = timing.call_deadline, 0, 0
    while True:
        before = context.ledger.seq()
        context.wait("Letting the application rewrite its busy keys", grace)
        grace, rounds = grace * 2, rounds + 1
        if rounds <= _QUERY_ROUNDS:
            _refresh_answers(context, run)
        this_round = Pushed()
        for page in dirty_pages(context):
            # A strict write since `before` has put the same value in both stores.
            rewritten = [(k, seq) for k, seq in page if seq > before and not _is_answer(context, k)]
            _forget(context, run, rewritten)
            pushed = push(context, sorted(set(page) - set(rewritten)), run.check)
            _refuse(context, pushed.refused, accepted)
            this_round.written += [*pushed.written, *pushed.refused]
            this_round.failed += pushed.failed
        if not this_round.written and not this_round.failed:
            break
        fruitless = 0 if this_round.written else fruitless + 1
        if fruitless == _FRUITLESS_ROUNDS:
            raise TransientError("KV keeps refusing the keys that D1 has changed.")
        context.wait("Letting writes that raced the push land", 2 * timing.call_deadline)
        for statement in clear(context, this_round.written):
            run.commit([statement])
    context.wait("Waiting for KV to show the pushed keys", timing.kv_staleness)


def fill(context: Context, run: Run, accepted: Collection[str]) -> None:
    """Nothing else writes KV in mode d1, so one pass over the dirty keys is enough."""
    _mark_differences(context, run, accepted, trust_index_keys=False)
    for page in dirty_pages(context):

        def attempt(left: list[Dirty] = page) -> None:
            pushed = push(context, left, run.check)
            _refuse(context, pushed.refused, accepted)
            done = {*pushed.written, *pushed.refused}
            run.commit(clear(context, sorted(done)))
            left[:] = [known for known in left if known not in done]
            if left:
                raise TransientError("KV keeps refusing the keys that D1 has changed.")

        context.retry(attempt)
    context.wait("Waiting for KV to show the pushed keys", context.spec.timing.kv_staleness)


def _mark_differences(
    context: Context, run: Run, accepted: Collection[str], trust_index_keys: bool
) -> None:
    """Afterwards a key is dirty if KV lacks what D1 has, so the gate writes nothing else."""
    control = context.sql
    # The settle only lets the last mirror write land. Until it shows, a key that it has
    # overwritten would still look equal, and so lose its mark.
    context.wait("Waiting for KV to show every earlier write", context.spec.timing.kv_staleness)

    def facts() -> dict[str, int]:
        if context.mapping.queried:
            run.commit([Statement(f"DELETE FROM _kvd1_answers WHERE {control.mine}")])
            _refresh_answers(context, run)
        return {"since": context.ledger.seq()}

    def mark(items: list[Item], tally: Tally) -> None:
        differing = [i.key for i in items if i.outcome in (*DIFFERENCES, Outcome.STALE)]
        equal = [
            item.key
            for item in items
            if item.outcome is Outcome.SAME
            and (trust_index_keys or not _is_answer(context, item.key))
        ]
        unmark = (
            f"UPDATE _kvd1_journal SET dirty = 0 WHERE {control.mine} AND dirty > 0"
            f" AND seq <= {tally.checkpoint.facts['since']}"
            " AND key IN (SELECT value FROM json_each(?1))"
        )
        writes = ((control.mark_dirty, differing), (unmark, equal))
        tally.commit(items, [Statement(text, (to_json(keys),)) for text, keys in writes if keys])

    tally = open_tally(context, run, "comparison", facts, recorded=[Outcome.REJECTED])
    run_pass(context, tally, Job("Comparing", False, mark, live=True, allow_empty=True))
    first = next(read_findings(run.ledger, run.lane), None)
    if first:
        _refuse(context, {(first.key, 0): Reason(first.field, first.cause)}, accepted)


def _refresh_answers(context: Context, run: Run) -> None:
    if context.sql.refresh_answers:
        run.commit([Statement(text) for text in context.sql.refresh_answers])


def _is_answer(context: Context, key: str) -> bool:
    route = context.mapping.route(key)
    return route is not None and route[0].kind == "query"


def _forget(context: Context, run: Run, keys: list[Dirty]) -> None:
    if keys:
        text = (
            f"UPDATE _kvd1_journal SET dirty = 0 WHERE {context.sql.mine}"
            " AND key IN (SELECT value ->> 0 FROM json_each(?1))"
        )
        run.commit([Statement(text, (to_json(keys),))])


def _refuse(context: Context, refused: dict[Dirty, Reason], accepted: Collection[str]) -> None:
    if refused and "rejects" not in accepted:
        (key, _), reason = next(iter(refused.items()))
        raise GateError(
            f"KV cannot take {context.mapping.show_key(key)}: {' '.join(reason)}. D1 still serves.",
            "`kvd1 verify` lists such rows. Fix them, or pass --accept rejects "
            "to leave them out of KV.",
        )
