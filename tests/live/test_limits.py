"""The wrapper when calls come at once, and when a store falters."""

import json
from dataclasses import replace

import pytest

from tests.live.app import CallFailedError
from tests.live.specs import SPECS

LOST = "D1_ERROR: Network connection lost."
NOTE = {"status": "open", "messages": [{"role": "user"}]}


@pytest.mark.parametrize("mode", [None, 2, 5, 6])
def test_a_hundred_gets_at_once_share_a_poll_and_a_batch(app, mode):
    app.kv.put([{"key": f"count:{n}", "value": str(n)} for n in range(100)])
    worker = app.use("warm")
    if mode:
        app.run("start")
        app.force_mode(mode)
    gets = (["get", f"count:{n}"] for n in range(100))
    reply = replace(worker, cold=True, together=True).send(*gets)
    assert reply["outcomes"] == [{"value": str(n)} for n in range(100)]
    assert sum(call.startswith("d1.") for call in reply["reached"]) <= 4


@pytest.mark.parametrize("moment", ["before", "after"])
def test_a_write_is_retried_after_a_passing_fault(app, moment):
    worker = app.warmed(6)
    replace(worker, faults={"d1.batch": 2 * [{moment: LOST}]}).put("doc:a:1", NOTE)
    assert app.d1.sql("SELECT status, role FROM docs, messages") == [("open", "user")]


@pytest.mark.parametrize(("error", "tries"), [(LOST, 4), ("D1_ERROR: no such table: docs", 1)])
def test_a_lasting_fault_fails_the_write(app, error, tries):
    worker = replace(app.warmed(6), faults={"d1.batch": 9 * [{"before": error}]})
    assert worker.send(["put", "doc:a:1", json.dumps(NOTE)])["reached"] == tries * ["d1.batch"]
    with pytest.raises(CallFailedError, match=error):
        worker.put("doc:a:1", NOTE)


@pytest.mark.parametrize(("mode", "mirror"), [(2, "d1.batch"), (5, "kv.put")])
def test_a_hanging_mirror_is_left_to_finish_after_the_call(app, mode, mirror):
    worker = app.use("impatient")
    app.run("start", "--allow-empty")
    app.force_mode(mode)
    worker.keys()
    hang = {"hangs": 200 * SPECS["impatient"].call_deadline}  # a fifth of it, in milliseconds
    reply = replace(worker, faults={mirror: [hang]}).send(["put", "count:a", "7"])
    assert (reply["outcomes"], reply["stillHanging"]) == ([{"value": {"$": "undefined"}}], 1)
    assert (app.kv.get("count:a"), app.d1.one("SELECT total FROM counters")) == (b"7", 7)


def test_a_broken_table_fails_only_its_own_reads(app):
    worker = app.warmed(6)
    worker.put("count:a", "7")
    app.d1.sql("ALTER TABLE plans RENAME TO gone")
    outcomes = replace(worker, together=True).send(["get", "count:a"], ["get", "plan:1"])[
        "outcomes"
    ]
    assert outcomes[0] == {"value": "7"}
    assert "no such table" in outcomes[1]["error"]


def test_a_call_that_joined_a_failed_poll_asks_again(app):
    worker = app.warmed(6)
    down = {method: [{"before": "down"}] for method in ("kv.get", "d1.batch")}
    reply = replace(worker, cold=True, together=True, faults=down).send(*3 * [["get", "count:a"]])
    assert ["error" in outcome for outcome in reply["outcomes"]] == [True, False, False]
