"""What can happen next to the CLI. Each method is one step of `protocol/`, and is named for it."""

from kvd1.protocol import ladder
from kvd1.protocol.ladder import Gate
from tests.model.world import NOTHING, Process


class Cli:
    def __init__(self, barriers, goals):
        self.barriers = barriers
        self.first_steps = {
            mode: list(dict.fromkeys(ladder.steps(mode, g)[0] for g in goals if g != mode))
            for mode in goals
        }

    def next_worlds(self, world):
        yield from self._killed(world)
        if not any(write.awaited for write in world.writes):
            yield from getattr(self, world.cli.step.replace(" ", "_"))(world)

    def _killed(self, world):
        """The next run is of the same command, and inherits its checkpoint, or it is not."""
        writes = tuple(write._replace(awaited=False) for write in world.writes)
        killed = world._replace(writes=writes, cli=Process("publish"))
        yield killed._replace(goal=None, checkpoint=None)
        if world.checkpoint:
            marked = world.checkpoint == "marked"
            yield killed._replace(cli=Process("publish", seq_moved=marked and world.cli.seq_moved))

    # walk.py

    def publish(self, world):
        if self.barriers.settle_ends_old_modes:
            world = world._replace(modes_in_use=frozenset([world.mode]), stale=NOTHING)
        if self.barriers.settle_lands_their_writes:
            world = _awaiting_writes(world)
        yield _to(world, "choose")

    def choose(self, world):
        begins = {None: "set mode", Gate.SWEEP: "take mark"}
        for goal in [world.goal] if world.goal else self.first_steps[world.mode]:
            yield _to(world._replace(goal=goal), begins.get(goal.gate, "wait to compare"))

    def set_mode(self, world):
        mode = world.goal.mode
        moved = world._replace(mode=mode, modes_in_use=world.modes_in_use | {mode})
        if world.relay.step != "clear":  # it loses the lease, which it needs for a push
            moved = moved._replace(relay=Process("idle"))
        yield moved._replace(cli=Process("publish"), goal=None, checkpoint=None)

    # sweep.py

    def take_mark(self, world):
        if world.checkpoint:
            yield _to(world, "read kv" if world.checkpoint == "marked" else "set mode")
        else:
            marked = world._replace(checkpoint="marked", cli=Process("read kv"))
            yield _waiting(marked, self.barriers.after_the_mark)

    def read_kv(self, world):
        for value in world.readable_in_kv():
            yield _to(world, "look up", value)

    def look_up(self, world):
        equal = world.cli.value == world.d1
        yield _pass_done(world, "set mode") if equal else _to(world, "copy", world.cli.value)

    def copy(self, world):
        copied = world if world.cli.seq_moved else world._replace(d1=world.cli.value)
        yield _pass_done(copied, "set mode")

    # comparison.py

    def wait_to_compare(self, world):
        yield _waiting(_to(world, "compare"), self.barriers.before_comparing)

    def compare(self, world):
        if world.checkpoint == "done":
            yield _to(world, "begin round")
        else:
            yield _to(world._replace(checkpoint="marked"), "read one store")

    def read_one_store(self, world):
        yield _to(world, "then read kv", world.d1)
        for value in world.readable_in_kv():
            yield _to(world, "then read d1", value)

    def then_read_kv(self, world):
        for value in world.readable_in_kv():
            yield _to(world, "mark clean" if value == world.cli.value else "mark dirty")

    def then_read_d1(self, world):
        yield _to(world, "mark clean" if world.d1 == world.cli.value else "mark dirty")

    def mark_clean(self, world):
        yield _pass_done(world._replace(dirty=world.dirty and world.cli.seq_moved), "begin round")

    def mark_dirty(self, world):
        marked = world._replace(dirty=True, relay=world.relay.seeing_a_new_seq())
        yield _pass_done(marked, "begin round")

    # drain.py and fill.py

    def begin_round(self, world):
        yield world._replace(cli=Process("read dirty"))

    def read_dirty(self, world):
        if not world.dirty:
            yield self._end_gate(world)
        elif world.cli.seq_moved and world.goal.gate is Gate.DRAIN:
            yield world._replace(cli=Process("forget"))
        else:
            yield world._replace(cli=Process("read value"))

    def forget(self, world):
        yield self._end_gate(world._replace(dirty=False))

    def read_value(self, world):
        yield _to(world, "push", world.d1)

    def push(self, world):
        pushed = _to(world.written_to_kv(world.cli.value), "clear")
        draining = world.goal.gate is Gate.DRAIN
        yield _waiting(pushed, self.barriers.for_racing_writes) if draining else pushed

    def clear(self, world):
        cleared = world._replace(dirty=world.dirty and world.cli.seq_moved)
        if world.goal.gate is Gate.DRAIN:
            yield cleared._replace(cli=Process("begin round"))
        else:
            yield self._end_gate(cleared)

    def _end_gate(self, world):
        return _waiting(world._replace(cli=Process("set mode")), self.barriers.for_pushes_to_show)


def _to(world, step, value=None):
    return world._replace(cli=Process(step, value, world.cli.seq_moved))


def _pass_done(world, step):
    return world._replace(checkpoint="done", cli=Process(step))


def _awaiting_writes(world):
    return world._replace(writes=tuple(write._replace(awaited=True) for write in world.writes))


def _waiting(world, barrier):
    if barrier.shows:
        world = world._replace(stale=NOTHING)
    return _awaiting_writes(world) if barrier.lands else world
