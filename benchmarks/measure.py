"""Runs contenders in turn, and prints the medians as Markdown."""

import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

from kvd1 import limits

ROOT = Path(__file__).parents[1]


class Table:
    def __init__(self, title, rate_limited=False):
        self.title, self.rate_limited, self.runs = title, rate_limited, {}

    def run(self, label, project, entries, *arguments, env=None):
        environment = {
            **os.environ,
            "PYTHONPATH": str(ROOT),
            "RUNTIME__DLTHUB_TELEMETRY": "false",
            **(env or {}),
        }
        command = [sys.executable, "-m", "benchmarks.contenders", *map(str, arguments)]
        began = time.perf_counter()
        done = subprocess.run(
            command, cwd=project.folder, env=environment, stdout=subprocess.PIPE, check=True
        )
        measured = json.loads(done.stdout) | {"process": time.perf_counter() - began}
        assert measured["entries"] == entries, f"{label} handled {measured['entries']} of {entries}"
        self.runs.setdefault(label, []).append(measured)

    def median(self, label, name):
        values = [run.get(name) for run in self.runs[label]]
        return None if None in values else statistics.median(values)

    def rate(self, label):
        """Entries a second. Over REST it cannot be sustained beyond what the rate limit allows."""
        entries = self.median(label, "entries")
        rate = entries / self.median(label, "seconds")
        if self.rate_limited and "gateway" not in label:
            allowed = limits.API_REQUESTS / limits.API_WINDOW_SECONDS
            return min(rate, allowed * entries / self.median(label, "requests"))
        return rate

    def show(self):
        headings = [
            "",
            "entries",
            "seconds",
            "whole process",
            "entries/s",
            "requests per 1,000",
            "rows written",
            "peak MB",
        ]
        headings[4] += " sustained" * self.rate_limited
        rows = []
        for label in self.runs:
            entries, seconds, process, requests, written, peak = (
                self.median(label, name)
                for name in ("entries", "seconds", "process", "requests", "rows", "megabytes")
            )
            rate = f"{self.rate(label):,.{1 if self.rate(label) < 100 else 0}f}"
            per_thousand = f"{1000 * requests / entries:,.1f}" if requests else ""
            rows.append(
                [
                    label,
                    f"{entries:,.0f}",
                    f"{seconds:.2f}",
                    f"{process:.2f}",
                    rate,
                    per_thousand,
                    f"{written:,.0f}" if written else "",
                    f"{peak:.0f}",
                ]
            )
        show_table(self.title, headings, rows)

    def compare(self, a, b):
        print(f"- {a} against {b}: {self.rate(a) / self.rate(b):.2f} times", flush=True)

    def compare_processes(self, a, b):
        """With Python's start, the imports and the exit."""
        ratio = self.median(b, "process") / self.median(a, "process")
        print(f"- {a} against {b}, as whole processes: {ratio:.2f} times", flush=True)


def show_table(title, headings, rows):
    print(f"\n## {title}\n")
    for row in (headings, ["---", *["--:"] * (len(headings) - 1)], *rows):
        print(f"| {' | '.join(row)} |")
    print(flush=True)
