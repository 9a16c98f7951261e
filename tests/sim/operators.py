"""The person at the terminal, who repeats what fails, starts rivals and changes their mind.

P4: once the faults stop, a few commands reach any goal in bounded time, however hot a key is.
"""

from kvd1.errors import GateError
from tests.sim.loop import Violation
from tests.support.wrappers import check_in

_ROUGH_TRIES = 5  # then the faults stop
_CALM_TRIES = 7
_MOST_SETTLES = 60  # for all the calm tries together


class Operator:
    def __init__(self, world):
        self.world, self.loop, self.course = world, world.loop, world.course
        self.random = world.scenario.random("operator")
        self._whims = world.scenario.random("whims")
        self._pursuit = None

    def run(self):
        world = self.world
        world.clients.begin()
        for goal in world.scenario.itinerary:
            self._pursue(goal)
            self._pause()
        world.network.calm = True
        self._outlast_rivals()
        self._pursue(goal)
        if self._is_finished() and self.random.random() < 0.5:
            self._watch("cleanup")
        self._rest()

    def _pursue(self, goal):
        network, last = self.world.network, None
        was_calm = network.calm
        for tries in range(_ROUGH_TRIES + _CALM_TRIES):
            if self._has_reached(goal):
                network.calm, self._pursuit = was_calm, None
                return
            if tries == _ROUGH_TRIES:
                network.calm = True
                self._outlast_rivals()
                self._pursuit = pursuit = object()
                self.loop.after(_MOST_SETTLES * self.world.settle, self._time_up, pursuit, goal)
            if not network.calm and self._whims.random() < self.world.scenario.repairs:
                self._watch("repair")
            last = self._watch(self._choose(goal, last))
        raise Violation(f"P4: no command reaches the {goal}: {last.error or last.result.summary}")

    def _time_up(self, pursuit, goal):
        if self._pursuit is pursuit:
            raise Violation(f"P4: the way to the {goal} does not end")

    def _is_finished(self):
        record = self.world.d1.record
        return record.mode == self.course.finish and not record.active

    def _has_reached(self, goal):
        record = self.world.d1.record
        if self._is_finished():
            return True
        active = goal != "origin" and (goal != "finish" or self.world.scenario.to == "cache")
        there = (record.mode, record.active) == (getattr(self.course, goal), active)
        return there and (record.settled or not active)

    def _choose(self, goal, last):
        record, course, random = self.world.d1.record, self.course, self.random
        if last and not self.world.network.calm:
            if last.result is None and last.error is None and random.random() < 0.4:
                return random.choice(["rollback", "rollback", "cutover", "finish", "verify"])
            if random.random() < 0.3:
                return "resume"
        early = record.mode in (course.origin, course.start)
        if goal == "origin" or (goal == "start" and not early):
            return "rollback" if record.active else "start"
        refused = last and isinstance(last.error, GateError) and last.command != "start"
        if goal == "start" or not record.active or (early and refused):
            return "start"
        late = record.mode in (course.cutover, course.finish)
        if (
            late
            and course.finish != course.cutover
            and (goal == "finish" or record.mode == course.finish)
        ):
            return "finish"
        return "cutover" if last or random.random() < 0.7 else "wary cutover"

    def _watch(self, command):
        world = self.world
        if "cutover" in command:
            world.clients.read()  # so that a wrapper has checked in
        if command == "start" and not world.d1.peek("SELECT 1 FROM _kvd1_wrappers"):
            check_in(world.d1, world.spec.name)
        if world.outages and self.random.random() < 0.3:
            self.loop.after(self.random.uniform(0, 4 * world.settle), self._cut_off)
        cli = world.launch(command)
        self.loop.after(3 * _MOST_SETTLES * world.settle, self._check_left, cli)
        self.loop.wait(cli.left)
        if cli.result is None:
            self.loop.sleep(self.random.choice([1, 1, world.deadline, world.settle]))
        return cli

    def _check_left(self, cli):
        if not cli.left.fired:
            raise Violation(f"P4: {cli.who} does not end")

    def _cut_off(self):
        world, random = self.world, self.random
        world.outages = max(0, world.outages - 1)
        length = round(world.settle * random.choice([0.5, 1, 3]))
        world.network.begin_outage(random.choice(["KV", "D1"]), length, random.random() < 0.5)

    def _pause(self):
        """While no command runs the mode is settled, so one store's outage must go unnoticed."""
        world = self.world
        if world.d1.record.settled and all(cli.ended.fired for cli in world.clis):
            world.pause = world.d1.record
        if world.outages:
            self._cut_off()
        world.clients.stir("pause", world.mode_cache)
        world.clients.stir("pause", world.mode_cache)
        self.loop.sleep(world.mode_cache)
        world.clients.read()
        world.clients.list()
        world.pause = None

    def _outlast_rivals(self):
        for cli in self.world.clis:
            self.loop.wait(cli.ended)
        self.loop.sleep(self.world.deadline)  # for their last requests

    def _rest(self):
        world = self.world
        world.clients.stopped = True
        self._outlast_rivals()
        self.loop.sleep(2 * world.deadline)
        if world.d1.record.mode == 7 and (error := self._watch("sync").error):
            raise Violation(f"P4: the last sync failed: {error}")
        self.loop.sleep(world.staleness + world.mode_cache)
        world.clients.read(at_rest=True)
        world.clients.list(at_rest=True)
