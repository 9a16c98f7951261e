"""What the wrapper's calls cost, in the rows that the runtime counts."""

import json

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
    worker = app.use("indexed")
    app.run("start", "--allow-empty")
    app.force_mode(6)
    app.d1.sql(f"{numbers(20_000)} INSERT INTO users SELECT n, (n * 7) || '@x', n FROM s")
    keys = [key for n in range(1, 20_001) for key in (f"user:{n}", f"email:{7 * n}@x")]
    check_ten_keys_are_cheap(worker, keys, ["", "email:", "email:5", "user:", "user:19"])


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


def test_appending_to_a_thousand_messages(app):
    worker = app.warmed(6)
    messages = [{"role": "user", "content": f"m{n}"} for n in range(1001)]
    worker.put("doc:a:1", {"status": "open", "messages": messages[:-1]})
    reply = worker.send(["put", "doc:a:1", json.dumps({"status": "open", "messages": messages})])
    assert app.d1.one("SELECT count(*) FROM messages") == 1001
    assert reply["rows"]["read"] <= 5000
