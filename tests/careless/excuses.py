"""Every reason for which the oracle lets a wrong result pass. Each use is counted."""

from enum import StrEnum


class Loss(StrEnum):
    """Why an acknowledged value may be in neither store, nor saved, nor in an export."""

    RESTORE = "lost: D1 alone held it at a restore"
    LAG = "lost: it reached KV within W before an overwrite"
    BYPASS = "lost: it bypassed the wrapper, and the application or a cache's feed overwrote it"
    LATE_TRY = "lost: a late try landed after the journal had gone"
    ASKED_FOR = "replaced: the operator passed --overwrite or --prune"


class Doubt(StrEnum):
    """Why a read may give something else than a value that is still kept, or a deleted key."""

    RESTORE = "not served: D1 went back"
    LATE_TRY = "not served: a late try landed after the journal had gone"
    WRONG_STORE = "not served: it was written to the store that was not the record"
    KV_REFUSES = "not served: KV cannot take it"
    CHOSEN = "not served: the operator kept the other store"
    LOST = "not served: it is lost"


# The most uses of each in 100 seeds. An oracle that needs more has begun to hide something.
CEILINGS = {
    Loss.RESTORE: 35,
    Loss.LAG: 4,
    Loss.BYPASS: 8,
    Loss.LATE_TRY: 2,
    Loss.ASKED_FOR: 30,
    Doubt.RESTORE: 30,
    Doubt.LATE_TRY: 2,
    Doubt.WRONG_STORE: 50,
    Doubt.KV_REFUSES: 8,
    Doubt.CHOSEN: 25,
    Doubt.LOST: 4,
}


def overused(counts):
    hundreds = max(counts["seeds"] / 100, 1)
    return [excuse for excuse in (*Loss, *Doubt) if counts[excuse] > CEILINGS[excuse] * hundreds]
