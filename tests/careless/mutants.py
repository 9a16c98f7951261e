"""kvd1 with one of its defences against mishaps removed. The simulation must notice each."""

from contextlib import ExitStack
from typing import NamedTuple
from unittest.mock import patch

from kvd1.clock import Clock
from kvd1.commands import conflicts, health, identity
from kvd1.engine.key_writer import KeyWriter
from kvd1.engine.saving import KvSaver
from kvd1.mapping import compiled, matching
from kvd1.protocol import comparison
from kvd1.state import dependents, plans, triggers
from kvd1.worker.wrapper import wrapper_source
from tests.careless.site import mapping, wrapper_of
from tests.careless.world import simulate


class Mutant(NamedTuple):
    patches: list
    promise: str  # the one of the oracle's that it must break
    seed: int = 0  # the first that is known to kill it

    def first_kill(self, node, seeds):
        with ExitStack() as stack:
            for made in (wrapper_of, mapping, compiled._compile, compiled.write_anew):
                stack.callback(made.cache_clear)
                made.cache_clear()
            for replacement in self.patches:
                stack.enter_context(replacement)
            outcomes = (simulate(node, seed) for seed in seeds)
            kills = (one for one in outcomes if (one.violation or "").startswith(self.promise))
            return next(kills, None)


def giving(owner, rule, answer):
    return patch.object(owner, rule, lambda *_: answer)


def in_wrapper(function, replacement):
    def source(*arguments):
        return f"{wrapper_source(*arguments)}\n{function} = {replacement};"

    return patch("tests.careless.site.wrapper_source", source)


def _unsaved(writer, changes):
    writer.kv.put([entry for entry in changes.values() if entry])


def _with_standing_dependents(
    name, layout, sql_from, to, journal_triggers=triggers.journal_triggers
):
    return [*journal_triggers(name, layout, sql_from, to), *dependents.triggers(name, layout, to)]


MUTANTS = {
    "a migration knows its stores": Mutant(
        [giving(identity, "_between_the_stores", None)], "C2", 5
    ),
    "a migration knows its spec": Mutant(
        [giving(identity, "_with_the_spec", []), giving(identity, "_would_displace", False)],
        "C3",
        64,
    ),
    "KV's value is saved first": Mutant([giving(KvSaver, "save", None)], "C1"),
    "only the saving writers write": Mutant([patch.object(KeyWriter, "write", _unsaved)], "C1"),
    "nothing unexplained is overwritten": Mutant(
        [
            giving(conflicts, "count_conflicts", 0),
            giving(comparison, "refuse_what_is_unexplained", None),
        ],
        "C2",
    ),
    "a delete reaches D1": Mutant([in_wrapper("deleteEntry", "async () => {}")], "C2"),
    "an element keeps its row": Mutant([giving(matching, "_leaves", "random()")], "C5"),
    "time is D1's": Mutant([patch.object(Clock, "now", lambda clock: clock.local_time())], "C2"),
    "a relay needs KV's copy": Mutant([in_wrapper("keepsTheCache", "async () => true")], "C2"),
    "one health check": Mutant([giving(health, "_in_the_tables", [])], "C2", 20),
    "each batch checks the plan": Mutant([giving(plans, "guard_sql", "SELECT 1")], "C1", 989),
    "a trigger names only its own table": Mutant(
        [patch.object(triggers, "journal_triggers", _with_standing_dependents)], "C4", 1
    ),
}
