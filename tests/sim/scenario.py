"""What a seed stands for.

Each seed turns on only some faults and keeps its traffic to some modes. A lost write shows only if
no later write covers it, so a run with everything on would find less.
"""

import random
from dataclasses import dataclass, replace
from functools import cache

from kvd1.mapping.compiled import Mapping
from kvd1.spec.load import parse_spec
from kvd1.worker.wrapper import wrapper_source

# L, W and R in seconds. Short, because a hot key costs one write for each virtual second.
TIMINGS = [(2, 8, 2), (6, 3, 2), (1, 4, 4), (1, 10, 1)]
KEYS = tuple(f"item:{letter}" for letter in "abcdef")
STEPS = ("settle", "wait", "request")
TABLE = "CREATE TABLE items (id TEXT PRIMARY KEY NOT NULL, n INTEGER NOT NULL, tag TEXT UNIQUE)"
_SPEC = """
name = "sim"
to = "{to}"
kv.binding = "KV"
d1.binding = "DB"
timing = {{ mode_cache = {}, kv_staleness = {}, call_deadline = {} }}

[families.items]
key = "item:{{id}}"
misfits = "keep"
columns = {{ n = {{ from = "$.n", type = "integer", required = true }}, tag = "text" }}
"""
_RELAY_ALONE = '[cache]\non_miss = "null"\nwrite_through = false\n'
_ITINERARIES = [
    ("start", "cutover", "finish"),
    ("start", "cutover", "start"),
    ("start", "cutover", "start", "cutover"),
    ("start", "cutover", "origin"),
    ("start", "origin", "cutover"),
]


@dataclass(frozen=True)
class Scenario:
    seed: int
    to: str
    timing: tuple
    itinerary: tuple  # the operator's goals, named as in `ladder.Course`
    keys: tuple
    busy_modes: tuple  # those in which the application writes
    busy_steps: tuple  # and the steps of the CLI at which it does
    density: float  # the chance of writes at each step of the CLI
    hot_period: int  # 0, or how often the first key is rewritten
    stale: float  # the chance that a KV read lags
    worker_faults: float  # the chance that a request from a Worker is slow or fails
    weak_writes: float  # the chance that one chosen step of a write is
    cli_faults: float
    cold_starts: float
    deaths: float  # the chance that a write's isolate dies under it
    outages: int
    upsets: int  # how often a CLI is killed, stalled or doubled
    sql: float  # the share of writes that are plain SQL
    repairs: float = 0  # the chance that the operator runs `repair` before any other command
    early: bool = False  # whether, under a cache, writers push their keys before the relay does
    unseen_deletes: bool = False  # whether SQL deletes rows with no trigger firing

    def random(self, purpose):
        """A stream for each purpose, so that a change in one part leaves the others' draws."""
        return random.Random(f"{self.seed}/{purpose}")


def scenario_of(seed, **focus):
    pick = random.Random(seed).choice
    to = focus.get("to") or ("d1", "kv", "d1", "kv", "cache")[seed % 5]
    modes = [(6,), (7,), (6, 7)] if to == "cache" else [(1, 2), (2, 3), (3,), (3, 4), (4,), (4, 5)]
    drawn = Scenario(
        seed=seed,
        to=to,
        timing=pick(TIMINGS),
        itinerary=pick(_ITINERARIES),
        keys=KEYS[: pick([1, 2, 6, 6])],
        busy_modes=pick([*modes, (5, 6), (1, 2, 3, 4, 5, 6, 7)]),
        busy_steps=("pause", *pick([("settle",), ("wait",), ("request",), STEPS, STEPS])),
        density=pick([0.2, 0.5, 0.9]),
        hot_period=pick([900, 1020, 2500, 7000]) * pick([1] + [0] * 11),
        stale=pick([0.3, 0.7, 1]),
        worker_faults=pick([0, 0, 0.05, 0.25]),
        weak_writes=pick([0, 0.5, 0.9, 0.9]),
        cold_starts=pick([0.05, 0.3, 0.8]),
        cli_faults=pick([0, 0, 0.03, 0.1]),
        deaths=pick([0, 0, 0.15]),
        outages=pick([0, 0, 1, 3]),
        upsets=pick([0, 1, 2, 4]),
        sql=pick([0, 0.15, 0.5]),
        early=pick([False, True]) and to == "cache",
    )
    return replace(drawn, **focus)


@cache
def _mapping():
    return Mapping(parse_spec(_SPEC.format(*TIMINGS[0], to="d1")))


@cache
def build(to, timing, early=False):
    """The spec, its mapping and the generated wrapper."""
    spec = parse_spec(
        _SPEC.format(*timing, to=to) + (_RELAY_ALONE if to == "cache" and not early else "")
    )
    return spec, _mapping(), wrapper_source(spec, _mapping())
