"""Pushes the journal's dirty keys from D1 to KV. The drain and the relay are built from this."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from kvd1 import limits
from kvd1.context import Context
from kvd1.engine.d1_side import D1Side
from kvd1.engine.item import Item
from kvd1.engine.key_writer import Changes, KeyWriter
from kvd1.entry import Reason, bulk_refusal, key_refusal, kv_refusal, to_json
from kvd1.stores.base import Statement

Dirty = tuple[str, int]  # a key, and its seq when it was read
CLEAN, STUCK = "0", "2"
_PUSH_KEYS = 250  # their sizes are unknown until they are read


@dataclass
class Pushed:
    written: list[Dirty] = field(default_factory=list)
    failed: int = 0
    refused: dict[Dirty, Reason] = field(default_factory=dict)  # KV can never take these


def dirty_pages(context: Context) -> Iterator[list[Dirty]]:
    after = ""
    while rows := context.database.rows(context.sql.dirty, after, str(limits.BATCH_ENTRIES)):
        yield [(key, seq) for key, seq in rows]
        if len(rows) < limits.BATCH_ENTRIES:
            return
        after = rows[-1][0]


def push(context: Context, dirty: Sequence[Dirty], check: Callable[[], None]) -> Pushed:
    """Each value is read after its seq, so a change in between leaves the key dirty."""
    pushed, writer = Pushed(), KeyWriter(context, check, live=True)
    for start in range(0, len(dirty), _PUSH_KEYS):
        some = dirty[start : start + _PUSH_KEYS]
        items = [Item(key, None, *(context.mapping.route(key) or (None, ()))) for key, _ in some]
        moving = [item for item in items if item.family and item.family.kind != "keep"]
        D1Side(context).fill(moving)
        changes: Changes = {}
        for item, known in zip(items, some, strict=True):
            if reason := item.reason or (
                item.d1 and (kv_refusal(item.d1) or bulk_refusal(item.d1))
            ):
                pushed.refused[known] = reason
            elif item.family and item.family.kind != "keep" and not key_refusal(item.key):
                changes[item.key] = item.d1
        failed, _ = writer.attempt(changes)
        pushed.failed += len(failed)
        pushed.written += [k for k in some if k[0] not in failed and k not in pushed.refused]
    return pushed


def clear(context: Context, keys: Sequence[Dirty], state: str = CLEAN) -> list[Statement]:
    """By name, and only where the seq is unchanged, so that it is safe however late it lands."""
    starts = range(0, len(keys), limits.BATCH_ENTRIES)
    chunks = (to_json(keys[start : start + limits.BATCH_ENTRIES]) for start in starts)
    return [Statement(context.sql.relay_clear, (chunk, state)) for chunk in chunks]
