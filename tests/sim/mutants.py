"""The protocol with one rule taken out at a time, by editing the product's text in memory."""

import inspect
import textwrap
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from unittest.mock import patch

from kvd1.commands import start
from kvd1.engine.key_writer import KeyWriter
from kvd1.engine.row_writer import RowWriter
from kvd1.engine.toward_d1 import TowardD1
from kvd1.protocol import drain, sweep, walk
from kvd1.state import statements, triggers
from kvd1.state.run import Run
from kvd1.worker import wrapper
from tests.sim.scenario import KEYS, build, scenario_of
from tests.sim.world import simulate


@dataclass(frozen=True)
class Mutant:
    edits: list  # of (a function or the name of a module in worker/js, old text, new text)
    focus: dict = field(default_factory=dict)  # fields of the scenario that make a kill likely
    seed: int = 0  # the first that is known to kill it

    @contextmanager
    def applied(self):
        with ExitStack() as stack:
            stack.callback(build.cache_clear)
            for target, old, new in self.edits:
                edit = _edit_javascript if isinstance(target, str) else _edit_python
                stack.enter_context(edit(target, old, new))
            build.cache_clear()
            yield

    def scenario(self, seed):
        return scenario_of(seed, **self.focus)

    def first_kill(self, node, seeds):
        with self.applied():
            outcomes = (simulate(node, self.scenario(seed)) for seed in seeds)
            return next((outcome for outcome in outcomes if outcome.violation), None)


def _replaced(text, old, new):
    if text.count(old) != 1:
        raise LookupError(f"The mutant expects {old!r} once, and found it {text.count(old)} times.")
    return text.replace(old, new)


def _edit_javascript(module, old, new):
    original = wrapper.source
    text = _replaced(original(module), old, new)
    return patch.object(wrapper, "source", lambda name: text if name == module else original(name))


@contextmanager
def _edit_python(function, old, new):
    """Swaps the code inside the function, so that every module that imported it is affected."""
    made, original = {}, function.__code__
    text = _replaced(textwrap.dedent(inspect.getsource(function)), old, new)
    exec(text, function.__globals__, made)
    function.__code__ = made[function.__name__].__code__
    try:
        yield
    finally:
        function.__code__ = original


_SHARP = {"density": 0.6, "stale": 1, "weak_writes": 0.9, "worker_faults": 0, "sql": 0}


def _focus(to, *busy_modes, **more):
    plain = {"itinerary": ("start", "cutover"), "hot_period": 0, "upsets": 0, "outages": 0}
    return {
        "to": to,
        "busy_modes": busy_modes,
        "cli_faults": 0,
        "keys": KEYS,
        **_SHARP,
        **plain,
        **more,
    }


_WRITE = "const mode = await currentMode(stores);"
_SETTLE = "self.context.spec.timing.settle"
_STALENESS = "context.spec.timing.kv_staleness)"
_UNCHANGED_SEQ = '" AND (key, seq) IN (SELECT value ->> 0, value ->> 1 FROM json_each(?1))"'
_HOT = {"worker_faults": 0, "weak_writes": 0, "deaths": 0}

MUTANTS = {
    "mode 3": Mutant(
        [("wrap", "if (mode === KV_MIRROR)", "if (mode !== KV)")],
        _focus("d1", 3),
        seed=5,
    ),
    "mode 4": Mutant(
        [("wrap", _WRITE, _WRITE.replace("const", "let") + " if (mode === 4) mode = 5;")],
        _focus("kv", 4, 5),
        seed=2,
    ),
    "stamp": Mutant(
        [("rows", "[PLAN.sql.stamp_guard, stamped],", "")],
        _focus("d1", 4, 5),
        seed=1,
    ),
    "journalled deletes": Mutant(
        [
            (
                "rows",
                "...each(PLAN.journal, stamped),",
                "...(statements.length > 2 ? each(PLAN.journal, stamped) : [[PLAN.sql.disown]]),",
            )
        ],
        _focus("d1", 3),
        seed=18,
    ),
    "SQL ban in mode 4": Mutant(
        [(triggers._journal, "{SQL_WRITES_FROM_MODE}", "4")],
        _focus("kv", 4, sql=0.5),
        seed=0,
    ),
    "KV's copy of the mode": Mutant(
        [(walk.Walk._settle, ".write({key: copy})", "")],
        _focus("d1", 2, outages=3),
        seed=0,
    ),
    "mode cache expiry": Mutant(
        [("mode", "known && asked < known.until", "known")],
        _focus("d1", 1, 2, 3, 4, 5),
        seed=1,
    ),
    "settle": Mutant(
        [(walk.Walk._settle, _SETTLE, "0")],
        _focus("d1", 3, 4),
        seed=21,
    ),
    "owner token": Mutant(
        [
            (Run._guard, "WHERE NOT EXISTS", "WHERE 0 AND NOT EXISTS"),
            (Run.check, "raise TakenOverError", "pass"),
        ],
        _focus("d1", 1, 2, 3, 4, 5, 6, upsets=4, itinerary=("start", "cutover", "start")),
        seed=70,
    ),
    "token check before a KV write": Mutant(
        [(KeyWriter._check_just_now, "self.check()", "return")],
        _focus("d1", 1, 2, 3, 4, 5, 6, upsets=4, itinerary=("start", "cutover", "finish")),
        seed=28,
    ),
    "checks still hold at the claim": Mutant(
        [(Run.require, "if self._found !=", "if False and self._found !=")],
        _focus("d1", upsets=4, itinerary=("start", "cutover", "origin"), keys=KEYS[:1]),
        seed=16,
    ),
    "republish and settle on resume": Mutant(
        [(walk.Walk.__init__, "run.found_settled", "True")],
        _focus("d1", 2, 3, 4, busy_steps=("pause", "wait", "request"), upsets=4),
        seed=18,
    ),
    "sweep's wait": Mutant(
        [(sweep.copy_live, _STALENESS, "0)")],
        _focus("d1", 3),
        seed=7,
    ),
    "S before the sweep's wait": Mutant(
        [(sweep.copy_live, '{"since": since}', '{"since": context.ledger.seq()}')],
        _focus("d1", 3),
        seed=8,
    ),
    "sweep's seq test": Mutant(
        [(RowWriter._statements, "WHERE seq > {self.since}", "WHERE 0")],
        _focus("d1", 3),
        seed=8,
    ),
    "sweep of journalled keys": Mutant(
        [(RowWriter._statements, "WHERE seq > {self.since}", "WHERE 1")],
        _focus("d1", 2, 3),
        seed=2,
    ),
    "sweep of D1's keys": Mutant(
        [(TowardD1.in_order, "if not self.job.fresh:", "if False:")],
        _focus("d1", 2, 3),
        seed=80,
    ),
    "backfill passes over a hot key": Mutant(
        [(start._backfill, ", superseded=rewritten", "")],
        _focus("kv", hot_period=1020, itinerary=("start",), **_HOT),
        seed=2,
    ),
    "drain's seq > B rule": Mutant(
        [(drain.drain, "if seq > before and", "if False and")],
        _focus("kv", hot_period=1020, **_HOT),
        seed=0,
    ),
    "drain's seq test": Mutant(
        [(statements.control_sql, _UNCHANGED_SEQ, "")],
        _focus("kv", 4, 5, busy_steps=("pause", "request"), sql=0.3, weak_writes=0, cli_faults=0.3),
        seed=35,
    ),
    "drain's final W": Mutant(
        [(drain.drain, 'pushed keys", timing.kv_staleness)', 'pushed keys", 0)')],
        _focus("kv", 4, 5, sql=0.5, timing=(1, 10, 1)),
        seed=40,
    ),
    "comparison before the drain": Mutant(
        [(drain.drain, "_mark_differences(context, run, accepted, trust_index_keys=True)", "")],
        _focus("kv", 5, sql=0.5),
        seed=1,
    ),
    "wait before that comparison": Mutant(
        [(drain._mark_differences, _STALENESS, "0)")],
        _focus(
            "d1",
            4,
            busy_steps=("settle",),
            itinerary=("cutover", "start"),
            timing=(1, 4, 4),
            cold_starts=0.8,
            density=0.9,
            deaths=0,
        ),
        seed=48,
    ),
    "comparison before mode 7": Mutant(
        [(drain.fill, "_mark_differences(context, run, accepted, trust_index_keys=False)", "")],
        _focus("cache", 6, sql=0.5),
        seed=1,
    ),
    "relay's seq test": Mutant(
        [(statements.control_sql, _UNCHANGED_SEQ, "")],
        _focus("cache", 7),
        seed=0,
    ),
    "relay's lease": Mutant(
        [(statements.control_sql, "round(2000 * timing.call_deadline)", "-1")],
        _focus("cache", 7),
        seed=16,
    ),
    "no mirror in mode 7": Mutant(
        [("wrap", "if (mode === D1_MIRROR)", "if (mode === D1_MIRROR || mode === 7)")],
        _focus("cache", 7),
        seed=4,
    ),
}
