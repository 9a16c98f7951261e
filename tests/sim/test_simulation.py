"""The live protocol under seeded faults. `python -m tests.sim` runs more seeds, and replays one."""

import os
import subprocess
import sys
from contextlib import chdir

import pytest

from kvd1.errors import GateError
from kvd1.protocol.install import uninstall
from tests.sim.mutants import MUTANTS, Mutant, in_wrapper
from tests.sim.node import Node
from tests.sim.process import Killed
from tests.sim.scenario import TIMINGS, build, scenario_of
from tests.sim.world import World, simulate
from tests.support.toolchain import ROOT


@pytest.fixture(scope="module")
def node():
    with Node() as running:
        yield running


@pytest.mark.parametrize("first", range(0, 200, 50))
def test_no_seed_breaks_a_promise(node, first):
    outcomes = [simulate(node, scenario_of(seed)) for seed in range(first, first + 50)]
    assert {outcome.seed: outcome.violation for outcome in outcomes if outcome.violation} == {}


def test_a_seed_that_once_broke_one_no_longer_does(node):
    assert simulate(node, scenario_of(260)).violation is None  # a retried put landed late


def test_a_deadline_far_longer_than_kvs_lag_loses_no_write(node):
    focus = {"timing": (1, 1, 20), "itinerary": ("start", "cutover", "start"), "hot_period": 0}
    outcomes = (simulate(node, scenario_of(seed, to="d1", **focus)) for seed in range(20))
    assert [outcome.violation for outcome in outcomes] == [None] * 20


def test_a_repair_at_any_time_breaks_no_promise(node, tmp_path):
    exports = 0
    for seed in range(40):
        folder = tmp_path / str(seed)
        folder.mkdir()
        with chdir(folder):
            assert (seed, simulate(node, scenario_of(seed, repairs=0.6)).violation) == (seed, None)
        exports += len(list(folder.iterdir()))
    assert exports, "no repair met a conflict"


@pytest.mark.parametrize("rule", MUTANTS)
def test_removing_a_rule_breaks_a_promise(node, rule):
    mutant = MUTANTS[rule]
    # A change in the product can move the timings, so other seeds may stand in for the pinned one.
    kill = mutant.first_kill(node, [mutant.seed, *range(400)])
    assert kill, f"Search further: python -m tests.sim --seeds 5000 --mutants {rule!r}"
    assert simulate(node, mutant.scenario(kill.seed)).violation is None


def test_a_mutant_refuses_a_rule_that_the_wrapper_lacks():
    with pytest.raises(LookupError), Mutant([in_wrapper("noSuchRule", "() => {}")]).applied():
        build("d1", TIMINGS[0])


def test_cutover_refuses_once_a_killed_rollback_has_dropped_the_triggers(node, monkeypatch):
    def uninstall_and_die(*arguments, **options):
        uninstall(*arguments, **options)
        raise Killed

    def script():
        for command in ("start", "rollback", "cutover"):
            world.loop.sleep(world.settle)
            world.clients.read()  # so that a wrapper has checked in
            world.loop.wait(world.launch(command).ended)

    monkeypatch.setattr("kvd1.commands.rollback.uninstall", uninstall_and_die)
    world = World(node, scenario_of(0, to="cache"))
    world.network.calm = True
    world.loop.run(script)
    refusal = world.clis[-1].error
    assert isinstance(refusal, GateError)
    assert "backfill is not complete" in refusal.message


def test_a_seed_replays_identically_in_another_process(node):
    simulate(node, scenario_of(4))  # what an earlier seed leaves behind must not matter
    trace = simulate(node, scenario_of(5)).trace
    printed = subprocess.check_output(
        [sys.executable, "-m", "tests.sim", "--replay", "5"],
        cwd=ROOT,
        env=os.environ | {"PYTHONHASHSEED": "1"},
        text=True,
    )
    assert len(trace) > 100
    assert printed.splitlines()[:-1] == trace
