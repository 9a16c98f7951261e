"""Words for `doctor`."""

from kvd1.commands.doctor import Diagnosis, Trial, Tried
from kvd1.direction import Store
from kvd1.reports import problems
from kvd1.reports.results import Check, Checklist

_CLAIMS = {
    Trial.KV: "KV can be listed and read",
    Trial.D1: "D1 can be queried, and has the SQL that kvd1 uses",
    Trial.SPEC: "The spec compiles against D1's tables",
    Trial.GUARDS: "A guard's message comes back in D1's error",
    Trial.KV_WRITE: "KV can be written",
    Trial.LISTING: "Listings give metadata and expiration, in byte order",
    Trial.BINARY: "Binary values and a BOM read back exactly",
    Trial.ODD_KEYS: "Keys with odd characters can be read",
    Trial.KV_DELETE: "The scratch keys were removed",
    Trial.ATOMIC: "A batch that fails leaves nothing behind",
    Trial.TRIGGERS: "Triggers can be created, and fire",
    Trial.BATCH_TRIGGERS: "One batch can create a trigger, fire it and drop it",
    Trial.FOREIGN_KEYS: "Foreign keys can be deferred within a batch",
    Trial.LARGE: "A batch of the largest size arrives whole",
}
_DO_NOT_MIGRATE = "kvd1 relies on this, so do not move data here until it is fixed."
_MILDER_REMEDIES = {
    Trial.ODD_KEYS: "kvd1 reports such keys as rejected. --gateway reads them through a binding.",
    Trial.KV_DELETE: "They expire in an hour.",
    Trial.TRIGGERS: "`kvd1 copy` needs none; `kvd1 start` will refuse.",
    Trial.BATCH_TRIGGERS: "The wrapper could not delete a key that other keys' rows refer to.",
}


def diagnosis(found: Diagnosis, labels: dict[Store, str]) -> Checklist:
    checks = [_check(tried) for tried in found.trials]
    for problem in found.problems:
        message, remedy = problems.worded(problem, labels)
        checks.append(Check(problem.kind.value, False, message.rstrip("."), remedy))
    result = Checklist("doctor", f"All {len(checks)} checks passed.", "`kvd1 plan`", checks=checks)
    if failed := [check for check in checks if not check.passed]:
        result.summary = f"{len(failed)} of {len(checks)} checks failed."
        result.next = failed[0].remedy
    elif not found.asked_to_write:
        result.next = (
            "`kvd1 doctor --write` also checks permission to write, and kvd1's assumptions."
        )
    return result


def _check(tried: Tried) -> Check:
    name, claim = tried.trial.value, _CLAIMS[tried.trial]
    if tried.passed:
        return Check(name, True, claim)
    remedy = _MILDER_REMEDIES.get(tried.trial, _DO_NOT_MIGRATE)
    if tried.error is None:
        return Check(name, False, f"Not so: {claim}", remedy)
    detail = f"Not so: {claim}. {tried.error.message.rstrip('.')}"
    return Check(name, False, detail, tried.error.hint or remedy)
