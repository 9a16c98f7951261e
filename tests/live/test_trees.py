"""Nested children, maps and lookups, under the wrapper and its triggers."""

import copy

import pytest

from tests.live.specs import CHAT_TABLES
from tests.support.project import record
from tests.support.runtime import SqlFailedError

CHAT = {
    "title": "one",
    "owner": {"name": "ann", "team": {"name": "red"}, "roles": ["admin"]},
    "messages": [
        {"text": "hi", "calls": [{"tool": "search"}, {"tool": "fetch"}]},
        {"text": "bye", "calls": [{"tool": "search"}]},
    ],
    "seen": {"a.b": 1, "": 2},
}
TABLES = ("chats", "messages", "calls", "seen", "tools", "people")


def begin(app, name):
    app.d1.sql(*CHAT_TABLES)
    app.kv.put([record("chat:1", CHAT), record("chat:2", {"title": "two"})])
    return app.use(name)


def log_writes(app):
    events = ("INSERT", "UPDATE", "DELETE")
    app.d1.sql(
        "CREATE TABLE log (what TEXT)",
        *(
            f"CREATE TRIGGER {table}_{event} AFTER {event} ON {table}"
            f" BEGIN INSERT INTO log VALUES ('{event} {table}'); END"
            for table in TABLES
            for event in events
        ),
    )
    return lambda: sorted(what for (what,) in app.d1.sql("DELETE FROM log RETURNING what"))


@pytest.mark.parametrize("name", ["chats", "chats_in_new_tables"])
def test_appending_a_message_writes_only_its_own_rows(app, name):
    if name == "chats":
        worker = begin(app, name)
    else:
        app.d1.sql(*(text for text in CHAT_TABLES if "chat" not in text and "calls" not in text))
        app.kv.put([record("chat:1", CHAT)])
        worker = app.use(name)
    app.cut_over()
    written, chat = log_writes(app), copy.deepcopy(CHAT)
    worker.put("chat:1", chat)
    assert written() == []
    chat["messages"].append({"text": "more", "calls": [{"tool": "fetch"}, {"tool": "new"}]})
    worker.put("chat:1", chat)
    assert written() == ["INSERT calls", "INSERT calls", "INSERT messages", "INSERT tools"]
    del chat["messages"][0]
    worker.put("chat:1", chat)
    assert (worker.get("chat:1"), app.d1.sql("SELECT * FROM _kvd1_misfits")) == (chat, [])
    worker.delete("chat:1")
    assert {what.split()[1] for what in written()}.isdisjoint(["tools", "people"])
    assert [app.d1.one(f"SELECT count(*) FROM {table}") for table in ("calls", "tools")] == [0, 3]


def test_a_put_that_disagrees_with_a_shared_row_is_kept_and_changes_no_row(app):
    worker = begin(app, "chats")
    app.cut_over()
    other = CHAT | {"owner": {"name": "ann", "team": {"name": "blue"}}}
    worker.put("chat:2", other)
    assert worker.everything() == {"chat:1": CHAT, "chat:2": other}
    assert "agrees" in app.json("rejects", expect=1).found("rejected")["chat:2"]["cause"]
    assert app.d1.sql("SELECT name FROM teams") == [("red",)]


@pytest.mark.parametrize(
    ("change", "place", "value"),
    [
        ("DELETE FROM calls WHERE n = 2", ["messages", 0, "calls"], [{"tool": "search"}]),
        (
            "UPDATE tools SET name = 'get' WHERE name = 'fetch'",
            ["messages", 0, "calls", 1, "tool"],
            "get",
        ),
        ("UPDATE teams SET name = 'blue'", ["owner", "team", "name"], "blue"),
        ("INSERT INTO roles VALUES (1, 'guest')", ["owner", "roles"], ["admin", "guest"]),
        ("UPDATE seen SET at = 9 WHERE who = ''", ["seen", ""], 9),
    ],
)
def test_sql_at_any_level_reaches_the_cache(app, change, place, value):
    begin(app, "chats")
    app.run("copy")
    worker = app.use("chats_cached")
    app.cut_over()
    app.d1.sql("UPDATE people SET last_seen = 1")
    assert app.d1.sql("SELECT key FROM _kvd1_journal WHERE dirty") == []
    app.d1.sql(change)
    assert app.d1.sql("SELECT key FROM _kvd1_journal WHERE dirty") == [("chat:1",)]
    app.run("sync")
    chat = inner = copy.deepcopy(CHAT)
    for step in place[:-1]:
        inner = inner[step]
    inner[place[-1]] = value
    assert worker.get("chat:1") == chat


def test_a_row_that_two_elements_refer_to_stays_linked_when_one_goes(app):
    begin(app, "chats")
    app.run("copy")
    worker = app.use("chats_cached")
    app.cut_over()
    app.d1.sql(
        "INSERT INTO calls (message, tool_id) SELECT message, tool_id FROM calls WHERE n = 3"
    )
    app.d1.sql("DELETE FROM calls WHERE n IN (1, 3)")
    app.run("sync")
    app.d1.sql("UPDATE tools SET name = 'find' WHERE name = 'search'")
    app.run("sync")
    assert worker.get("chat:1")["messages"][1]["calls"] == [{"tool": "find"}]


def test_sql_may_write_a_shared_table_while_kv_is_the_record(app):
    worker = begin(app, "chats")
    app.start()
    with pytest.raises(SqlFailedError, match="plain SQL cannot write"):
        app.d1.sql("DELETE FROM calls")
    app.d1.sql("UPDATE teams SET name = 'blue'")
    assert list(app.json("verify", expect=1).found("differs")) == ["chat:1"]
    assert worker.get("chat:1") == CHAT


def test_a_remap_moves_nested_arrays_and_maps_out_of_rest(app):
    value = {"messages": [{"text": "hi", "calls": [{"tool": "a"}]}], "seen": {"x": 1}}
    app.kv.put([record("chat:1", value)])
    worker = app.use("shallow")
    app.finish()
    app.use("deep")
    app.run("remap")
    assert app.d1.sql("SELECT tool, who, at FROM calls, seen") == [("a", "x", 1)]
    assert worker.get("chat:1") == value
