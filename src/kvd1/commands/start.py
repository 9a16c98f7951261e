"""`start`: schema, dual writes, backfill and verify, while the old store still serves."""

import dataclasses
from collections.abc import Sequence

from kvd1.commands.copy import CopyOptions
from kvd1.commands.gates import check_same_migration, clean_verify
from kvd1.commands.verify import verify
from kvd1.context import Context
from kvd1.engine.d1_side import D1Side
from kvd1.engine.job import EmptySourceError, Job
from kvd1.engine.key_writer import KeyWriter
from kvd1.engine.running import REPORTED, open_tally, report_of, run_pass
from kvd1.entry import to_json
from kvd1.errors import GateError
from kvd1.outcomes import DIFFERENCES, Outcome, totals
from kvd1.protocol.install import check_tables, install
from kvd1.protocol.journal import journal_rows
from kvd1.protocol.ladder import ROUTES, Mode, mode_of
from kvd1.protocol.sweep import copy_live
from kvd1.protocol.walk import Walk, record_bookmark
from kvd1.results import Report, entries, listed
from kvd1.state import triggers
from kvd1.state.ledger import State
from kvd1.state.run import Run
from kvd1.state.statements import schema_size
from kvd1.stores.base import Statement
from kvd1.stores.listing import pages

_ROUNDS = 3  # overlapping writes can leave the stores apart, which another backfill repairs


def start(context: Context, options: CopyOptions) -> Report:
    state, route = context.ledger.state(), ROUTES[context.spec.to]
    mode = mode_of(state, context.spec.to)
    if state.live:
        check_same_migration(context, state.live, mapping=mode not in (route.origin, route.start))
    if mode not in (route.origin, route.start):
        summary = f"Already started: the migration is in mode {mode.label}."
        return Report("start", summary, "`kvd1 status` says what comes next.")
    settled = state.live is not None and state.live.settled  # only a run that ends says so
    if mode == route.start and settled and (counts := clean_verify(context, state)):
        report = report_of(context, "start", context.ledger, "verify", counts.counts)
        return _concluded(context, report, "Already started")
    check_tables(context)
    run = context.claim("move", "start", **vars(options))
    run.require(state)
    context.apply_ddl()
    if not state.live:
        _check_stores(context, run, options)
    remapped = state.live is not None and state.live.mapping != context.mapping.hash
    _activate(context, run, state, mode)
    install(context, run)
    walk = Walk(context, run)
    walk.to(route.start)
    for _ in range(_ROUNDS):
        _backfill(
            context, run, rewrite=remapped or context.ledger.misfits() > 0 or options.overwrite
        )
        report = verify(context)
        if not report.differences or report.details["bypassed"]:
            break
    walk.finish()
    return _concluded(context, dataclasses.replace(report, command="start"), "Started")


def _check_stores(context: Context, run: Run, options: CopyOptions) -> None:
    """Dual writes and the backfill make the target equal to the source, whatever it held."""
    toward_d1 = context.spec.to == "d1"
    d1_empty = D1Side(context).is_empty()
    routes = (context.mapping.route(listed.key) for _, keys in pages(context.kv) for listed in keys)
    kv_empty = not any(route and route[0].kind == "table" for route in routes)
    source_empty, target_empty = (kv_empty, d1_empty) if toward_d1 else (d1_empty, kv_empty)
    if source_empty and not options.allow_empty:
        run.finish(refused="the source is empty")
        raise EmptySourceError(context.kv.label if toward_d1 else context.d1.label)
    if target_empty or (options.overwrite and options.prune):
        return
    tally = open_tally(context, run, "check of the target", recorded=())
    run_pass(context, tally, Job("Checking the target", toward_d1, queries=False, allow_empty=True))
    counts = totals(tally.checkpoint.counts)
    if at_risk := [
        o for o in (Outcome.DIFFERS, Outcome.EXTRA) if counts[o] and o not in options.repairs
    ]:
        run.finish(refused="the target holds other data")
        flags = " ".join("--overwrite" if o is Outcome.DIFFERS else "--prune" for o in at_risk)
        raise GateError(
            f"The target already holds entries that a live migration would replace or delete: "
            f"{listed(counts, at_risk)}.",
            f"`kvd1 plan` shows them. If the source is right, run `kvd1 start {flags}`.",
        )


def _activate(context: Context, run: Run, state: State, mode: Mode) -> None:
    """Create or update the mode record, without changing the mode."""
    layout, mine = context.layout, context.sql.mine
    spared = [family.name for family in context.mapping.mapped if layout.holds_more(family)]
    writes = [
        Statement(
            "INSERT INTO _kvd1_modes (migration, target, mapping, spared, mode, active)"
            f" VALUES (?1, ?2, ?3, ?4, {mode:d}, 1) ON CONFLICT DO UPDATE"
            " SET target = ?2, mapping = ?3, spared = ?4, active = 1, backfill_seq = NULL",
            (context.spec.name, context.spec.to, context.mapping.hash, to_json(spared)),
        ),
        Statement(
            f"UPDATE _kvd1_modes SET schema_size = {schema_size(context.mapping)} WHERE {mine}"
        ),
        # A foreign key may lead to another migration's table, so all of them flag their writes.
        Statement(
            "UPDATE _kvd1_modes SET linked = 1 WHERE "
            + (
                "1"
                if triggers.dependent_triggers(layout)
                else "(SELECT max(linked) FROM _kvd1_modes)"
            )
        ),
    ]
    if not state.live:
        record_bookmark(context, run, "the start")
        writes += [
            Statement(f"DELETE FROM _kvd1_{table} WHERE {mine}")
            for table in ("wrappers", "answers")
        ]
    run.commit(writes)


def _backfill(context: Context, run: Run, rewrite: bool) -> None:
    if context.spec.to == "d1":
        tally = copy_live(context, run, "backfill", REPORTED, rewrite)
    else:
        tally = open_tally(context, run, "backfill", lambda: {"since": context.ledger.seq()})

        def rewritten(keys: Sequence[str]) -> list[str]:
            """A hot key can use up KV's write limit. It is dirty, so the gate will see to it."""
            journal, began = journal_rows(context, keys), tally.checkpoint.facts["since"]
            return [key for key, (seq, _, dirty) in journal.items() if dirty and seq > began]

        writer = KeyWriter(context, run.check, live=True, superseded=rewritten)
        job = Job(
            "Backfilling",
            False,
            writer,
            DIFFERENCES,
            live=True,
            rebuilds_queries=True,
            allow_empty=True,
        )
        run_pass(context, tally, job)
        context.wait("Waiting for KV to show the backfill", context.spec.timing.kv_staleness)
    since = tally.checkpoint.facts["since"]
    done = Statement(f"UPDATE _kvd1_modes SET backfill_seq = {since:d} WHERE {context.sql.mine}")
    run.save(None, [done, run.event("backfill ended", counts=totals(tally.checkpoint.counts))])


def _concluded(context: Context, report: Report, verb: str) -> Report:
    counts, old = report.counts, ROUTES[context.spec.to].origin.reads
    report.details = {"mode": ROUTES[context.spec.to].start.label}
    if report.differences:
        report.summary = f"{verb}, but the stores differ: {listed(counts, DIFFERENCES)}."
        return report
    equal = counts[Outcome.SAME] + counts[Outcome.CHANGED]
    report.summary = f"{verb}: {entries(equal)} verified, and {old} still serves."
    report.next = "`kvd1 cutover --dry-run` lists the checks, and `kvd1 cutover` moves the reads."
    if left := listed(counts, (Outcome.REJECTED, Outcome.UNMATCHED)):
        report.summary += f" Not in the target's own form: {left}."
        report.next = "Fix the spec and run `kvd1 start` again, or see `kvd1 cutover --dry-run`."
    return report
