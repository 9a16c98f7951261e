"""What the shadow reads have found so far, for `status`, the health check and the reports."""

from collections.abc import Iterable
from typing import NamedTuple

from pydantic import BaseModel

from kvd1.commands.percentiles import percentile
from kvd1.mapping.compiled import Mapping
from kvd1.protocol.waits import shadow_windows
from kvd1.state import shadow_reads
from kvd1.state.ledger import Ledger
from kvd1.state.record import ModeRecord
from kvd1.state.shadow_reads import DifferingKey, Tallied

_EXAMPLES = 5


class Latency(BaseModel):
    """As the Worker saw it, over its latest `reads`."""

    p50_ms: float
    p95_ms: float
    reads: int


class FamilyReads(BaseModel):
    """As `status --json` gives it. Each read that was compared is in one of the next four."""

    since: int
    compared: int
    same: int
    stale: int
    undecided: int
    mismatched: int
    failed: int
    daily_limit_reached: bool  # until midnight, UTC
    examples: list[str]  # mismatching keys, as they may be shown
    kv: Latency | None
    d1: Latency | None


class ShadowResults(NamedTuple):
    percent: float
    families: dict[str, FamilyReads]
    mismatches_seen_at: list[float]  # for each key, the last time

    def mismatches_since(self, moment: float) -> int:
        return sum(seen_at >= moment for seen_at in self.mismatches_seen_at)


def shadow_results(
    mapping: Mapping, ledger: Ledger, record: ModeRecord | None
) -> ShadowResults | None:
    """None if `shadow` has never run."""
    if record is None or record.shadow_percent is None:
        return None
    windows = shadow_windows(record.timing or ledger.scope.timing)
    tallies, keys = shadow_reads.read(ledger, windows)
    families = {
        tally.family: _family(mapping, tally, [key for key in keys if key.family == tally.family])
        for tally in tallies
    }
    seen_at = [key.seen_at for key in keys if key.is_mismatch]
    return ShadowResults(record.shadow_percent, families, seen_at)


def _family(mapping: Mapping, tally: Tallied, keys: list[DifferingKey]) -> FamilyReads:
    # The next shadow read will move these into the tally.
    stale = sum(key.reads for key in keys if key.is_stale)
    undecided = sum(key.reads for key in keys if not key.is_stale and not key.is_decided)
    return FamilyReads(
        since=tally.since,
        compared=tally.compared,
        same=tally.compared - tally.stale - tally.differed,
        stale=tally.stale + stale,
        undecided=undecided,
        mismatched=tally.differed - stale - undecided,
        failed=tally.failed,
        daily_limit_reached=tally.is_spent,
        examples=[mapping.show_key(key.key) for key in keys if key.is_mismatch][:_EXAMPLES],
        kv=_latency(kv for kv, _ in tally.times),
        d1=_latency(d1 for _, d1 in tally.times),
    )


def _latency(times: Iterable[int | None]) -> Latency | None:
    known = [time for time in times if time is not None]
    if not known:
        return None
    return Latency(p50_ms=percentile(known, 50), p95_ms=percentile(known, 95), reads=len(known))
