"""Puts one seed's parts together and runs them."""

from collections import Counter
from dataclasses import dataclass

from kvd1.protocol.ladder import COURSES
from tests.sim.cli import Cli
from tests.sim.clients import Clients
from tests.sim.loop import Loop, Violation
from tests.sim.network import Network
from tests.sim.operators import Operator
from tests.sim.oracle import Oracle
from tests.sim.scenario import build, scenario_of
from tests.sim.stores import EventualKV, Sqlite
from tests.sim.workers import Workers


@dataclass
class Outcome:
    seed: int
    violation: str | None
    counts: Counter
    trace: list


class World:
    def __init__(self, node, scenario):
        self.scenario, self.course = scenario, COURSES[scenario.to]
        self.spec, self.mapping, source = build(scenario.to, scenario.timing, scenario.early)
        self.mode_cache, self.staleness, self.deadline = (1000 * s for s in scenario.timing)
        self.settle = self.mode_cache + self.staleness + 2 * self.deadline
        self.upsets, self.outages = scenario.upsets, scenario.outages  # those still to come
        self.pause = None  # the mode record, while it is settled and no command runs
        self.clis = []
        self.loop = Loop()
        self.kv = EventualKV(self.loop, scenario, self.staleness)
        self.d1 = Sqlite(self.loop, int(self.course.origin))
        self.network = Network(self.loop, self.deadline)
        self.oracle = Oracle(scenario.keys, self.staleness, 2 * self.deadline * scenario.early)
        self.workers = Workers(self, node, source)
        self.clients = Clients(self)

    def launch(self, command):
        if self.scenario.to == "cache" and "cutover" in command:
            self.oracle.cache_may_serve(self.loop.now)
        cli = Cli(self, len(self.clis), command)
        self.clis.append(cli)
        self.loop.spawn(0, cli.run)
        return cli

    def counts(self):
        writes = [w for record in self.oracle.writes.values() for w in record if w.began >= 0]
        return Counter(
            {
                "writes": len(writes),
                "failed writes": sum(w.failed < w.acknowledged for w in writes),
                "judged reads": self.oracle.reads,
                "commands": len(self.clis),
                "CLI upsets": self.scenario.upsets - self.upsets,
                "outages": self.scenario.outages - self.outages,
                f"{self.scenario.to} ended in mode {self.d1.record.mode}": 1,
            }
        )


def simulate(node, scenario):
    world, violation = World(node, scenario), None
    world.loop.log("scenario", scenario)
    try:
        world.loop.run(Operator(world).run)
    except Violation as error:
        violation = str(error)
    finally:
        world.d1.connection.close()
    return Outcome(scenario.seed, violation, world.counts(), world.loop.trace)


def simulate_seed(node, seed):
    return simulate(node, scenario_of(seed))
