"""What each key of the spec does to an entry, judged by plain SQL on the rows."""

import json

import pytest

from tests.support.project import record


def there_and_back(project, families, records, expect=0):
    project.dump(records).spec(families)
    copied = project.json("copy", expect=expect)
    assert project.json("verify", expect=expect).counts.keys() <= {"same", "changed", "rejected"}
    (project.folder / "kv.json").unlink()
    project.spec(families, to="kv").run("copy")
    return copied, {key: json.loads(value) for key, (value, *_) in project.dumped().items()}


def test_null_empty_array_and_emptied_object_stay_in_rest(project):
    families = """[families.t]
    key = "t:{id}"
    rest = "extra"
    columns = { a = "text", model = { from = "$.config.model", type = "text" } }
    children.items = { value = { column = "item", type = "integer" } }"""
    values = {"t:1": {"a": None, "items": [], "config": {"model": "m"}}, "t:2": {"config": None}}
    _, returned = there_and_back(project, families, [record(*pair) for pair in values.items()])
    assert returned == values
    assert project.sql("SELECT a, model, extra FROM t WHERE id = '1'") == [
        (None, "m", '{"a":null,"items":[],"config":{}}')
    ]
    project.sql("UPDATE t SET a = 'set', model = 'new'", "INSERT INTO items VALUES ('1', 0, 5)")
    project.run("copy", "--overwrite")
    assert json.loads(project.dumped()["t:1"][0]) == {
        "a": "set",
        "items": [5],
        "config": {"model": "new"},
    }
    assert json.loads(project.dumped()["t:2"][0]) == {"a": "set", "config": {"model": "new"}}


def test_declared_changes_are_made_and_counted(project):
    families = """[families.t]
    key = "t:{id}"
    drop = ["$.cache", "metadata", "expiration"]
    [families.t.columns]
    name = { from = ["$.name", "$.title", "key.id"], type = "text" }
    plan = { from = "$.billing.plan", type = "text", default = "free" }
    note = { type = "text", null = "absent" }
    age = { type = "integer", null = "null" }
    [families.t.children.tags]
    empty = "array"
    order = ["tag"]
    value = { column = "tag", type = "text" }"""
    whole = {"name": "n", "billing": {"plan": "pro"}, "age": None, "tags": ["a", "b"]}
    records = [
        record("t:same", whole),
        record(
            "t:old", {"title": "T", "billing": None, "note": None, "cache": 1, "tags": ["z", "y"]}
        ),
        record("t:bare", {}, metadata={"m": 1}, expiration=2_100_000_000),
    ]
    copied, returned = there_and_back(project, families, records)
    assert copied.counts == {"added": 1, "changed": 2}
    filled = {"billing": {"plan": "free"}, "age": None}
    assert returned == {
        "t:same": whole,
        "t:old": {"name": "T", "tags": ["y", "z"], **filled},
        "t:bare": {"name": "bare", "tags": [], **filled},
    }
    assert project.dumped()["t:bare"][1:] == (None, None)


def test_timestamps_are_stored_in_the_unit_asked_for(project):
    families = """[families.t]
    key = "t:{id}"
    expiration = { column = "until", store = "milliseconds" }
    columns.a = { type = "timestamp", store = "milliseconds" }
    columns.b = { type = "timestamp", format = "milliseconds", store = "iso" }
    columns.c = { type = "timestamp", format = "seconds" }"""
    value = {"a": "2001-09-09T01:46:40.007Z", "b": 1_000_000_000_123, "c": 5}
    _, returned = there_and_back(
        project, families, [record("t:1", value, expiration=2_100_000_000)]
    )
    assert returned == {"t:1": value}
    assert project.sql("SELECT a, b, c, until FROM t") == [
        (1_000_000_000_007, "2001-09-09T01:46:40.123Z", 5, 2_100_000_000_000)
    ]


def test_literal_keys_and_constants_share_a_table(project):
    families = """[families.settings]
    key = "settings"
    rest = "body"
    [families.feeds]
    key = "feeds"
    children.feed = { from = "$", columns = { url = "text" } }"""
    for scope in ("hits", "gaps"):
        families += f"""
        [families.{scope}]
        key = "{scope}:{{day}}"
        table = "counters"
        value = {{ column = "n", type = "integer" }}
        columns.scope = {{ const = "{scope}", type = "text" }}"""
    values = {"settings": {"a": 1}, "feeds": [{"url": "u"}, {}], "hits:mon": 3, "gaps:mon": 4}
    _, returned = there_and_back(project, families, [record(*pair) for pair in values.items()])
    assert returned == values
    assert project.sql("SELECT scope, day, n FROM counters ORDER BY n") == [
        ("hits", "mon", 3),
        ("gaps", "mon", 4),
    ]


def test_children_can_hang_from_a_column_that_is_not_the_key(project):
    project.sql(
        "CREATE TABLE links (id INTEGER PRIMARY KEY, slug TEXT UNIQUE, url TEXT)",
        "CREATE TABLE tags (id INTEGER PRIMARY KEY, link INTEGER REFERENCES links, tag TEXT)",
    )
    families = """[families.links]
    key = "link:{slug}"
    columns.url = "text"
    [families.links.children.tags]
    parent_key = { link = "id" }
    order = ["id"]
    value = { column = "tag", type = "text" }"""
    values = {"link:a": {"url": "x", "tags": ["z", "b"]}, "link:b": {"tags": ["q"]}}
    project.dump([record("link:a", {"tags": ["old"]})]).spec(families).run("copy")
    project.dump([record(*pair) for pair in values.items()]).run("copy", "--overwrite")
    assert (
        there_and_back(project, families, [record(*pair) for pair in values.items()])[1] == values
    )
    assert project.sql("SELECT link, tag FROM tags ORDER BY id") == [(1, "z"), (1, "b"), (2, "q")]


@pytest.mark.parametrize(
    ("value", "more", "field", "cause"),
    [
        ('{"t": 1}', {}, "$.t", "is integer, not text"),
        ('{"i": "1"}', {}, "$.i", "is text, not integer"),
        ('{"i": true}', {}, "$.i", "is boolean, not integer"),
        ('{"i": 9223372036854775808}', {}, "$.i", "beyond 64 bits"),
        ('{"r": 9007199254740993}', {}, "$.r", "more digits"),
        ('{"t": "\\ud83d"}', {}, "$.t", "surrogate"),
        ('{"t": "a", "\\u0074": "b"}', {}, "value", "twice"),
        ("{t: 'a'}", {}, "value", "is not JSON"),
        ("[]", {}, "value", "is array, not an object"),
        (b"\xff", {}, "value", "not UTF-8"),
        ('{"t": null}', {}, "$.t", "would come back absent"),
        ('{"surprise": 1}', {}, "$.surprise", "has no column"),
        ('{"items": [1]}', {}, "$.items[]", "is integer, not an object"),
        ('{"items": [{"x": 2}]}', {}, "$.items[].x", "is integer, not text"),
        ('{"j": ' + "[" * 200 + "]" * 200 + "}", {}, "value", "nested more than 200"),
        ("{}", {"metadata": {"a": 1}}, "metadata", "has no column"),
        ("{}", {"expiration": 2_100_000_000}, "expiration", "has no column"),
        (json.dumps({"t": "x" * 2_000_000}), {}, "value", "too large"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_an_entry_that_would_change_is_rejected_alone(project, value, more, field, cause):
    project.dump([record("t:bad", value, **more), record("t:good", {"t": "ok"})])
    project.spec("""[families.t]
    key = "t:{id}"
    columns = { t = "text", i = "integer", r = "real", j = "json" }
    children.items.columns.x = "text"
    """)
    (finding,) = project.json("copy", expect=1).json["findings"]
    assert (finding["key"], finding["field"]) == ("t:bad", field)
    assert cause in finding["cause"]
    assert project.sql("SELECT id FROM t") == [("good",)]
