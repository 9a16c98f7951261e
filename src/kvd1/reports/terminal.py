"""Results on the terminal. Users' text is printed as Text, never as markup."""

import re
from collections.abc import Callable, Iterable
from datetime import UTC, datetime

from rich import box
from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from kvd1.outcomes import Outcome
from kvd1.reports.text import cost_grid, counts_grid, duration, label, plain
from kvd1.results import EXAMPLE_KEYS, Checklist, Grid, Report, Result, plural

_SHOWN_GROUPS = 12
_LISTED = (
    Outcome.DIFFERS,
    Outcome.UPDATED,
    Outcome.MISSING,
    Outcome.EXTRA,
    Outcome.PRUNED,
    Outcome.STALE,
    Outcome.UNMATCHED,
)
_NEEDS_NO_STORES = ("demo", "worker", "gateway")


def with_flags(text: str, flags: str) -> str:
    """Suggested commands get this one's flags, so that pasting them reaches the same stores."""

    def completed(match: re.Match[str]) -> str:
        needed = flags
        if match[1] in _NEEDS_NO_STORES:
            needed = " ".join(re.findall(r"--spec (?:'[^']*'|\S+)", flags)) * (match[1] != "demo")
        return f"{match[0][:-1]} {needed}`" if needed else match[0]

    return re.sub(r"`kvd1 (\w+)[^`]*`", completed, text)


class Screen:
    def __init__(self, stderr: bool = False) -> None:
        self.console = Console(stderr=stderr, highlight=False)

    def line(
        self, text: str = "", style: str = "", head: str = "", head_style: str = "bold"
    ) -> None:
        line = Text.assemble((head, head_style), (plain(text, lines=True), style))
        line.highlight_regex(r"`[^`]+`", "cyan")
        self.console.print(line, soft_wrap=True)

    def grid(self, grid: Grid, left: int = 1, indent: int = 0) -> None:
        """The first `left` columns are text; the others are figures."""
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
        for index, heading in enumerate(grid[0]):
            table.add_column(
                Text(plain(heading)), justify="left" if index < left else "right", overflow="fold"
            )
        for row in grid[1]:
            table.add_row(*(Text(plain(cell)) for cell in row))
        self.line()
        self.console.print(Padding.indent(table, indent))

    def section(self, title: str, lines: Iterable[str], style: str = "bold") -> None:
        self.line()
        self.line(title, style)
        for text in lines:
            self.line(f"  {plain(text)}")


def show_error(message: str, hint: str, label: str) -> None:
    screen = Screen(stderr=True)
    screen.line(message, head=label, head_style="bold red")
    if hint:
        screen.line(hint, head="Next: ")


def show_result(result: Result, stderr: bool = False, brief: bool = False, flags: str = "") -> None:
    screen = Screen(stderr)
    if result.command == "schema":  # stdout holds only SQL, so that it can be piped
        for statement in result.details["ddl"]:
            screen.line(f"{statement};")
        screen = Screen(stderr=True)
    elif isinstance(result, Report):
        _report(screen, result, brief)
    elif isinstance(result, Checklist):
        _checklist(screen, result, flags)
    elif body := _BODIES.get(result.command):
        body(screen, result)
    for block in result.blocks:
        if block.title:
            screen.section(block.title, block.lines)
        if block.grid:
            screen.grid(block.grid, block.text_columns, indent=2 * bool(block.title))
    screen.line()
    for note in result.notes:
        screen.line(with_flags(note, flags), head="Note: ", head_style="yellow")
    screen.line(result.summary, "bold green" if result.ok else "bold yellow")
    if result.next and not brief:
        screen.line(result.next, head="Next: ")


def _report(screen: Screen, report: Report, brief: bool) -> None:
    if report.command == "plan" and report.details["ddl"] and not brief:
        screen.section(
            "D1 needs", "\n".join(f"{text};" for text in report.details["ddl"]).split("\n")
        )
    if report.families:
        screen.grid(counts_grid(report))
    most = None if report.command == "rejects" else EXAMPLE_KEYS
    if groups := report.reject_groups:
        lines = []
        for group in groups[: most and _SHOWN_GROUPS]:
            lines.append(
                f"{group.family}: {group.field} {group.cause} ({plural(len(group.keys), 'key')})"
            )
            lines += [f"  {key}" for key in group.keys[: most and 3]]
        if most and len(groups) > _SHOWN_GROUPS:
            lines.append(
                f"and {plural(len(groups) - _SHOWN_GROUPS, 'more cause')}; --json has them all"
            )
        screen.section("Rejected", lines, "bold yellow")
    for outcome in _LISTED:
        if found := report.found(outcome):
            lines = []
            for finding in found[:most]:
                said = f": {finding.field} {finding.cause}" if finding.cause else ""
                lines.append(finding.key + said)
                lines += [
                    f"  {d.field}: {d.source} in the source, {d.target} in the target"
                    for d in finding.differences
                    if not said
                ]
                lines += [
                    f"  the query gives {d.source}; KV has {d.target}"
                    for d in finding.differences[:1]
                    if said
                ]
            more = report.counts[outcome] - len(found[:most])
            lines += [f"and {more:,} more"] * (more > 0)
            screen.section(label(outcome, report.command).capitalize(), lines, "bold yellow")
    if "cost" in report.details and not brief:
        screen.grid(cost_grid(report.details["cost"]))


def _checklist(screen: Screen, checklist: Checklist, flags: str) -> None:
    screen.line()
    for check in checklist.checks:
        mark, style = ("ok    ", "green") if check.passed else ("FAIL  ", "bold red")
        screen.line(
            f"{check.detail}." + ("" if check.passed else f" {with_flags(check.remedy, flags)}"),
            head=mark,
            head_style=style,
        )
    if checklist.steps:
        screen.section("Steps", (f"{n}. {step}" for n, step in enumerate(checklist.steps, 1)))


def _when(seconds: int) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M:%S} UTC"


def _counted(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {name.replace('_', ' ')}" for name, count in counts.items())


def _status(screen: Screen, result: Result) -> None:
    facts = result.details
    rows = {"migration": f"{facts['name']}, to {facts['to']}, mapping {facts['mapping']}"}
    for title, run in (("last run", facts["run"]), ("last verify", facts["verify"])):
        if run:
            state = "ended" if run["finished"] else "unfinished, last heard of"
            rows[title] = "; ".join(
                filter(
                    None,
                    [
                        f"{run['command']} {state} {_when(run['updated_at'])}",
                        _counted(run["counts"]),
                    ],
                )
            )
    if facts["live"]:
        rows["wrapper"] = facts["wrapper"]
    if facts["mode"] == "cache":
        rows["backlog"] = f"{plural(facts['backlog'], 'key')}, lag {duration(facts['lag_seconds'])}"
    if facts.get("stuck"):
        rows["stuck"] = (
            f"{plural(facts['stuck'], 'key')} that KV cannot take; `kvd1 verify` says why"
        )
    if facts["misfits"]:
        rows["misfits"] = f"{facts['misfits']:,}, served by key but invisible to SQL"
    screen.line()
    for title, text in rows.items():
        screen.line(text, head=f"{title:13}", head_style="dim")


def _log(screen: Screen, result: Result) -> None:
    screen.line()
    for event in result.details["events"]:
        said = (
            _counted(value) if name == "counts" else f"{name}: {value}"
            for name, value in event["detail"].items()
        )
        screen.line(
            f"{event['event']}  {'; '.join(said)}".rstrip(),
            head=f"{_when(event['at'])}  ",
            head_style="dim",
        )


_BODIES: dict[str, Callable[[Screen, Result], None]] = {"status": _status, "log": _log}
