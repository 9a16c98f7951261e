"""Exports in the forms that Wrangler and people's scripts write."""

import json

import pytest

from tests.support.project import record

FAMILIES = """
[families.users]
key = "user:{id}"
columns = { name = "text" }
"""
VALUES = {"user:1": '{"name":"Ada"}', "user:2": '{"name":"猫"}'}
RECORDS = [{"key": key, "value": value} for key, value in VALUES.items()]
READ = {
    "bulk get": {key: {"value": value} for key, value in VALUES.items()} | {"x": {"value": None}},
    "an object": VALUES,
    "extra fields": [found | {"name": found["key"], "size": 14} for found in RECORDS],
}
EXPORT = """PRAGMA defer_foreign_keys=TRUE;
CREATE TABLE users(id text primary key, name text);
INSERT INTO "users" VALUES('1',replace('a\\nb','\\n',char(10)));
INSERT INTO "users" VALUES('2',NULL);
"""


@pytest.mark.parametrize("form", READ)
def test_a_kv_export_is_read_and_never_written(project, form):
    project.dump(READ[form]).spec(FAMILIES)
    said = project.run("copy").out
    assert project.sql("SELECT * FROM users") == [("1", "Ada"), ("2", "猫")]
    assert ("name, size" if form == "extra fields" else "metadata or expirations") in said
    project.sql("INSERT INTO users VALUES ('3', 'new')")
    project.spec(FAMILIES, to="kv").run("copy", expect=2)
    assert json.loads((project.folder / "kv.json").read_text()) == READ[form]


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ([{"key": "user:1", "value": {"name": "Ada"}}], "tojson"),
        ({"user:1": {"name": "Ada"}}, "tojson"),
        ({"user:1": {"value": "{}"}, "user:2": {}}, "only some of its members"),
        ([{"name": "user:1", "value": "{}"}], "map(.key = .name)"),
        ([record("user:1", {}) | {"ttl": 60}], '"ttl" is not a field'),
    ],
    ids=range(5),
)
def test_a_form_that_may_have_lost_something_is_named_with_a_way_forward(project, content, said):
    assert said in project.dump(content).spec(FAMILIES).run("copy", expect=2).err


def test_wranglers_local_state_points_to_wrangler_dev(project):
    (project.folder / ".wrangler/state").mkdir(parents=True)
    assert "--local" in project.run("inspect", "--kv", ".wrangler/state", expect=2).err


@pytest.fixture
def exported(project):
    project.stores = project.stores.replace("d1.sqlite", "export.sql")
    (project.folder / "export.sql").write_text(EXPORT)
    return project


def test_a_d1_export_is_a_source(exported):
    exported.spec(FAMILIES, to="kv").run("copy")
    assert {key: value for key, (value, *_) in exported.dumped().items()} == {
        "user:1": b'{"name":"a\\nb"}',
        "user:2": b"{}",
    }
    assert (exported.folder / "export.sql").read_text() == EXPORT


def test_a_d1_export_can_be_planned_against_and_not_written(exported):
    exported.dump([record("user:3", {"name": "new"})]).spec(FAMILIES)
    assert exported.json("plan", expect=1).counts == {"added": 1, "extra": 2}
    assert "not written" in exported.run("copy", expect=2).err


@pytest.mark.parametrize(
    "text", [EXPORT[:-12], f"BEGIN;{EXPORT}", f"{EXPORT}ATTACH 'other.db' AS other;"], ids=range(3)
)
def test_a_d1_export_that_is_cut_short_or_reaches_for_files_is_refused(exported, text):
    (exported.folder / "export.sql").write_text(text)
    assert "export" in exported.spec(FAMILIES, to="kv").run("copy", expect=2).err
    assert not {"kv.json", "other.db"} & {path.name for path in exported.folder.iterdir()}
