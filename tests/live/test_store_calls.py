"""Which stores a call reaches in each mode, and what it does when one of them is down."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.live.app import CallFailedError
from tests.support.project import sessions

NOTE = '{"status": "open", "messages": [{"role": "user"}]}'
WRITTEN = {1: "kv", 2: "kv d1", 3: "kv d1", 4: "kv d1", 5: "d1 kv", 6: "d1", 7: "d1"}


@pytest.mark.parametrize("mode", range(1, 8))
def test_warm_call_reaches_each_store_at_most_once(app, mode):
    worker = app.warmed(mode)
    for write in (["put", "doc:a:1", NOTE], ["delete", "doc:a:2"]):
        expected = [{"kv": f"kv.{write[0]}", "d1": "d1.batch"}[s] for s in WRITTEN[mode].split()]
        assert worker.send(write)["reached"] == expected
    for read in (
        ["get", "doc:a:1"],
        ["getWithMetadata", "doc:a:absent"],
        ["get", ["doc:a:1", "file:a", "plan:1"]],
        ["list", {"prefix": "file:"}],
    ):
        expected = ["d1.batch" if mode in (4, 5, 6) else f"kv.{read[0]}"]
        assert worker.send(read)["reached"] == expected
    kept = worker.send(["put", "doc:flag:a", "on"], ["get", "unmatched"])
    assert kept["reached"] == ["kv.put", "kv.get"]


@pytest.mark.parametrize(("mode", "mirror"), [(2, "d1"), (5, "kv")])
def test_failed_mirror_is_logged_and_the_call_succeeds(app, mode, mirror):
    worker = app.use("mixed")
    app.run("start", "--allow-empty")
    app.force_mode(mode)
    reply = worker.without(mirror).send(["put", "file:private", "x"], ["get", "file:private"])
    assert reply["outcomes"][1] == {"value": "x"}
    assert "error" not in reply["outcomes"][0]
    assert sum(f"mirror write to {mirror.upper()} failed" in line for line in reply["logged"]) == 1
    assert "private" not in str(reply["logged"])


def test_strict_write_fails_if_either_store_does(app):
    worker = app.use("mixed")
    app.run("start", "--allow-empty")
    for mode in (3, 4):
        app.force_mode(mode)
        for store in ("kv", "d1"):
            with pytest.raises(CallFailedError, match=f"{store} is down"):
                worker.without(store).put("file:a", "x")


def test_wrapper_fails_rather_than_guess_the_mode(app):
    app.kv.put(sessions(2))
    worker = app.use("sessions")
    app.finish()
    app.kv.delete(["_kvd1:mode:test"])
    with pytest.raises(CallFailedError, match="neither store could give the migration's mode"):
        worker.without("d1").get("session:u1:s1")


@pytest.mark.parametrize("mode", [3, 5])
def test_writes_that_race_for_one_key_all_succeed_and_leave_one_whole_value(app, mode):
    worker = app.warmed(mode)
    notes = [{"n": n, "messages": [{"content": n}] * (1 + n % 4)} for n in range(40)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda note: worker.put("doc:a:hot", note), notes))
    assert worker.get("doc:a:hot") in notes
    n = app.d1.one("SELECT n FROM docs")
    assert app.d1.sql("SELECT content FROM messages") == [(str(n),)] * (1 + n % 4)


def test_write_succeeds_after_one_stamped_by_a_clock_that_runs_ahead(app):
    worker = app.warmed(6)
    worker.put("file:a", "first")
    app.d1.sql("UPDATE _kvd1_journal SET stamp = stamp + 3600000")
    worker.put("file:a", "second")
    assert worker.bytes("file:a") == b"second"
