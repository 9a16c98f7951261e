"""Asks the journal whether traffic explains what a pass found."""

from collections.abc import Callable, Sequence

from kvd1.engine.tally import Tally
from kvd1.entry import ReasonKind
from kvd1.outcomes import DIFFERENCES, REPAIRED, Outcome
from kvd1.protocol.waits import Waits, in_flight_seconds
from kvd1.state import journal
from kvd1.state.journal import LastWrite

_DIFFERED = (*DIFFERENCES, *REPAIRED.values())


def recount_in_flight(
    tally: Tally, waits: Waits, explains: Callable[[LastWrite], bool]
) -> list[int]:
    """Counts as in flight each difference that its key's last write `explains`.

    Returns the seqs of the other differences, with 0 for a key that the journal lacks.
    """
    # A key that was listed and then gave no value may have been deleted just then.
    suspects = [
        finding
        for finding in tally.findings()
        if finding.outcome in _DIFFERED or finding.kind is ReasonKind.UNREADABLE
    ]
    if not suspects:
        return []
    waits.for_the_journal()
    writes = journal.last_writes(tally.run.ledger, [finding.key for finding in suspects])
    explained = {key for key, write in writes.items() if explains(write)}
    tally.recount([finding for finding in suspects if finding.key in explained], Outcome.IN_FLIGHT)
    others = (finding.key for finding in suspects if finding.key not in explained)
    return [writes[key].seq if key in writes else 0 for key in others]


def unexplained(tally: Tally, waits: Waits, keys: Sequence[str]) -> set[str]:
    """Those of the keys whose value in KV no journalled write accounts for."""
    since = 1000 * (tally.facts.began - in_flight_seconds(waits.timing))
    writes = journal.last_writes(tally.run.ledger, keys)
    return set(keys) - {key for key, write in writes.items() if write.explains_what_kv_has(since)}
