"""`status`, `log` and `rejects`: read-only views of the control tables."""

from collections import Counter

from kvd1.commands.gates import cutover_checks, wrapper_check
from kvd1.context import Context
from kvd1.engine.tally import read_findings
from kvd1.mapping.fit import parse_reason
from kvd1.outcomes import UNFINISHED, Counts, Finding, Outcome, totals
from kvd1.protocol.ladder import ROUTES, Mode, mode_of
from kvd1.results import Report, Result, entries, listed, plural
from kvd1.state.ledger import RunRecord, State
from kvd1.state.statements import NOW


def status(context: Context) -> Result:
    state, ledger = context.ledger.state(), context.ledger
    mode = mode_of(state, context.spec.to)
    reads, writes, sentence = sql_safety(mode)
    result = Result("status", _summary(state, mode), next_step(context, state))
    result.details = {
        "name": context.spec.name,
        "to": context.spec.to,
        "mapping": context.mapping.hash,
        "mode": mode.label if state.record else None,
        "live": state.live is not None,
        "serving": mode.reads,
        "sql_reads_safe": reads,
        "sql_writes_safe": writes,
        "misfits": ledger.misfits(),
        "run": _run(state.move),
        "verify": _run(state.verify),
    }
    if state.record:
        result.notes.append(sentence)
    if mode in (Mode.KV_STRICT, Mode.D1_STRICT):
        result.notes.append("In this mode a write needs both stores, so do not leave it so.")
    if state.live:
        result.details["wrapper"] = wrapper_check(context).detail
        dirty = "dirty > 0 AND dirty = 1"
        result.details["backlog"] = ledger.number("count(*)", "journal", dirty)
        result.details["stuck"] = ledger.number("count(*)", "journal", "dirty > 0 AND dirty = 2")
        lag = ledger.number(f"{NOW} - min(nullif(stamp, 0))", "journal", dirty)
        result.details["lag_seconds"] = round(max(lag, 0) / 1000, 1)
    earlier = state.live or state.move
    if earlier and earlier.mapping != context.mapping.hash:
        result.notes.append("The spec's mapping has changed since the last run.")
    return result


def sql_safety(mode: Mode) -> tuple[bool, bool, str]:
    """Whether plain SQL may read the tables, and write them, and that in words."""
    if mode >= Mode.D1_MIRROR:
        return True, True, "SQL reads and SQL writes are safe."
    if mode is Mode.D1_STRICT:
        return True, False, "SQL reads are safe. SQL writes are refused until mode d1-mirror."
    if mode is Mode.KV:
        return False, False, "KV is the record, and the tables are not kept current."
    return False, False, "SQL reads see a mirror that may lag KV. SQL writes are refused."


def unfinished(state: State) -> RunRecord | None:
    # A verify of a live migration has nothing to carry on once that migration has ended.
    outlived = state.verify and "mode" in state.verify.options and not state.live
    runs = (state.move, None if outlived else state.verify)
    return next((run for run in runs if run and not run.finished), None)


def next_step(context: Context, state: State) -> str:
    route, mode = ROUTES[context.spec.to], mode_of(state, context.spec.to)
    if run := unfinished(state):
        return f"`kvd1 resume` carries on the {run.command}, unless it is still running elsewhere."
    if state.live is None:
        if state.record and mode == route.finish:
            cleaned = state.move is None or state.move.command == "cleanup"
            return (
                "Nothing: the migration is over."
                if cleaned
                else "`kvd1 cleanup` removes the bookkeeping."
            )
        if state.record or state.move is None or state.move.command == "start":
            return (
                "`kvd1 plan` rehearses the move; then `kvd1 copy`, or `kvd1 start` under traffic."
            )
        if listed(_counts(state.move), (Outcome.REJECTED, Outcome.UNMATCHED)):
            return "`kvd1 rejects` lists what did not fit."
        verified = state.verify and state.verify.updated_at >= state.move.updated_at
        clean = verified and not listed(_counts(state.verify), UNFINISHED)
        return "Nothing: the copy is verified." if clean else "`kvd1 verify` compares every entry."
    if mode is Mode.CACHE:
        return (
            "Keep a relay running: the wrapper's `relay` in a cron trigger, "
            "or `kvd1 sync --follow`."
        )
    if mode == route.cutover:
        return "`kvd1 finish` stops writing the old store; until then `kvd1 rollback` goes back."
    failed = [check for check in cutover_checks(context, state, ()) if not check.passed]
    return (
        f"{failed[0].detail}. {failed[0].remedy}" if failed else "`kvd1 cutover` moves the reads."
    )


def _counts(run: RunRecord | None) -> Counter[str]:
    return totals((run.checkpoint or {}).get("counts", {}) if run else {})


def _run(run: RunRecord | None) -> dict[str, object] | None:
    if run is None:
        return None
    fields = {"command": run.command, "finished": run.finished, "updated_at": run.updated_at}
    return fields | {"counts": dict(_counts(run))}


def _summary(state: State, mode: Mode) -> str:
    where = f"Mode {mode.label}: {mode.reads} serves reads." if state.record else ""
    if run := unfinished(state):
        done = entries(_counts(run).total())
        return f"{where} The {run.command} has not finished, after {done}.".strip()
    if state.record:
        return where
    if state.move and (counts := listed(_counts(state.move), Outcome)):
        return f"The copy has ended: {counts}."
    return "Nothing has been moved yet."


def log(context: Context) -> Result:
    events = [event._asdict() for event in context.ledger.history()]
    result = Result(
        "log", f"{plural(len(events), 'event')}.", "`kvd1 status` says what comes next."
    )
    result.details["events"] = events
    return result


def rejects(context: Context) -> Report:
    """What the last copy or verify could not move, and the misfits that D1 holds raw."""
    state, ledger, mapping = context.ledger.state(), context.ledger, context.mapping
    copied = state.move is not None and state.move.command in ("copy", "retry")
    found = read_findings(
        ledger, "move" if copied else "verify", "outcome IN ('rejected', 'unmatched')"
    )
    held_raw = state.record is not None and context.spec.to == "d1"
    findings = [f for f in found if not (held_raw and f.outcome is Outcome.REJECTED)]
    if held_raw:
        for key, reason in ledger.by_key("misfits", "reason", "chunk = 0"):
            route = mapping.route(key)
            findings.append(
                Finding(
                    key, Outcome.REJECTED, route[0].name if route else "", *parse_reason(reason)
                )
            )
    counts: Counts = {}
    for finding in findings:
        family = counts.setdefault(finding.family, {})
        family[finding.outcome] = family.get(finding.outcome, 0) + 1
    report = Report(
        "rejects",
        families=counts,
        findings=[f._replace(key=mapping.show_key(f.key)) for f in findings],
    )
    report.summary = (
        f"{listed(report.counts, UNFINISHED)}." if findings else "Nothing is recorded as rejected."
    )
    report.next = "`kvd1 status` says what comes next."
    if findings and copied:
        report.next = "Fix the spec or the data, then `kvd1 rejects --retry`."
    return report
