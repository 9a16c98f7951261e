"""`verify`: compares every entry, and under traffic tells keys in flight from differences."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from kvd1.commands.identity import checked_state, require_same_mapping
from kvd1.commands.problems import Kind
from kvd1.commands.upgrade import upgrade_and_claim
from kvd1.direction import Direction
from kvd1.engine.engine import Engine
from kvd1.engine.examples import Example
from kvd1.engine.job import Job, Rows
from kvd1.engine.old_store import OldStore, written_since_the_finish
from kvd1.engine.pairs import UNREADABLE, Verdict
from kvd1.engine.profile import Profile
from kvd1.engine.summary import Summary, summarize
from kvd1.engine.tally import Tally, count_only, open_tally
from kvd1.errors import GateError
from kvd1.outcomes import DIFFERENCES, Outcome, how_many
from kvd1.protocol import relay
from kvd1.protocol.in_flight import recount_in_flight
from kvd1.protocol.ladder import is_over, should_be_equal
from kvd1.protocol.modes import Mode
from kvd1.protocol.waits import Waits, in_flight_seconds
from kvd1.schema.tables import Tables
from kvd1.spec.model import Spec
from kvd1.state import journal, record
from kvd1.state.checkpoint import Facts
from kvd1.state.journal import Dirty, LastWrite
from kvd1.state.ledger import Ledger
from kvd1.state.options import Lane, VerifyOptions
from kvd1.state.record import ModeRecord


@dataclass(frozen=True)
class Verified:
    summary: Summary
    direction: Direction
    live: bool
    stale_for_good: int  # computed keys that differ in a cache, though no relay has work to do
    drifting: bool  # a live migration has ended, so only one store is written
    is_finished: bool
    written_since: list[str] | None  # the finish, to the old store; None if that cannot be told
    bypassed: int  # keys that changed in KV while the journal did not
    conflicts: int
    sizes: dict[int, int]
    examples: list[Example]


def verify(
    spec: Spec,
    tables: Tables,
    ledger: Ledger,
    engine: Engine,
    waits: Waits,
    allow_empty: bool,
    suspects_rows: bool = False,
) -> Verified:
    """With `suspects_rows`, a column that an earlier mapping left unfilled is a difference."""
    # It writes no entry, so it may look at another name's tables, or with other timings.
    allowed = [Kind.OTHER_OWNER, Kind.OWNED_KEYS, Kind.SHORTER_TIMING]
    state = checked_state(ledger, engine, allowed)
    mapping = tables.mapping
    if state.live:
        require_same_mapping(mapping, state.live)
    if tables.layout().lacking:
        raise GateError(
            "D1 lacks tables or columns that the spec maps, so nothing can have been copied there.",
            "Run `kvd1 copy`, or `kvd1 start` under traffic.",
        )
    tables.require_exact_reals()
    live = state.live
    direction = _direction_in(Mode(live.mode)) if live else spec.direction
    options = VerifyOptions(
        allow_empty=allow_empty,
        toward_d1=direction is Direction.TO_D1,
        mode=live.mode if live else None,
        backfill=live.backfills if live else None,
    )
    run = upgrade_and_claim(spec, tables, ledger, options, state)
    is_suspect = suspects_rows and state.has_rows_of_another_mapping(mapping.fingerprint)
    rows = Rows.SUSPECT if is_suspect and (live or direction is Direction.TO_D1) else Rows.CURRENT
    has_ended = is_over(state.record, spec.to)  # the old store may have been emptied
    job = Job.verify(
        direction, live=live is not None, allow_empty=allow_empty or has_ended, rows=rows
    )
    tally = open_tally(run, job, lambda: Facts(began=waits.clock.now()))
    recent = 1000 * (tally.facts.began - in_flight_seconds(spec.timing))

    def in_flight(write: LastWrite) -> bool:
        if direction is Direction.TO_KV and write.dirty is not Dirty.STUCK:
            return write.explains_what_kv_has(recent)
        return write.stamp >= recent

    profile = Profile(mapping, direction)
    coverage = engine.run(
        job,
        tally,
        partial(_count_under_traffic, in_flight) if live else count_only,
        watch=lambda verdicts: profile.add(v for v in verdicts if v.outcome is not Outcome.EXTRA),
    )
    unexplained = recount_in_flight(tally, waits, in_flight) if live else []
    bypassed = _bypassed(live, unexplained) if live and direction is Direction.TO_D1 else 0
    tally.set_facts(replace(tally.facts, bypassed=bypassed))
    conflicts, noted = 0, []
    if live and should_be_equal(live) and not is_suspect:  # an unfilled column is no conflict
        conflicts = how_many(tally.totals, DIFFERENCES)
        noted.append(record.set_conflicts(run.name, conflicts, live.epoch))
    finished = state.record if has_ended and not live else None
    written_since = None
    if finished and finished.has_digests and finished.fingerprint == mapping.fingerprint:
        old = OldStore(engine, tables.layout(), spec.direction.source)
        written_since = written_since_the_finish(ledger, mapping, old.entries())
        tally.set_facts(replace(tally.facts, written_since_finish=len(written_since)))
    run.finish(noted, counts=tally.totals)
    is_cached = live is not None and live.mode == Mode.CACHE
    has_no_backlog = is_cached and not relay.backlog(mapping, ledger, Mode.CACHE).waiting
    return Verified(
        summarize(mapping, ledger, Lane.VERIFY, tally.checkpoint.counts, coverage.inexact),
        live=live is not None,
        direction=direction,
        stale_for_good=tally.totals[Outcome.STALE] if has_no_backlog else 0,
        drifting=state.record is not None and live is None,
        is_finished=finished is not None,
        written_since=written_since,
        bypassed=bypassed,
        conflicts=conflicts,
        sizes=profile.sizes(),
        examples=profile.examples(tables.database),
    )


def _direction_in(mode: Mode) -> Direction:
    """From the store that serves reads; but a cache is only a copy."""
    return Direction.TO_KV if mode is Mode.CACHE else Direction.away_from(mode.reads)


def _count_under_traffic(
    in_flight: Callable[[LastWrite], bool], verdicts: Sequence[Verdict], tally: Tally
) -> Sequence[Verdict]:
    """Asking the journal now keeps keys in flight from using up the room for findings."""
    suspects = [v.key for v in verdicts if v.outcome in DIFFERENCES or v.reason is UNREADABLE]
    writes = journal.last_writes(tally.run.ledger, suspects)
    explained = {key for key, write in writes.items() if in_flight(write)}
    return count_only([v.in_flight() if v.key in explained else v for v in verdicts], tally)


def _bypassed(live: ModeRecord, unexplained_seqs: list[int]) -> int:
    """Differences in keys that the journal has not seen change since the stores were equal."""
    since = live.backfill_seq
    return 0 if since is None else sum(seq <= since for seq in unexplained_seqs)
