"""kvd1 with one of its defences against mishaps removed. The simulation must notice each."""

from contextlib import ExitStack
from typing import NamedTuple
from unittest.mock import patch

from kvd1.commands import conflicts, health, identity
from kvd1.state import check_ins
from tests.careless.world import simulate


class Mutant(NamedTuple):
    patches: list
    seed: int = 0  # the first that is known to kill it

    def first_kill(self, node, seeds):
        with ExitStack() as stack:
            for replacement in self.patches:
                stack.enter_context(replacement)
            outcomes = (simulate(node, seed) for seed in seeds)
            return next((outcome for outcome in outcomes if outcome.violation), None)


def giving(owner, rule, answer):
    return patch.object(owner, rule, lambda *_: answer)


MUTANTS = {
    "a migration knows its stores": Mutant([giving(identity, "_between_the_stores", None)]),
    "a migration knows its spec": Mutant(
        [giving(identity, "_with_the_spec", []), giving(identity, "_would_displace", False)]
    ),
    "nothing unexplained is overwritten": Mutant([giving(conflicts, "count_conflicts", 0)]),
    "one health check": Mutant([giving(health, "_in_the_tables", [])]),
    # For a released wrapper, kvd1 leaves triggers standing that name other tables.
    "a trigger names only its own table": Mutant([giving(check_ins, "latest_is_released", True)]),
}
