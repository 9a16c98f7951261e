"""`plan`: the copy, run for real against a local rehearsal, so that neither store is written."""

from dataclasses import dataclass
from pathlib import Path

import apsw

from kvd1.direction import Direction
from kvd1.engine.cost import Cost, Meter
from kvd1.engine.engine import Engine
from kvd1.engine.examples import Example
from kvd1.engine.job import Job, Rows
from kvd1.engine.profile import Profile, UnusedName
from kvd1.engine.summary import Summary, summarize
from kvd1.engine.tally import Apply, count_only, open_tally
from kvd1.errors import UsageError
from kvd1.schema.catalog import Catalog
from kvd1.schema.rehearsal import rehearse
from kvd1.schema.tables import Tables
from kvd1.spec.model import Spec
from kvd1.state.ledger import Ledger
from kvd1.state.options import Lane, PlanOptions
from kvd1.state.run import claim
from kvd1.state.scope import Scope
from kvd1.stores.retry import Database
from kvd1.stores.sqlite_d1 import SqliteD1, scratch


@dataclass(frozen=True)
class Planned:
    options: PlanOptions
    summary: Summary
    ddl: tuple[str, ...]
    tables_exist: bool  # so the application may already be writing them by SQL
    cost: Cost
    rate_limited: bool  # whether the API's rate limit applies to the way that KV is reached
    sizes: dict[int, int]
    examples: list[Example]
    unused_names: list[UnusedName]
    sampled: bool
    kept: Path | None  # where the rehearsal database is


def plan(
    spec: Spec,
    scope: Scope,
    tables: Tables,
    engine: Engine,
    options: PlanOptions,
    sample: int | None,
    keep: Path | None,
) -> Planned:
    to_d1 = spec.direction is Direction.TO_D1
    if keep and not to_d1:
        raise UsageError("Only a move to D1 has a rehearsal database.", "Leave out --keep.")
    if keep and keep.exists():
        raise UsageError(f"{keep} already exists.", "Remove it, or name another file.")
    mapping, layout, local = tables.mapping, tables.layout(), scratch()
    tables.require_exact_reals()
    # The run is always local. So are the tables, if they are to be written.
    database = Database(SqliteD1(local), tables.database.retry)
    local_tables = Tables(database, mapping, spec.direction)
    ledger = Ledger(spec.name, scope, database, local_tables.catalog)
    rehearsal = engine.on_another_d1(local_tables, ledger) if to_d1 else engine
    if to_d1:
        rehearse(tables.database, layout, local, enforce_foreign_keys=not sample)
    run = claim(ledger, options, mapping.fingerprint)
    empty = to_d1 and rehearsal.d1_side().is_empty()
    job = Job.rehearsal(spec.direction, options, Rows.given(empty=empty), sample)
    apply: Apply = rehearsal.row_writer(job).apply if to_d1 else count_only
    profile = Profile(mapping, spec.direction)
    meter = Meter(spec.name, layout, local, engine.usage, engine.settings.exact)
    tally = open_tally(run, job)
    coverage = rehearsal.run(job, tally, apply, watch=profile.add)
    summary = summarize(mapping, ledger, Lane.MOVE, tally.checkpoint.counts, coverage.inexact)
    mapped = (family.root.table for family in mapping.table_families)
    planned = Planned(
        options=options,
        summary=summary,
        ddl=layout.ddl,
        tables_exist=any(tables.catalog().has(table) for table in mapped),
        cost=meter.estimate(summary, coverage.stride, empty),
        rate_limited=engine.kv_is_rate_limited,
        sizes=profile.sizes(),
        examples=profile.examples(database if to_d1 else tables.database),
        unused_names=profile.unused_names(),
        sampled=bool(sample),
        kept=keep,
    )
    if keep:
        _keep(local, keep)
    return planned


def _keep(local: apsw.Connection, path: Path) -> None:
    for item in Catalog.of(local).objects:
        if item.is_own and item.type == "table":
            local.execute(f"DROP TABLE {item.name}")
    target = SqliteD1.open(path)
    with target.connection.backup("main", local, "main") as backup:
        backup.step()
    target.close()
