"""The full comparison with which the drain and the fill begin.

The journal can miss a change: a user's INSERT OR REPLACE removes rows without firing a trigger.
After this comparison a key is dirty if KV lacks what D1 has, so the gate need write nothing else.
"""

from collections.abc import Sequence

from kvd1.engine.engine import Engine
from kvd1.engine.job import Job
from kvd1.engine.pairs import Verdict
from kvd1.engine.tally import Tally, open_tally
from kvd1.entry import Reason
from kvd1.errors import GateError
from kvd1.mapping.compiled import Mapping
from kvd1.outcomes import DIFFERENCES, Outcome
from kvd1.protocol.waits import Waits
from kvd1.state import answers, journal, record
from kvd1.state.checkpoint import Facts
from kvd1.state.options import Accept, Accepted
from kvd1.state.run import Run


def mark_differences(
    engine: Engine, run: Run, waits: Waits, accepted: Accepted, push_all_answers: bool
) -> None:
    """Marks dirty each key that differs, and clean each that is equal and not written since."""
    waits.before_comparing()
    queries = engine.mapping.recomputed

    def facts() -> Facts:
        if queries:  # with none kept, every answer has changed, and so becomes dirty
            run.commit([answers.forget_all(run.name), *answers.refresh(run.name, queries)])
        return Facts(since=record.seq(run.ledger))

    def mark(verdicts: Sequence[Verdict], tally: Tally) -> Sequence[Verdict]:
        differing = [v.key for v in verdicts if v.outcome in (*DIFFERENCES, Outcome.STALE)]
        equal = [
            verdict.key
            for verdict in verdicts
            if verdict.outcome is Outcome.SAME
            and not (push_all_answers and verdict.pair.family in queries)
        ]
        marks = journal.mark_waiting(run.name, differing)
        marks += journal.mark_clean(run.name, equal, up_to_seq=tally.facts.since)
        tally.commit(verdicts, marks)
        return verdicts

    job = Job.comparison()
    tally = open_tally(run, job, facts)
    engine.run(job, tally, mark)
    if reject := next(tally.findings(), None):
        refuse_unless_accepted(engine.mapping, reject.key, reject.reason, accepted)


def refuse_unless_accepted(mapping: Mapping, key: str, reason: Reason, accepted: Accepted) -> None:
    """For a key that KV cannot take."""
    if Accept.REJECTS not in accepted:
        raise GateError(
            f"KV cannot take {mapping.show_key(key)}: {reason}. D1 still serves.",
            "`kvd1 verify` lists such rows. Fix them, or pass --accept rejects "
            "to leave them out of KV.",
        )
