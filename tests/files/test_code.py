"""What `kvd1 code` says, and what it refuses. `live/test_sql_layer.py` runs what it writes."""

import pytest

from tests.support.project import record
from tests.support.scripts import select, staged

USERS = '[families.users]\nkey = "user:{id}"\n'
INDEX = '[families.all]\nkey = "all"\nquery = "SELECT json_group_array(id) AS value FROM users"\n'
ITEMS = 'children.items = { parent_key = { up = "id" }, columns = { sku = "text" } }\n'


def test_it_lists_the_calls_to_rewrite_and_never_replaces_an_edit(project):
    calls = "kv.get(`user:${id}`);\nkv.put('all', ids);\nkv.delete(`other:${id}`);"
    calls += "\nkv.list({ prefix: `user:${id}` });\nkv.getWithMetadata(`user:${id}`);"
    calls += "\nconst load = (key) => kv.getWithMetadata(key);\nload(`user:${id}`);"
    project.files({"a.js": calls}).spec(INDEX + USERS + 'rest = "extra"\n')
    said = project.run("code", "--source", ".").out
    assert "a.js:1  db.users.get({ id })" in said
    assert "a.js:2  remove it" in said
    assert "a.js:4  db.users.list({ id })" in said
    assert "a.js:5  db.users.getWithMetadata({ id })" in said
    assert "a.js:7  db.users.getWithMetadata({ id })" in said
    project.files({"db.ts": "// mine"})
    assert "--force" in project.run("code", expect=2).err
    assert (project.folder / "db.ts").read_text() == "// mine"
    assert project.json("code", "--force", "--source", ".").json["unplaced"] == ["a.js:3"]
    assert not (project.folder / "d1.sqlite").exists()


def test_it_says_when_sql_may_not_write_yet(project):
    timing = "[timing]\nkv_staleness = 0\nmode_cache = 0\ncall_deadline = 0.1\n"
    project.dump([record("user:a", {})]).spec(f'{USERS}rest = "r"\n{timing}').run("start")
    assert "only after `kvd1 cutover`" in project.json("code").json["next"]


@pytest.mark.parametrize(
    ("table", "families", "said"),
    [
        ("", USERS + 'rest = "r"\nmisfits = "keep"', 'misfits = "keep"'),
        (
            "t (id PRIMARY KEY)",
            staged("a", "a:{id}") + select("t", "SELECT id FROM kv.a"),
            "a select has no way back",
        ),
        ("", USERS + 'columns = { a = "any" }', 'columns.a: `kvd1 code` cannot carry type = "any"'),
        ("", USERS + 'columns.a = { from = "$.a[0]", type = "text" }', "ends in an index"),
        ("", USERS + 'where = "a > 0"\ncolumns = { a = "integer" }', "a `where`"),
        (
            "users (id INTEGER PRIMARY KEY)",
            USERS + 'rest = "r"',
            'TEXT values in the INTEGER column "id"',
        ),
        (
            "users (id PRIMARY KEY, r UNIQUE ON CONFLICT IGNORE)",
            USERS + 'rest = "r"',
            "ON CONFLICT",
        ),
        (
            "users (id PRIMARY KEY, r);"
            " CREATE TRIGGER low AFTER INSERT ON users BEGIN UPDATE users SET r = lower(r); END",
            USERS + 'rest = "r"',
            'the trigger "low", which sets "r"',
        ),
        *(
            (
                f"users (id PRIMARY KEY, r); CREATE TRIGGER no {when} ON users BEGIN {does}; END",
                USERS + 'rest = "r"',
                'the trigger "no"',
            )
            for when, does in [
                ("BEFORE INSERT", "SELECT raise(IGNORE)"),
                ("AFTER INSERT", "DELETE FROM users"),
            ]
        ),
        ("items (up, position, sku, note)", USERS + ITEMS, "note would stay behind"),
        ("reviews (item REFERENCES items (sku))", USERS + ITEMS, "reviews would stay behind"),
    ],
)
def test_what_it_cannot_carry_is_refused_by_name(project, table, families, said):
    project.sql(*f"CREATE TABLE {table or 'unused (a)'}".split(";", 1))
    assert said in project.spec(families + "\n").run("code", expect=2).err
    assert not (project.folder / "db.ts").exists()


def test_a_move_to_kv_has_no_sql(project):
    project.sql("CREATE TABLE users (id TEXT PRIMARY KEY, r)")
    assert "moves to KV" in project.spec(USERS + 'rest = "r"', "kv").run("code", expect=2).err
