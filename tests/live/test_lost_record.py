"""When D1 loses the migration's record, a wrapper never goes back to the old store."""

from dataclasses import replace

import pytest

from tests.live.app import CallFailedError
from tests.support.project import record


def drop_control_tables(app):
    """As `drizzle-kit push` does."""
    names = "SELECT name FROM sqlite_master WHERE type = 'table' AND name GLOB '_kvd1_*'"
    app.d1.sql(*(f"DROP TABLE {name}" for (name,) in app.d1.sql(names)))


@pytest.fixture
def promoted(app):
    """Finished, and then user:1 was changed. KV still has the old value."""
    app.kv.put([record("user:1", {"age": 1})])
    app.use("users")
    app.finish()
    app.worker.put("user:1", {"age": 2})
    return app


@pytest.mark.parametrize("cold", [False, True])
def test_dropped_control_tables_fail_loudly_until_they_are_repaired(promoted, cold):
    worker = replace(promoted.worker, cold=cold)
    drop_control_tables(promoted)
    for _ in range(3):
        with pytest.raises(CallFailedError, match="no such table"):
            worker.get("user:1")
    promoted.run("repair", "--keep", "d1")
    assert worker.get("user:1") == {"age": 2}
    promoted.run("status", "--check")


@pytest.mark.parametrize("cold", [False, True])
def test_a_record_that_was_restored_is_not_followed(promoted, cold):
    promoted.d1.sql("UPDATE _kvd1_modes SET mode = 2, epoch = 2, active = 1")
    worker = replace(promoted.worker, cold=cold)
    assert [worker.get("user:1") for _ in range(3)] == [{"age": 2}] * 3


def test_a_new_isolate_does_not_take_a_lost_record_for_the_origin_of_a_demotion(app):
    app.d1.sql("CREATE TABLE users (id TEXT PRIMARY KEY, email TEXT, age INT)")
    app.use("users_to_kv").put("user:1", {"age": 1})
    app.finish()
    app.worker.put("user:1", {"age": 2})
    drop_control_tables(app)
    assert replace(app.worker, cold=True).get("user:1") == {"age": 2}


def test_an_isolate_that_has_seen_a_record_fails_if_both_stores_lose_it(promoted):
    promoted.d1.sql("DELETE FROM _kvd1_modes")
    promoted.kv.delete(["_kvd1:mode:users"])
    with pytest.raises(CallFailedError, match="kvd1 status"):
        promoted.worker.get("user:1")
