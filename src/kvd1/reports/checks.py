"""Words for the checks that `cutover` makes."""

from kvd1.commands.readiness import Readiness, Requirement, Wrappers
from kvd1.commands.upgrade import DEPLOY
from kvd1.direction import Direction
from kvd1.outcomes import DIFFERENCES, in_words
from kvd1.reports.results import Check
from kvd1.state.options import Accept
from kvd1.words import counted


def unmet(readiness: Readiness) -> list[str]:
    """Each requirement that is not met, with its remedy."""
    checks = (check(readiness, requirement) for requirement in readiness.unmet)
    return [f"{failed.detail}. {failed.remedy}" for failed in checks]


def check(readiness: Readiness, requirement: Requirement) -> Check:
    match requirement:
        case Requirement.BACKFILL:
            detail = f"The backfill is {'' if readiness.backfilled else 'not '}complete"
            remedy = "Run `kvd1 start`."
        case Requirement.VERIFY if readiness.verified is not None:
            found = in_words(readiness.verified, DIFFERENCES) or "no differences"
            detail = f"The last verify found {found}"
            remedy = "Run `kvd1 start` to repair and verify."
        case Requirement.VERIFY:
            detail = "No verify of this mapping has finished since the backfill"
            remedy = "Run `kvd1 verify`."
        case Requirement.WRAPPER:
            detail = wrappers(readiness.wrappers)
            remedy = DEPLOY
        case Requirement.BYPASS if readiness.mismatches:
            keys = counted(readiness.mismatches, "key")
            detail = (
                f"Shadow reads have found {keys} to differ, as if a writer bypassed the wrapper"
            )
            remedy = "Run `kvd1 verify`."
        case _:
            detail, remedy = _obstacle(readiness, Accept(requirement))
    return Check(requirement.value, readiness.meets(requirement), detail, remedy)


def wrappers(found: Wrappers) -> str:
    if found.has_an_old_one:
        return "A wrapper from an earlier kvd1 is still running"
    if found.seconds_ago is None:
        return "A wrapper of this spec must check in after `start`, and none has"
    return f"A wrapper of this spec checked in {found.seconds_ago:,.0f} s ago"


def _obstacle(readiness: Readiness, kind: Accept) -> tuple[str, str]:
    count = readiness.obstacles[kind]
    match kind:
        case Accept.BYPASS:
            none = "No writer is known to bypass the wrapper"
            keys = counted(count, "key")
            some = f"{keys} changed without the journal: a writer bypasses the wrapper"
            remedy = "Wrap every writer and run `kvd1 start` again"
        case Accept.REJECTS:
            none = "No entry is rejected"
            to_d1 = readiness.direction is Direction.TO_D1
            fate = "served by key but invisible to SQL" if to_d1 else "missing from KV"
            some = f"{counted(count, 'rejected key')} would be {fate}"
            remedy = "See `kvd1 rejects`, fix them and run `kvd1 start` again"
        case Accept.UNMATCHED:
            none = "Every key matches a family"
            some = f"{counted(count, 'unmatched key')} would stay in KV"
            remedy = "Give them a family (keep = true leaves them in KV)"
        case Accept.STALE:
            none = "No index key holds more than its query gives"
            some = f"{counted(count, 'index key')} in KV would give way to the query's other answer"
            remedy = "`kvd1 verify` shows what they hold. Mend the query or the keys"
    if kind in readiness.accepted:
        some += " (accepted)"
    return some if count else none, f"{remedy}, or pass --accept {kind}."
