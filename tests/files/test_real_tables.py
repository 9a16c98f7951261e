"""Shapes, older records and tables as teams really have them."""

import hashlib
import hmac
import json

import pytest

from tests.support.ordinary_tables import CLIENTS, PREFS, READINGS, REPLIES, REVALIDATIONS
from tests.support.project import record

LINK_TABLES = (
    "CREATE TABLE links (slug TEXT PRIMARY KEY, url TEXT)",
    "CREATE TABLE tags (id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE)",
    "CREATE TABLE link_tags (slug TEXT NOT NULL REFERENCES links, tag_id INTEGER NOT NULL"
    " REFERENCES tags, PRIMARY KEY (slug, tag_id))",
    "INSERT INTO tags VALUES (7, 'old')",
)
LINKS = """
[families.links]
key = "link:{slug}"
columns = { url = "text" }
[families.links.children.tags]
table = "link_tags"
order = ["tag.name"]
[families.links.children.tags.lookups.tag]
table = "tags"
on = { id = "tag_id" }
value = { column = "name", type = "text" }
"""
SESSIONS = """
[families.sessions]
key = "session:{token}"
columns = { user_id = "integer" }
lookups.user = { table = "users", on = { id = "user_id" }, columns = { email = "text" } }
"""
USERS = (
    "CREATE TABLE users (id INTEGER PRIMARY KEY, email TEXT)",
    "INSERT INTO users VALUES (1, 'a@example.com')",
)


def family(*lines):
    return "\n".join(["[families.t]", 'key = "t:{id}"', *lines, ""])


def values(project):
    return {key: json.loads(value) for key, (value, *_) in project.dumped().items()}


def back(project, families):
    """Each value, as a copy to an empty KV gives it."""
    (project.folder / "kv.json").unlink(missing_ok=True)
    project.spec(families, to="kv").run("copy")
    return values(project)


def refusals(project, expect=0):
    found = project.json("plan", expect=expect).json["start_refusals"]
    return [refusal["message"] for refusal in found]


def test_arrays_in_arrays_and_an_object_keyed_by_id(project):
    families = family(
        "children.grid.children.cells = { from = '$', value = { column = 'n', type = 'integer' } }",
        "children.members = { map = 'user_id', columns = { role = 'text' } }",
    )
    value = {"grid": [[1, 2], [], [3]], "members": {"u.1": {"role": "owner"}, "": {"role": "x"}}}
    project.dump([record("t:1", value)]).spec(families).run("copy")
    cells = "SELECT grid_position, position, n FROM cells ORDER BY 1, 2"
    assert project.sql(cells) == [(0, 0, 1), (0, 1, 2), (2, 0, 3)]
    assert dict(project.sql("SELECT user_id, role FROM members")) == {"u.1": "owner", "": "x"}
    assert back(project, families) == {"t:1": value}


def test_a_level_beyond_the_limit_is_a_spec_error(project):
    path = ".".join(f"children.c{n}" for n in range(6))
    ran = project.dump([]).spec(family(f"{path}.rest = 'extra'")).json("plan", expect=2)
    assert "5 levels deep" in ran.json["error"]


def test_a_field_that_is_also_the_expiration(project):
    families = family("expiration = 'expiresAt'", "columns.expiresAt = 'timestamp'")
    when = {"expiresAt": "2036-07-18T13:20:00.000Z"}
    ttls = {"same": 2_100_000_000, "near": 2_100_000_002, "far": 2_100_009_000}
    records = [record(f"t:{name}", when, expiration=ttl) for name, ttl in ttls.items()]
    project.dump([*records, record("t:none", when)])
    ran = project.spec(families).json("copy", expect=1)
    assert ran.counts == {"added": 1, "changed": 1, "rejected": 2}
    assert 'drop = ["expiration"]' in ran.found("rejected")["t:far"]["cause"]
    families += 'drop = ["expiration"]\n'
    project.spec(families).run("copy")
    assert project.json("verify").counts == {"same": 1, "changed": 3}
    assert back(project, families)["t:none"] == when
    assert {entry[2] for entry in project.dumped().values()} == {2_100_000_000}


def test_a_view_is_a_source_and_no_target(project):
    project.sql(*READINGS, """INSERT INTO readings VALUES ('1', '{"place":"a"}'), ('2', '{}')""")
    families = '[families.by_place]\nkey = "place:{place}"\ncolumns = { c = "integer" }\n'
    ran = project.spec(families, to="kv").json("copy", expect=1)
    assert (ran.counts, values(project)) == ({"added": 1, "rejected": 1}, {"place:a": {"c": 1}})
    assert "is a view" in project.spec(families).json("plan", expect=2).json["error"]


def test_tags_whose_rows_do_not_exist_yet_are_created(project):
    project.sql(*LINK_TABLES)
    links = {"link:a": {"tags": ["old", "new"]}, "link:b": {"tags": ["new"]}, "link:c": {}}
    project.dump([record(key, value) for key, value in links.items()])
    rejected = project.spec(LINKS).json("copy", expect=1).found("rejected")
    assert (rejected.keys(), "`create`" in rejected["link:a"]["cause"]) == (
        {"link:a", "link:b"},
        True,
    )
    project.spec(LINKS + "create = true\n").run("copy")
    assert project.json("verify").counts == {"same": 2, "changed": 1}
    assert project.sql("SELECT * FROM tags") == [(7, "old"), (8, "new")]
    assert back(project, LINKS) == links | {"link:a": {"tags": ["new", "old"]}}


def test_an_entry_that_disagrees_with_the_row_that_it_refers_to_is_rejected(project):
    project.sql(*USERS)
    entries = {
        "session:agrees": {"user_id": 1, "user": {"email": "a@example.com"}},
        "session:dangles": {"user_id": 2},
        "session:differs": {"user_id": 1, "user": {"email": "b@example.com"}},
        "session:omits": {"user_id": 1},
        "session:unknown": {"user_id": 2, "user": {"email": "c@example.com"}},
    }
    project.dump([record(*entry) for entry in entries.items()]).spec(SESSIONS)
    assert list(project.json("copy", expect=1).found("rejected")) == list(entries)[2:]
    assert back(project, SESSIONS) == dict(list(entries.items())[:2])
    assert project.sql("SELECT * FROM users") == [(1, "a@example.com")]


def test_a_lookup_by_a_tables_own_id_never_writes_that_id(project):
    project.sql(
        "CREATE TABLE t (n INTEGER PRIMARY KEY, id TEXT UNIQUE, a TEXT)",
        "CREATE TABLE profile (n INTEGER UNIQUE, bio TEXT)",
        "INSERT INTO t VALUES (1, 'x', 'old')",
        "INSERT INTO profile VALUES (1, 'mine'), (2, 'other')",
    )
    lookup = "lookups.profile = { on = { n = 'n' }, columns = { bio = 'text' } }"
    project.spec(family("columns.a = 'text'", lookup))
    for bio, code in (("mine", 0), ("other", 1)):
        project.dump([record("t:x", {"a": bio, "profile": {"bio": bio}})])
        project.run("copy", "--overwrite", expect=code)
        assert project.sql("SELECT * FROM t") == [(1, "x", "mine")]


@pytest.mark.parametrize("to", ["d1", "kv"])
def test_a_child_that_parents_can_share_points_to_lookups(project, to):
    project.sql(*USERS, "CREATE TABLE t (id TEXT PRIMARY KEY, user_id INTEGER)")
    child = (
        "children.users = { parent_key.id = 'user_id', order = ['email'], columns.email = 'text' }"
    )
    project.dump([record("t:1", {})]).spec(family("columns.user_id = 'integer'", child), to)
    assert "`lookups`" in project.json("copy", expect=2).json["next"]
    assert project.sql("SELECT sql FROM sqlite_master WHERE sql GLOB '*UNIQUE*'") == []


OLDER = [
    record("t:today", {"status": "active", "seen": "2025-08-11T09:30:00.000Z", "on": True}),
    record("t:v1", {"status": 0, "seen": 1754904600, "on": "yes", "token": 12345}),
    record("t:v2", {"status": 1, "seen": 1754904600123, "on": 1}),
]


def test_plan_gives_every_cause_at_once_with_the_values_that_are_not_secret(project):
    columns = "columns = { status = 'text', seen = 'timestamp', on = 'boolean', token = 'text' }"
    project.dump(OLDER).spec(family(columns))
    causes = project.json("plan", expect=1).found("rejected")["t:v1"]["causes"]
    shown = {"$.status": "0", "$.seen": "1754904600", "$.on": '"yes"', "$.token": '"***"'}
    assert {cause["field"]: cause["value"] for cause in causes} == shown
    said = project.run("plan", "--html", "r.html", "--show-values", expect=1).out
    said += (project.folder / "r.html").read_text()
    assert said.count("t:v2: 1754904600123") == 2
    assert "12345" not in said


def test_a_secret_stays_masked_below_a_map(project):
    child = "children.m = { map = 'name', columns.pin = { type = 'text', secret = true } }"
    project.dump(
        [record("t:1", {"m": {"a": {"pin": 4711}}}), record("t:2", {"m": {"a": {"pin": "4712"}}})]
    )
    assert "471" not in project.spec(family(child)).json("plan", expect=1).out.split('"cost"')[0]
    project.run("copy", expect=1)
    project.sql("UPDATE m SET pin = '4713'")
    report = project.json("verify", expect=1).json
    assert "471" not in json.dumps([report["findings"], report["examples"]])


def test_records_of_older_versions_are_converted(project):
    families = family(
        "[families.t.columns]",
        "status = { type = 'text', convert = \"CASE value WHEN 0 THEN 'active' WHEN 1 THEN 'done'"
        ' ELSE value END" }',
        "seen = { type = 'timestamp', format = ['iso', 'seconds', 'milliseconds'] }",
        "on = { type = 'boolean', convert = \"value IN ('yes', 1)\" }",
        "token = { type = 'text', convert = 'CAST(value AS TEXT)' }",
    )
    assert project.dump(OLDER).spec(families).json("copy").counts == {"added": 1, "changed": 2}
    assert project.json("verify").counts == {"same": 1, "changed": 2}
    today = json.loads(OLDER[0]["value"])
    assert back(project, families) == {
        "t:today": today,
        "t:v1": today | {"token": "12345"},
        "t:v2": today | {"status": "done", "seen": "2025-08-11T09:30:00.123Z"},
    }


@pytest.mark.parametrize(
    ("options", "value", "cause"),
    [
        ("type = 'integer', convert = 'value * 100'", 5, "twice"),
        ("type = 'text', convert = \"value ->> 'a'\"", "not JSON", "`convert` expression fail"),
        ("type = 'timestamp', format = ['seconds', 'milliseconds']", 1754904600123, "truncate"),
        ("type = 'timestamp', format = ['seconds', 'iso']", "2025-02-30T00:00:00Z", "is no time"),
        (
            "type = 'timestamp', format = ['milliseconds', 'iso']",
            "2025-08-11T09:30:00.1234Z",
            "truncate",
        ),
        ("type = 'timestamp', store = 'seconds'", "2025-08-11T09:30:00.123Z", "truncate"),
    ],
)
def test_a_conversion_that_would_lose_something_is_a_reject(project, options, value, cause):
    project.dump([record("t:1", {"a": value}), record("t:2", {})])
    ran = project.spec(family(f"columns.a = {{ {options} }}")).json("plan", expect=1)
    assert cause in ran.found("rejected")["t:1"]["cause"]
    assert ran.counts == {"added": 1, "rejected": 1}


@pytest.mark.parametrize(
    ("given", "seconds"),
    [
        ("2025-08-11T09:30:00.999Z", 1754904600),
        ("2025-08-11 11:30:00.9999999+02:00", 1754904600),
        ("2025-08-11", 1754870400),
        ("1969-12-31T23:59:59.500Z", -1),
    ],
)
def test_iso_times_are_truncated_into_a_column_of_seconds(project, given, seconds):
    column = "columns.at = { type = 'timestamp', store = 'seconds', truncate = true }"
    project.dump([record("t:1", {"at": given})]).spec(family(column)).run("copy")
    assert project.sql("SELECT at FROM t") == [(seconds,)]
    assert project.json("verify").counts == {"changed": 1}


def test_seconds_that_are_declared_as_milliseconds_get_a_warning(project):
    def warnings(options, to):
        project.spec(family(f"columns.at = {{ type = 'timestamp', {options} }}"), to)
        return [note for note in project.json("plan").json["notes"] if "looks like" in note]

    project.dump([record("t:1", {"at": 1754904600}), record("t:2", {"at": 0})])
    assert "looks like seconds in 1 entry" in warnings("format = 'milliseconds'", "d1")[0]
    assert warnings("format = 'seconds'", "d1") == []
    project.run("copy")
    project.dump([])
    assert "t.at is declared in milliseconds" in warnings("store = 'milliseconds'", "kv")[0]


@pytest.mark.parametrize("tables", [CLIENTS, REPLIES, REVALIDATIONS, READINGS])
def test_plan_finds_nothing_to_refuse_in_an_ordinary_table(project, tables):
    project.sql(*tables, *(["INSERT INTO readings VALUES ('1', '{}')"] * (tables is READINGS)))
    project.run("init", "--d1", "d1.sqlite", "--kv", "kv.json", "--to", "kv")
    assert refusals(project) == []
    project.run("copy")
    project.run("verify")


def test_plan_reports_whatever_start_would_refuse(project):
    project.sql(
        "CREATE TABLE t (id INTEGER PRIMARY KEY, n INTEGER)",
        "CREATE TRIGGER spawn AFTER UPDATE ON t BEGIN INSERT INTO t (n) VALUES (0); END",
        "INSERT INTO t VALUES (1, 1)",
    )
    project.spec(family("columns.n = 'integer'"), to="kv")
    first, second = refusals(project)
    assert ('"spawn"' in first, "holds numbers" in second) == (True, True)
    assert project.json("plan").json["summary"].endswith("`kvd1 start` would refuse.")
    assert project.json("start", "--yes", expect=3).json["error"] == first


def test_a_table_that_replaces_is_no_target(project):
    project.sql(*REVALIDATIONS)
    project.dump([]).spec('[families.revalidations]\nkey = "r:{tag}"\ncolumns.stale = "integer"\n')
    assert "ON CONFLICT REPLACE" in project.json("plan", expect=2).json["error"]


def test_a_generated_column_is_checked_and_never_written(project):
    project.sql(*READINGS)
    raw = '{"place":"attic"}'
    entries = [{"raw": raw, "place": "attic", "any": "1"}, {"raw": raw, "place": "cellar"}]
    project.dump([record(f"t:{n}", value) for n, value in enumerate(entries)])
    families = family(
        "table = 'readings'", "columns = { raw = 'text', place = 'text', any = 'any' }"
    )
    rejected = project.spec(families).json("copy", expect=1).found("rejected")
    assert {key: found["field"] for key, found in rejected.items()} == {"t:1": "readings.place"}
    assert back(project, families) == {"t:0": entries[0]}


def test_json_in_a_blob_reaches_kv_as_json_and_returns_as_a_blob(project):
    project.sql(*PREFS)
    project.run("init", "--d1", "d1.sqlite", "--kv", "kv.json", "--to", "kv")
    project.run("copy")
    assert [value["data"] for value in values(project).values()] == [{"x": 1}, {"x": 2}]
    spec = project.folder / "kvd1.toml"
    spec.write_text(spec.read_text().replace('to = "kv"', 'to = "d1"'))
    project.dump([record("pref:3", {"id": 3, "data": [3]})]).run("copy", expect=1)
    assert project.sql("SELECT data FROM prefs WHERE id = 3") == [(b"[3]",)]


def test_plan_counts_the_documents_whose_text_changes_and_says_how_to_keep_it(project):
    def signatures():
        return [hmac.digest(b"k", entry[0], hashlib.sha256) for entry in project.dumped().values()]

    bodies = [json.dumps({"n": n}, indent=2) for n in range(16)] + ['{"n":16}']
    project.dump([record(f"t:{n:02}", body) for n, body in enumerate(bodies)])
    signed = signatures()
    report = project.spec(family("columns.n = 'integer'")).json("plan").json
    assert report["text_changes"] == {"t": 16}
    advice = 'value = { column = "body", type = "json" }'
    assert advice in report["notes"][0]
    families = family(advice, "columns.n = { type = 'integer', sql = \"value ->> 'n'\" }")
    assert project.spec(families).json("plan").json["text_changes"] == {}
    project.run("copy")
    back(project, families)
    assert signatures() == signed


@pytest.mark.parametrize("rest", ["", "rest = 'extra'"])
def test_a_document_whose_fields_are_all_mapped_comes_back_in_the_specs_order(project, rest):
    columns = "z = 'integer', m = { from = '$.o.m', type = 'text' }, a = 'json'"
    families = family(rest, f"columns = {{ {columns} }}", "children.c.columns.b = 'text'")
    texts = ['{"z":1,"o":{"m":"x"},"a":[2],"c":[{"b":"y"}]}', '{"z":1,"a":null}']
    texts += ['{"z":1,"o":{"m":null},"a":2,"c":[]}'] * bool(rest)
    project.dump([record(f"t:{n}", text) for n, text in enumerate(texts)]).spec(families).run(
        "copy"
    )
    back(project, families)
    assert [value.decode() for value, *_ in project.dumped().values()] == texts


def test_the_rehearsal_keeps_to_d1s_limit_on_a_row(project):
    project.dump([record("t:1", {"text": "x" * 1_200_000}), record("t:2", {})])
    families = family("rest = 'extra'", "columns.n = { type = 'integer', default = 0 }")
    assert project.spec(families).json("plan").counts == {"changed": 2}
    project.spec(families + "columns.again = { type = 'text', sql = 'value' }\n")
    assert "2,000,000 bytes" in project.json("plan", expect=1).found("rejected")["t:1"]["cause"]


def test_an_entry_that_its_defaults_would_make_too_large_to_read_is_rejected(project):
    child = f"children.c.columns.a = {{ type = 'text', default = '{'x' * 1000}' }}"
    project.dump([record("t:1", {"c": [{}] * 2100}), record("t:2", {"c": [{}]})])
    assert project.spec(family(child)).json("plan", expect=1).counts == {
        "changed": 1,
        "rejected": 1,
    }


def test_with_alter_false_the_ddl_is_printed_and_never_run(project):
    project.sql("CREATE TABLE t (id TEXT PRIMARY KEY)")
    project.stores += "alter = false\n"
    project.dump([record("t:1", {"n": 1})]).spec(
        family("columns.n = 'integer'", "indexes = [['n']]")
    )
    add = 'ALTER TABLE "t" ADD COLUMN "n" INTEGER'
    assert add in refusals(project, expect=1)[0]
    for command in (["copy"], ["start", "--yes"], ["schema", "--apply"]):
        assert "alter = false" in project.json(*command, expect=3).json["error"]
        assert project.sql("SELECT name FROM sqlite_master WHERE sql NOT NULL") == [("t",)]
    project.sql(add)
    assert project.json("copy").json["ddl"] == []
    assert project.sql("SELECT name FROM sqlite_master WHERE sql NOT NULL AND tbl_name = 't'") == [
        ("t",)
    ]


def test_pruning_takes_no_other_entry_along(project):
    project.sql(*REPLIES)
    families = '[families.replies]\nkey = "r:{id:integer}"\n'
    families += 'columns = { body = "text", parent_id = "integer" }\n'
    project.dump([record("r:2", {"body": "b", "parent_id": 1})]).spec(families)
    ran = project.json("copy", "--prune", expect=1)
    assert (ran.counts, list(ran.found("rejected"))) == (
        {"same": 1, "pruned": 2, "rejected": 1},
        ["r:1"],
    )
    assert project.sql("SELECT id FROM replies") == [(1,), (2,)]


def test_pruning_leaves_a_row_that_an_entry_looks_up(project):
    project.sql(*USERS, "INSERT INTO users VALUES (2, 'b@example.com')")
    users = '[families.users]\nkey = "user:{id:integer}"\ncolumns = { email = "text" }\n'
    session = record("session:a", {"user_id": 1, "user": {"email": "a@example.com"}})
    project.dump([session, record("user:2", {"email": "b@example.com"})]).spec(SESSIONS + users)
    assert list(project.json("copy", "--prune", expect=1).found("rejected")) == ["user:1"]
    assert project.sql("SELECT id FROM users") == [(1,), (2,)]


def test_overwriting_an_element_takes_no_other_tables_row_along(project):
    project.sql(
        "CREATE TABLE items (n INTEGER PRIMARY KEY, id TEXT, position INTEGER, sku TEXT)",
        "CREATE TABLE refunds (item INTEGER REFERENCES items ON DELETE CASCADE)",
    )
    project.spec(family("children.items.value = { column = 'sku', type = 'text' }"))
    project.dump([record("t:1", {"items": ["a", "z"]})]).run("copy")
    project.sql("INSERT INTO refunds VALUES (1)")
    project.dump([record("t:1", {"items": ["b", "z"]})]).run("copy", "--overwrite")
    project.dump([record("t:1", {"items": ["z"]})])
    for command in ("plan", "copy"):
        rejected = project.json(command, "--overwrite", expect=1).found("rejected")
        assert rejected["t:1"]["field"] == "refunds"
    assert project.sql("SELECT sku FROM refunds JOIN items ON n = item") == [("b",)]


@pytest.mark.parametrize(
    ("options", "value"),
    [
        ("type = 'text', secret = true", ["hush"]),
        ("type = 'text', secret = true", "hush"),
        ("type = 'integer'", {"password": "hush"}),
        ("type = 'text'", {"password": "hush"}),
    ],
)
def test_no_shape_of_a_map_shows_its_secret(project, options, value):
    child = f"children.env = {{ map = 'k', value = {{ column = 'v', {options} }} }}"
    project.dump([record("t:1", {"env": value})]).spec(family(child))
    ran = project.json("plan", expect=None)
    assert ran.code in (0, 1) and "hush" not in ran.out
    assert all(len(found["causes"]) == 1 for found in ran.json["findings"])


def test_the_keys_of_a_secret_map_are_not_shown(project):
    families = family("secrets = ['$.m']", "children.m = { map = 'k', columns.a = 'integer' }")
    project.dump([record("t:1", {"m": {"hush": {"a": 1}}})]).spec(families).run("copy")
    project.sql("UPDATE m SET a = 2")
    assert "hush" not in project.json("verify", expect=1).out


def test_a_blob_that_is_not_utf_8_is_one_reject(project):
    project.sql(*PREFS, "INSERT INTO prefs VALUES (3, 'c', x'22e922')")
    project.spec('[families.prefs]\nkey = "p:{id:integer}"\ncolumns.data = "json"\n', to="kv")
    assert project.json("copy", expect=1).counts == {"added": 2, "rejected": 1}


def test_plan_warns_of_a_conversion_that_gives_null(project):
    column = "columns.a = { type = 'text', convert = \"CASE value WHEN 0 THEN 'new' END\" }"
    project.dump([record("t:1", {"a": "old"}), record("t:3", {})])
    notes = project.spec(family("rest = 'extra'", column)).json("plan").json["notes"]
    assert any("t.a turns a value into null in 1 entry" in note for note in notes)
