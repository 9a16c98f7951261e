"""`document`: keeps a marked section of the service's README true."""

import json
import re
from pathlib import Path

from kvd1.commands.probe import figures_grid
from kvd1.commands.status import sql_safety
from kvd1.context import Context
from kvd1.errors import UsageError
from kvd1.files import read_config, write_text
from kvd1.mapping.shape import Family
from kvd1.protocol.ladder import ROUTES, Mode, mode_of
from kvd1.reports.markdown import code, escape, table
from kvd1.results import Result
from kvd1.state.ledger import State


def document(context: Context, readme: Path, figures: Path, check: bool) -> Result:
    begin, end = (f"<!-- kvd1 {context.spec.name}: {mark} -->" for mark in ("begin", "end"))
    try:
        old = readme.read_bytes().decode() if readme.exists() else ""
    except UnicodeDecodeError as error:
        raise UsageError(f"{readme} is not UTF-8.", "Save it as UTF-8.") from error
    newline = "\r\n" if "\r\n" in old else "\n"
    section = f"{begin}\n{_section(context, figures)}\n{end}".replace("\n", newline)
    found = re.search(f"{re.escape(begin)}.*?{re.escape(end)}", old, re.S)
    if (old.count(begin), old.count(end)) != (bool(found), bool(found)):
        raise UsageError(
            f"{readme} does not have one pair of kvd1's markers.",
            f"Leave one {begin} and one {end}.",
        )
    if found:
        new = old[: found.start()] + section + old[found.end() :]
    else:
        new = f"{old.rstrip()}{2 * newline if old.strip() else ''}{section}{newline}"
    result = Result("document", details={"file": str(readme), "changed": new != old})
    if new == old:
        result.summary, result.next = f"{readme} is up to date.", "Nothing."
    elif check:
        result.summary, result.next = f"{readme} is out of date.", "`kvd1 document` updates it."
        result.failed = True
    else:
        write_text(readme, new)
        result.summary, result.next = (
            f"Updated {readme}.",
            "Commit it; `kvd1 document --check` in CI keeps it true.",
        )
    return result


def _section(context: Context, figures: Path) -> str:
    state = context.ledger.state()
    rows = [
        [
            code(family.key.text),
            _home(context, state, family),
            escape(context.spec.families[family.name].why or ""),
        ]
        for family in context.mapping.families
    ]
    parts = [
        "## Where the state lives",
        table((["Keys", "Served from", "Why"], rows), escaped=True),
        f"**Migration {code(context.spec.name)}:** {_standing(context, state)}",
    ]
    if figures.exists():
        try:
            saved = json.loads(read_config(figures))
            measured = (
                f"Measured for {code(saved['family'])} on {saved['date']}, from "
                f"{saved['measured_from']}:"
            )
            parts += [measured, table(figures_grid(saved))]
        except (ValueError, KeyError, TypeError) as error:
            raise UsageError(f"{figures} is damaged.", "Run `kvd1 probe` again.") from error
    return "\n\n".join(parts)


def _home(context: Context, state: State, family: Family) -> str:
    mode = mode_of(state, context.spec.to)
    if family.kind == "keep":
        return "KV"
    in_d1 = "a query on D1" if family.query else f"D1: {', '.join(map(code, family.tables))}"
    if mode is Mode.CACHE:
        return f"KV, fed from {in_d1}"
    now, later = (in_d1, "KV") if mode.reads == "D1" else ("KV", in_d1)
    if state.record is None and state.move and state.move.finished:
        return f"{now}, copied to {later}"
    arrived = mode.reads == ROUTES[context.spec.to].finish.reads
    return now if arrived else f"{now}, moving to {later}"


def _standing(context: Context, state: State) -> str:
    mode = mode_of(state, context.spec.to)
    if state.live:
        return f"in mode {mode.label}. {sql_safety(mode)[2]}"
    if state.record:
        return "finished." if mode == ROUTES[context.spec.to].finish else "rolled back."
    if state.move:
        return "copied, with no dual writes." if state.move.finished else "a copy is under way."
    return "not started."
