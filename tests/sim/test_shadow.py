"""Shadow reads under ordinary traffic, while KV's reads lag as far as they may."""

import json

import pytest

from tests.sim.node import Node
from tests.sim.oracle import Write
from tests.sim.scenario import KEYS, scenario_of
from tests.sim.stores import WRITE_INTERVAL, Version
from tests.sim.world import World

ORDINARY = {"stale": 1, "hot_period": 0, "density": 0, "sql": 0, "deaths": 0, "keys": KEYS[:3]}


@pytest.fixture(scope="module")
def node():
    with Node() as running:
        yield running


def shadowed(node, seed, to, commands):
    """What `status` says after the traffic, and then after a writer has bypassed the wrapper."""
    world = World(node, scenario_of(seed, to=to, **ORDINARY))
    world.network.calm = True
    loop, random, said = world.loop, world.scenario.random("shadow"), []

    def run(command):
        cli = world.launch(command)
        loop.wait(cli.ended)
        assert cli.error is None
        return cli.result

    def read_for(span):
        for _ in range(6):
            loop.wait(world.workers.call("get", list(KEYS[:3])).done)
            loop.sleep(random.randrange(span // 3))

    def write(key, n):
        arguments = ("put", key, json.dumps({"n": n})) if n % 4 else ("delete", key)
        call = world.workers.call(*arguments)
        world.oracle.writes[key].append(Write(n if n % 4 else None, call.began, call=call))

    def script():
        world.clients.begin()
        for command in commands:
            loop.sleep(world.settle)
            world.clients.read()  # so that a wrapper has checked in
            run(command)
        run("shadow")
        for n in range(100, 112):
            loop.spawn(random.randrange(200), write, random.choice(KEYS[:3]), n)
            read_for(world.staleness)
            loop.sleep(WRITE_INTERVAL + 200)
        loop.sleep(world.settle)
        said.append(run("status").details)
        world.kv.versions.setdefault(KEYS[0], []).append(Version(loop.now, '{"n": -1}'))
        loop.sleep(world.staleness)
        read_for(world.settle)
        loop.sleep(world.settle)
        said.append(run("status").details)

    loop.run(script)
    world.d1.connection.close()
    return said


@pytest.mark.parametrize("to", ["d1", "kv"])
@pytest.mark.parametrize("commands", [["start"], ["start", "cutover"]])
def test_a_stale_read_is_never_a_mismatch_and_a_bypass_is(node, to, commands):
    stale = named = 0
    for seed in range(6):
        ordinary, bypassed = shadowed(node, seed, to, commands)
        reads = ordinary["shadow"]["families"]["items"]
        assert (seed, reads["mismatched"], reads["undecided"], reads["examples"]) == (
            seed,
            0,
            0,
            [],
        )
        assert reads["same"] + reads["stale"] == reads["compared"] > 0
        stale += reads["stale"]
        named += bypassed["shadow"]["families"]["items"]["examples"] == [KEYS[0]]
    assert stale > 20
    assert named == 6
