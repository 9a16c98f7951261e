"""Words for the commands that follow `start`: cutover, rollback, finish, cleanup and sync."""

from typing import NamedTuple

from kvd1.commands.cleanup import CleanedUp
from kvd1.commands.next_step import Do, Standing
from kvd1.commands.resume import NothingInterrupted
from kvd1.commands.sync import BROKEN_QUERY, Synced
from kvd1.direction import Store
from kvd1.protocol.modes import Mode
from kvd1.reports.hints import cannot_tell, hint
from kvd1.reports.results import Result
from kvd1.spec.model import Spec
from kvd1.words import counted


class SqlSafety(NamedTuple):
    """Whether plain SQL may read the tables, and write them."""

    reads: bool
    writes: bool
    sentence: str


def sql_safety(mode: Mode) -> SqlSafety:
    if mode.store_of_record is Store.D1:
        return SqlSafety(True, True, "SQL reads and SQL writes are safe.")
    if mode.reads is Store.D1:
        sentence = "SQL reads are safe. SQL writes are refused until mode d1-mirror."
        return SqlSafety(True, False, sentence)
    if mode is Mode.KV:
        return SqlSafety(False, False, "KV is the record, and the tables are not kept current.")
    sentence = "SQL reads see a mirror that may lag KV. SQL writes are refused."
    return SqlSafety(False, False, sentence)


def cut_over(found: Standing) -> Result:
    return _standing("cutover", "Cut over" if found.moved else "Already cut over", found)


def rolled_back(found: Standing) -> Result:
    return _standing("rollback", "Rolled back" if found.moved else "Nothing to roll back", found)


def finished(spec: Spec, found: Standing) -> Result:
    if found.mode is Mode.CACHE:
        return _standing("finish", "Cache mode is permanent, so there is nothing to finish", found)
    result = _standing("finish", "Finished" if found.moved else "Already finished", found)
    if spec.empty_stores != "finished":
        result.notes.append(
            'Put empty_stores = "finished" at the top of the spec and run `kvd1 worker`, so that '
            "new checkouts, tests and previews begin in this mode."
        )
    return result


def _standing(command: str, verb: str, found: Standing) -> Result:
    mode = found.mode
    return Result(
        command,
        f"{verb}: mode {mode.label}, and {mode.reads} serves reads.",
        hint(found.next),
        notes=[sql_safety(mode).sentence, *_unseen(found.misfits if mode >= Mode.D1_MIRROR else 0)],
        details={"mode": mode.label, "misfits": found.misfits},
    )


def _unseen(misfits: int) -> list[str]:
    said = (
        f"SQL cannot see {counted(misfits, 'entry')} that D1 holds as misfits; see `kvd1 rejects`."
    )
    return [said] if misfits else []


def cleaned_up(found: CleanedUp) -> Result:
    result = Result("cleanup", "Nothing to clean up.", hint(Do.NOTHING_AFTER_CLEANUP))
    result.notes += _unseen(found.misfits)
    result.details["misfits"] = found.misfits
    if not found.erased:
        return result
    result.summary = "Removed the journal, its triggers and the checkpoints."
    if found.export:
        result.summary += (
            f" Exported {counted(found.deleted, 'entry')} to {found.export}, "
            "and deleted them from the old store."
        )
        result.details |= {"deleted": found.deleted, "export": str(found.export)}
    if found.unchecked:
        result.notes.append(f"{cannot_tell(found.unchecked)} The export has whatever was there.")
    if found.left:
        result.summary += (
            f" Left there, since they changed meanwhile or are in use: {found.left:,}."
        )
        result.failed, result.next = True, "`kvd1 verify` names what has been written."
    if found.has_record:
        result.notes.append("The mode record and any misfits stay, so the wrapper is fit to keep.")
    return result


def synced(found: Synced) -> Result:
    result = Result(
        "sync",
        f"Pushed {counted(found.pushed, 'key')} to KV.",
        "`kvd1 sync --follow`, or the wrapper's `relay` in a cron trigger, keeps KV current.",
        details={"pushed": found.pushed, "stuck": found.stuck},
        failed=bool(found.stuck) or found.broken_query,
    )
    if found.stuck:
        stuck = counted(len(found.stuck), "more key")
        result.summary += f" KV cannot take {stuck}, so the cache lacks them."
        result.next = "`kvd1 verify` says why."
    if found.broken_query:
        result.summary += f" {BROKEN_QUERY}"
        result.next = "`kvd1 verify` shows the error. Mend the row or the query."
    return result


def nothing_interrupted(found: NothingInterrupted) -> Result:
    return Result("resume", "Nothing was interrupted.", hint(found.next))
