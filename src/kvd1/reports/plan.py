"""Words for `plan`."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from kvd1 import limits
from kvd1.commands.plan import Planned
from kvd1.commands.problems import ProblemError
from kvd1.direction import Store
from kvd1.engine.cache_cost import CacheCost
from kvd1.engine.cost import SLOW_SECONDS, Cost, dollars, seconds_waiting
from kvd1.errors import GateError
from kvd1.outcomes import UNFINISHED, WRITTEN, Outcome, how_many, in_words
from kvd1.reports import problems
from kvd1.reports.hints import CHANGES_COUNT
from kvd1.reports.passes import profile_details, repair_flags, report_of
from kvd1.reports.results import Report
from kvd1.spec.paths import show_path
from kvd1.words import counted, suggest

_NEAR_A_QUOTA = 0.8
_REMEDIES = {
    Outcome.REJECTED: "fix the spec or the data",
    Outcome.UNMATCHED: "add a family for the unmatched keys (keep = true leaves them)",
    Outcome.DIFFERS: "pass --overwrite to replace what differs",
    Outcome.EXTRA: "pass --prune to delete what is extra",
}


def planned(found: Planned, labels: dict[Store, str]) -> Report:
    refusals = [_worded(error, labels) for error, _ in found.start_refusals]
    report = report_of("plan", found.summary)
    report.details |= {
        "ddl": list(found.ddl),
        "sampled": found.sampled,
        "cost": _cost_details(found.cost),
        "text_changes": {change.family: change.count for change in found.text_changes},
        "start_refusals": [{"message": message, "next": remedy} for message, remedy in refusals],
        **profile_details(found.sizes, found.examples),
    }
    report.notes += [*_notes(found), *_cost_warnings(found.cost, found.rate_limited)]
    if found.cache_cost:
        report.details["cost"]["cache"] = _cache_details(found.cache_cost)
        report.notes += _cache_warnings(found.cache_cost)
    counts, moved = report.counts, counted(how_many(report.counts, WRITTEN), "entry")
    if found.sampled:
        report.notes.append(
            f"This was a sample of {counted(counts.total(), 'entry')}. Foreign keys, extra entries "
            "and query families were not checked, and collisions only within the sample."
        )
    if found.kept:
        report.notes.append(f"The rehearsal database is in {found.kept}; try your queries on it.")
    report.notes += [
        f"`kvd1 start` would refuse: {message} {remedy}" for message, remedy in refusals
    ]
    flags = repair_flags(found.options.overwrite, found.options.prune)
    blocking = [error for error, stops_a_copy in found.start_refusals if stops_a_copy]
    if report.ok and blocking:
        report.failed, report.next = True, _worded(blocking[0], labels).remedy
        report.summary = (
            f"Not ready: the data fits ({moved} to write), but `kvd1 copy` and `kvd1 start` would "
            "refuse."
        )
    elif report.ok and refusals:
        report.summary = f"A copy would write {moved}, but `kvd1 start` would refuse."
        report.next = f"`kvd1 copy{flags}` if nothing is writing. Otherwise: {refusals[0].remedy}"
    elif report.ok and counts[Outcome.STALE]:
        stale = counted(counts[Outcome.STALE], "index key")
        report.summary = f"A copy would write {moved}. The queries do not give what is in {stale}."
        report.next = (
            "Correct each `query`, then run `kvd1 plan` again. If KV's keys are the wrong ones, go "
            "on: `kvd1 cutover` will ask for --accept stale."
        )
    elif report.ok:
        report.summary = f"Ready: a copy would write {moved} and leave nothing behind."
        report.next = f"`kvd1 copy{flags}` if nothing is writing; under traffic, `kvd1 worker`."
    else:
        steps = "; ".join(remedy for outcome, remedy in _REMEDIES.items() if counts[outcome])
        report.summary = f"A copy would write {moved}, and leave {in_words(counts, UNFINISHED)}."
        report.next = f"{steps.capitalize()}; then run `kvd1 plan` again."
    return report


def _worded(error: GateError, labels: dict[Store, str]) -> problems.Worded:
    if isinstance(error, ProblemError):
        return problems.worded(error.problem, labels)
    return problems.Worded(error.message, error.hint)


def _notes(found: Planned) -> Iterator[str]:
    if found.tables_exist:
        yield CHANGES_COUNT
    for family, name, seen in found.unused_names:
        said = f"No entry of {family} has {show_path((name,))}, which the spec maps."
        yield f"{said} {suggest(name, seen, listing=False)}".strip()
    for change in found.text_changes:
        yield (
            f"{counted(change.count, 'document')} of {change.family} would come back as other "
            f"bytes (spacing, order, spelling or a declared change), such as {change.key}. If a "
            'signature or an ETag depends on them, use value = { column = "body", type = "json" } '
            "and `sql` columns."
        )
    for odd, count in found.odd_times.items():
        yield (
            f"{odd.column} is declared in {odd.unit}, but looks like {odd.looks_like} in "
            f"{counted(count, 'entry')} of {odd.family}. Check its `format` and `store`."
        )
    for nulled, count in found.nulled.items():
        yield (
            f"The `convert` of {nulled} turns a value into null in {counted(count, 'entry')}. "
            "If that is not meant, its CASE may lack ELSE value."
        )
    for queried, expiring in found.outliving:
        yield (
            f"The query of {queried.name} reads rows of {expiring.name}, which expire, and its "
            "keys would stay in KV until the application rewrites them. For keys that expire, give "
            "it a column `expiration`."
        )
    for trigger, table, column in found.overridden:
        yield (
            f'The trigger "{trigger}" sets {table}.{column}, which the spec maps. A write that it '
            "overrides does not fit. Leave that column out of the spec, and the trigger keeps it."
        )


def _cost_details(cost: Cost) -> dict[str, Any]:
    def priced(counts: Counter[str]) -> dict[str, float]:
        named = {name: counts[name] for name in ("requests", *limits.PRICES)}
        return named | {"seconds": seconds_waiting(counts), "dollars": round(dollars(counts), 4)}

    return {
        "copy": priced(cost.copy),
        "live": priced(cost.live),
        "live_write_rows": cost.live_write_rows,
        "database_bytes": cost.database_bytes,
        "prices_as_of": limits.AS_OF,
    }


def _cache_details(cost: CacheCost) -> dict[str, Any]:
    def priced(counts: Counter[str], times: int) -> dict[str, float]:
        named = {name: counts[name] * times for name in limits.PRICES}
        return named | {"dollars": round(dollars(counts) * times, 4)}

    return {
        "million_reads": priced(cost.read, 10**6),
        "million_changes": priced(cost.change, 10**6),
        "idle_day": priced(cost.idle_day, 1),
        "rebuild": priced(cost.rebuild, 1),
    }


def _cache_warnings(cost: CacheCost) -> Iterator[str]:
    changes = limits.PRICES["kv_writes"].free_per_day // cost.change["kv_writes"]
    yield f"The free plan's KV writes allow this cache about {changes:,} changed keys a day."
    if rows := cost.rebuild["d1_rows_read"]:
        yield (
            f"The computed keys are rebuilt whole, which reads at least {rows:,} rows each time. "
            "For a join, `lookups` costs only the keys that change."
        )


def _cost_warnings(cost: Cost, rate_limited: bool) -> Iterator[str]:
    for name, price in limits.PRICES.items():
        for way, counts in (("A copy", cost.copy), ("A live migration", cost.live)):
            if counts[name] > price.free_per_day * _NEAR_A_QUOTA:
                yield (
                    f"{way} needs about {counts[name]:,} {price.label}, and the free plan allows "
                    f"{price.free_per_day:,} a day. Once they are spent, your Worker's calls fail "
                    "too."
                )
                break
    sizes = {"any": limits.D1_DATABASE_BYTES, "the free": limits.D1_FREE_DATABASE_BYTES}
    for plan, most in sizes.items():
        if (cost.database_bytes or 0) > most:
            yield f"The database would be over {most / 1e6:,.0f} MB, the limit on {plan} plan."
            break
    if rate_limited and (seconds := seconds_waiting(cost.copy)) > SLOW_SECONDS:
        yield (
            f"The API's rate limit makes each pass take about {seconds / 60:,.0f} minutes. "
            "`kvd1 gateway` generates a Worker that has no such limit."
        )
