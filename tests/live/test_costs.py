"""What the wrapper's calls cost, in the rows that the runtime counts."""

import json
from itertools import product
from random import Random

import pytest

from tests.live.specs import NOTES_TABLES, USERS_TABLE


def numbers(count):
    return f"WITH RECURSIVE s(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM s WHERE n < {count})"


def check_ten_keys_are_cheap(worker, keys, prefixes):
    """On the first page and the second, of each prefix."""
    worker.call("list", {"limit": 1})  # fetches the plan
    for prefix in prefixes:
        expected, cursor = sorted(key for key in keys if key.startswith(prefix)), None
        for start in (0, 10):
            reply = worker.send(["list", {"prefix": prefix, "limit": 10, "cursor": cursor}])
            page = reply["outcomes"][0]["value"]
            assert [key["name"] for key in page["keys"]] == expected[start : start + 10]
            assert reply["rows"]["read"] <= 200, prefix
            cursor = page["cursor"]


def test_ten_keys_of_a_table_or_a_query(app):
    app.d1.sql(USERS_TABLE, "CREATE INDEX by_email ON users (email)")
    worker = app.use("by_owner")
    app.run("start", "--allow-empty")
    app.force_mode(6)
    app.d1.sql(f"{numbers(20_000)} INSERT INTO users SELECT n, (n * 7) || '@x', n FROM s")
    forms = ("user:{0}", "email:{1}@x", "of:{1}@x:users")
    keys = [form.format(n, 7 * n) for n in range(1, 20_001) for form in forms]
    check_ten_keys_are_cheap(worker, keys, ["", "email:5", "of:", "of:77", "user:", "user:19"])


@pytest.mark.parametrize("is_started", [False, True])
def test_ten_keys_of_two_parts_in_a_demotion(app, is_started):
    app.d1.sql(*NOTES_TABLES)
    worker = app.use("busy_cache")
    if is_started:
        app.run("start", "--allow-empty")
    app.d1.sql(f"{numbers(20_000)} INSERT INTO notes SELECT printf('%05d', n / 4), n, n FROM s")
    keys = [f"note:{n // 4:05}:{n}" for n in range(1, 20_001)]
    check_ten_keys_are_cheap(worker, keys, ["note:", "note:031"])


@pytest.mark.parametrize("each", [1000, 37])
def test_a_full_listing_of_forty_families(app, each):
    worker = app.use("forty")
    app.run("start", "--allow-empty")
    app.force_mode(6)
    app.d1.sql(*(f"{numbers(each)} INSERT INTO f{f} SELECT n, n FROM s" for f in range(40)))
    reply = worker.send(["pages", {}])
    listed = [key["name"] for page in reply["outcomes"][0]["value"] for key in page["keys"]]
    assert listed == sorted(f"f{f}:{n + 1}" for f in range(40) for n in range(each))
    assert reply["rows"]["read"] <= 3 * len(listed)


@pytest.mark.parametrize("spec", ["mixed", "messages_with_no_rest"])
def test_appending_to_a_thousand_messages(app, spec):
    worker = app.use(spec)
    app.run("start", "--allow-empty")
    app.force_mode(6)
    messages = [{"role": "user", "content": f"m{n}"} for n in range(1001)]
    worker.put("doc:a:1", {"status": "open", "messages": messages[:-1]})
    reply = worker.send(["put", "doc:a:1", json.dumps({"status": "open", "messages": messages})])
    assert app.d1.one("SELECT count(*) FROM messages") == 1001
    assert reply["rows"]["read"] <= 5000


def test_any_other_edit_of_a_long_array_is_written_as_it_is(app):
    worker = app.warmed(6)
    random, messages = Random(1), [{"role": "user", "content": n} for n in range(250)]
    edits = [
        lambda: messages.append({"content": [random.random()], "seen": True}),
        lambda: messages.insert(random.randrange(200), {"role": "tool"}),
        lambda: messages.pop(random.choice([0, -1, 100])),
        lambda: random.choice(messages).update(content=random.choice(["7", 7, 7.5])),
        lambda: app.d1.sql(f"DELETE FROM messages WHERE position = {random.randrange(250)}"),
        lambda: app.d1.sql("UPDATE messages SET role = upper(role) WHERE position = 3"),
    ]
    for edit in 3 * edits:
        edit()
        worker.put("doc:a:1", {"messages": messages})
        assert app.d1.sql("SELECT position, role, content FROM messages ORDER BY 1") == [
            (n, m.get("role"), json.dumps(m["content"]) if "content" in m else None)
            for n, m in enumerate(messages)
        ]
    worker.put("doc:a:1", {"messages": [*messages, {"role": 5}]})
    assert app.d1.one("SELECT count(*) FROM _kvd1_misfits") == 1


@pytest.mark.parametrize("declared", ["", "NUMERIC"])
def test_pages_of_a_query_are_in_kvs_order_whatever_its_column_holds(app, declared):
    app.d1.sql(f"CREATE TABLE users (id TEXT PRIMARY KEY, email {declared}, age INTEGER)")
    app.d1.sql("CREATE INDEX by_email ON users (email)")
    worker = app.use("by_owner")
    app.run("start", "--allow-empty")
    app.force_mode(6)
    texts = ["".join(letters) for n in range(4) for letters in product("1a;", repeat=n)]
    owners = [*texts, *(45 * "a" + text for text in texts[:13]), -3, *range(95, 105), "é"]
    Random(2).shuffle(owners)
    rows = ", ".join(f"({n}, {owner!r}, 1)" for n, owner in enumerate(owners))
    app.d1.sql(f"INSERT INTO users VALUES {rows}, ('blob', CAST('b' AS BLOB), 1)")
    keys = sorted(key for o in [*owners, "b"] for key in (f"of:{o}:users", f"email:{o}"))
    for prefix, limit in product(["email:", "of:", "of:a:", "of:1", "of:" + 45 * "a"], [1, 7]):
        assert worker.keys(prefix=prefix, limit=limit) == [k for k in keys if k.startswith(prefix)]


def test_a_text_part_in_a_numeric_column_is_listed(app):
    app.d1.sql("CREATE TABLE users (id NUMERIC PRIMARY KEY, email TEXT, age INTEGER)")
    app.d1.sql("INSERT INTO users (id) VALUES (9), (10), (100), ('1a'), ('0x'), ('b'), (-1)")
    worker = app.use("users_to_kv")
    keys = [f"user:{part}" for part in ("-1", "0x", "10", "100", "1a", "9", "b")]
    assert worker.keys(limit=1) == worker.keys() == keys
    assert worker.keys(prefix="user:1", limit=2) == keys[2:5]
