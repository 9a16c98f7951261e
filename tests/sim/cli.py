"""One command of the operator's, which may be killed, stall, or get a rival."""

from kvd1 import Migration
from kvd1.engine.passes import EmptySourceError
from kvd1.errors import GateError, TransientError
from tests.sim.loop import Signal, Violation
from tests.sim.process import Killed, Process, SimulatedMigration

_ACCEPTED = ("bypass", "rejects")  # failed mirror writes look like a bypass
_COMMANDS = {
    "start": lambda migration: migration.start(overwrite=True, prune=True, allow_empty=True),
    "cutover": lambda migration: migration.cutover(accept=_ACCEPTED),
    "wary cutover": lambda migration: migration.cutover(accept=["rejects"]),
    "rollback": lambda migration: migration.rollback(accept=_ACCEPTED),
    "finish": lambda migration: migration.finish(accept=_ACCEPTED),
    "wary finish": Migration.finish,
    "cleanup": Migration.cleanup,
    "resume": Migration.resume,
    "verify": Migration.verify,
    "sync": Migration.sync,
    "status": Migration.status,
    "shadow": lambda migration: migration.shadow(100),
    "repair": lambda migration: migration.repair(keep=_serving(migration.cli.d1)),
}


def _serving(d1):
    return "kv" if d1.record.mode <= 3 else "d1"


class Cli(Process):
    def __init__(self, world, number, command):
        super().__init__(world, number, world.spec, world.mapping, world.kv, world.d1)
        self.command = command
        self.result = self.error = None
        self.ended = Signal()
        self.left = Signal()  # the operator has stopped watching it

    def run(self):
        world, began = self.world, self.loop.now
        self.loop.log(self.who, f"kvd1 {self.command}")
        try:
            self.result = _COMMANDS[self.command](SimulatedMigration(self))
            self.note(self.result.summary)
            if self.command == "sync":
                world.oracle.relayed(began, self.loop.now)
        except (GateError, TransientError, EmptySourceError) as error:
            self.error = error
            self.note(f"error: {error.message}")
            if isinstance(error, TransientError) and not self.hurt and self.command != "sync":
                raise Violation(f"P4: {self.who} gave up on sound stores: {error}") from error
        except Killed:
            self.note("killed")
        except Exception as error:
            raise Violation(f"P5: {self.who} crashed: {error!r}") from error
        self.loop.fire(self.ended)
        self.loop.fire(self.left)

    def maybe_upset(self, chance):
        world, random = self.world, self.random
        if random.random() >= chance or not world.upsets or world.network.calm:
            return
        world.upsets -= 1
        upset = random.choice(["kill", "kill", "stall", "stall", "double"])
        if upset == "kill":
            raise Killed
        self.loop.fire(self.left)
        if upset == "stall":
            length = world.settle * random.choice([0.3, 1, 2, 4, 8, 16]) * random.uniform(1, 2)
            self.note(f"stalls for {length:.0f} ms")
            self.loop.sleep(length)
