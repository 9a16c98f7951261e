"""A pass's checkpoint: how far it is, what it has counted, and the findings that go with it."""

import json
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from kvd1.engine.item import Item
from kvd1.entry import Reason, to_json
from kvd1.errors import GateError
from kvd1.mapping.diff import Difference
from kvd1.outcomes import Counts, Finding, Outcome, totals
from kvd1.state.ledger import Lane, Ledger
from kvd1.state.run import Run
from kvd1.stores.base import Statement

FORMAT = 1
MOST_FINDINGS = 10_000  # of each outcome; rejects have no limit
_FINDINGS_PER_STATEMENT = 250


def read_findings(
    ledger: Ledger, lane: Lane, condition: str = "1", after: str = ""
) -> Iterator[Finding]:
    rows = ledger.by_key("findings", "outcome, detail", f"lane = '{lane}' AND {condition}", after)
    for key, outcome, detail in rows:
        family, place, cause, differences = json.loads(detail)
        yield Finding(
            key, Outcome(outcome), family, place, cause, [Difference(*d) for d in differences]
        )


def recorded_rejects(ledger: Ledger, keys: Sequence[str]) -> dict[str, Reason]:
    """Why the last move rejected any of these keys."""
    rows = ledger.database.rows(
        f"SELECT key, detail ->> 1, detail ->> 2 FROM _kvd1_findings WHERE {ledger.sql.mine}"
        " AND lane = 'move' AND outcome = 'rejected' AND key IN (SELECT value FROM json_each(?1))",
        to_json(keys),
    )
    return {key: Reason(place, cause) for key, place, cause in rows}


@dataclass
class Checkpoint:
    task: str
    stage: int = 0
    position: Any = None
    counts: Counts = field(default_factory=dict)
    facts: dict[str, Any] = field(default_factory=dict)  # fixed when the pass begins
    format: int = FORMAT

    @classmethod
    def load(cls, saved: dict[str, Any]) -> "Checkpoint":
        if saved.get("format") != FORMAT:
            raise GateError(
                f"The checkpoint has format {saved.get('format')}, and this kvd1 reads {FORMAT}.",
                "Upgrade kvd1.",
            )
        return cls(**saved)


class Tally:
    """Commits items in order, each exactly once, with the writes that they caused."""

    def __init__(self, run: Run, checkpoint: Checkpoint, recorded: Collection[Outcome]) -> None:
        self.run, self.checkpoint, self.recorded = run, checkpoint, recorded
        self._findings = f"{run.ledger.sql.mine} AND lane = '{run.lane}'"

    def begin(self, keep_findings: bool = False) -> None:
        forget = Statement(f"DELETE FROM _kvd1_findings WHERE {self._findings}")
        begun = self.run.event(f"{self.checkpoint.task} began")
        self.run.save(vars(self.checkpoint), [begun] if keep_findings else [forget, begun])

    def next_stage(self) -> None:
        self._move(stage=self.checkpoint.stage + 1, position=None)
        self.run.defer(vars(self.checkpoint))

    def _move(self, **changes: Any) -> None:
        self.checkpoint = Checkpoint(**vars(self.checkpoint) | changes)

    def commit(
        self, items: Sequence[Item], writes: Sequence[Statement] = (), shrinkable: bool = False
    ) -> None:
        """If this raises, nothing was counted."""
        counts = {family: dict(outcomes) for family, outcomes in self.checkpoint.counts.items()}
        seen = totals(counts)
        found, forgotten = [], []
        for item in items:
            if item.earlier:
                counts[item.earlier[0]][item.earlier[1]] -= 1
                forgotten.append(item.key)
            if outcome := item.result:
                family = counts.setdefault(item.family_name, {})
                family[outcome] = family.get(outcome, 0) + 1
                if outcome in self.recorded:
                    seen[outcome] += 1
                    if outcome is Outcome.REJECTED or seen[outcome] <= MOST_FINDINGS:
                        detail = [item.family_name, *(item.reason or ("", "")), item.differences]
                        found.append((item.key, outcome, to_json(detail)))
        writes = [*writes, *self._record(found, forgotten)]
        changes = {"counts": counts, "position": items[-1].position}
        if writes:
            self.run.save(vars(self.checkpoint) | changes, writes, shrinkable)
        else:
            self.run.defer(vars(self.checkpoint) | changes)
        self._move(**changes)

    def recount(self, findings: Sequence[Finding], outcome: Outcome) -> None:
        """Move findings to another count, and forget them."""
        for start in range(0, len(findings), 1000):
            counts = {family: dict(found) for family, found in self.checkpoint.counts.items()}
            some = findings[start : start + 1000]
            for finding in some:
                family = counts[finding.family]
                family[finding.outcome] -= 1
                family[outcome] = family.get(outcome, 0) + 1
            forget = self._record([], [finding.key for finding in some])
            self.run.save(vars(self.checkpoint) | {"counts": counts}, forget)
            self._move(counts=counts)

    def _record(
        self, found: list[tuple[str, Outcome, str]], forgotten: list[str]
    ) -> list[Statement]:
        statements = []
        if forgotten:
            keys = "key IN (SELECT value FROM json_each(?1))"
            forget = f"DELETE FROM _kvd1_findings WHERE {self._findings} AND {keys}"
            statements.append(Statement(forget, (to_json(forgotten),)))
        for start in range(0, len(found), _FINDINGS_PER_STATEMENT):
            rows = to_json(found[start : start + _FINDINGS_PER_STATEMENT])
            statements.append(
                Statement(
                    "REPLACE INTO _kvd1_findings SELECT ?1, ?2, value ->> 0, value ->> 1,"
                    " value ->> 2 FROM json_each(?3)",
                    (self.run.ledger.name, self.run.lane, rows),
                )
            )
        return statements
