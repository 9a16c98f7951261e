"""`python -m tests.careless` runs more seeds, and replays one."""

import pytest

from tests.careless.mutants import MUTANTS
from tests.careless.world import simulate
from tests.sim.node import Node


@pytest.fixture(scope="module")
def node():
    with Node() as running:
        yield running


@pytest.mark.parametrize("first", range(0, 200, 50))
def test_no_seed_breaks_a_promise(node, first):
    outcomes = [simulate(node, seed) for seed in range(first, first + 50)]
    assert {outcome.seed: outcome.violation for outcome in outcomes if outcome.violation} == {}


@pytest.mark.parametrize("seed", [5142, 5382, 5503, 6766, 7583, 7824, 8116, 9173])
def test_a_seed_that_once_broke_one_no_longer_does(node, seed):
    assert simulate(node, seed).violation is None


@pytest.mark.parametrize("rule", MUTANTS)
def test_removing_a_rule_breaks_a_promise(node, rule):
    mutant = MUTANTS[rule]
    # A change in the product can move the timings, so other seeds may stand in for the pinned one.
    kill = mutant.first_kill(node, [mutant.seed, *range(200)])
    assert kill, f"Search further: python -m tests.careless --seeds 5000 --mutants {rule!r}"
    assert simulate(node, kill.seed).violation is None
