"""One entry that D1 refuses costs no other entry its place."""

from tests.support.project import record

_USERS = '[families.users]\nkey = "user:{id}"\n[families.users.columns]\nemail = "text"\n'


def rejected(project, ddl, families, entries):
    project.sql(*ddl)
    records = [record(key, value) for key, value in entries.items()]
    return list(project.dump(records).spec(families).json("copy", expect=1).found("rejected"))


def test_where_a_column_is_filled_from_another_table(project):
    ddl = [
        "CREATE TABLE teams AS SELECT 1 AS id",
        "CREATE TABLE users (id TEXT PRIMARY KEY, email TEXT NOT NULL, team INTEGER NOT NULL)",
    ]
    families = _USERS + 'team = { type = "integer", sql = "(SELECT id FROM teams)" }\n'
    entries = {"user:a": {}, "user:b": {"email": "b"}}
    assert rejected(project, ddl, families, entries) == ["user:a"]


def test_where_a_trigger_fills_what_the_children_point_at(project):
    ddl = [
        "CREATE TABLE users (id TEXT PRIMARY KEY, email TEXT NOT NULL, uid TEXT UNIQUE)",
        "CREATE TABLE tags (owner TEXT NOT NULL, position INTEGER, tag TEXT)",
        "CREATE TRIGGER t AFTER INSERT ON users BEGIN UPDATE users SET uid = 'u' || id; END",
    ]
    child = '[families.users.children.tags]\nparent_key = { owner = "uid" }\n'
    child += 'value = { column = "tag", type = "text" }\n'
    entries = {"user:a": {}, "user:b": {"email": "b", "tags": ["x"]}}
    assert rejected(project, ddl, _USERS + child, entries) == ["user:a"]


def test_where_a_duplicate_comes_with_an_entry_that_breaks_a_column(project):
    ddl = ["CREATE TABLE users (id TEXT PRIMARY KEY, email TEXT, host TEXT UNIQUE)"]
    families = _USERS + """host = { type = "text", sql = "value ->> 'email' ->> 0" }\n"""
    emails = {"a": "[1]", "b": "[1]", "c": "oops", "d": "[2]"}
    entries = {f"user:{name}": {"email": email} for name, email in emails.items()}
    assert rejected(project, ddl, families, entries) == ["user:b", "user:c"]
