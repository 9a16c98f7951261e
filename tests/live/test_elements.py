"""A put keeps each element's row, with the user's own columns and the rows that refer to it."""

import json
from contextlib import suppress

import pytest

from tests.live.app import CallFailedError
from tests.live.specs import USERS_TABLE
from tests.support.edits import TREES, Editor, Oracle
from tests.support.project import record


@pytest.mark.parametrize("shape", TREES)
def test_random_edits_keep_each_elements_row(app, shape):
    editor, oracle = Editor(shape), Oracle(TREES[shape], app.d1.sql)
    chat = editor.chat()
    app.kv.put([record("chat:1", chat)])
    worker = app.use(f"edited_{list(TREES).index(shape)}")
    app.finish()
    for _ in range(15):
        oracle.mark(editor.random.random)
        edited = editor.edited(chat)
        with suppress(CallFailedError):
            worker.put("chat:1", edited)
        expected = edited if oracle.fits(chat, edited) else chat
        assert worker.get("chat:1") == expected
        oracle.check("chat:1", chat, expected)
        chat = expected


NORTH, SOUTH = {"id": "r1", "name": "North"}, {"id": "r2", "name": "South"}
SPOTS = [{"id": "s1", "region": "r1"}, {"id": "s2", "region": "r2"}]


@pytest.mark.parametrize("spec", ["regions", "regions_keeping"])
def test_an_edit_never_cascades_to_another_entrys_rows(app, spec):
    app.d1.sql(
        "CREATE TABLE regions (id TEXT PRIMARY KEY, name TEXT, visits INTEGER)",
        "CREATE TABLE spots (id TEXT PRIMARY KEY, region REFERENCES regions ON DELETE CASCADE)",
    )
    app.kv.put([record("regions", [NORTH, SOUTH]), record("spots", SPOTS)])
    worker = app.use(spec)
    app.cut_over()
    app.d1.sql("UPDATE regions SET visits = length(id)")
    worker.put("regions", [{"id": "r0", "name": "West"}, SOUTH, NORTH | {"name": "Norte"}])
    rows = [("West", None, None), ("South", 2, "s2"), ("Norte", 2, "s1")]
    joined = "SELECT name, visits, spots.id FROM regions LEFT JOIN spots ON region = regions.id"
    assert app.d1.sql(f"{joined} ORDER BY regions.rowid") == rows
    [outcome] = worker.send(["put", "regions", json.dumps([SOUTH])])["outcomes"]
    assert ("error" in outcome, len(worker.get("regions"))) == (
        (True, 3) if spec == "regions" else (False, 1)
    )
    assert (app.d1.sql(f"{joined} ORDER BY regions.rowid"), worker.get("spots")) == (rows, SPOTS)


POSTS = (
    "CREATE TABLE threads (id TEXT PRIMARY KEY)",
    "CREATE TABLE posts (n INTEGER PRIMARY KEY, id TEXT, position INTEGER, text TEXT, extra TEXT,"
    " mark TEXT, UNIQUE (id, position))",
)
LIKES = "CREATE TABLE likes (post INTEGER REFERENCES posts ON DELETE CASCADE)"
MARKED = "SELECT n, mark FROM posts ORDER BY position"


def posts(first, last):
    return [{"text": ["ok", "ok", f"m{n}"][n % 3], "by": "ann"} for n in range(first, last)]


def begin(app, spec, count=20):
    app.d1.sql(*POSTS)
    worker = app.use(spec)
    if spec == "threads":
        app.kv.put([record("thread:1", posts(0, count))])
        app.cut_over()
    else:
        worker.put("thread:1", posts(0, count))
    app.d1.sql("UPDATE posts SET mark = 'was ' || position")
    return worker


@pytest.mark.parametrize("count", [20, 300])
@pytest.mark.parametrize("spec", ["threads", "threads_cached"])
def test_when_a_window_slides_each_row_stays_with_its_message(app, spec, count):
    worker = begin(app, spec, count)
    rows = app.d1.sql(MARKED)
    for first in (1, 2, 3):
        worker.put("thread:1", posts(first, first + count))
    assert app.d1.sql(MARKED)[:-3] == rows[3:]
    assert worker.get("thread:1") == posts(3, 3 + count)


@pytest.mark.parametrize("spec", ["threads", "threads_cached"])
def test_a_foreign_key_is_heeded_from_the_moment_that_it_exists(app, spec):
    worker = begin(app, spec)
    worker.put("thread:1", posts(1, 20))
    app.d1.sql(LIKES, "INSERT INTO likes SELECT n FROM posts")
    with pytest.raises(CallFailedError, match="does not fit"):
        worker.put("thread:1", posts(2, 20))
    assert app.d1.one("SELECT count(*) FROM likes") == 19
    app.d1.sql("DROP TABLE likes")
    worker.put("thread:1", posts(2, 20))
    assert app.d1.sql("SELECT name FROM sqlite_master WHERE name GLOB '_kvd1_keeps/*'") == []


def test_an_element_may_go_with_the_sibling_that_it_refers_to_but_not_without(app):
    worker = begin(app, "threads", 6)
    app.d1.sql("ALTER TABLE posts ADD COLUMN reply_to INTEGER REFERENCES posts ON DELETE CASCADE")
    app.d1.sql("UPDATE posts SET reply_to = n - 1 WHERE position = 1")
    with pytest.raises(CallFailedError, match="does not fit"):
        worker.put("thread:1", posts(1, 6))
    worker.put("thread:1", posts(2, 6))
    assert app.d1.one("SELECT count(mark) FROM posts") == 4


@pytest.mark.parametrize("is_filled", [True, False])
def test_an_append_after_a_remap_keeps_the_rows_that_refer_to_the_others(app, is_filled):
    worker = begin(app, "threads")
    app.d1.sql(LIKES, "INSERT INTO likes SELECT n FROM posts")
    rows = app.d1.sql(MARKED)
    app.use("threads_remapped")
    app.run("remap")
    if not is_filled:  # as while the remap is still on its way to these rows
        app.d1.sql("UPDATE posts SET extra = json_object('by', by), by = NULL")
    worker.put("thread:1", posts(0, 21))
    assert (app.d1.sql(MARKED)[:20], app.d1.one("SELECT count(*) FROM likes")) == (rows, 20)
    assert app.d1.sql("SELECT DISTINCT by, extra FROM posts") == [("ann", "{}")]


def test_a_put_takes_one_query_whatever_it_edits(app):
    app.d1.sql(*POSTS, LIKES)
    worker = app.use("threads_warm")
    app.run("start", "--allow-empty")
    app.force_mode(6)
    for value in (posts(0, 5), posts(1, 6)):  # the isolate learns the plan and the foreign key
        worker.put("thread:1", value)
    for value in (posts(1, 7), posts(2, 8), posts(2, 8)[::-1], []):
        assert worker.send(["put", "thread:1", json.dumps(value)])["reached"] == ["d1.batch"]


@pytest.mark.parametrize(
    "more",
    [
        ["ALTER TABLE users ADD COLUMN notes TEXT"],
        ["CREATE TABLE invoices (user TEXT REFERENCES users ON DELETE CASCADE)"],
        [],
    ],
)
def test_purge_leaves_an_expired_row_that_has_more_than_its_entry(app, more):
    app.d1.sql(USERS_TABLE.replace("age", "expires_at INTEGER, age"))
    app.d1.sql("INSERT INTO users VALUES ('lapsed', 'a@x', 1, 30)")
    app.kv.put([record("user:1", {"age": 1})])
    worker = app.use("users_expiring")
    app.start()
    app.d1.sql(*more or ["SELECT 1"])
    assert worker.call("purge") == {"purged": 0 if more else 1}
    assert app.d1.one("SELECT count(*) FROM users") == (2 if more else 1)
