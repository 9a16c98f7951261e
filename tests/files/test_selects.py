"""Selects account for every key, know their own rows, and refuse what could not work."""

import json

import pytest

from kvd1 import limits
from tests.support.project import record
from tests.support.scripts import BY_SELECTS, rows_in, select, staged

TABLES = (
    "CREATE TABLE customers (id INTEGER PRIMARY KEY, email TEXT UNIQUE)",
    "CREATE TABLE orders (id INTEGER PRIMARY KEY, number TEXT UNIQUE, state TEXT, note TEXT,"
    " customer_id INTEGER REFERENCES customers)",
    "INSERT INTO customers VALUES (7, 'ann@example.com')",
    "INSERT INTO orders VALUES (40, 'by hand', 'paid', NULL, 7)",
)
ORDERS = (
    staged("orders", "order:{id}", "value ->> 'test'")
    + staged("refunds", "refund:{id}")
    + select(
        "orders",
        """SELECT o.key AS _order, r.key AS _refund, o.id AS number, c.id AS customer_id,
            iif(r.key IS NULL, 'paid', 'refunded') AS state
        FROM kv.orders o LEFT JOIN kv.refunds r USING (id)
        JOIN customers c ON c.email = o.value ->> 'email'""",
    )
)
ANN = {"email": "ann@example.com"}
ENTRIES = {"order:1": ANN, "order:2": ANN, "order:3": {"test": True}, "refund:2": {}}
CYCLE = BY_SELECTS["a cycle of foreign keys"]


def holding(project, entries):
    return project.dump([record(key, value) for key, value in entries.items() if value is not None])


def with_select(project, table, query, entries, match=None, family=""):
    project.sql(*([table] if isinstance(table, str) else table))
    return holding(project, entries).spec(
        staged("a", "a:{id}") + family + select("t", query, match)
    )


@pytest.fixture
def shop(project):
    project.sql(*TABLES)
    return holding(project, ENTRIES).spec(ORDERS)


def orders(project):
    return project.sql("SELECT id, number, state FROM orders")


def test_a_plan_shows_each_row_with_its_keys_and_writes_nothing(shop):
    ran = shop.run("plan")
    assert '+ orders(number = "2") from order:2, refund:2' in ran.out
    assert 'customer_id = 7, state = "refunded"' in ran.out
    assert "would write 2 rows and account for every key" in ran.out
    assert len(orders(shop)) == 1
    report = shop.json("copy")
    assert report.counts == {"added": 2, "used": 3, "skipped": 1}
    assert (report.json["tables"]["orders"]["added"], list(report.json["families"])) == (
        2,
        ["orders", "refunds"],
    )
    assert orders(shop)[1:] == [(41, "1", "paid"), (42, "2", "refunded")]


def test_a_key_that_an_inner_join_drops_is_named(shop):
    holding(shop, ENTRIES | {"order:4": {"email": "nobody@example.com"}})
    for command in ("plan", "copy", "verify", "rejects"):
        assert list(shop.json(command, expect=1).found("unused")) == ["order:4"]
    shop.sql("INSERT INTO customers VALUES (8, 'nobody@example.com')")
    assert shop.json("rejects", "--retry").counts["added"] == 1


@pytest.mark.parametrize(
    ("statement", "entries", "outcome", "number"),
    [
        ("UPDATE orders SET state = 'lost' WHERE number = '1'", {}, "differs", "1"),
        ("DELETE FROM orders WHERE number = '1'", {}, "missing", "1"),
        ("SELECT 1", {"refund:1": {}}, "differs", "1"),
        ("SELECT 1", {"refund:2": None}, "differs", "2"),
        ("SELECT 1", {"order:1": None}, "extra", "1"),
        ("SELECT 1", {"order:1": {"test": True}}, "extra", "1"),
    ],
)
def test_verify_finds_what_has_changed_on_either_side(shop, statement, entries, outcome, number):
    shop.run("copy")
    shop.sql("UPDATE orders SET note = 'mine'", statement)
    before, found = orders(shop), holding(shop, ENTRIES | entries).json("verify", expect=1)
    assert list(found.found(outcome)) == [f'orders(number = "{number}")']
    if outcome != "missing":
        shop.run("copy", expect=1)
        assert orders(shop) == before
    flags = "--overwrite", "--prune"
    assert shop.json("plan", *flags).counts == shop.json("copy", *flags).counts
    shop.run("verify")
    kept = [row[:2] for row in before if (outcome, row[1]) != ("extra", number)]
    assert shop.sql("SELECT id, number FROM orders WHERE note = 'mine' ORDER BY id") == kept


def test_a_row_of_the_users_needs_overwrite_and_is_given_back(shop):
    shop.sql("INSERT INTO orders VALUES (9, '1', 'draft', NULL, 7)")
    assert list(shop.json("copy", expect=1).found("differs")) == ['orders(number = "1")']
    assert shop.json("copy", "--overwrite").counts["updated"] == 1
    holding(shop, ENTRIES | {"order:1": None}).run("copy", "--overwrite", "--prune")
    assert orders(shop)[0] == (9, "1", "draft")
    shop.run("verify")


def test_a_select_that_adds_to_a_column_does_so_once(project):
    tables = ["CREATE TABLE t (id TEXT PRIMARY KEY, n INTEGER)", "INSERT INTO t VALUES ('x', 10)"]
    query = "SELECT key AS _key, id, n + value AS n FROM kv.a JOIN t USING (id)"
    with_select(project, tables, query, {"a:x": "5"})
    for _ in range(2):
        project.run("copy", "--overwrite")
    assert project.sql("SELECT n FROM t") == [(15,)]


def test_a_deleted_flag_takes_its_column_back_from_an_ordinary_familys_row(project):
    script = BY_SELECTS["two keys, one row"]
    project.sql(*script.tables)
    project.dump(script.records).spec(script.families).run("copy")
    holding(project, script.entries | {"ban:h2": None, "ban:h1": "BANNED"})
    assert project.json("verify", expect=1).counts == {
        "same": 2,
        "used": 1,
        "missing": 1,
        "differs": 1,
    }
    project.run("copy", "--overwrite")
    assert project.sql("SELECT decision FROM results") == [("BANNED",), ("SAFE",)]
    project.spec(script.families.replace("value AS decision", "0 AS score"))
    assert "mapped by families.results" in project.run("plan", "--overwrite", expect=1).out


def test_an_implied_parent_becomes_the_familys_when_its_key_appears(project):
    script = BY_SELECTS["an implied parent"]
    project.sql(*script.tables)
    project.dump(script.records).spec(script.families).run("copy")
    holding(project, script.entries | {"client:initech:config": {}, "snap:2": None})
    project.run("copy", "--overwrite", "--prune")
    assert project.sql("SELECT id FROM clients") == [("acme",), ("initech",)]
    project.run("verify")


def test_a_prune_never_cascades_and_takes_a_cycle_whole(project):
    project.sql(*CYCLE.tables, "CREATE TABLE posts (author REFERENCES users ON DELETE CASCADE)")
    project.dump(CYCLE.records).spec(CYCLE.families).run("copy")
    project.sql("INSERT INTO posts VALUES (1)")
    gone = dict.fromkeys(["user:cy", "logins:cy", "user:ann", "team:red"])
    ran = holding(project, CYCLE.entries | gone).json("copy", "--prune", expect=1)
    assert (list(ran.found("rejected")), ran.counts["pruned"]) == (['users(name = "cy")'], 2)
    assert project.sql("SELECT name FROM users JOIN posts ON author = id") == [("cy",)]
    holding(project, CYCLE.entries | gone | {"user:di": {}}).run("copy", expect=1)
    assert project.sql("SELECT id FROM users WHERE name = 'di'") == [(4,)]  # AUTOINCREMENT


def test_a_unique_value_passes_from_a_pruned_row_to_a_new_one(project):
    script = BY_SELECTS["skipping, and the last wins"]
    project.sql(*script.tables)
    project.dump(script.records).spec(script.families).run("copy")
    holding(project, script.entries | {"person:c": {"email": "x@example.com"}})
    assert project.json("plan", "--prune").counts == project.json("copy", "--prune").counts
    assert rows_in(project.sql, script)["people"] == [("c", "x@example.com")]


def test_a_prune_does_not_empty_a_table_unless_that_is_expected(shop):
    shop.run("copy")
    shop.spec(ORDERS.replace("c.email =", "c.id ="))
    assert "--allow-empty" in shop.run("copy", "--prune", expect=3).err
    assert len(orders(shop)) == 3


def test_rows_that_the_table_refuses_or_alters_are_rejects_that_name_their_keys(project):
    table = (
        "CREATE TABLE t (m TEXT PRIMARY KEY, n INTEGER NOT NULL CHECK (n < 10), up REFERENCES t)"
    )
    values = {
        "a:1": {"m": "child", "n": 1, "up": "parent"},
        "a:2": {"m": "parent", "n": "2"},
        "a:3": {"m": "twice", "n": 1},
        "a:4": {"m": "twice", "n": 2},
        "a:5": {"m": "parent", "n": "2"},
        "a:6": {"m": "zeros", "n": "007"},
        "a:7": {"m": "large", "n": 10},
        "a:8": {"m": "null"},
        "a:9": {"m": "orphan", "n": 1, "up": "nobody"},
        "a:x": '{"m": "\\ud800", "n": 1}',
    }
    query = (
        "SELECT key AS _k, value ->> 'm' AS m, value ->> 'n' AS n, value ->> 'up' AS up FROM kv.a"
    )
    with_select(project, table, query, values)
    for command in ("plan", "copy", "verify"):
        rejects = project.json(command, expect=1).found("rejected").values()
        assert sorted(key for one in rejects for key in one["keys"]) == [
            f"a:{n}" for n in "346789x"
        ]
    assert project.sql("SELECT m, n FROM t ORDER BY 1") == [("child", 1), ("parent", 2)]


def test_every_kind_of_value_arrives_exactly(project):
    values = {"a:1": b"\xff\x00", "a:2": "é\x00x", "a:3": "9007199254740993", "a:4": ""}
    query = (
        "SELECT key AS _key, id, value AS v, iif(id = '3', 0 + value, 0.1 + 0.2) AS n,"
        " metadata AS m, expiration AS x FROM kv.a"
    )
    with_select(project, "CREATE TABLE t (id, v, n, m, x)", query, {}, ["id"])
    lives = {"metadata": {"a": 1}, "expiration": 2_100_000_000}
    dead = record("a:5", "x", expiration=1_000_000_000)
    project.dump([*(record(key, value, **lives) for key, value in values.items()), dead])
    assert project.json("copy").counts == {"added": 4, "used": 4, "expired": 1}
    assert project.sql("SELECT v, n, m, x FROM t") == [
        (value, 9007199254740993 if key == "a:3" else 0.1 + 0.2, '{"a":1}', 2_100_000_000)
        for key, value in values.items()
    ]
    project.run("verify")


def test_random_ids_and_triggers_are_the_same_in_d1_as_in_the_rehearsal(project):
    tables = [
        "CREATE TABLE t (uid TEXT PRIMARY KEY DEFAULT (hex(randomblob(8))), id TEXT UNIQUE)",
        "CREATE TABLE tags (uid TEXT PRIMARY KEY REFERENCES t)",
        "CREATE TABLE log (id TEXT PRIMARY KEY)",
        "CREATE TRIGGER logged AFTER INSERT ON t BEGIN INSERT INTO log VALUES (NEW.id); END",
    ]
    query = "SELECT json_group_array(key) AS _keys, id % 2 AS id FROM kv.a GROUP BY 2"
    with_select(project, tables, query, {"a:1": "", "a:2": "", "a:3": ""})
    spec = project.folder / "kvd1.toml"
    spec.write_text(spec.read_text() + select("tags", "SELECT uid FROM t"))
    assert project.json("copy").counts == {"added": 4, "used": 3}
    assert project.json("verify").counts == {"same": 4, "used": 3}
    assert project.sql("SELECT id FROM t JOIN tags USING (uid) JOIN log USING (id) ORDER BY 1") == [
        ("0",),
        ("1",),
    ]


@pytest.mark.parametrize(
    ("query", "said"),
    [
        ("SELEC 1", "must be one SELECT"),
        ("SELECT id FROM kv.a; DELETE FROM t", "must be one SELECT"),
        ("WITH x AS (SELECT 1) DELETE FROM t RETURNING id", "it writes"),
        ("SELECT id FROM kv.b", "no such table: kv.b"),
        ('SELECT "di" AS id FROM kv.a ', "no such column"),
        ("SELECT id, value AS nn FROM kv.a", 'no column "nn"'),
        ("SELECT id, id AS ID FROM kv.a", "twice"),
        ("SELECT value AS n FROM kv.a", "match = "),
        ("SELECT id, random() AS n FROM kv.a", "random()"),
        ("SELECT id, unixepoch() AS n FROM kv.a", "clock"),
        ("SELECT id, date(0, 'localtime') AS n FROM kv.a", "time zone"),
        ("SELECT id, current_timestamp AS n FROM kv.a", "not repeatable"),
        ("SELECT id, (SELECT max(n) FROM fresh) AS n FROM kv.a", "clock"),
        ("SELECT id, last_insert_rowid() AS n FROM kv.a", "not repeatable"),
        ("SELECT id, rowid AS n FROM t", "t.rowid"),
        ("SELECT id, ?1 AS n FROM kv.a", "does not compile"),
    ],
)
def test_a_bad_select_is_refused_with_its_place_before_any_write(project, query, said):
    tables = [
        "CREATE TABLE t (id TEXT PRIMARY KEY, n)",
        "CREATE VIEW fresh AS SELECT date('now') AS n",
    ]
    ordinary = '[families.b]\nkey = "b:{id}"\nrest = "extra"\n'
    with_select(project, tables, query, {"a:1": "1", "b:1": {}}, family=ordinary)
    error = project.run("copy", expect=2).err
    assert 'select 1 (table "t")' in error
    assert said in error
    assert project.sql("SELECT count(*) FROM sqlite_master WHERE type = 'table'") == [(1,)]


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ('table = "orders"', 'table = "order"', 'Did you mean "orders"'),
        ('table = "orders"', 'tabel = "orders"', "select 1's tabel is not a key"),
        ('table = "orders"', 'table = "orders"\nmatch = ["note"]', 'does not give "note"'),
        ("value ->> 'test'", "id IN (SELECT id FROM customers)", "can read only kv.*"),
        ("order:{id}", "order:{value}", "already has a column value"),
        ("staged = true\nskip", 'rest = "extra"\nskip', "belongs to a family with staged"),
    ],
)
def test_a_mistake_around_a_select_is_named(shop, old, new, said):
    assert said in shop.spec(ORDERS.replace(old, new)).run("plan", expect=2).err


def test_a_value_that_breaks_a_select_is_named(shop):
    error = holding(shop, ENTRIES | {"order:5": "not JSON"}).run("plan", expect=2).err
    assert "families.orders.skip: it failed: malformed JSON, perhaps in order:5" in error


@pytest.mark.parametrize(
    ("limit", "value", "result"),
    [("SELECT_SECONDS", 0.2, "max(n)"), ("SELECT_BYTES", 2_000_000, "n")],
)
def test_a_select_that_runs_away_is_stopped(project, monkeypatch, limit, value, result):
    monkeypatch.setattr(limits, limit, value)
    query = f"WITH c (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM c) SELECT {result} AS id FROM c"
    with_select(project, "CREATE TABLE t (id PRIMARY KEY)", query, {"a:1": ""})
    assert "it was stopped. It may take" in project.run("copy", expect=2).err
    assert project.sql("SELECT * FROM t") == []


def test_commands_that_need_a_way_back_refuse_and_say_why(shop):
    for command in ("start", "worker", "remap"):
        assert "no way back" in shop.run(command, expect=2).err
    for to in ("kv", "cache"):
        assert "no way back" in shop.spec(ORDERS, to).run("copy", expect=2).err
    assert "--sample" in shop.spec(ORDERS).run("plan", "--sample", "2", expect=2).err


def test_the_other_commands_work_after_a_copy_and_eject_leaves_only_the_rows(shop):
    for command in ("status", "copy", "verify", "status", "document", "doctor", "log", "eject"):
        shop.run(command)
    assert shop.sql("SELECT name FROM sqlite_master WHERE name GLOB '_kvd1*'") == []
    assert len(orders(shop)) == 3


def test_a_secret_follows_its_value_into_rows_and_pages(project):
    query = (
        "SELECT key AS _key, id, upper(value ->> 'pin') AS code, value AS whole,"
        " value ->> 'hint' AS hint, value ->> 'city' AS city, value ->> 'password' AS p FROM kv.a"
    )
    table = "CREATE TABLE t (id PRIMARY KEY, code, whole, hint, city, p)"

    def value(pin):
        return {"pin": pin, "hint": f"it is {pin}", "city": "Oslo", "password": f"pw{pin[::-1]}"}

    with_select(project, table, query, {"a:1": value("zebra")}, family='secrets = ["$.pin"]\n')
    said = project.run("plan").out + project.run("copy").out
    holding(project, {"a:1": value("okapi")})
    said += project.run("plan", "--overwrite", "--html", "p.html", "--show-values").out
    said += json.dumps(project.json("verify", expect=1).json)
    said += (project.folder / "p.html").read_text()
    assert "Oslo" in said
    assert [word for word in ("zebra", "okapi", "arbez", "ipako") if word in said.lower()] == []


PROFILES = "CREATE TABLE t (id TEXT PRIMARY KEY, bio TEXT, n INTEGER DEFAULT 0)"
OWNER = '[families.p]\nkey = "p:{id}"\ntable = "t"\ncolumns = { bio = "text" }\n'


@pytest.mark.parametrize(("gone", "row"), [("a:1", ("1", "hi", 0)), ("p:1", ("1", None, 3))])
def test_a_row_that_passed_to_an_ordinary_family_ends_as_in_a_fresh_copy(project, gone, row):
    entries = {"a:1": "3", "a:2": "4", "p:2": {"bio": "x"}}
    query = "SELECT key AS _key, id, value AS n FROM kv.a"
    with_select(project, PROFILES, query, entries, family=OWNER).run("copy")
    entries["p:1"] = {"bio": "hi"}
    for held in (entries, entries | {gone: None}):
        holding(project, held).run("copy", "--overwrite", "--prune")
        project.run("verify")
    assert project.sql("SELECT * FROM t WHERE id = '1'") == [row]


def test_a_column_that_begins_with_an_underscore_is_written_and_a_whole_price_is_a_real(project):
    query = "SELECT key AS _key, id, value AS _rev, value AS price FROM kv.a"
    table = "CREATE TABLE t (id TEXT PRIMARY KEY, _rev TEXT, price REAL)"
    with_select(project, table, query, {"a:1": "10"}).run("copy")
    assert project.sql("SELECT * FROM t") == [("1", "10", 10.0)]


def test_rows_stay_the_selects_when_a_column_of_their_match_is_renamed(project):
    query = "SELECT key AS _key, id AS uid FROM kv.a"
    with_select(project, "CREATE TABLE t (uid PRIMARY KEY)", query, {"a:1": "", "a:2": ""})
    project.run("copy")
    renamed = "ALTER TABLE t RENAME uid TO ext"
    with_select(project, renamed, query.replace("uid", "ext"), {"a:1": ""})
    assert list(project.json("verify", expect=1).found("extra")) == ['t(ext = "2")']
    project.run("copy", "--prune")
    assert project.sql("SELECT * FROM t") == [("1",)]


PAIRS = "CREATE TABLE t (id INTEGER PRIMARY KEY, a, b, UNIQUE (a, b))"
PAIR = "SELECT key AS _key, id AS a, value AS b FROM kv.a"


def test_a_renamed_column_keeps_its_place_in_the_match(project):
    with_select(project, PAIRS, PAIR, {"a:x": "y", "a:z": "z"}, ["a", "b"]).run("copy")
    edits = ["INSERT INTO t VALUES (9, 'y', 'x')", "ALTER TABLE t RENAME a TO c"]
    with_select(project, edits, PAIR.replace("AS a", "AS c"), {"a:z": "z"}, ["b", "c"])
    project.run("copy", "--prune")
    assert project.sql("SELECT * FROM t ORDER BY id") == [(2, "z", "z"), (9, "y", "x")]


def test_your_row_is_not_pruned_for_having_a_match_that_a_select_once_wrote(project):
    with_select(project, PAIRS, PAIR, {"a:x": "y", "a:z": "z"}, ["a", "b"]).run("copy")
    project.sql("DELETE FROM t WHERE a = 'x'", "INSERT INTO t VALUES (9, 'x', 'y')")
    holding(project, {"a:z": "z"}).run("copy", "--prune")
    assert project.sql("SELECT * FROM t ORDER BY id") == [(2, "z", "z"), (9, "x", "y")]
    project.run("verify")


def test_nor_when_a_table_with_no_primary_key_gives_a_columns_name_to_another(project):
    tables = ["CREATE TABLE t (slug)", "INSERT INTO t VALUES ('mine')"]
    query = "SELECT key AS _key, id AS slug FROM kv.a"
    with_select(project, tables, query, {"a:1": ""}, ["slug"]).run("copy")
    edits = ["ALTER TABLE t RENAME slug TO old", "ALTER TABLE t ADD slug"]
    edits += ["UPDATE t SET slug = '1' WHERE old = 'mine'"]
    with_select(project, edits, query.replace("slug", "old"), {"a:1": ""}, ["old"])
    project.run("copy", "--prune")
    assert project.sql("SELECT old FROM t ORDER BY rowid") == [("mine",), ("1",)]


@pytest.mark.parametrize("is_staged", [True, False])
def test_a_prune_that_a_trigger_passes_over_is_rejected(project, is_staged):
    soft = "CREATE TRIGGER s BEFORE DELETE ON t WHEN old.id = '2' BEGIN SELECT raise(IGNORE); END"
    entries = {"a:1": {}, "a:2": {}, "a:3": {}}
    with_select(project, [PROFILES, soft], "SELECT key AS _key, id FROM kv.a", entries)
    if not is_staged:
        project.spec(OWNER.replace("p:", "a:"))
    project.run("copy")
    counts = holding(project, {"a:1": {}}).json("copy", "--prune", expect=1).counts
    assert (counts["pruned"], counts["rejected"]) == (1, 1)
    assert project.sql("SELECT id FROM t") == [("1",), ("2",)]
    assert project.json("verify", expect=1).counts["extra"] == 1
    assert is_staged or "can pass over a delete" in project.run("start", expect=3).err


@pytest.mark.parametrize(
    ("trigger", "value", "flag"),
    [
        ("DELETE ON t BEGIN DELETE FROM t", None, "--prune"),
        ("UPDATE ON t BEGIN UPDATE t SET bio = 'lost' WHERE id = '2'", "new", "--overwrite"),
    ],
)
def test_a_change_whose_trigger_would_harm_another_row_is_refused(project, trigger, value, flag):
    tables = [PROFILES, f"CREATE TRIGGER harm AFTER {trigger}; END"]
    query = "SELECT key AS _key, id, value AS bio FROM kv.a"
    with_select(project, tables, query, {"a:1": "one", "a:2": "two"}).run("copy")
    holding(project, {"a:1": value, "a:2": "two"}).run("verify", expect=1)
    assert "a trigger then" in project.run("copy", flag, expect=2).err
    assert project.sql("SELECT id, bio FROM t") == [("1", "one"), ("2", "two")]


@pytest.mark.parametrize("name", ["password", "smtp.password", "x-api-key", "Admin password"])
def test_the_old_value_beside_a_secrets_name_is_masked(project, name):
    query = "SELECT a.key AS _key, e.key AS id, e.value AS bio FROM kv.a, json_each(a.value) e"
    with_select(project, PROFILES, query, {"a:1": {name: "zebra"}}).run("copy")
    assert "zebra" not in holding(project, {"a:1": {name: "ab"}}).run("verify", expect=1).out


def test_a_null_match_is_rejected_and_a_column_that_is_always_null_is_named(project):
    query = "SELECT key AS _key, value ->> 'id' AS id, value ->> 'nmae' AS bio FROM kv.a"
    with_select(project, PROFILES, query, {"a:1": {}, "a:2": {}, "a:3": {"id": "3", "name": "x"}})
    assert "only NULL for t.bio" in project.run("plan", expect=1).out
    [rejected] = project.json("copy", expect=1).found("rejected").values()
    assert rejected["keys"] == ["a:1", "a:2"]


def test_a_column_that_another_rows_trigger_changes_is_refused(project):
    tables = [
        PROFILES,
        "CREATE TABLE notes (id TEXT PRIMARY KEY)",
        "CREATE TRIGGER counted AFTER INSERT ON notes BEGIN UPDATE t SET n = n + 1; END",
    ]
    with_select(project, tables, "SELECT key AS _key, id, 1 AS n FROM kv.a", {"a:1": ""})
    spec = project.folder / "kvd1.toml"
    spec.write_text(spec.read_text() + select("notes", "SELECT id FROM kv.a"))
    assert 'it gives "n", which a trigger then changes' in project.run("copy", expect=2).err
    assert project.sql("SELECT * FROM t") == []


@pytest.mark.parametrize(
    "query",
    [
        "SELECT a.key AS _key, a.id || e.key AS id, e.value AS bio FROM kv.a, json_each(a.value) e",
        "SELECT a.id || e.key AS id, e.value AS bio FROM kv.a, json_each(a.value) e",
        "SELECT json_group_array(a.key) AS _keys, 1 AS id, max(e.value) AS bio"
        " FROM kv.a, json_each(a.value) e",
    ],
)
def test_a_secret_is_masked_however_it_reaches_a_row(project, query):
    entries = {f"a:{n:02}": {"city": "Oslo"} for n in range(25)}
    with_select(project, PROFILES, query, entries | {"a:z": {"password": "zebra"}})
    said = [project.run(command, expect=None).out for command in ("plan", "copy")]
    holding(project, entries | {"a:z": {"password": None}})
    said.append(project.run("verify", expect=1).out)
    assert "zebra" not in "".join(said)


@pytest.mark.parametrize("is_staged", [True, False])
def test_a_triggers_message_does_not_repeat_a_secret(project, is_staged):
    tables = [
        PROFILES,
        "CREATE TRIGGER no BEFORE INSERT ON t BEGIN SELECT raise(ABORT, 'bad zebra'); END",
    ]
    query = "SELECT key AS _key, id, value ->> 'bio' AS bio FROM kv.a"
    secrets = 'secrets = ["$.bio"]\n'
    with_select(project, tables, query, {"a:1": {"bio": "zebra"}}, family=secrets)
    if not is_staged:
        project.spec(OWNER.replace("p:", "a:") + secrets)
    said = "".join(project.run(command, expect=1).out for command in ("plan", "copy", "rejects"))
    assert "bad ***" in said
    assert "zebra" not in said


@pytest.mark.parametrize(
    ("declared", "tests"),
    [
        ("TEXT COLLATE NOCASE", ("where = \"k = 'x'\"", "where = \"k = 'X'\"")),
        ("INTEGER", ('where = "k = 1"', "where = \"k = '1'\"")),
    ],
)
def test_families_that_a_real_column_cannot_tell_apart_are_refused(project, declared, tests):
    project.sql(f"CREATE TABLE t (id TEXT PRIMARY KEY, k {declared})")
    family = '[families.%s]\nkey = "%s:{id}"\ntable = "t"\n%s\ncolumns = { k = "text" }\n'
    spec = "".join(family % (name, name, test) for name, test in zip("ab", tests, strict=True))
    holding(project, {"a:1": {"k": "x"}}).spec(spec)
    assert "cannot be told from" in project.run("copy", expect=2).err


def test_tables_whose_names_have_capitals_beyond_ascii(project):
    project.sql('CREATE TABLE "Élèves" (id TEXT PRIMARY KEY, "Âge" INTEGER, bio TEXT)')
    query = 'SELECT key AS _key, id, value AS "Âge" FROM kv.a'
    spec = OWNER.replace('"t"', '"Élèves"') + staged("a", "a:{id}") + select("Élèves", query)
    project.spec(spec)
    for entries in ({"a:1": "7", "a:2": "8", "p:1": {"bio": "x"}}, {"a:1": "9", "p:3": {}}):
        for command in ("plan", "copy"):
            holding(project, entries).run(command, "--overwrite", "--prune")
        project.run("verify")
    assert sorted(project.sql('SELECT * FROM "Élèves"')) == [("1", 9, None), ("3", None, None)]
