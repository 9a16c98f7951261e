"""What a cache costs while it runs. `tests/live/test_cache_costs.py` holds these to the runtime."""

from collections import Counter
from typing import NamedTuple

from kvd1.engine.summary import Summary
from kvd1.mapping.compiled import Mapping
from kvd1.spec.model import CacheSpec

RELAYS_A_DAY = 24 * 60  # from a cron trigger

_CHANGE = Counter(kv_writes=1, d1_rows_written=6, d1_rows_read=40)  # journal, clear and prune
_EARLY_PUSH = Counter(kv_writes=1, d1_rows_written=4, d1_rows_read=40)
_IDLE_RELAY = Counter(kv_reads=2, d1_rows_written=2, d1_rows_read=200)  # the health check and lease
_ROWS_READ_TO_RECOMPUTE_A_KEY = 15


class CacheCost(NamedTuple):
    """Each counts the names in `limits.PRICES`."""

    read: Counter[str]
    change: Counter[str]  # of one key, beside the application's own write
    idle_day: Counter[str]
    rebuild: Counter[str]  # of all computed keys, by each relay after one of their tables changed


def cache_cost(cache: CacheSpec, mapping: Mapping, summary: Summary, scale: int) -> CacheCost:
    computed = scale * sum(
        sum(summary.families.get(f.name, {}).values()) for f in mapping.recomputed
    )
    rebuild = Counter(d1_rows_read=_ROWS_READ_TO_RECOMPUTE_A_KEY * computed)
    is_timed = any(family.is_timed for family in mapping.recomputed)
    each_relay = _IDLE_RELAY + rebuild if is_timed else _IDLE_RELAY
    return CacheCost(
        read=Counter(kv_reads=1),
        change=_CHANGE + _EARLY_PUSH if cache.write_through else _CHANGE,
        idle_day=Counter({name: RELAYS_A_DAY * count for name, count in each_relay.items()}),
        rebuild=+rebuild,
    )
