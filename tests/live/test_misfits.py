"""A value that the tables cannot take never fails a put, and reads back exactly."""

import random

import pytest

from tests.live.app import CallFailedError
from tests.support.project import record

STRICT_USERS = (
    "CREATE TABLE users (id TEXT PRIMARY KEY, email TEXT UNIQUE, age INT CHECK (age > 0))"
)
MISFITS = {
    "user:not-json": b"{oops",
    "user:wrong-type": b'{ "age" : "7" }',
    "user:unmapped-field": b'{"age": 7, "pet": "cat"}',
    "user:check": b'{"age":  -1}',
    "user:unique": b'{"email":  "taken"}',
    "user:binary": bytes(range(256)),
    "user:empty": b"",
    "user:large-text": b'{"email": "%s"}' % ("é".encode() * 1_300_000),
    "user:large-binary": random.Random(0).randbytes(3_000_000),
}


@pytest.fixture
def worker(app):
    app.d1.sql(STRICT_USERS)
    app.kv.put([record("user:1", {"email": "taken"})])
    return app.use("users")


def test_misfits_read_back_exactly_and_return_to_kv(app, worker):
    app.cut_over()
    for key, value in MISFITS.items():
        worker.without("kv").put(key, value, metadata={"of": key}, expiration=2_100_000_000)
    assert app.d1.sql("SELECT id FROM users") == [("1",)]
    assert [key for key, value in MISFITS.items() if worker.bytes(key) != value] == []
    assert worker.keys() == sorted(["user:1", *MISFITS])
    assert app.json("rejects", expect=1).found("rejected").keys() == MISFITS.keys()
    assert list(app.kv.keys()) == ["user:1"]

    app.run("rollback")
    returned = app.kv.entries()
    for key, value in MISFITS.items():
        equal = returned[key] == (value, {"of": key}, 2_100_000_000)  # too large for a diff
        assert equal, key


def test_backfill_keeps_misfits_that_outlive_cleanup(app, worker):
    # The local API takes seconds over each bulk read of megabytes that are not text.
    misfits = {key: value for key, value in MISFITS.items() if key != "user:large-binary"}
    app.kv.put([record(key, value) for key, value in misfits.items()])
    assert app.start(expect=1).counts["rejected"] == len(misfits)
    app.run("cutover", "--accept", "rejects")
    app.run("finish")
    app.run("cleanup", "--delete-old", "--export", "old.json", "--yes")
    assert app.kv.keys() == {}
    assert [key for key, value in misfits.items() if worker.bytes(key) != value] == []


def test_key_has_rows_or_a_misfit_and_never_both(app, worker):
    app.cut_over()
    held = "SELECT (SELECT count(*) FROM users), (SELECT count(*) FROM _kvd1_misfits)"
    worker.put("user:1", "[]")
    assert (worker.get("user:1"), app.d1.sql(held)) == ([], [(0, 1)])
    worker.put("user:1", {"age": 5})
    assert (worker.get("user:1"), app.d1.sql(held)) == ({"age": 5}, [(1, 0)])
    worker.put("user:1", "[]")
    worker.delete("user:1")
    assert (worker.get("user:1"), app.d1.sql(held)) == (None, [(0, 0)])


def test_sql_insert_replaces_a_misfit_before_and_after_cleanup(app, worker):
    def replace(name):
        worker.put(f"user:{name}", "[]")
        app.d1.sql(f"INSERT INTO users VALUES ('{name}', NULL, 30)")
        assert worker.get(f"user:{name}") == {"age": 30}
        app.d1.sql(f"DELETE FROM users WHERE id = '{name}'")
        assert worker.get(f"user:{name}") is None

    app.cut_over()
    replace("early")
    app.run("finish")
    app.run("cleanup")
    replace("late")


def test_each_new_misfit_is_logged_without_its_key(app, worker):
    app.cut_over()
    [line] = worker.send(["put", "user:s3cret", "{oops"])["logged"]
    assert "misfit" in line
    assert "families.users" in line
    assert "s3cret" not in line


def test_a_family_can_have_its_puts_fail_once_d1_is_the_record(app, worker):
    worker = app.use("users_throwing")
    app.start()
    worker.put("user:early", "{oops")
    app.run("cutover", "--accept", "rejects")
    with pytest.raises(CallFailedError, match="does not fit"):
        worker.put("user:1", "{oops")
    assert worker.get("user:1") == {"email": "taken"}
    assert app.kv.get("user:1") == b'{"email": "taken"}'
    assert worker.bytes("user:early") == b"{oops"
