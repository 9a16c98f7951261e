"""The fill: the gate from d1 to cache. Afterwards KV has whatever the journal does not list.

Nothing else writes KV in mode d1, so no push can race a write, and one round is enough. A key
that changes meanwhile stays dirty, for the relay.
"""

from functools import partial

from kvd1.engine.engine import Engine
from kvd1.errors import TransientError
from kvd1.protocol import comparison
from kvd1.protocol.kv_writes import live_writer
from kvd1.protocol.push import push
from kvd1.protocol.waits import Waits
from kvd1.state import journal
from kvd1.state.journal import DirtyKey
from kvd1.state.options import Accepted
from kvd1.state.run import Run


def fill(engine: Engine, run: Run, waits: Waits, accepted: Accepted) -> None:
    # The application's own value for a query's key may equal the answer as JSON and not as text.
    comparison.mark_differences(engine, run, waits, accepted, push_all_answers=True)
    writer = live_writer(engine, waits, run.check)

    def push_until_none_is_left(left: set[DirtyKey]) -> None:
        pushed = push(engine, writer, sorted(left))
        for (key, _), reason in pushed.refused.items():
            comparison.refuse_unless_accepted(engine.mapping, key, reason, accepted)
        done = {*pushed.written, *pushed.refused}
        run.commit(journal.mark_pushed(run.name, sorted(done)))
        left -= done
        if left:
            raise TransientError("KV keeps refusing the keys that D1 has changed.")

    for page in journal.waiting_pages(run.ledger):
        writer.retry(partial(push_until_none_is_left, set(page)))
    waits.for_pushes_to_show()
