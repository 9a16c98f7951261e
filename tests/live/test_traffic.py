"""Whole migrations under traffic: no request fails, and no key is lost or comes back."""

import json

import pytest

from kvd1.clock import Clock
from tests.live.raw import RawKV, RawTables
from tests.live.specs import NOTES_TABLES
from tests.live.traffic import SQL_WRITES, Traffic
from tests.support.project import record


@pytest.fixture
def busy(app, monkeypatch):
    def prepare(to):
        app.use(f"busy_{to}")
        traffic = Traffic(app)
        monkeypatch.setattr(Clock, "sleep", lambda self, seconds: traffic.settle())
        app.d1.sql(*NOTES_TABLES)
        if to == "d1":
            app.kv.put([record(key, note) for key, note in traffic.expected.items()])
        else:
            app.d1.sql(*(text for item in traffic.expected.items() for text in inserts(*item)))
        return traffic

    return prepare


def inserts(key, note):
    _, owner, name = key.split(":")
    yield f"INSERT INTO notes VALUES ('{owner}', '{name}', {note['n']})"
    for position, line in enumerate(note["lines"]):
        yield f"INSERT INTO lines VALUES ('{owner}', '{name}', {position}, '{line}')"


def kill_during_backfill(app, traffic):
    def partway():
        saved = json.loads(app.d1.one("SELECT coalesce(checkpoint, '{}') FROM _kvd1_runs"))
        return saved.get("task") == "backfill" and saved["counts"]

    traffic.kill("start", "--rate", "20", when=partway)
    assert app.status["run"]["finished"] is False
    assert "Resuming the backfill" in app.run("resume").err


def test_promotion_loses_nothing(app, busy):
    traffic, kv, tables = busy("d1"), RawKV(app), RawTables(app)
    with traffic.running():
        traffic.until_done("put", "delete")
        kill_during_backfill(app, traffic)
        traffic.check(kv, tables)
        traffic.sql = True
        traffic.until_done("refused")
        app.run("cutover")
        traffic.until_done(*SQL_WRITES)
        traffic.check(tables)
        app.run("rollback")
        traffic.until_done("refused")
        traffic.check(kv, tables)
        traffic.kill("cutover", when=lambda: app.d1.one("SELECT mode FROM _kvd1_modes") == 3)
        app.run("resume")
        traffic.check(tables)
        app.run("finish")
        app.run("cleanup")
        left_in_kv = kv.everything()
        traffic.until_done("put", "delete", *SQL_WRITES)
        traffic.check(tables)
    assert kv.everything() == left_in_kv


def test_demotion_loses_nothing(app, busy):
    traffic, kv, tables = busy("kv"), RawKV(app), RawTables(app)
    traffic.sql = True
    with traffic.running():
        traffic.until_done("put", "delete")
        kill_during_backfill(app, traffic)
        traffic.until_done(*SQL_WRITES)
        traffic.check(tables)
        app.run("cutover")
        traffic.until_done("refused")
        traffic.check(kv, tables)
        app.run("rollback")
        traffic.until_done(*SQL_WRITES)
        traffic.check(tables)
        app.run("cutover")
        with traffic.paused():
            traffic.sql = False  # the tables are about to be left behind
        app.run("finish")
        app.run("cleanup")
        left_in_d1 = tables.everything()
        traffic.until_done("put", "delete")
        traffic.check(kv)
    assert tables.everything() == left_in_d1


def test_cache_catches_up_by_either_relay(app, busy):
    traffic, kv, tables = busy("cache"), RawKV(app), RawTables(app)
    relays = [lambda: app.run("sync"), lambda: app.worker.call("relay")]
    traffic.sql = True
    with traffic.running():
        kill_during_backfill(app, traffic)
        for relay in relays:
            traffic.check(tables)
            traffic.lagging = True
            app.run("cutover")
            for _ in range(3):
                traffic.until_done("put", "delete", *SQL_WRITES)
                relay()
            traffic.until_done("put")
            with traffic.paused():
                assert app.status["backlog"] > 0
                relay()
                assert app.status["backlog"] == 0
                assert kv.everything() == app.worker.everything() == traffic.expected
            app.run("rollback")
            with traffic.paused():
                traffic.lagging = False
        traffic.check(tables)
    assert traffic.done["refused"] == 0
