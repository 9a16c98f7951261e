"""Words for what the rehearsal of a draft found."""

from kvd1.commands.plan import Planned
from kvd1.outcomes import Outcome
from kvd1.reports.passes import report_of
from kvd1.reports.results import Block, Result
from kvd1.words import counted

_SHOWN_CAUSES = 8


def with_rehearsal(result: Result, found: Planned) -> Result:
    report = report_of("init", found.summary)
    rejected, tried = (
        report.counts[Outcome.REJECTED],
        report.counts.total() - report.counts[Outcome.KEPT],
    )
    result.details |= {
        "rehearsed": tried,
        "rejected": rejected,
        "rejects": report.to_json()["rejects"],
        "ddl": list(found.ddl),
    }
    result.summary += (
        f" Rehearsed on {counted(tried, 'entry')}: {rejected or 'none'} would be rejected."
    )
    if found.ddl_on_existing:
        result.blocks.append(Block("It would add to your tables", list(found.ddl_on_existing)))
    if rejected:
        causes = [group.line for group in report.reject_groups[:_SHOWN_CAUSES]]
        result.blocks.append(Block("It would reject", causes))
        result.next = "Read its comments and mend those causes, then run `kvd1 plan`."
    return result
