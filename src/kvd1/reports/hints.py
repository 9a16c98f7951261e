"""Words for what to run next."""

from kvd1 import limits
from kvd1.commands.cutover import NotReadyError
from kvd1.commands.next_step import Do, NextStep, OutOfTurnError, Resume
from kvd1.direction import Store
from kvd1.errors import GateError
from kvd1.reports import checks

SEE_STATUS = "`kvd1 status` says what comes next."
CHANGES_COUNT = (
    "While a live migration's triggers are installed, D1's `meta.changes` counts their writes too. "
    "Code that tests `changes === 1` on these tables should use RETURNING."
)
SHORT_STALENESS = (
    f"Warning: timing.kv_staleness is under {limits.KV_STALENESS_SECONDS} s. On Cloudflare, KV can "
    "lag for longer than that, and a live migration would then lose writes. Put it under "
    "[timing.local]."
)
_STEPS = {
    Do.PLAN: "`kvd1 plan` rehearses the move; then `kvd1 copy`, or `kvd1 start` under traffic.",
    Do.LIST_REJECTS: "`kvd1 rejects` lists what did not fit.",
    Do.VERIFY: "`kvd1 verify` compares every entry.",
    Do.NOTHING_AFTER_A_COPY: "Nothing: the copy is verified.",
    Do.REMAP: "`kvd1 remap` fills the columns that an earlier mapping left empty.",
    Do.CUTOVER: "`kvd1 cutover` moves the reads.",
    Do.KEEP_RELAYING: (
        "Keep a relay running: the wrapper's `relay` in a cron trigger, or `kvd1 sync --follow`."
    ),
    Do.FINISH: "`kvd1 finish` stops writing the old store; until then `kvd1 rollback` goes back.",
    Do.CLEANUP: "`kvd1 cleanup` removes the bookkeeping.",
    Do.NOTHING_AFTER_CLEANUP: "Nothing: the migration is over.",
}


def hint(step: NextStep) -> str:
    if isinstance(step, Do):
        return _STEPS[step]
    if isinstance(step, Resume):
        return f"`kvd1 resume` carries on the {step.command}, unless it is still running elsewhere."
    return checks.unmet(step)[0]


def refusal(error: OutOfTurnError | NotReadyError) -> GateError:
    """The same refusal, with the facts that it carries put into words."""
    if isinstance(error, OutOfTurnError):
        return GateError(error.message, hint(error.step))
    return GateError("\n".join([error.message, *checks.unmet(error.readiness)]), error.hint)


def cannot_tell(old: Store) -> str:
    """For a finished migration that has no digests."""
    return (
        f"kvd1 cannot tell whether anything has written {old} since the finish, because it has no "
        "digests from then."
    )


def will_throw(family: str) -> str:
    return (
        f"families.{family} has had values that do not fit its tables. Once D1 is the record, such "
        'a put throws. Change the mapping, or add misfits = "keep", and run `kvd1 remap`.'
    )
