"""`python -m tests.careless` runs more seeds, and replays one."""

from collections import Counter

import pytest

from tests.careless.excuses import overused
from tests.careless.mutants import MUTANTS
from tests.careless.world import simulate


@pytest.mark.parametrize("first", range(0, 200, 100))
def test_no_seed_breaks_a_promise_and_few_need_an_excuse(node, first):
    outcomes = [simulate(node, seed) for seed in range(first, first + 100)]
    assert {outcome.seed: outcome.violation for outcome in outcomes if outcome.violation} == {}
    assert overused(sum((outcome.counts for outcome in outcomes), Counter(seeds=100))) == []


@pytest.mark.parametrize("rule", MUTANTS)
def test_removing_a_rule_breaks_a_promise(node, rule):
    mutant = MUTANTS[rule]
    # A change in the product can move the timings, so other seeds may stand in for the pinned one.
    kill = mutant.first_kill(node, [mutant.seed, *range(200)])
    assert kill, f"Search further: python -m tests.careless --seeds 5000 --mutants {rule!r}"
    assert simulate(node, kill.seed).violation is None
