"""Words for the commands whose result is a pass: copy, verify, start and rejects."""

from collections import Counter
from dataclasses import asdict
from typing import Any

from kvd1.commands.copy import Copied, Retried
from kvd1.commands.next_step import Do
from kvd1.commands.rejects import Rejects
from kvd1.commands.start import PastStart, Started
from kvd1.commands.verify import Verified
from kvd1.engine.examples import Example
from kvd1.engine.profile import SIZE_BUCKETS
from kvd1.engine.summary import Summary
from kvd1.outcomes import (
    DIFFERENCES,
    EQUAL,
    LEFT_BEHIND,
    UNFINISHED,
    WRITTEN,
    Outcome,
    how_many,
    in_words,
)
from kvd1.reports.hints import CHANGES_COUNT, SEE_STATUS, cannot_tell, hint
from kvd1.reports.results import Block, Report
from kvd1.words import counted

_SIZE_LABELS = ("100 B", "1 KB", "10 KB", "100 KB", "1 MB", "25 MiB")
_FIND_THE_CAUSE = (
    "Find the cause. Then `kvd1 repair --keep kv` or `kvd1 repair --keep d1` makes the other "
    "store match, and exports what it replaces."
)


def report_of(command: str, summary: Summary) -> Report:
    report = Report(command, families=summary.families, findings=summary.findings)
    report.details["inexact"] = summary.inexact
    return report


def profile_details(sizes: dict[int, int], examples: list[Example]) -> dict[str, Any]:
    labelled = zip(SIZE_BUCKETS, _SIZE_LABELS, strict=True)
    return {
        "sizes": [{"up_to": label, "entries": sizes[most]} for most, label in labelled],
        "examples": [asdict(example) for example in examples],
    }


def repair_flags(overwrite: bool, prune: bool) -> str:
    """To follow a command's name."""
    flags = {" --overwrite": overwrite, " --prune": prune}
    return "".join(flag for flag, given in flags.items() if given)


def copied(found: Copied | Retried) -> Report:
    report = report_of("copy" if isinstance(found, Copied) else "rejects", found.summary)
    counts = report.counts
    if not report.ok:
        report.summary = f"The copy is incomplete: {in_words(counts, UNFINISHED)}."
    elif written := in_words(counts, WRITTEN):
        report.summary = f"The copy is complete: {written}."
    else:
        same = counted(counts[Outcome.SAME], "entry")
        report.summary = f"Nothing to copy: the target already has {same}."
    report.next = _remedy(counts) or hint(Do.VERIFY)
    if isinstance(found, Retried):
        return report
    report.details["ddl"] = list(found.ddl)
    if report.ok and found.kv_may_lag:
        report.next = f"KV can take a minute to show writes; then {hint(Do.VERIFY)}"
    if found.has_older_rows:
        report.notes.append(
            "Some rows were written under an earlier mapping, and keep the columns that it gave "
            "them. `kvd1 copy --overwrite` writes them again."
        )
    return report


def verified(found: Verified) -> Report:
    report = report_of("verify", found.summary)
    counts, equal = report.counts, counted(how_many(report.counts, EQUAL), "entry")
    report.details |= {"bypassed": found.bypassed, **profile_details(found.sizes, found.examples)}
    report.details |= {"source": found.direction.source, "target": found.direction.target}
    report.notes += _notes_on_traffic(counts, found.bypassed)
    if report.ok:
        report.summary = f"Verified: {equal} equal in value, metadata and expiration."
    else:
        report.summary = f"Not verified: {equal} equal, but {in_words(counts, UNFINISHED)}."
    if found.is_finished:
        report.details["written_since_finish"] = found.written_since
    if found.is_finished and found.written_since is None:
        report.notes.append(cannot_tell(found.direction.source))
    if found.written_since:
        keys, old = counted(len(found.written_since), "key"), found.direction.source
        report.failed = True
        report.summary = f"Not verified: something has written {keys} to {old} since the finish."
        report.blocks.append(
            Block(f"Written to {old}, which nothing reads", found.written_since[:25])
        )
        report.next = (
            "Find that writer, and give it the wrapper. `kvd1 cleanup --delete-old --export FILE "
            "--accept bypass` puts what it wrote in a file, with the old entries."
        )
    elif found.stale_for_good:
        stale = counted(found.stale_for_good, "computed key")
        report.failed, report.summary = True, f"Not verified: {stale} stale, with no backlog."
        report.next = (
            "If a relay has only just run, wait a minute and repeat this. Otherwise "
            "`kvd1 repair` has the relay send them again."
        )
    elif found.live:
        report.next = _FIND_THE_CAUSE if found.conflicts else SEE_STATUS
    elif found.drifting and report.differences:
        report.next = "Nothing: only one of the stores is written now, so they drift apart."
    else:
        report.next = _remedy(counts) or "Nothing is left to copy. The source was not changed."
    return report


def started(found: Started | PastStart) -> Report:
    if isinstance(found, PastStart):
        summary = f"Already started: the migration is in mode {found.mode.label}."
        return Report("start", summary, SEE_STATUS)
    report = report_of("start", found.summary)
    counts, verb = report.counts, "Already started" if found.already else "Started"
    report.details |= {"mode": found.course.start.label}
    if not found.already:
        report.notes += _notes_on_traffic(counts, found.bypassed)
    if found.tables_existed:
        report.notes.append(CHANGES_COUNT)
    if report.differences:
        report.summary = f"{verb}, but the stores differ: {in_words(counts, DIFFERENCES)}."
        report.next = _FIND_THE_CAUSE
        return report
    equal = counted(how_many(counts, EQUAL), "entry")
    report.summary = f"{verb}: {equal} verified, and {found.course.origin.reads} still serves."
    report.next = "`kvd1 cutover --dry-run` lists the checks, and `kvd1 cutover` moves the reads."
    if left := in_words(counts, LEFT_BEHIND):
        report.summary += f" Not in the target's own form: {left}."
        report.next = (
            "`kvd1 rejects` lists them. Fix the spec or the data and run `kvd1 start` again, "
            "or see `kvd1 cutover --dry-run`."
        )
    return report


def rejects(found: Rejects) -> Report:
    report = report_of("rejects", found.summary)
    report.summary, report.next = "Nothing is recorded as rejected.", SEE_STATUS
    if report.findings:
        report.summary = f"{in_words(report.counts, UNFINISHED)}."
    if report.findings and found.can_retry:
        report.next = "Fix the spec or the data, then `kvd1 rejects --retry`."
    elif report.findings:
        report.next = "Give those keys values that fit, or delete them."
    return report


def _notes_on_traffic(counts: Counter[str], bypassed: int) -> list[str]:
    notes = []
    if counts[Outcome.IN_FLIGHT]:
        keys = counted(counts[Outcome.IN_FLIGHT], "key")
        notes.append(f"{keys} in flight could not be judged: just written, or not yet sent to KV.")
    if bypassed:
        notes.append(
            f"{counted(bypassed, 'key')} changed in one store while the journal did not: a writer "
            "bypasses the wrapper, or its writes to D1 failed (see the Worker's logs)."
        )
    return notes


def _remedy(counts: Counter[str]) -> str:
    steps = []
    if how_many(counts, LEFT_BEHIND):
        steps.append(
            "`kvd1 rejects` lists what did not fit; fix the spec, then `kvd1 rejects --retry`."
        )
    if how_many(counts, DIFFERENCES):
        flags = repair_flags(counts[Outcome.DIFFERS] > 0, counts[Outcome.EXTRA] > 0)
        steps.append(f"`kvd1 copy{flags}` makes the target match the source.")
    return " ".join(steps)
