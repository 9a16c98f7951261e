"""Cache mode at rest: what a relay pushes, and what it leaves in the journal."""

import pytest

from tests.live.specs import USERS_TABLE

AN_HOUR_PASSES = (
    "UPDATE _kvd1_journal SET stamp = stamp - 3600000",
    "UPDATE _kvd1_modes SET relay_until = relay_until - 3600000",
)


@pytest.fixture
def worker(app):
    app.d1.sql(USERS_TABLE, "INSERT INTO users VALUES ('0', NULL, 0)")
    worker = app.use("users_cached")
    app.cut_over()
    return worker


@pytest.fixture(params=["sync", "relay"])
def relay(request, app, worker):
    def sync():
        return app.json("sync").json["pushed"]

    return sync if request.param == "sync" else lambda: worker.call("relay")["pushed"]


def add_users(app, count):
    app.d1.sql("INSERT INTO users VALUES " + ",".join(f"('u{n}', NULL, {n})" for n in range(count)))


def test_backlog_shows_in_status_and_the_journal_shrinks(app, worker, relay):
    add_users(app, 120)
    worker.delete("user:0")
    app.d1.sql(*AN_HOUR_PASSES)
    status = app.status
    assert (status["backlog"], status["lag_seconds"] >= 3600) == (121, True)
    assert worker.everything() == {"user:0": {"age": 0}}

    worker.put("user:u0", {"age": -1})
    assert relay() == 121
    assert worker.everything() == {f"user:u{n}": {"age": n or -1} for n in range(120)}
    assert (app.status["backlog"], app.status["lag_seconds"]) == (0, 0)
    # Only a recent stamp can still have a late write to refuse.
    assert app.d1.sql("SELECT key FROM _kvd1_journal") == [("user:u0",)]


def test_row_that_kv_cannot_take_does_not_hold_up_the_others(app, worker):
    app.d1.sql("INSERT INTO users VALUES ('blob', x'00', 1), ('good', NULL, 1)")
    assert worker.call("relay") == {"pushed": 1, "failed": 1, "busy": False}
    assert app.json("sync", expect=1).json["stuck"] == ["user:blob"]
    app.d1.sql("UPDATE users SET email = 'mended' WHERE id = 'blob'")
    assert worker.call("relay")["pushed"] == 1
    assert app.status["stuck"] == 0


def test_relay_stops_at_its_limit_and_the_next_carries_on(app, worker):
    add_users(app, 5)
    assert [worker.call("relay", {"limit": 3})["pushed"] for _ in range(3)] == [3, 2, 0]


def test_failed_push_keeps_other_relays_out_until_it_cannot_land(app, worker):
    worker.put("user:0", {"age": 1})
    assert worker.without("kv").call("relay")["failed"] == 1
    assert worker.call("relay")["busy"] is True
    assert "lease" in app.run("sync", expect=3).err
    app.d1.sql(*AN_HOUR_PASSES)
    assert worker.call("relay")["pushed"] == 1
    assert worker.get("user:0") == {"age": 1}


def test_relay_pushes_nothing_outside_cache_mode(app):
    app.d1.sql(USERS_TABLE, "INSERT INTO users VALUES ('0', NULL, 0)")
    worker = app.use("users_cached")
    assert worker.call("relay")["pushed"] == 0
    app.start()
    worker.put("user:1", {"age": 1})
    assert worker.call("relay")["pushed"] == 0
    assert "Only cache mode has a relay" in app.run("sync", expect=3).err
    assert list(app.kv.keys()) == ["user:0"]
