"""Words for `repair`."""

from kvd1.commands.problems import Kind
from kvd1.commands.repair import Fix, Repaired
from kvd1.direction import Store
from kvd1.reports import problems
from kvd1.reports.hints import hint
from kvd1.reports.results import Result
from kvd1.words import counted

_FIXES = {
    Fix.CONTROL_TABLES: "Created the control tables that were dropped. They are empty.",
    Fix.RECORD: "Restored the migration's record from KV's copy.",
    Fix.PLAN: "Gave the record the plan that wrappers follow.",
    Fix.COLUMNS: "Created the tables and columns that were missing.",
    Fix.CASCADE: "A rebuilt table may have taken other tables' rows with it, by a cascade.",
    Fix.TRIGGERS: "Brought kvd1's triggers and indexes up to date.",
    Fix.KV_COPY: "Published the mode to KV.",
    Fix.STRICT_MODE: "Left the strict mode.",
    Fix.KEPT_D1: "Kept D1 as it is, without comparing. KV's old values stay in KV.",
}
_NEVER_DELETED = (
    "`repair` deletes no row that its export could not hold: one with unmapped data or dependents, "
    "or one that makes no entry. Put or delete those keys through the wrapper; `kvd1 verify` names "
    "them."
)
_MAY_BE_LOST = (
    "Whatever D1 alone held when it was restored, or its tables were dropped, is not brought back. "
    "That can include misfits. `kvd1 log` has the Time Travel bookmarks that survived."
)


def repaired(found: Repaired, labels: dict[Store, str]) -> Result:
    work, done = found.work, [_FIXES[fix] for fix in found.work.fixes]
    if work.export:
        resolved = counted(work.resolved, "conflict")
        done.append(f"Resolved {resolved}; any value that it replaced is in {work.export}.")
    if work.refitted:
        done.append(f"Turned {counted(work.refitted, 'misfit')} into rows.")
    left = found.health.problems
    summary = " ".join(done) or ("Nothing was repaired." if left else "Nothing to repair.")
    result = Result("repair", summary, hint(found.next), failed=bool(left))
    result.details = {
        "fixed": [fix.value for fix in work.fixes if fix is not Fix.CASCADE],
        "resolved": work.resolved,
        "refitted": work.refitted,
        "export": work.export and str(work.export),
    }
    if {Fix.CONTROL_TABLES, Fix.RECORD, Fix.COLUMNS} & set(work.fixes):
        result.notes.append(_MAY_BE_LOST)
    problems.add_to(result, left, labels)
    if work.export and any(problem.kind is Kind.CONFLICTS for problem in left):
        if work.resolved:
            result.notes.append(_NEVER_DELETED)
        else:  # another run would do no better
            result.next = _NEVER_DELETED
    return result
