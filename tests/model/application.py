"""What can happen next to the application's writes."""

from kvd1.direction import Store
from kvd1.protocol import modes
from kvd1.protocol.ladder import Gate
from kvd1.protocol.modes import Mode
from tests.model.world import NOTHING, Write

_AT_ONCE = 2


def next_worlds(world, most_writes):
    if world.begun < most_writes:
        yield from _begin(world)
    if Mode.CACHE in world.modes_in_use and world.may_push_early:
        yield _push_early(world)
    for write in world.writes:
        others = tuple(other for other in world.writes if other is not write)
        yield from _advance(world._replace(writes=others), write)


def _begin(world):
    value = world.begun + 1
    running = [w for w in world.writes if not w.abandoned and not w.by_relay]
    overlaps = frozenset(write.value for write in running)
    begun = _may_win(world._replace(begun=value), value)
    if len(world.writes) < _AT_ONCE:
        for mode in world.modes_in_use:
            behaviour = modes.BEHAVIOUR[mode]
            steps = [(store, True) for store in behaviour.writes]
            if behaviour.mirror:
                steps.append((behaviour.mirror, False))
            # A wrapper also marks a key whose mirror write has failed, but nothing relies on that.
            only_d1 = all(store is Store.D1 for store, _ in steps)
            write = Write(value, tuple(steps), marks_dirty=only_d1, overlaps=overlaps)
            yield _with(begun, write)
    if world.mode >= modes.first_mode_for_sql():
        by_sql = begun._replace(legal=overlaps | {value})
        yield by_sql.journalled(value, dirty=True)
        # INSERT OR REPLACE can remove a row unseen. It gets no stamp, and a cache never learns.
        caching = Mode.CACHE in world.modes_in_use or (world.goal and world.goal.gate is Gate.FILL)
        if not world.writes and not caching and not world.checkpoint:
            yield by_sql._replace(d1=value)


def _push_early(world):
    """One batch marks the key dirty and reads it. The push lands whenever it does, or never."""
    push = Write(world.d1, ((Store.KV, False),), abandoned=True, early=True)
    marked = world.journalled(world.d1, dirty=True)._replace(
        stamp=world.stamp, may_push_early=False
    )
    return _with(marked, push)


def _may_win(world, value):
    """A read may give `value`, even after the calls that are running now are acknowledged."""
    writes = (
        w if w.abandoned or w.by_relay else w._replace(overlaps=w.overlaps | {value})
        for w in world.writes
    )
    return world._replace(legal=world.legal | {value}, writes=tuple(writes))


def _with(world, write):
    return world._replace(writes=tuple(sorted([*world.writes, write], key=_order)))


def _order(write):
    return write.value, write.by_relay, write.early


def _advance(world, write):
    """`world` is without `write`."""
    acknowledged = {"legal": write.overlaps | {write.value}}
    if not write.steps:
        yield world._replace(**acknowledged)
        return
    store, needed = write.steps[0]
    landed = _land(world, write, store, needed)
    if write.abandoned:
        yield from (landed, world)
        return
    yield _with(landed, write._replace(steps=write.steps[1:]))
    ending = {} if needed else acknowledged  # a call succeeds though its mirror write fails
    late = write._replace(steps=write.steps[:1], abandoned=True, overlaps=NOTHING)
    yield world._replace(**ending)  # it failed
    yield landed._replace(**ending)  # its reply was lost
    yield _with(world, late)._replace(**ending)  # it timed out


def _land(world, write, store, needed):
    if store is Store.D1:
        # D1 refuses an older stamp. A caller that is still waiting tries again with a new one.
        refused = write.abandoned and world.stamp > write.value
        return world if refused else world.journalled(write.value, write.marks_dirty)
    landed = world.written_to_kv(write.value)
    # A put that failed can land on a later one in plain KV too, and kvd1 promises no better.
    return _may_win(landed, write.value) if write.abandoned and needed else landed
