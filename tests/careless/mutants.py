"""kvd1 with one of its defences against mishaps removed. The simulation must notice each.

Those that few seeds would meet are in `test_scenarios`.
"""

from contextlib import ExitStack, contextmanager
from typing import NamedTuple
from unittest.mock import patch

from kvd1.clock import Clock
from kvd1.converge import identity
from kvd1.engine.write.key_writer import KeyWriter
from kvd1.engine.write.saving import KvSaver
from kvd1.mapping import compiled
from kvd1.mapping.sql.edit import matching
from kvd1.state.triggers import dependents, standing
from kvd1.worker.wrapper import wrapper_source
from tests.careless.site import mapping, wrapper_of
from tests.careless.world import simulate


class Mutant(NamedTuple):
    patches: list
    promise: str  # the one of the oracle's that it must break
    seed: int = 0  # the first that is known to kill it

    def first_kill(self, node, seeds):
        with applied(self.patches):
            outcomes = (simulate(node, seed) for seed in seeds)
            kills = (one for one in outcomes if (one.violation or "").startswith(self.promise))
            return next(kills, None)


@contextmanager
def applied(patches):
    with ExitStack() as stack:
        for made in (wrapper_of, mapping, compiled._compile, compiled.write_anew):
            stack.callback(made.cache_clear)
            made.cache_clear()
        for replacement in patches:
            stack.enter_context(replacement)
        yield


def giving(owner, rule, answer):
    return patch.object(owner, rule, lambda *_: answer)


def without_checks(owner, *names):
    left = [check for check in owner.CHECKS if check[0].__name__ not in names]
    assert len(left) == len(owner.CHECKS) - len(names)
    return patch.object(owner, "CHECKS", left)


def in_wrapper(function, replacement):
    def source(*arguments):
        return f"{wrapper_source(*arguments)}\n{function} = {replacement};"

    return patch("tests.careless.site.wrapper_source", source)


def _unsaved(writer, changes):
    writer.kv.put([entry for entry in changes.values() if entry])


def with_standing_dependents(
    name, layout, sql_from, to, journal_triggers=standing.journal_triggers
):
    return [*journal_triggers(name, layout, sql_from, to), *dependents.triggers(name, layout, to)]


MUTANTS = {
    "a migration knows its stores": Mutant(
        [giving(identity, "_between_the_stores", None)], "C2", 1
    ),
    "a migration knows its spec": Mutant(
        [without_checks(identity, "_direction", "_timing", "_tables_of_another_name")],
        "C3",
        38,
    ),
    "KV's value is saved first": Mutant([giving(KvSaver, "save", None)], "C1", 51),
    "only the saving writers write": Mutant([patch.object(KeyWriter, "write", _unsaved)], "C1"),
    "a delete reaches D1": Mutant([in_wrapper("deleteEntry", "async () => {}")], "C2", 4),
    "an element keeps its row": Mutant([giving(matching, "_leaves", "random()")], "C5", 7),
    "time is D1's": Mutant([patch.object(Clock, "now", lambda clock: clock.local_time())], "C2", 3),
}
