"""Judges the stores by the application's own record of what it wrote.

C1: a key's last acknowledged value is in a store or in an export, unless its loss is excused.
C2: a command that exits 0 has said what is true. In particular the store of record has every
    value that is `trusted`.
C3: following the "Next" line ends with a healthy migration.
C4: the application's own schema migrations apply.
"""

import json
import math
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path

from tests.sim.loop import Violation

_EXPIRY_SLACK = 10  # seconds; KV and the wrapper each turn a TTL into a time


@dataclass(eq=False)
class Write:
    value: dict | None  # unique, or None for a delete
    began: float
    acknowledged: float = math.inf
    over: float = math.inf  # a write that begins after this replaces it for good
    expires: float = math.inf
    trusted: bool = True  # it went to the store of record, and nothing has put it in doubt
    excused: bool = False


class Oracle:
    def __init__(self, site):
        self.site, self.counts, self._exports = site, Counter(), set()
        self.writes = defaultdict(lambda: [Write(None, -math.inf, -math.inf, -math.inf)])

    def current(self, key):
        """The writes of which any may be the key's value."""
        writes = self.writes[key]
        last = max(w.began for w in writes if w.acknowledged <= self.site.loop.now)
        return [write for write in writes if write.over >= last]

    @property
    def _soon(self):
        return self.site.seconds + _EXPIRY_SLACK

    def is_right(self, key, value):
        return any(
            write.value == value or (value is None and write.expires < self._soon)
            for write in self.current(key)
        )

    def check_kept(self):
        site, exported = self.site, _exported(Path().glob("*.json"))
        for key in self.writes:
            places = [site.in_kv(key), site.in_d1(key), *exported[key]]
            if any(self.is_right(key, value) for value in [None, *places]):
                continue
            if not any(write.excused for write in self.current(key)):
                raise Violation(f"C1: {key} = {self.current(key)[-1].value} is nowhere")
            self._excused_loss(key)

    def check_served(self, said, read):
        """`read` gives the value that the application gets for a key."""
        for key in self.writes:
            if all(write.trusted for write in self.current(key)):
                self.counts["judged reads"] += 1
                if not self.is_right(key, value := read(key)):
                    wanted = self.current(key)[-1].value
                    raise Violation(f"C2: after {said}, {key} is {value} and not {wanted}")

    def doubt_what_was_exported(self):
        """The operator chose between two values. An export cannot hold an absence."""
        files = set(Path().glob("kvd1-repair-*.json")) - self._exports
        self._exports |= files
        exported = _exported(files)
        for key in self.writes if files else ():
            for write in self.current(key):
                is_absent = write.value is None or write.expires < self._soon
                if is_absent or write.value in exported[key]:
                    write.trusted = False

    def excuse_what_is_in_doubt(self):
        for key in self.writes:
            for write in self.current(key):
                write.excused |= not write.trusted

    def d1_lost_data(self, had, is_noticeable):
        """`had` is what D1 held of each key just before a restore, or a drop of kvd1's tables."""
        site = self.site
        for key in self.writes:
            if site.in_d1(key) == had[key]:
                continue
            in_kv = site.in_kv(key)
            for write in self.current(key):
                write.trusted &= site.mode() <= 2
                write.excused |= write.value != in_kv or not (is_noticeable or write.trusted)

    def d1_lost_its_journal(self, is_noticeable):
        """With it go the stamps that refuse a late try, and the marks that tell a relay to push."""
        site = self.site
        for key, writes in self.writes.items():
            for write in writes:
                was_a_call = write.began < write.acknowledged
                if was_a_call and (lands_by := write.began + 2 * site.deadline) > site.loop.now:
                    write.over = max(write.over, lands_by)
            if site.mode() == 7 and not is_noticeable and site.in_kv(key) != site.in_d1(key):
                for write in self.current(key):
                    write.trusted = False

    def _excused_loss(self, key):
        self.counts["excused losses"] += 1
        now = self.site.loop.now
        self.writes[key].append(Write(None, now, now, now, trusted=False))


def _exported(files):
    values = defaultdict(list)
    for file in files:
        for record in json.loads(file.read_text()):
            values[record["key"]].append(json.loads(record["value"]))
    return values
