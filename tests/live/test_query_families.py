"""An index key that the application kept by hand follows from the tables."""

import pytest

from tests.live.specs import USERS_TABLE
from tests.support.project import record


def index(worker):
    return {key: worker.call("get", key) for key in worker.keys(prefix="email:")}


def test_index_keys_are_answered_from_tables_and_rebuilt_by_rollback(app):
    users = [record(f"user:{name}", {"email": f"{name}@x"}) for name in "ab"]
    app.kv.put([*users, record("email:a@x", "a"), record("email:gone@x", "z")])
    worker = app.use("indexed")
    assert app.start().counts["stale"] == 2
    assert index(worker) == {"email:a@x": "a", "email:gone@x": "z"}

    app.run("cutover", "--accept", "stale")
    assert index(worker) == {"email:a@x": "a", "email:b@x": "b"}
    worker.put("user:c", {"email": "c@x"})
    worker.put("email:c@x", "wrong")
    app.d1.sql("UPDATE users SET email = 'new@x' WHERE id = 'a'")
    expected = {"email:b@x": "b", "email:c@x": "c", "email:new@x": "a"}
    assert index(worker) == expected
    found = worker.call("get", ["email:a@x", "email:b@x", "email:c@x"])["entries"]
    assert found == [["email:a@x", None], ["email:b@x", "b"], ["email:c@x", "c"]]

    app.run("rollback")
    assert index(app.plain) == expected


@pytest.mark.parametrize("relay", ["sync", "relay"])
def test_relay_rebuilds_index_keys(app, relay):
    app.d1.sql(USERS_TABLE, "INSERT INTO users VALUES ('a', 'a@x', 1), ('b', 'b@x', 2)")
    worker = app.use("indexed_cached")
    app.cut_over()
    assert index(app.plain) == {"email:a@x": "a", "email:b@x": "b"}

    def pushed():
        return (app.json("sync").json if relay == "sync" else worker.call("relay"))["pushed"]

    app.d1.sql("UPDATE users SET email = 'new@x' WHERE id = 'a'")
    worker.put("user:c", {"email": "c@x"})
    assert pushed() == 5
    assert index(app.plain) == {"email:b@x": "b", "email:c@x": "c", "email:new@x": "a"}
    assert pushed() == 0
