"""`plan`: the copy, run for real against a local rehearsal, so that neither store is written."""

import dataclasses
from pathlib import Path

import apsw

from kvd1.commands.copy import CopyOptions
from kvd1.context import Context
from kvd1.discovery.cost import Meter
from kvd1.discovery.profile import Profile
from kvd1.engine.d1_side import D1Side
from kvd1.engine.item import Item
from kvd1.engine.job import Action, Job, report_only
from kvd1.engine.row_writer import RowWriter
from kvd1.engine.running import REPORTED, open_tally, report_of, run_pass
from kvd1.engine.tally import Tally
from kvd1.errors import UsageError
from kvd1.outcomes import UNFINISHED, Outcome
from kvd1.results import Report, entries, listed
from kvd1.schema.catalog import Catalog
from kvd1.schema.rehearsal import rehearse
from kvd1.stores.base import Usage
from kvd1.stores.sqlite_d1 import SqliteD1, scratch


def plan(context: Context, options: CopyOptions, sample: int | None, keep: Path | None) -> Report:
    toward_d1 = context.spec.to == "d1"
    if keep and not toward_d1:
        raise UsageError("Only a move to D1 has a rehearsal database.", "Leave out --keep.")
    if keep and keep.exists():
        raise UsageError(f"{keep} already exists.", "Remove it, or name another file.")
    layout, local = context.layout, scratch()
    rehearsal = dataclasses.replace(context, d1=SqliteD1(local), usage=Usage())
    if toward_d1:
        rehearse(context.database, layout, local, context.observer)
    run = rehearsal.claim("move", "plan")
    fresh = toward_d1 and D1Side(rehearsal).is_empty()
    action: Action = report_only
    if toward_d1:
        action = RowWriter(rehearsal, fresh=fresh, references=not sample)
        local.execute(f"PRAGMA foreign_keys = {'OFF' if sample else 'ON'}")
    profile = Profile(context.mapping, toward_d1)

    def profiled(items: list[Item], tally: Tally) -> None:
        action(items, tally)
        profile.add(items)

    meter = Meter(context, local)
    tally = open_tally(
        rehearsal, run, "plan", recorded=(*REPORTED, Outcome.UPDATED, Outcome.PRUNED)
    )
    job = Job(
        "Rehearsing",
        toward_d1,
        profiled,
        options.repairs,
        fresh=fresh,
        rebuilds_queries=not toward_d1,
        allow_empty=options.allow_empty,
        sample=sample,
    )
    notes = run_pass(rehearsal if toward_d1 else context, tally, job)
    report = report_of(context, "plan", rehearsal.ledger, "move", tally.checkpoint.counts)
    cost = meter.estimate(report, tally.checkpoint.facts.get("stride", 1), fresh)
    report.details |= {
        "ddl": list(layout.ddl),
        "sampled": bool(sample),
        "cost": cost.to_json(),
        "sizes": profile.sizes(),
        "examples": profile.examples(rehearsal if toward_d1 else context),
    }
    report.notes += notes + profile.warnings() + cost.warnings
    if sample:
        report.notes.append(
            f"This was a sample of {entries(report.counts.total())}. Foreign keys, extra entries "
            "and query families were not checked, and collisions only within the sample."
        )
    if keep:
        _keep(local, keep)
        report.notes.append(f"The rehearsal database is in {keep}; try your queries on it.")
    _conclude(report, options)
    return report


def _conclude(report: Report, options: CopyOptions) -> None:
    counts = report.counts
    flags = " --overwrite" * options.overwrite + " --prune" * options.prune
    moved = sum(
        counts[o] for o in (Outcome.ADDED, Outcome.CHANGED, Outcome.UPDATED, Outcome.PRUNED)
    )
    if report.ok:
        report.summary = f"Ready: a copy would write {entries(moved)} and leave nothing behind."
        report.next = f"`kvd1 copy{flags}` if nothing is writing; under traffic, `kvd1 worker`."
        return
    report.summary = f"A copy would write {entries(moved)}, and leave {listed(counts, UNFINISHED)}."
    steps = ["fix the spec or the data"] * bool(counts[Outcome.REJECTED])
    steps += ["add a family for the unmatched keys (keep = true leaves them)"] * bool(
        counts[Outcome.UNMATCHED]
    )
    steps += ["pass --overwrite to replace what differs"] * bool(counts[Outcome.DIFFERS])
    steps += ["pass --prune to delete what is extra"] * bool(counts[Outcome.EXTRA])
    report.next = f"{'; '.join(steps).capitalize()}; then run `kvd1 plan` again."


def _keep(local: apsw.Connection, path: Path) -> None:
    for item in Catalog.of(local).objects:
        if item.is_own and item.type == "table":
            local.execute(f"DROP TABLE {item.name}")
    target = SqliteD1.open(path)
    with target.connection.backup("main", local, "main") as backup:
        backup.step()
    target.close()
