"""What can happen next to the relay. One holds the lease, and may die or stall at any step."""

from kvd1.direction import Store
from kvd1.protocol.modes import Mode
from tests.model.world import Process, Write

_IDLE = Process("idle")


def next_worlds(world, barriers):
    relay = world.relay
    if relay.step == "idle":
        # The lease of one that died runs out only after its push has landed.
        pushing = any(write.by_relay for write in world.writes)
        held = pushing and barriers.lease_outlasts_a_push
        if world.mode is Mode.CACHE and world.dirty and not held:
            # While an early push may land, the relay is given a seq that cannot clear the key.
            too_soon = barriers.early_pushes_land and any(write.early for write in world.writes)
            yield world._replace(relay=Process("read value", seq_moved=too_soon))
        return
    yield world._replace(relay=_IDLE)
    if relay.step == "clear":
        yield world._replace(dirty=world.dirty and relay.seq_moved, relay=_IDLE)
    elif relay.step == "read value":
        yield world._replace(relay=relay._replace(step="push", value=world.d1))
    else:
        clearing = Process("clear", seq_moved=relay.seq_moved)
        yield world.written_to_kv(relay.value)._replace(relay=clearing)
        if not any(write.by_relay for write in world.writes):
            late = Write(relay.value, ((Store.KV, False),), abandoned=True, by_relay=True)
            yield world._replace(writes=(*world.writes, late), relay=_IDLE)
