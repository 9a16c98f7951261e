"""Words for `remap`."""

from collections.abc import Iterator

from kvd1.commands.remap import Rehearsed, Remapped, WouldChangeError
from kvd1.commands.remap_checks import Way
from kvd1.engine.summary import Summary
from kvd1.errors import GateError
from kvd1.outcomes import DIFFERENCES, EQUAL, WRITTEN, Outcome, how_many, in_words
from kvd1.reports.hints import SEE_STATUS, hint
from kvd1.reports.passes import report_of
from kvd1.reports.results import EXAMPLE_KEYS, Block, Report, Result
from kvd1.reports.text import ddl_blocks
from kvd1.words import counted

_UNEDITED = "Nothing to remap: the record has this spec."
_KEEP_THE_ENTRIES = (
    "Edit the spec so that they read the same. A new column or child table can take its field "
    "from `rest`, but not with `default`, `null` or `empty`. To rename or drop a column, do so in "
    "D1 first. A renamed family needs `table` set to its old name."
)
_FIX_THE_REJECTS = "Give the column a type that they fit, or put new values; then run `kvd1 remap`."
_MAKE_THEM_FIT = "Edit the spec so that they fit, as with `rest` or `drop`."
_WAYS = {
    Way.PLAN_ONLY: "KV alone is in use, so only the wrappers' plan would change.",
    Way.BACKFILL: "KV is the record, so the tables would be filled from it again.",
    Way.IN_PLACE: "D1 is the record, so the rows would be rewritten in place.",
    Way.REFILL: "D1 would serve until KV had been filled from it again.",
}


def remapped(found: Remapped) -> Report:
    report = report_of("remap", found.summary)
    report.details = {"mapping": found.fingerprint, "mode": found.mode.label, "ddl": [*found.ddl]}
    report.summary, report.next, counts = _UNEDITED, hint(found.next), report.counts
    if not found.is_needed:
        return report
    report.blocks += ddl_blocks("Added to D1", found.ddl)
    report.summary = f"Remapped: the wrappers follow mapping {found.fingerprint}"
    if done := how_many(counts, {*EQUAL, *WRITTEN}):
        verb = "verified" if found.is_verified else "rewritten"
        report.summary += f", with {counted(done, 'entry')} {verb}"
    report.summary += "."
    if report.differences:
        report.summary += f" But the stores differ: {in_words(counts, DIFFERENCES)}."
        report.next = SEE_STATUS
    elif counts[Outcome.REJECTED] and not found.is_verified:
        unfit = counted(counts[Outcome.REJECTED], "entry")
        report.summary += f" Left as they were, since they do not fit it: {unfit}."
        report.next = _FIX_THE_REJECTS
    elif not report.ok:
        report.summary += " Some entries are not in the target's own form."
        report.next = "`kvd1 rejects` lists them. Fix the spec or the data; then `kvd1 status`."
    return report


def rehearsed(found: Rehearsed) -> Result:
    edit, changes = found.edit, found.changes or Summary({}, [])
    changing, unfit = how_many(changes.counts, DIFFERENCES), changes.counts[Outcome.REJECTED]
    result = Result("remap", _UNEDITED, SEE_STATUS)
    result.details = {
        "ddl": list(edit.ddl),
        "rehearsed": changes.counts.total(),
        "would_change": changing,
        "rejected": unfit,
        "findings": report_of("remap", changes).to_json()["findings"],
        "cost": {"remap": dict(found.cost)},
    }
    if not found.is_needed:
        return result
    result.blocks += ddl_blocks("D1 needs", edit.ddl)
    for title, outcomes in (("Would change", DIFFERENCES), ("Would not fit", [Outcome.REJECTED])):
        if lines := list(_examples(changes, *outcomes)):
            result.blocks.append(Block(title, lines))
    if found.cost:
        rows = [[name.replace("_", " "), f"{n:,}"] for name, n in found.cost.items() if n]
        result.blocks.append(Block(grid=(["it would take", "about"], rows)))
    result.summary, result.next = _WAYS[edit.way], "`kvd1 remap` adopts the spec."
    if edit.why_unchecked:
        result.notes.append(f"{edit.why_unchecked}, so those entries were not compared.")
    if unfit and edit.must_fit:
        result.summary = f"Remap would refuse: {counted(unfit, 'entry')} would not fit."
        result.next, result.failed = _MAKE_THEM_FIT, True
    elif changing and edit.must_read_the_same:
        result.summary = f"Remap would refuse: {counted(changing, 'entry')} would change."
        result.next, result.failed = _KEEP_THE_ENTRIES, True
    elif found.changes and edit.way is not Way.PLAN_ONLY:
        entries = counted(changes.counts.total(), "entry")
        result.summary += f" Of {entries}, {changing:,} would change and {unfit:,} would not fit."
        result.failed = bool(unfit)
    return result


def refusal(error: WouldChangeError) -> GateError:
    if not how_many(error.changes.counts, DIFFERENCES):
        unfit = counted(error.changes.counts[Outcome.REJECTED], "entry")
        lines = (f"  {line}" for line in _examples(error.changes, Outcome.REJECTED))
        said = f"Remap refused: {unfit} would not fit, and so would leave your tables."
        return GateError("\n".join([said, *lines]), _MAKE_THEM_FIT)
    changing = counted(how_many(error.changes.counts, DIFFERENCES), "entry")
    said = f"Remap refused: D1 is the record, and {changing} would read differently."
    lines = (f"  {line}" for line in _examples(error.changes, *DIFFERENCES))
    return GateError("\n".join([said, *lines]), _KEEP_THE_ENTRIES)


def _examples(changes: Summary, *outcomes: Outcome) -> Iterator[str]:
    for finding in [f for f in changes.findings if f.outcome in outcomes][:EXAMPLE_KEYS]:
        said = [f"{field} is {old}, and would be {new}" for field, old, new in finding.differences]
        plainly = {
            Outcome.MISSING: "would vanish",
            Outcome.EXTRA: "would appear",
            Outcome.REJECTED: str(finding.reason),
        }
        yield f"{finding.key}: {'; '.join(said) or plainly[finding.outcome]}"
