"""plan, copy, verify, resume and rejects toward D1."""

import pytest

from tests.support.families import USERS
from tests.support.project import record, sessions


def test_five_thousand_entries_on_the_real_runtime(real):
    real.kv.put(sessions(5000))
    real.spec()
    planned = real.json("plan")
    assert planned.counts == {"added": 5000}
    assert real.d1.sql("SELECT name FROM sqlite_master WHERE name NOT GLOB '_cf_*'") == []

    usage = real.json("copy").json["usage"]
    assert usage["requests"] <= 12 * 5 + 20  # for each thousand, and for the run
    assert usage["kv_reads"] == 5000 + 1  # and the mode
    for name in ("requests", "d1_rows_written"):
        assert planned.json["cost"]["copy"][name] == pytest.approx(usage[name], rel=0.15)
    assert real.d1.sql(
        "SELECT count(*), sum(n), sum(id = 's' || n AND user_id = 'u' || (n % 97)),"
        " sum(extra ->> 'note' = 'é' || n), sum(kv_metadata ->> 'v' = n),"
        " sum(expires_at = 2100000000 + n) FROM sessions"
    ) == [(5000, 4999 * 2500, 5000, 5000, 1667, 1000)]
    assert real.d1.sql(
        "SELECT count(*), sum(content ->> '$' = 'm' || substr(id, 2) || '.' || position) FROM "
        "messages"
    ) == [(7500, 7500)]

    verified = real.json("verify")
    assert verified.counts == {"same": 5000}
    assert verified.json["usage"]["requests"] <= 12 * 5 + 20


def test_foreign_keys_hold_whatever_the_order_even_in_a_cycle(real):
    real.d1.sql("CREATE TABLE users (id TEXT PRIMARY KEY, email TEXT, boss TEXT REFERENCES users)")
    bosses = {f"{n:02}": f"{(n + 7) % 30:02}" for n in range(1, 30) if n != 23}
    bosses |= {"00": "29", "23": "23", "orphan": "nobody", "under-orphan": "orphan"}
    real.kv.put([record(f"user:{name}", {"boss": boss}) for name, boss in bosses.items()])
    real.spec(USERS)
    for command in ("plan", "copy"):
        ran = real.json(command, expect=1)
        assert ran.found("rejected").keys() == {"user:orphan", "user:under-orphan"}
    assert real.d1.one("SELECT count(*) FROM users") == 30


@pytest.mark.parametrize(
    ("ddl", "field"),
    [
        (["CREATE TABLE users (id TEXT PRIMARY KEY, email NUMERIC, boss TEXT)"], "users.email"),
        (
            ["CREATE TABLE users (id TEXT PRIMARY KEY COLLATE NOCASE, email TEXT, boss TEXT)"],
            "users.id",
        ),
        (
            ["CREATE TABLE users (id TEXT PRIMARY KEY, email TEXT, boss TEXT NOT NULL)"],
            "users.boss",
        ),
        (
            [
                "CREATE TABLE users (id TEXT PRIMARY KEY, email TEXT, boss TEXT)",
                "CREATE TRIGGER t AFTER INSERT ON users BEGIN UPDATE users SET email = "
                "ltrim(email, '0'); END",
            ],
            "users.email",
        ),
    ],
)
def test_a_users_table_that_would_alter_an_entry_rejects_it(real, ddl, field):
    real.d1.sql(*ddl)
    real.kv.put([record("user:A", {"email": "a", "boss": "b"}), record("user:a", {"email": "007"})])
    real.spec(USERS)
    for command in ("plan", "copy"):
        rejected = real.json(command, expect=1).found("rejected")
        assert {key: finding["field"] for key, finding in rejected.items()} == {"user:a": field}
    assert real.d1.sql("SELECT * FROM users") == [("A", "a", "b")]


def test_many_entries_that_break_a_constraint_cost_few_requests(real):
    real.d1.sql("CREATE TABLE users (id TEXT PRIMARY KEY, email TEXT NOT NULL, boss TEXT)")
    real.kv.put([record(f"user:{n}", {"email": "e"} if n % 2 else {}) for n in range(200)])
    ran = real.spec(USERS).json("copy", expect=1)
    assert ran.counts == {"added": 100, "rejected": 100}
    assert ran.json["usage"]["requests"] < 25
    assert real.d1.one("SELECT count(*) FROM users WHERE id % 2") == 100
