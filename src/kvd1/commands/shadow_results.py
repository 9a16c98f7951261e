"""What the shadow reads have found so far, for `status`, the health check and the reports."""

from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from pydantic import BaseModel

from kvd1.commands.percentiles import percentile
from kvd1.engine.engine import Engine
from kvd1.engine.pairs import Pair
from kvd1.errors import Kvd1Error
from kvd1.mapping.secrets import Masking
from kvd1.protocol.waits import shadow_windows
from kvd1.state import shadow_reads
from kvd1.state.current import State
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
    keys_since_verify: int  # how many have mismatched since the last verify began
    kv: Latency | None
    d1: Latency | None


class ShadowResults(NamedTuple):
    percent: float
    families: dict[str, FamilyReads]


def shadow_results(engine: Engine, ledger: Ledger, state: State) -> ShadowResults | None:
    """None if `shadow` has not run since `start`."""
    if state.record is None or state.record.shadow_percent is None:
        return None
    tallies, keys = _read(ledger, state.record)
    families = {
        tally.family: _family(engine, state, tally, [k for k in keys if k.family == tally.family])
        for tally in tallies
    }
    return ShadowResults(state.record.shadow_percent, families)


def open_mismatches(ledger: Ledger, state: State) -> int:
    """How many keys."""
    if state.live is None or state.live.shadow_percent is None:
        return 0
    return sum(_is_open(key, state) for key in _read(ledger, state.live)[1])


def _is_open(key: DifferingKey, state: State) -> bool:
    """A verify compares every key, so it overrules what was seen before it began."""
    verify = state.verify
    return key.is_mismatch and not (verify and verify.finished and key.seen_at < verify.began_at)


def _read(ledger: Ledger, record: ModeRecord) -> tuple[list[Tallied], list[DifferingKey]]:
    return shadow_reads.read(ledger, shadow_windows(record.timing))


def _family(engine: Engine, state: State, tally: Tallied, keys: list[DifferingKey]) -> FamilyReads:
    mismatching = [key.key for key in keys if key.is_mismatch]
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
        examples=[_shown(engine, key) for key in mismatching[:_EXAMPLES]],
        keys_since_verify=sum(_is_open(key, state) for key in keys),
        kv=_latency(kv for kv, _ in tally.times),
        d1=_latency(d1 for _, d1 in tally.times),
    )


def _shown(engine: Engine, key: str) -> str:
    """Only its entry can say whether a key repeats a secret. With no entry, it is masked."""
    family, parts = engine.mapping.route(key)
    entries = []
    with suppress(Kvd1Error):  # `status` must work while a store or a table is broken
        [pair] = engine.d1_side().look_up([Pair(key, family, parts)], lambda _: family is not None)
        entries = [entry for entry in (pair.d1, engine.kv_side().get(key)) if entry]
    is_plain = family and entries and not Masking(family, key, *entries).key_repeats_a_secret
    return engine.mapping.show_key(key, is_secret=not is_plain)


def _latency(times: Iterable[int | None]) -> Latency | None:
    known = [time for time in times if time is not None]
    if not known:
        return None
    return Latency(p50_ms=percentile(known, 50), p95_ms=percentile(known, 95), reads=len(known))
