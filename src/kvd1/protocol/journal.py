"""Asks the journal whether traffic explains what a pass found."""

from collections.abc import Callable, Sequence

from kvd1 import limits
from kvd1.context import Context
from kvd1.engine.item import UNREADABLE
from kvd1.engine.tally import Tally, read_findings
from kvd1.entry import to_json
from kvd1.outcomes import DIFFERENCES, Outcome

Explains = Callable[[int, int, int], bool]  # given a key's seq, stamp and dirty
_SUSPECT = (*DIFFERENCES, Outcome.ADDED, Outcome.UPDATED, Outcome.PRUNED)


def journal_rows(context: Context, keys: Sequence[str]) -> dict[str, tuple[int, int, int]]:
    query = (
        f"SELECT key, seq, stamp, dirty FROM _kvd1_journal WHERE {context.sql.mine}"
        " AND key IN (SELECT value FROM json_each(?1))"
    )
    return {
        key: (seq, stamp, dirty)
        for start in range(0, len(keys), limits.BATCH_ENTRIES)
        for key, seq, stamp, dirty in context.database.rows(
            query, to_json(keys[start : start + limits.BATCH_ENTRIES])
        )
    }


def excuse(context: Context, tally: Tally, explains: Explains) -> list[int]:
    """Count as in flight the findings that the journal explains. Returns the others' seqs."""
    findings = read_findings(tally.run.ledger, tally.run.lane)
    suspects = [f for f in findings if f.outcome in _SUSPECT or (f.field, f.cause) == UNREADABLE]
    if not suspects:
        return []
    # A write that had reached only KV when the pass looked is in the journal after this.
    context.wait(
        "Letting writes in flight reach the journal", 2 * context.spec.timing.call_deadline
    )
    journal = journal_rows(context, [finding.key for finding in suspects])
    rows = [journal.get(finding.key) for finding in suspects]
    explained = [bool(row and explains(*row)) for row in rows]
    tally.recount([f for f, yes in zip(suspects, explained, strict=True) if yes], Outcome.IN_FLIGHT)
    return [row[0] if row else 0 for row, yes in zip(rows, explained, strict=True) if not yes]
