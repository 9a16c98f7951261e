"""Sends dirty keys from D1 to KV. The drain, the fill and the relay are built from this."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from kvd1.engine.engine import Engine
from kvd1.engine.key_writer import Changes, KeyWriter
from kvd1.engine.pairs import Pair, refusal_by_kv
from kvd1.entry import Reason, key_refusal
from kvd1.errors import TransientError
from kvd1.mapping.families import QueryFamily, TableFamily
from kvd1.state.journal import DirtyKey

_KEYS_AT_A_TIME = 250  # their sizes are unknown until they are read


@dataclass
class Pushed:
    written: list[DirtyKey] = field(default_factory=list)
    failed: int = 0
    refused: dict[DirtyKey, Reason] = field(default_factory=dict)  # KV can never take these


def push(engine: Engine, writer: KeyWriter, dirty: Sequence[DirtyKey]) -> Pushed:
    """One try at each key. Its value is read after its seq, so a change between leaves it dirty."""
    pushed = Pushed()
    for start in range(0, len(dirty), _KEYS_AT_A_TIME):
        some = dirty[start : start + _KEYS_AT_A_TIME]
        pairs = [Pair(key, *engine.mapping.route(key)) for key, _ in some]
        changes: Changes = {}
        for known, pair in zip(
            some, engine.d1_side(kept=True).look_up(pairs, _is_in_d1), strict=True
        ):
            if reason := refusal_by_kv(pair):
                pushed.refused[known] = reason
            elif _is_in_d1(pair) and not key_refusal(pair.key):
                changes[pair.key] = pair.d1
        failed, _ = writer.attempt(changes)
        pushed.failed += len(failed)
        pushed.written += [k for k in some if k.key not in failed and k not in pushed.refused]
    return pushed


def push_all(
    engine: Engine, writer: KeyWriter, dirty: Sequence[DirtyKey]
) -> dict[DirtyKey, Reason]:
    """Repeats what fails. Gives the keys that KV can never take."""
    left, refused = set(dirty), {}

    def push_what_is_left() -> None:
        pushed = push(engine, writer, sorted(left))
        refused.update(pushed.refused)
        left.difference_update(pushed.written, pushed.refused)
        if left:
            raise TransientError("KV keeps refusing the keys that D1 has changed.")

    writer.retry(push_what_is_left)
    return refused


def _is_in_d1(pair: Pair) -> bool:
    """Plain SQL can write a row whose key is kept or unmatched. That key is KV's own."""
    return isinstance(pair.family, TableFamily | QueryFamily)
