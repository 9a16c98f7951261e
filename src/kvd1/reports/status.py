"""Words for `status` and `log`."""

from collections.abc import Iterator

from kvd1.commands.status import Status
from kvd1.direction import Store
from kvd1.outcomes import Outcome, in_words
from kvd1.protocol.modes import Mode
from kvd1.reports import checks, problems, shadow
from kvd1.reports.hints import SEE_STATUS, hint
from kvd1.reports.moves import sql_safety
from kvd1.reports.results import Result, Row
from kvd1.reports.text import duration, when
from kvd1.state.current import RunRecord
from kvd1.state.history import Event
from kvd1.words import counted


def status(found: Status, labels: dict[Store, str], check: bool) -> Result:
    state, mode, safety = found.state, found.mode, sql_safety(found.mode)
    result = Result("status", _summary(found), hint(found.next))
    result.rows = [Row(f"{title:13}", text) for title, text in _rows(found)]
    result.details = {
        "name": found.name,
        "to": found.to,
        "mapping": found.fingerprint,
        "mode": mode.label if state.record else None,
        "live": state.live is not None,
        "serving": mode.reads.value,
        "sql_reads_safe": safety.reads and not found.is_doubtful,
        "sql_writes_safe": safety.writes and not found.is_doubtful,
        "misfits": found.misfits,
        "run": run_details(state.move),
        "verify": run_details(state.verify),
    }
    if found.traffic:
        wrappers, backlog = found.traffic
        result.details |= {
            "wrapper": checks.wrappers(wrappers),
            "backlog": backlog.waiting,
            "rebuild_pending": backlog.recomputes,
            "stuck": backlog.stuck,
            "lag_seconds": round(backlog.lag_seconds, 1),
        }
    if state.record and not found.is_doubtful:
        result.notes.append(safety.sentence)
    if found.mapping_has_changed:
        result.notes.append("The spec's mapping has changed since the last run.")
    shadow.add_to(result, found.shadow)
    problems.add_to(result, found.problems, labels)
    if found.problems:
        said = f"The health check found {counted(len(found.problems), 'problem')}."
        is_known = (state.record or state.move) and not found.is_doubtful
        result.summary = f"{result.summary} {said}" if is_known else said
        result.failed = check
    return result


def log(events: list[Event]) -> Result:
    result = Result("log", f"{counted(len(events), 'event')}.", SEE_STATUS)
    result.details["events"] = [event._asdict() for event in events]
    for at, event, detail in events:
        said = (_counts(v) if name == "counts" else f"{name}: {v}" for name, v in detail.items())
        result.rows.append(Row(f"{when(at)}  ", f"{event}  {'; '.join(said)}".rstrip()))
    return result


def _summary(found: Status) -> str:
    state, mode = found.state, found.mode
    where = f"Mode {mode.label}: {mode.reads} serves reads." if state.record else ""
    if run := state.unfinished:
        done = counted(run.counts.total(), "entry")
        return f"{where} The {run.options.command} has not finished, after {done}.".strip()
    if state.record:
        return where
    if state.move and (counts := in_words(state.move.counts, Outcome)):
        return f"The copy has ended: {counts}."
    return "Nothing has been moved yet."


def _rows(found: Status) -> Iterator[tuple[str, str]]:
    yield "migration", f"{found.name}, to {found.to}, mapping {found.fingerprint}"
    for title, run in (("last run", found.state.move), ("last verify", found.state.verify)):
        if run:
            ending = "ended" if run.finished else "unfinished, last heard of"
            said = f"{run.options.command} {ending} {when(run.updated_at)}"
            yield title, f"{said}; {_counts(run.counts)}" if run.counts else said
    if found.traffic:
        wrappers, backlog = found.traffic
        yield "wrapper", checks.wrappers(wrappers)
        if found.mode is Mode.CACHE:
            lag = duration(round(backlog.lag_seconds, 1))
            keys = counted(backlog.waiting - backlog.recomputes, "key")
            rebuild = " and a rebuild of the computed keys" if backlog.recomputes else ""
            yield "backlog", f"{keys}{rebuild}, lag {lag}"
        if backlog.stuck:
            stuck = counted(backlog.stuck, "key")
            yield "stuck", f"{stuck} that KV cannot take; `kvd1 verify` says why"
    if found.misfits:
        yield "misfits", f"{found.misfits:,}, served by key but invisible to SQL"


def run_details(run: RunRecord | None) -> dict[str, object] | None:
    if run is None:
        return None
    return {
        "command": run.options.command,
        "finished": run.finished,
        "updated_at": run.updated_at,
        "counts": dict(run.counts),
    }


def _counts(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {name.replace('_', ' ')}" for name, count in counts.items())
