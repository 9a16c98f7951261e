"""`remap` and `repair` write only the columns that they must."""

import pytest

from tests.support.project import record

CHATS = """
[families.chats]
key = "chat:{id}"
rest = "extra"
columns = { seen = { type = "integer", sql = "0" }ROOT }

[families.chats.children.messages]
rest = "extra"
columns = { text = "text", loud = { type = "text", sql = "upper(value ->> 'text')" }CHILD }
"""
TABLES = (
    "CREATE TABLE chats (id TEXT PRIMARY KEY, seen INTEGER, extra TEXT)",
    "CREATE TABLE messages (n INTEGER PRIMARY KEY, id TEXT, position INTEGER, text TEXT, loud TEXT,"
    " extra TEXT, mark TEXT)",
    "CREATE TABLE stars (message INTEGER REFERENCES messages ON DELETE CASCADE)",
)
CHAT = {
    "title": "T",
    "messages": [{"text": t, "by": f"u{t}", "parts": [{"p": t}, {"p": 2}]} for t in "abc"],
}
ROWS = "SELECT n, position, text, loud, mark FROM messages JOIN stars ON message = n ORDER BY n"


def chats(root="", child="", more=""):
    return CHATS.replace("ROOT", root).replace("CHILD", child) + more


@pytest.fixture(params=["start", "cutover", "finish", "cache"])
def rows(request, site):
    """The messages' rows, once the application's own SQL has been at them."""
    site.sql(*TABLES)
    site.use(families=chats()).dump([record("chat:1", CHAT)])
    site.to = "cache" if request.param == "cache" else "d1"
    if request.param == "cache":
        site.run("copy")
        site.use("cache", families=chats()).dump([]).up_to("cutover")
    else:
        site.up_to(request.param)
    site.sql(
        "UPDATE messages SET mark = 'read ' || text, loud = 'by SQL'",
        "UPDATE chats SET seen = 1",
        "INSERT INTO stars SELECT n FROM messages",
    )
    if request.param != "start":
        site.sql("UPDATE messages SET position = 10 * position + 5")
    return site.sql(ROWS)


@pytest.mark.parametrize(
    ("edit", "query", "filled"),
    [
        ({"root": ', title = "text"'}, "SELECT title, extra FROM chats", [("T", "{}")]),
        ({"child": ', by = "text"'}, "SELECT by FROM messages", [("ua",), ("ub",), ("uc",)]),
        (
            {"more": 'children.parts = { parent_key = { message = "n" }, columns.p = "any" }'},
            "SELECT text, p FROM parts JOIN messages ON message = n WHERE parts.position = 0",
            [("a", "a"), ("b", "b"), ("c", "c")],
        ),
        (
            {"more": 'children.parts.columns.p = "any"'},
            "SELECT text, p FROM parts JOIN messages ON messages_position = messages.position"
            " WHERE parts.position = 0",
            [("a", "a"), ("b", "b"), ("c", "c")],
        ),
    ],
)
def test_a_remap_fills_what_is_new_and_leaves_the_rest(site, rows, edit, query, filled):
    site.sql(
        "CREATE TRIGGER t AFTER UPDATE OF text ON messages BEGIN UPDATE messages SET mark = 0; END"
    )
    site.use(site.to, families=chats(**edit)).run("remap")
    assert site.sql(query) == filled
    assert (site.sql(ROWS), site.sql("SELECT seen FROM chats")) == (rows, [(1,)])


def test_a_remap_computes_a_sql_column_again_only_if_its_expression_is_new(site, rows):
    site.use(site.to, families=chats().replace("upper(", "'!' || upper(")).run("remap")
    assert site.sql(ROWS) == [(n, at, t, f"!{t.upper()}", mark) for n, at, t, _, mark in rows]
    assert site.sql("SELECT seen FROM chats") == [(1,)]


@pytest.mark.parametrize("held", ["a column", "a star"])
def test_repair_deletes_no_row_that_its_export_could_not_hold(site, held):
    site.sql(*TABLES)
    site.use(families=chats()).dump([record("chat:1", CHAT), record("chat:2", CHAT)]).up_to("start")
    marking = {
        "a column": "UPDATE messages SET mark = 1",
        "a star": "INSERT INTO stars SELECT n FROM messages",
    }
    site.sql(marking[held])
    first, second, third = CHAT["messages"]
    reworded = [first, second | {"text": "B"}, third]
    site.bypass({"chat:1": {"messages": [first, third]}, "chat:2": {"messages": reworded}})
    ran = site.json("repair", "--keep", "kv", expect=1)
    assert (ran.json["resolved"], site.problems()) == (1, ["conflicts"])
    kept = "SELECT group_concat(text, '') FROM messages WHERE mark OR n IN stars GROUP BY id"
    assert site.sql(kept) == [("abc",), ("aBc",)]


def test_a_remap_from_a_whole_value_counts_the_bytes_that_would_change(site):
    whole = '[families.t]\nkey = "t:{id}"\nvalue = { column = "body", type = "json" }'
    records = [record("t:1", '{ "b": 1, "a": 2 }'), record("t:2", '{"b":1,"a":2}')]
    site.use(families=whole).dump(records).up_to("finish")
    site.use(families='[families.t]\nkey = "t:{id}"\nrest = "body"\ncolumns.a = "integer"')
    assert site.json("remap", "--dry-run", expect=1).found("differs").keys() == {"t:1"}
    site.run("remap", expect=3)
    assert site.sql("SELECT body FROM t WHERE id = '1'") == [('{ "b": 1, "a": 2 }',)]


@pytest.mark.parametrize("new", ["__new_chats", "chats_v2"])
@pytest.mark.parametrize("last", ["cutover", "cleanup"])
def test_rebuilding_a_parent_does_not_empty_the_child_that_kvd1_made(site, last, new):
    site.use(families=chats()).dump([record("chat:1", CHAT)]).up_to(last)
    rebuild = (
        f"CREATE TABLE {new} (id TEXT PRIMARY KEY, seen INTEGER, extra TEXT, more TEXT);"
        f" INSERT INTO {new} SELECT id, seen, extra, NULL FROM chats;"
        f" DROP TABLE chats; ALTER TABLE {new} RENAME TO chats"
    )
    with pytest.raises(Exception, match=r"would delete the rows of messages|keeps_children"):
        site.sql("PRAGMA foreign_keys = ON", "BEGIN", rebuild, "COMMIT")
    assert site.sql("SELECT count(*) FROM messages") == [(3,)]
    site.sql("PRAGMA foreign_keys = ON", "DELETE FROM chats")
    assert site.sql("SELECT count(*) FROM messages") == [(0,)]


def test_another_table_with_a_mapped_tables_name_in_it_lets_no_sql_through(site):
    site.use(families=chats()).dump([record("chat:1", CHAT)]).up_to("start")
    site.sql("CREATE TABLE chats_audit (what TEXT)")
    for statement in ("DELETE FROM messages", "UPDATE messages SET text = 'x'"):
        with pytest.raises(Exception, match="plain SQL cannot write"):
            site.sql(statement)
