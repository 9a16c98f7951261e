"""Runs one command line, with the spec and the stores that the operator happens to have."""

import argparse
from typing import NamedTuple

from kvd1.errors import Kvd1Error
from tests.careless.site import mapping, spec_of
from tests.sim.loop import Violation
from tests.sim.process import Killed, Process, SimulatedMigration

_FLAGS = argparse.ArgumentParser(argument_default=argparse.SUPPRESS)
for _switch in ("overwrite", "prune", "check", "retry", "delete-old"):
    _FLAGS.add_argument(f"--{_switch}", action="store_true")
_FLAGS.add_argument("--accept", action="append")
_FLAGS.add_argument("--keep")
_FLAGS.add_argument("--export")


class Ran(NamedTuple):
    line: str
    ok: bool  # it exited 0
    said: str  # with the "Next" line last
    next: str
    result: object = None  # None after an error or a kill


class Terminal(Process):
    def __init__(self, site, number, settings, kv, d1):
        super().__init__(site, number, spec_of(settings), mapping(settings.edits), kv, d1)
        self.skew, self.dies_at = site.skew, None  # the moment

    def run(self, line):
        command, *flags = line.split()
        self.loop.log(self.who, f"kvd1 {line}")
        try:
            result = getattr(SimulatedMigration(self), command)(**vars(_FLAGS.parse_args(flags)))
        except Kvd1Error as error:
            ran = Ran(line, False, error.message, error.hint)
        except Killed:
            ran = Ran(line, False, "Killed.", "")
        except Exception as error:
            raise Violation(f"C3: kvd1 {line} crashed: {error!r}") from error
        else:
            problems = [problem["message"] for problem in result.details.get("problems", [])]
            said = " ".join([result.summary, *problems, *result.notes])
            ran = Ran(line, result.ok, said, result.next, result)
        self.note(f"{'ok' if ran.ok else 'FAILED'}: {ran.said} Next: {ran.next}")
        return ran

    def maybe_upset(self, chance):
        if self.dies_at is not None and self.loop.now >= self.dies_at:
            raise Killed
