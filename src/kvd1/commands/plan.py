"""`plan`: the copy, run for real against a local rehearsal, so that neither store is written."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import apsw

from kvd1.commands.exact_reads import refuse_slow_exact_reads
from kvd1.commands.identity import mismatches, read_records
from kvd1.commands.problems import Kind, ProblemError
from kvd1.direction import Direction
from kvd1.engine.cache_cost import CacheCost, cache_cost
from kvd1.engine.causes import Causes
from kvd1.engine.cost import Cost, Meter
from kvd1.engine.engine import Engine
from kvd1.engine.examples import Example
from kvd1.engine.job import Job, Rows
from kvd1.engine.odd_values import OddTime, OddValues
from kvd1.engine.pairs import Verdict
from kvd1.engine.profile import Profile, UnusedName
from kvd1.engine.summary import Summary, summarize
from kvd1.engine.tally import Apply, count_only, open_tally
from kvd1.engine.text_changes import TextChange, TextChanges
from kvd1.errors import GateError, UsageError
from kvd1.mapping.families import QueryFamily, TableFamily
from kvd1.protocol import unsafe_tables
from kvd1.schema.catalog import Catalog
from kvd1.schema.reach import TriggeredWrite
from kvd1.schema.rehearsal import rehearse
from kvd1.schema.tables import Tables
from kvd1.spec.model import Spec
from kvd1.state.ledger import Ledger
from kvd1.state.options import Lane, PlanOptions
from kvd1.state.run import claim
from kvd1.stores.retry import Database
from kvd1.stores.sqlite_d1 import SqliteD1, scratch


class Refusal(NamedTuple):
    error: GateError
    stops_a_copy: bool  # as well as `start`


@dataclass(frozen=True)
class Planned:
    options: PlanOptions
    summary: Summary
    ddl: tuple[str, ...]
    ddl_on_existing: tuple[str, ...]  # the columns and indexes for tables that are already there
    tables_exist: bool  # so the application may already be writing them by SQL
    cost: Cost
    cache_cost: CacheCost | None
    rate_limited: bool  # whether the API's rate limit applies to the way that KV is reached
    sizes: dict[int, int]
    examples: list[Example]
    unused_names: list[UnusedName]
    text_changes: list[TextChange]
    odd_times: Counter[OddTime]
    nulled: Counter[str]  # by column, the entries in which `convert` turns a value into null
    overridden: list[TriggeredWrite]
    outliving: list[tuple[QueryFamily, TableFamily]]
    start_refusals: list[Refusal]
    sampled: bool
    kept: Path | None  # where the rehearsal database is


def plan(
    spec: Spec,
    tables: Tables,
    real_ledger: Ledger,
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
    refusals = list(_start_refusals(spec, tables, real_ledger, engine))
    # The run is always local. So are the tables, if they are to be written.
    database = Database(SqliteD1(local), tables.database.retry)
    local_tables = Tables(database, mapping, spec.direction)
    ledger = Ledger(spec.name, real_ledger.scope, database, local_tables.catalog)
    rehearsal = engine.on_another_d1(local_tables, ledger) if to_d1 else engine
    if to_d1:
        rehearse(tables.database, layout, local, enforce_foreign_keys=not sample)
    run = claim(ledger, options, mapping.fingerprint)
    empty = to_d1 and rehearsal.d1_side().is_empty()
    job = Job.rehearsal(spec.direction, options, Rows.given(empty=empty), sample)
    apply: Apply = rehearsal.row_writer(job).apply if to_d1 else count_only
    profile = Profile(mapping, spec.direction)
    meter = Meter(real_ledger, layout, local, engine.usage, engine.settings.exact)
    tally = open_tally(run, job)
    causes, odd_values = Causes(mapping, spec.direction), OddValues(mapping, spec.direction)
    text_changes = TextChanges(mapping, rehearsal.d1_side())

    def watch(verdicts: Sequence[Verdict]) -> None:
        profile.add(verdicts)
        causes.add(verdicts)
        odd_values.add(verdicts)
        if to_d1:
            text_changes.add(verdicts)

    coverage = rehearsal.run(job, tally, apply, watch)
    summary = summarize(mapping, ledger, Lane.MOVE, tally.checkpoint.counts, coverage.inexact)
    mapped = (family.root.table for family in mapping.table_families)
    planned = Planned(
        options=options,
        summary=replace(summary, findings=[causes.given_to(found) for found in summary.findings]),
        ddl=layout.ddl,
        ddl_on_existing=layout.ddl_on_existing,
        tables_exist=any(tables.catalog().has(table) for table in mapped),
        cost=meter.estimate(summary, coverage.stride, empty, rehearsal.usage.extra_batches),
        cache_cost=cache_cost(spec.cache, mapping, summary, coverage.stride)
        if spec.to == "cache"
        else None,
        rate_limited=engine.kv_is_rate_limited,
        sizes=profile.sizes(),
        examples=profile.examples(database if to_d1 else tables.database),
        unused_names=profile.unused_names(),
        text_changes=text_changes.found,
        odd_times=odd_values.times,
        nulled=odd_values.nulled,
        overridden=layout.overridden(),
        outliving=list(layout.outliving_queries()) if spec.to == "kv" else [],
        start_refusals=refusals,
        sampled=bool(sample),
        kept=keep,
    )
    if keep:
        _keep(local, keep)
    return planned


def _start_refusals(
    spec: Spec, tables: Tables, ledger: Ledger, engine: Engine
) -> Iterator[Refusal]:
    """What it would say of the stores' contents, the rehearsal itself shows."""
    for problem in mismatches(ledger, tables.mapping, read_records(ledger, engine)):
        only_reads = problem.kind is Kind.OTHER_OWNER and spec.direction is Direction.TO_KV
        if problem.kind is not Kind.SHORTER_TIMING:
            yield Refusal(ProblemError(problem), stops_a_copy=not only_reads)
    for error in unsafe_tables.refusals(tables.layout(), spec.to):
        yield Refusal(error, stops_a_copy=False)
    try:
        tables.require_may_alter()
        refuse_slow_exact_reads(engine, spec.direction)
    except GateError as error:
        yield Refusal(error, stops_a_copy=True)


def _keep(local: apsw.Connection, path: Path) -> None:
    for item in Catalog.of(local).objects:
        if item.is_own and item.type == "table":
            local.execute(f"DROP TABLE {item.name}")
    target = SqliteD1.open(path)
    with target.connection.backup("main", local, "main") as backup:
        backup.step()
    target.close()
