"""`verify`: compares every entry, and under traffic tells keys in flight from differences."""

from kvd1.commands.copy import remedy
from kvd1.context import Context
from kvd1.discovery.profile import Profile
from kvd1.engine.item import UNREADABLE, Item
from kvd1.engine.job import Job
from kvd1.engine.running import open_tally, report_of, run_pass
from kvd1.engine.tally import Tally
from kvd1.errors import GateError
from kvd1.outcomes import DIFFERENCES, UNFINISHED, Outcome, totals
from kvd1.protocol.journal import excuse, journal_rows
from kvd1.protocol.ladder import Mode
from kvd1.results import Report, entries, listed, plural
from kvd1.state.ledger import ModeRecord


def verify(context: Context, allow_empty: bool = False) -> Report:
    state = context.ledger.state()
    live = state.live
    # `start` has made the tables of its mapping, perhaps since the layout was read.
    started = live is not None and live.mapping == context.mapping.hash
    if not started and any(not text.startswith("CREATE INDEX") for text in context.layout.ddl):
        raise GateError(
            "D1 lacks tables or columns that the spec maps, so nothing can have been copied there.",
            "Run `kvd1 copy`, or `kvd1 start` under traffic.",
        )
    toward_d1 = live.mode <= Mode.KV_STRICT if live else context.spec.to == "d1"
    timing = context.spec.timing
    # A changed option makes a new run, so a checkpoint never outlives its mode or backfill.
    epoch = {"mode": live.mode, "backfill": backfills(context)} if live else {}
    run = context.claim("verify", "verify", allow_empty=allow_empty, toward_d1=toward_d1, **epoch)
    tally = open_tally(context, run, "verify", lambda: {"began": context.clock.now()})
    recent = 1000 * (
        tally.checkpoint.facts["began"] - timing.kv_staleness - 2 * timing.call_deadline
    )

    def in_flight(seq: int, stamp: int, dirty: int) -> bool:
        return stamp >= recent or (dirty == 1 and not toward_d1)

    profile = Profile(context.mapping, toward_d1)

    def action(items: list[Item], tally: Tally) -> None:
        suspects = [i for i in items if i.outcome in DIFFERENCES or i.reason == UNREADABLE]
        journal = journal_rows(context, [item.key for item in suspects]) if live else {}
        for item in suspects:
            if item.key in journal and in_flight(*journal[item.key]):
                item.outcome = Outcome.IN_FLIGHT
        tally.commit(items)
        profile.add([item for item in items if item.outcome is not Outcome.EXTRA])

    job = Job(
        "Verifying", toward_d1, action, live=bool(live), allow_empty=allow_empty or bool(live)
    )
    notes = run_pass(context, tally, job)
    bypassed = 0
    if live:
        unexplained = excuse(context, tally, in_flight)
        bypassed = _bypassed(live, unexplained) if toward_d1 else 0
    run.defer(vars(tally.checkpoint) | {"facts": tally.checkpoint.facts | {"bypassed": bypassed}})
    run.finish(counts=totals(tally.checkpoint.counts))
    report = report_of(context, "verify", context.ledger, "verify", tally.checkpoint.counts)
    report.notes += notes
    report.details |= {
        "bypassed": bypassed,
        "sizes": profile.sizes(),
        "examples": profile.examples(context),
    }
    _conclude(report, live, bypassed)
    if state.record and not live and report.differences:
        report.next = "Nothing: only one of the stores is written now, so they drift apart."
    return report


def backfills(context: Context) -> int:
    """How many backfills have been completed: a verify vouches only for the latest."""
    return context.ledger.number("count(*)", "history", "event = 'backfill ended'")


def _bypassed(record: ModeRecord, unexplained: list[int]) -> int:
    """Differences in keys that the journal has not seen change since the stores were equal."""
    since = record.backfill_seq
    return 0 if since is None else sum(seq <= since for seq in unexplained)


def _conclude(report: Report, live: ModeRecord | None, bypassed: int) -> None:
    counts = report.counts
    equal = counts[Outcome.SAME] + counts[Outcome.CHANGED]
    if report.ok:
        report.summary = f"Verified: {entries(equal)} equal in value, metadata and expiration."
    else:
        report.summary = f"Not verified: {entries(equal)} equal, but {listed(counts, UNFINISHED)}."
    if counts[Outcome.IN_FLIGHT]:
        report.notes.append(
            f"{plural(counts[Outcome.IN_FLIGHT], 'key')} in flight could not be judged."
        )
    if bypassed:
        report.notes.append(
            f"{plural(bypassed, 'key')} changed in one store while the journal did not: a writer "
            "bypasses the wrapper, or its writes to D1 failed (see the Worker's logs)."
        )
    if not live:
        report.next = remedy(report) or "Nothing is left to copy. The source was not changed."
    elif report.differences:
        report.next = (
            "Find the cause; `kvd1 start` then repairs the differences and verifies again."
        )
    else:
        report.next = "`kvd1 status` says what comes next."
