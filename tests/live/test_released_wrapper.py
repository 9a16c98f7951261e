"""A wrapper that the release generated goes on serving while main takes its migration over."""

import json

import pytest

from kvd1.clock import Clock
from tests.live.raw import RawKV, RawTables
from tests.live.test_rebuilds import rebuild
from tests.live.test_user_tables import ALERTS, ENTRIES, USERS
from tests.live.traffic import SQL_WRITES, Traffic
from tests.release import CORPUS
from tests.support.project import record
from tests.support.runtime import SqlFailedError


@pytest.fixture
def started(app, monkeypatch):
    """The stores as the release's `start` left them, filled through the release's wrapper."""

    def restore(to):
        saved = json.loads((CORPUS / f"wrappers/busy_{to}.json").read_text())
        app.use(f"busy_{to}")
        app.worker = app.plain.through(f"released_busy_{to}")
        app.kv.put(saved["kv"])
        app.d1.sql(*saved["d1"])
        traffic = Traffic(app)
        puts = [("put", key, json.dumps(note)) for key, note in traffic.expected.items()]
        assert all("value" in outcome for outcome in app.worker.send(*puts)["outcomes"])
        monkeypatch.setattr(Clock, "sleep", lambda self, seconds: traffic.settle())
        return traffic

    return restore


def test_promotion_runs_to_its_end(app, started):
    traffic, kv, tables = started("d1"), RawKV(app), RawTables(app)
    with traffic.running():
        traffic.sql = True
        traffic.until_done("put", "delete", "refused")
        app.run("cutover")
        traffic.until_done(*SQL_WRITES)
        traffic.check(tables)
        app.run("rollback")
        traffic.check(kv, tables)
        for command in ("cutover", "finish", "cleanup"):
            app.run(command)
        left_in_kv = kv.everything()
        traffic.until_done("put", "delete", *SQL_WRITES)
        traffic.check(tables)
    assert kv.everything() == left_in_kv


def test_its_relay_feeds_a_cache_that_main_cut_over(app, started):
    traffic = started("cache")
    traffic.sql = traffic.lagging = True
    with traffic.running():
        app.run("cutover")
        traffic.until_done("put", "delete", *SQL_WRITES)
    assert app.worker.call("relay")["pushed"] > 0
    assert RawKV(app).everything() == RawTables(app).everything() == traffic.expected


def test_its_delete_keeps_dependents_and_a_new_wrapper_frees_the_tables(app):
    app.d1.sql(USERS.format(""), ALERTS.format(""))
    app.kv.put([record(*entry) for entry in ENTRIES.items()])
    current = app.use("linked")
    app.worker = app.plain.through("released_linked")
    app.cut_over()
    app.worker.delete("user:1")
    assert app.worker.everything() == {k: v for k, v in ENTRIES.items() if k != "user:1"}
    with pytest.raises(SqlFailedError, match="error in trigger _kvd1_"):
        rebuild(app, "alerts")
    current.keys()
    app.run("repair", expect=1)  # for the alerts, which are misfits now
    rebuild(app, "alerts")
