"""Under the default settings a read gives the right answer, whatever SQL or a neighbour does."""

import json
import time
from dataclasses import replace

import pytest

from tests.live.app import CallFailedError
from tests.live.specs import NOTES_TABLES
from tests.support.project import record
from tests.support.runtime import SqlFailedError

USERS = "CREATE TABLE users (id TEXT PRIMARY KEY, email TEXT, age INTEGER, expires_at INTEGER)"
MODE_KEY = "_kvd1:mode:test"


@pytest.fixture
def cache(app):
    app.d1.sql(USERS, "INSERT INTO users VALUES ('1', 'a@x', 10, NULL)")
    worker = app.use("default_cache")
    app.cut_over()
    return worker


@pytest.fixture(params=["sync", "relay"])
def relay(request, app):
    def run():
        app.d1.sql("UPDATE _kvd1_modes SET relay_until = 0")
        return app.run("sync", expect=None) if request.param == "sync" else app.worker.call("relay")

    return run


def test_a_put_that_does_not_fit_throws_once_d1_is_the_record_and_cutover_says_so(app):
    app.kv.put([record("user:1", {"age": 1})])
    worker = app.use("default_query")
    app.start()
    worker.put("user:1", {"age": "one"})
    worker.put("user:1", {"age": 2})
    for flags in (["--dry-run"], []):
        assert "such a put throws" in app.run("cutover", *flags).out
    with pytest.raises(CallFailedError, match=r"does not fit.*is text, not integer"):
        worker.put("user:1", {"age": "three"})
    app.d1.sql("DELETE FROM users WHERE age = 2")
    assert worker.get("user:1") is None


@pytest.mark.parametrize("last", ["cutover", "cleanup"])
def test_sql_cannot_update_a_row_that_a_misfit_hides(app, last):
    app.d1.sql(*NOTES_TABLES, "ALTER TABLE notes ADD COLUMN seen")
    app.kv.put([record(f"note:a:{n}", {"n": n, "lines": ["x"]}) for n in (1, 2)])
    worker = app.use("busy_d1")
    app.cut_over()
    for command in ["finish", "cleanup"] * (last == "cleanup"):
        app.run(command)
    time.sleep(0.1)  # its mode_cache
    worker.put("note:a:1", {"n": "one"})
    for statement in ("UPDATE notes SET n = 9", "UPDATE lines SET body = 'y'"):
        with pytest.raises(SqlFailedError, match="a misfit hides this row"):
            app.d1.sql(statement)
        app.d1.sql(f"{statement} WHERE id = '2'")
    assert worker.everything() == {"note:a:1": {"n": "one"}, "note:a:2": {"n": 9, "lines": ["y"]}}


def test_a_new_cache_shows_each_write_before_the_call_returns(app, cache):
    for _ in range(3):
        cache.put("user:1", {"age": cache.get("user:1")["age"] + 10})
    cache.put("user:2", {"age": 2})
    assert [app.plain.get(key) for key in ("user:1", "user:2")] == [{"age": 40}, {"age": 2}]
    cache.delete("user:2")
    assert (app.plain.get("user:2"), cache.get("user:2")) == (None, None)


def test_where_kv_lags_a_miss_and_a_fresh_read_are_right(app, cache):
    cache.put("user:1", {"age": 11})
    cache.put("user:2", {"age": 2})
    app.kv.put([record("user:1", {"age": 10})])
    app.kv.delete(["user:2"])
    assert cache.get("user:2") == {"age": 2}
    assert cache.call("get", "user:1", {"type": "json", "fresh": True}) == {"age": 11}


@pytest.mark.parametrize("change", ["expires_at = 4102444800", "email = x'00'"])
def test_a_row_that_kv_cannot_take_is_removed_from_it(app, cache, relay, change):
    app.d1.sql(f"UPDATE users SET age = 11, {change}")
    relay()
    assert app.kv.get("user:1") is None
    assert app.status["stuck"] >= 1


def test_a_row_with_seconds_to_live_is_served_from_d1_until_it_expires(app, cache, relay):
    app.d1.sql("UPDATE users SET expires_at = unixepoch() + 30")
    relay()
    assert (app.kv.get("user:1"), cache.get("user:1")["age"]) == (None, 10)
    app.run("verify")
    app.d1.sql("UPDATE users SET expires_at = unixepoch()")
    assert cache.get("user:1") is None


@pytest.mark.parametrize(
    "index",
    [
        "(email) WHERE users.age > 0 -- (the living)",
        "(lower(email) DESC, age > 0)",
        "(email COLLATE NOCASE)",
    ],
)
@pytest.mark.parametrize(
    "replacing",
    [
        "INSERT OR REPLACE INTO users VALUES ('3', {}, 30, NULL)",
        "UPDATE OR REPLACE users SET email = {}, age = 30 WHERE id = '2'",
    ],
)
def test_a_row_that_replace_removes_leaves_the_cache(app, index, replacing):
    app.d1.sql(USERS, "INSERT INTO users VALUES ('1', 'a@x', 10, NULL), ('2', 'b@x', 0, NULL)")
    app.d1.sql(f"CREATE UNIQUE INDEX one_each ON users {index}\n")
    worker = app.use("default_cache")
    app.cut_over()
    app.d1.sql(replacing.format("'a@x'" if "WHERE" in index else "'A@X'"))
    worker.call("relay")
    assert (app.d1.sql("SELECT id FROM users WHERE id = '1'"), worker.get("user:1")) == ([], None)


@pytest.mark.parametrize("spec", ["default_query", "through_a_view"])
def test_a_query_sees_only_live_rows(app, spec):
    app.d1.sql(
        USERS, "CREATE VIEW adults (id, email) AS SELECT id, email FROM users WHERE age > 17"
    )
    worker = app.use(spec)
    app.start("--allow-empty")
    app.run("cutover")
    app.d1.sql("INSERT INTO users VALUES ('1', 'a@x', 20, 1), ('2', 'b@x', 20, 2100000000)")
    assert (worker.keys(prefix="email:"), worker.get("email:a@x")) == (["email:b@x"], None)
    app.run("rollback")
    assert app.plain.keys(prefix="email:") == ["email:b@x"]


def test_a_cached_answer_goes_when_its_row_expires(app, cache, relay):
    app.d1.sql("UPDATE users SET expires_at = unixepoch() + 2")
    until = app.d1.one("SELECT expires_at FROM users")
    relay()
    time.sleep(max(0, until - time.time()))
    relay()
    assert app.kv.get("email:a@x") is None


def test_an_environment_that_shares_only_d1_pushes_nothing_and_reads_d1(app, cache, new_app):
    other = new_app()
    other.kv.put([record("user:1", {"age": -1})])
    staging = replace(cache, kv=other.plain.kv, cold=True)
    app.d1.sql("DELETE FROM users")
    assert staging.call("relay")["pushed"] == 0
    assert staging.get("user:1") is None
    assert app.d1.sql("SELECT key FROM _kvd1_journal WHERE dirty") == [("user:1",)]
    cache.call("relay")
    assert cache.get("user:1") is None


def test_an_environment_that_shares_only_kv_leaves_its_mode_alone(app, cache, new_app):
    other, before = new_app(), app.kv.get(MODE_KEY)
    other.d1.sql(USERS)
    preview = replace(cache, d1=other.plain.d1, cold=True)
    assert preview.call("relay")["pushed"] == 0
    preview.put("user:1", {"age": -1})
    assert (app.kv.get(MODE_KEY), json.loads(app.kv.get("user:1"))["age"]) == (before, 10)
    assert preview.get("user:1") == {"age": -1}


def test_with_no_copy_in_kv_a_new_isolate_asks_d1_where_a_later_waves_keys_are(app):
    app.kv.put([record("note:a:1", {"n": 1, "lines": []}), record("memo:a:1", {"n": 1})])
    built_before_the_wave = replace(app.use("growing_1"), cold=True)
    app.finish()
    app.use("growing_3")
    app.finish()
    app.kv.delete([MODE_KEY, f"{MODE_KEY}+2", "memo:a:1"])
    assert built_before_the_wave.get("memo:a:1") == {"n": 1}
    built_before_the_wave.put("memo:a:2", {"n": 2})
    assert app.d1.sql("SELECT n FROM memos ORDER BY n") == [(1,), (2,)]
