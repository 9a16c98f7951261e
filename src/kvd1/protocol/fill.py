"""The fill: the gate from d1 to cache. Afterwards KV has whatever the journal does not list.

Nothing else writes KV in mode d1, so no push can race a write, and one round is enough. A key
that changes meanwhile stays dirty, for the relay.
"""

from kvd1.engine.engine import Engine
from kvd1.protocol import comparison
from kvd1.protocol.kv_writes import saving_writer
from kvd1.protocol.push import push_all
from kvd1.protocol.waits import Waits
from kvd1.state import journal
from kvd1.state.options import Accepted
from kvd1.state.run import Run


def fill(engine: Engine, run: Run, waits: Waits, accepted: Accepted) -> None:
    comparison.mark_differences(engine, run, waits, accepted, for_a_cache=True)
    writer = saving_writer(engine, waits, run)
    for page in journal.waiting_pages(run.ledger):
        for (key, _), reason in push_all(engine, writer, page).items():
            comparison.refuse_unless_accepted(engine.mapping, key, reason, accepted)
        run.commit(journal.mark_pushed(run.name, page))
    waits.for_pushes_to_show()
