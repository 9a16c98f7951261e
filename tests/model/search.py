"""Visits every state, nearest first, so that a counterexample is a shortest one."""

from collections import deque
from itertools import chain
from typing import NamedTuple

from kvd1.direction import Store
from kvd1.protocol.modes import Mode
from tests.model import application, relay
from tests.model.cli import Cli
from tests.model.timing import barriers
from tests.model.world import World


class Searched(NamedTuple):
    states: int
    modes: set  # those that were reached
    steps: set  # of the CLI and the relay, likewise
    counterexample: list  # the states on the way to a broken promise; empty if there is none


def is_broken(world):
    if world.writes:
        return False
    for mode in world.modes_in_use:
        if mode is Mode.CACHE:
            if world.d1 not in world.legal or not (world.dirty or world.kv == world.d1):
                return True
        elif (world.kv if mode.reads is Store.KV else world.d1) not in world.legal:
            return True
    return False


def search(writes, goals=tuple(Mode), guarantees=None, early=False):
    guarantees = guarantees or barriers()
    cli, first = Cli(guarantees, goals), World(may_push_early=early)
    came_from, queue, way = {first: None}, deque([first]), []
    while queue and not way:
        world = queue.popleft()
        if is_broken(world):
            while world:
                way.insert(0, world)
                world = came_from[world]
            break
        following = chain(
            application.next_worlds(world, writes),
            cli.next_worlds(world),
            relay.next_worlds(world, guarantees),
        )
        for after in following:
            if after not in came_from:
                came_from[after] = world
                queue.append(after)
    steps = {process.step for world in came_from for process in (world.cli, world.relay)}
    return Searched(len(came_from), {world.mode for world in came_from}, steps, way)


def describe(world):
    writes = [
        f"{w.value} {'late ' if w.abandoned else ''}to {'+'.join(store for store, _ in w.steps)}"
        for w in world.writes
    ]
    return (
        f"{world.mode.label:9} next: {world.cli.step:15} relay: {world.relay.step:10} "
        f"KV {world.kv} {sorted(world.stale)}  D1 {world.d1}{' dirty' if world.dirty else ''}  "
        f"legal {sorted(world.legal)}  writes {writes}"
    )
