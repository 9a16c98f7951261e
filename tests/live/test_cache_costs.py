"""What a running cache costs, in the rows that the runtime counts."""

import re

import httpx
import pytest

from kvd1.clock import Clock
from tests.live.specs import LOGIN_TABLES
from tests.live.test_relay import AN_HOUR_PASSES


def add_sessions(app, first, last):
    numbers = (
        f"WITH RECURSIVE s(n) AS (SELECT {first} UNION ALL SELECT n + 1 FROM s WHERE n < {last})"
    )
    app.d1.sql(
        f"{numbers} INSERT INTO user SELECT n, n || '@x', NULL FROM s WHERE n % 2 = 0",
        f"{numbers} INSERT INTO session SELECT 't' || n, n - n % 2, 2100000000 FROM s",
        "DELETE FROM _kvd1_journal",  # as if the relay had pushed them, and pruned
    )


def test_one_changed_user_costs_the_relay_the_same_at_any_size(app):
    app.d1.sql(*LOGIN_TABLES)
    worker = app.use("logins")
    app.cut_over()
    read = []
    for first, last in ((0, 999), (1000, 99_999)):
        add_sessions(app, first, last)
        app.d1.sql(f"UPDATE user SET email = 'new{last}@x' WHERE id = '2'")
        reply = worker.send(["relay"])
        assert reply["outcomes"][0]["value"]["pushed"] == 5
        assert app.plain.get("session:t3")["user"] == {"email": f"new{last}@x"}
        read.append(reply["rows"]["read"])
    assert read[1] <= read[0] < 300


def test_plan_prices_the_running_cache(app):
    app.d1.sql(*LOGIN_TABLES)
    worker = app.use("logins")
    priced = app.json("plan").json["cost"]["cache"]
    assert "the running cache" in app.run("plan").out
    app.cut_over()
    idle = worker.send(["relay"])["rows"]
    for name in ("read", "written"):
        assert priced["idle_day"][f"d1_rows_{name}"] == pytest.approx(1440 * idle[name], rel=0.5)
    app.d1.sql("UPDATE session SET expires_at = 2100000001 WHERE token = 'a1'", *AN_HOUR_PASSES)
    reply = worker.send(["relay"])
    assert priced["million_changes"]["kv_writes"] == 10**6 * reply["reached"].count("kv.put")
    assert priced["million_changes"]["d1_rows_written"] > 10**6 * (
        reply["rows"]["written"] - idle["written"]
    )


def test_an_idle_follower_makes_one_request_a_round_and_writes_nothing(app, monkeypatch):
    app.d1.sql(*LOGIN_TABLES)
    app.use("logins")
    app.cut_over()
    sent, rounds, send = [], [], httpx.Client.send
    trigger = app.d1.one("SELECT min(name) FROM sqlite_master WHERE type = 'trigger'")
    meanwhile = {
        3: ["UPDATE session SET expires_at = 2100000001 WHERE token = 'a1'", *AN_HOUR_PASSES],
        7: [f'DROP TRIGGER "{trigger}"'],
    }

    def noting(client, request, **options):
        sent.append(send(client, request, **options))
        sent[-1].read()
        return sent[-1]

    def end_of_round(clock, seconds):
        if seconds == 7:
            written = sum(
                map(int, re.findall(r'"rows_written":(\d+)', "".join(r.text for r in sent)))
            )
            rounds.append((len(sent), written))
            assert len(rounds) < 8, "it missed the dropped trigger"
            if statements := meanwhile.get(len(rounds)):
                app.d1.sql(*statements)
            sent.clear()

    monkeypatch.setattr(httpx.Client, "send", noting)
    monkeypatch.setattr(Clock, "sleep", end_of_round)
    assert "Pushed 1 key" in app.run("sync", "--follow", "--interval", "7", expect=3).err
    assert rounds[1:3] == rounds[5:7] == [(1, 0), (1, 0)]
    assert rounds[3][1] > 0
