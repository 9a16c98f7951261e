import pytest

from tests.model.mutants import MUTANTS
from tests.model.search import describe, search
from tests.model.timing import TIMINGS, barriers


def test_an_early_push_leaves_no_key_stale_for_good():
    assert [describe(world) for world in search(writes=2, early=True).counterexample] == []


@pytest.mark.parametrize("rule", MUTANTS)
def test_without_a_rule_there_is_a_counterexample(rule):
    mutant = MUTANTS[rule]
    with mutant.patch:
        assert search(writes=2, goals=mutant.goals, early="early" in rule).counterexample


def test_waiting_only_w_before_comparing_fails_only_where_w_is_under_2r():
    long_enough = [t for t in TIMINGS if t.kv_staleness >= 2 * t.call_deadline]
    mutant = MUTANTS["2R before comparing"]
    with mutant.patch:
        assert not barriers().before_comparing.lands
        assert barriers(long_enough).before_comparing.lands
