"""Sessions joined to users, behind KV."""

import time
from dataclasses import replace

import pytest

from tests.live.app import CallFailedError
from tests.live.specs import LOGIN_TABLES, SUBSCRIPTION_TABLES, USERS_TABLE
from tests.live.test_relay import AN_HOUR_PASSES

LATER = 2_100_000_000
DIRTY = "SELECT key FROM _kvd1_journal WHERE dirty ORDER BY key"
SIGN_IN = f"INSERT INTO session VALUES ('new', 'a', {LATER})"
OF_A = {"user_id": "a", "user": {"email": "a@x"}}


def cached(app, name):
    app.d1.sql(*LOGIN_TABLES)
    worker = app.use(name)
    app.cut_over()
    return worker


def test_a_miss_asks_d1_and_does_not_fill_kv(app):
    worker = cached(app, "logins")
    app.d1.sql(SIGN_IN)
    assert worker.get("session:new") == OF_A
    assert worker.call("getWithMetadata", "session:new", "json")["value"] == OF_A
    bulk = worker.call("get", ["session:new", "session:none", "session:a1"], "json")["entries"]
    assert bulk == [["session:new", OF_A], ["session:none", None], ["session:a1", OF_A]]
    assert app.plain.get("session:new") is None
    assert worker.without("d1").get("session:a1") == OF_A


def test_a_fresh_read_asks_the_store_of_record(app):
    worker = cached(app, "logins")
    app.d1.sql("DELETE FROM session WHERE token = 'a1'")
    fresh = {"type": "json", "fresh": True}
    assert (worker.get("session:a1"), worker.call("get", "session:a1", fresh)) == (OF_A, None)
    assert worker.call("get", ["session:a1"], fresh)["entries"] == [["session:a1", None]]


def test_refresh_pushes_at_once_and_leaves_the_key_to_a_later_relay(app):
    worker = cached(app, "logins")
    app.d1.sql("DELETE FROM session WHERE token = 'a1'", SIGN_IN)
    assert worker.call("refresh", ["session:a1", "session:new", "other"]) == {"pushed": 2}
    assert [app.plain.get(f"session:{token}") for token in ("a1", "new")] == [None, OF_A]
    with pytest.raises(CallFailedError, match="1 of 1 keys could not be refreshed"):
        worker.without("kv").call("refresh", ["session:b1"])
    with pytest.raises(CallFailedError, match="a list of keys"):
        worker.call("refresh", "session:b1")
    assert app.d1.sql(DIRTY) == [("session:a1",), ("session:b1",), ("session:new",)]


def test_refresh_does_nothing_while_d1_serves(app):
    app.d1.sql(*LOGIN_TABLES)
    assert app.use("logins").call("refresh", ["session:a1"]) == {"pushed": 0}
    assert app.plain.keys() == []


def test_a_change_costs_only_the_keys_that_show_it(app):
    worker = cached(app, "logins")
    app.d1.sql("UPDATE user SET last_seen = 1")
    assert app.status["backlog"] == 0
    app.d1.sql("UPDATE user SET email = 'new@x' WHERE id = 'a'")
    keys = ["email:a@x", "email:new@x", "session:a1", "session:a2", "user:a"]
    assert app.d1.sql(DIRTY) == [(key,) for key in keys]
    worker.call("relay")
    user = {"email": "new@x"}
    assert [app.plain.get(key) for key in keys] == [None, user, *[OF_A | {"user": user}] * 2, user]


def test_a_readonly_family_is_never_written(app):
    app.d1.sql(*LOGIN_TABLES)
    worker, rows = app.use("logins"), app.d1.sql("SELECT * FROM user, session")
    for begin in (lambda: None, app.cut_over):
        begin()
        assert worker.call("purge") == {"purged": 0}
        for call in (
            ["put", "session:a1", "{}"],
            ["delete", "session:a1"],
            ["delete", "email:a@x"],
        ):
            with pytest.raises(CallFailedError, match="read-only"):
                worker.call(*call)
    assert "`readonly`" in app.json("repair", "--keep", "kv", "--yes", expect=2).json["error"]
    assert app.d1.sql("SELECT * FROM user, session") == rows


def test_a_shared_row_as_a_child_is_refused_and_purge_never_deletes_it(app):
    app.d1.sql(*LOGIN_TABLES)
    worker = app.use("logins_with_a_shared_child")
    assert "`lookups`" in app.json("plan", expect=2).json["next"]
    assert worker.call("purge") == {"purged": 0}
    assert app.d1.one("SELECT count(*) FROM user") == 2


@pytest.mark.parametrize(
    ("name", "tables", "left"),
    [
        ("subscriptions", 3, 1),
        ("subscriptions", 2, 0),
        ("subscriptions_purged", 3, 0),
        ("subscriptions_never_purged", 2, 1),
    ],
)
def test_purge_deletes_from_the_record_only_what_the_entry_held(app, name, tables, left):
    app.d1.sql(*SUBSCRIPTION_TABLES[:tables])
    worker = app.use(name)
    app.start("--allow-empty")
    assert worker.call("purge") == {"purged": 1 - left}
    assert app.d1.one("SELECT count(*) FROM subscriptions") == left
    assert worker.get("sub:lapsed") is None


def test_a_querys_keys_expire_with_its_rows_and_need_no_table_family(app):
    worker = cached(app, "tokens")
    assert {key: found.get("expiration") for key, found in app.kv.keys().items()} == {
        f"token:{token}": LATER for token in ("a1", "a2", "b1")
    }
    app.d1.sql("UPDATE user SET email = 'new@x' WHERE id = 'a'")
    assert app.status["backlog"] == 0
    app.d1.sql(f"UPDATE session SET expires_at = {LATER + 5} WHERE token = 'a1'")
    app.d1.sql("UPDATE _kvd1_modes SET answers_seq = answers_seq + 3600000")
    status = app.status
    assert (status["backlog"], status["rebuild_pending"], status["lag_seconds"] >= 3600) == (
        1,
        True,
        True,
    )
    assert worker.call("relay")["pushed"] == 1
    assert (app.kv.keys()["token:a1"]["expiration"], app.status["backlog"]) == (LATER + 5, 0)
    app.run("verify")


def test_plan_warns_of_a_query_whose_keys_would_outlive_their_rows(app):
    app.d1.sql(*LOGIN_TABLES)
    app.use("logins")
    app.spec((app.folder / "kvd1.toml").read_text().partition('"DB"\n')[2] + _ENDLESS, "kv")
    assert any("would stay in KV" in note for note in app.json("plan").json["notes"])


_ENDLESS = (
    '[families.t]\nkey = "t:{token}"\nquery = "SELECT token, user_id AS value FROM session"\n'
)


def test_what_depends_on_the_time_or_on_another_table_is_kept_current(app):
    worker = cached(app, "timed")
    soon = int(time.time()) + 2
    app.d1.sql(f"UPDATE session SET expires_at = {soon} WHERE token = 'b1'")
    app.d1.sql("DELETE FROM session WHERE user_id = 'a'")
    worker.call("relay")
    assert app.plain.get("active:a") is None
    while time.time() <= soon:
        time.sleep(0.1)
    app.run("sync")
    assert app.plain.everything().keys() - {"_kvd1:mode:test"} == {"active:b"}


def test_the_dry_run_fails_for_index_keys_that_would_answer_differently(app):
    app.d1.sql(USERS_TABLE)
    users = {f"user:{n}": f'{{"email":"{n}@x","age":1}}' for n in "ab"}
    index = {"email:a@x": "a", "email:b@x": "wrong", "aged:1": '["b","a"]'}
    app.kv.put([{"key": key, "value": value} for key, value in (users | index).items()])
    app.use("indexed_unordered")
    stale = app.start().found("stale")
    assert list(stale) == ["email:b@x"]
    assert stale["email:b@x"]["differences"] == [
        {"field": "value", "source": '"wrong"', "target": '"b"'}
    ]
    assert "1 index key in KV would give way" in app.run("cutover", "--dry-run", expect=3).out


@pytest.mark.parametrize("times", [1, 40])
def test_an_env_that_is_already_wrapped_fools_nothing(app, times):
    worker = replace(cached(app, "logins"), rewrapped=times)
    app.d1.sql("DELETE FROM session WHERE token = 'a1'", SIGN_IN)
    miss = ["get", "session:none"]
    worker.send(miss)  # so that the wrapper has the record
    assert worker.send(miss)["reached"] == replace(worker, rewrapped=0).send(miss)["reached"]
    worker.call("refresh", ["session:a1"])
    assert app.plain.get("session:a1") is None
    app.d1.sql(*AN_HOUR_PASSES)
    worker.call("relay")
    assert (app.plain.get("session:new"), app.d1.sql(DIRTY)) == (OF_A, [])


@pytest.mark.parametrize(
    ("change", "gone"),
    [
        ("REPLACE INTO user VALUES ('a', 'c@x', 0)", "email:a@x"),
        ("REPLACE INTO user VALUES ('c', 'z@x', 0)", "user:z"),
        ("UPDATE OR REPLACE user SET email = 'z@x' WHERE id = 'a'", "user:z"),
    ],
)
def test_a_row_that_is_replaced_leaves_the_cache(app, change, gone):
    worker = cached(app, "logins")
    app.d1.sql("INSERT INTO user VALUES ('z', 'z@x', 0)")
    worker.call("relay")
    app.d1.sql("INSERT INTO user VALUES ('a', 'a@x', 0) ON CONFLICT DO UPDATE SET last_seen = 1")
    assert app.d1.sql(DIRTY) == []
    app.d1.sql(change)
    worker.call("relay")
    assert app.plain.get(gone) is None
    app.run("verify")


def test_a_join_by_using_is_kept_current_and_verify_fails_on_a_key_that_is_stale_for_good(app):
    worker = cached(app, "joined")
    app.d1.sql("UPDATE session SET user_id = 'b' WHERE token = 'a1'")
    worker.call("relay")
    assert app.kv.get("owner:a1") == b"b@x"
    app.kv.put([{"key": "owner:a1", "value": "by a writer with no wrapper"}])
    assert "`kvd1 repair" in app.json("verify", expect=1).json["next"]
    app.run("repair")
    worker.call("relay")
    assert app.kv.get("owner:a1") == b"b@x"
    app.run("verify")


def test_deleting_a_user_through_the_wrapper_ends_the_sessions_that_cascade(app):
    app.d1.sql(
        *(t.replace("REFERENCES user", "REFERENCES user ON DELETE CASCADE") for t in LOGIN_TABLES)
    )
    worker = app.use("joined")
    app.cut_over()
    worker.delete("user:a")
    worker.call("relay")
    assert worker.keys(prefix="session:") == ["session:b1"]
