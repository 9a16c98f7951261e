"""Progress on stderr: live on a terminal, and plain lines elsewhere."""

import time
from typing import Self

from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from kvd1.clock import Observer
from kvd1.reports.text import duration, plain

_PLAIN_LINE_SECONDS = 5


class TerminalObserver(Observer):
    def __init__(self) -> None:
        self.console = Console(stderr=True, highlight=False, soft_wrap=True)
        self.wants_total = self.console.is_terminal
        self._live: Live | None = None
        self._task, self._first = "", (0.0, 0)
        self._line, self._share = "", (0, 0)
        self._wait: tuple[str, float, float] | None = None
        self._printed = time.monotonic()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.clear()

    def clear(self) -> None:
        if self._live:
            self._live.stop()
        self._live, self._task, self._wait = None, "", None

    def note(self, text: str) -> None:
        self.console.print(Text(plain(text, lines=True), "dim"))

    def progress(self, task: str, done: int, total: int | None) -> None:
        now = time.monotonic()
        if task != self._task:
            self._task, self._first = task, (now, done)
        began, done_then = self._first
        self._line = f"{task}: {done:,}" + (f" of {total:,}" if total and total >= done else "")
        if done > done_then and now > began:
            rate = (done - done_then) / (now - began)
            self._line += f", {rate:,.0f}/s"
            self._line += (
                f", {duration((total - done) / rate)} left" if total and total > done else ""
            )
        self._share, self._wait = (done, total or 0), None
        if not self._show() and now - self._printed >= _PLAIN_LINE_SECONDS:
            self._printed = now
            self.note(self._line)

    def waiting(self, reason: str, seconds: float) -> None:
        self._wait = (plain(reason), time.monotonic(), seconds)
        self._show()
        self.note(f"{reason} ({duration(seconds)})")

    def _show(self) -> bool:
        if self.console.is_terminal and self._live is None:
            self._live = Live(
                console=self.console,
                transient=True,
                get_renderable=self._render,
                redirect_stdout=False,
            )
            self._live.start()
        return self._live is not None

    def _render(self) -> Table:
        (done, total), line = map(float, self._share), self._line
        if wait := self._wait:
            done, total = time.monotonic() - wait[1], wait[2]
            line = f"{max(total - done, 0):,.0f} s left"
        grid = Table.grid(padding=(0, 1))
        grid.add_row(ProgressBar(total or None, done, width=24), Text(line))
        return grid
