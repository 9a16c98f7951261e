"""A migration that an earlier release began is upgraded under traffic, by the changelog's steps."""

import json
import re

import pytest

from kvd1.clock import Clock
from tests.live.app import CallFailedError
from tests.live.raw import RawKV, RawTables
from tests.live.specs import NOTES_TABLES
from tests.live.traffic import SQL_WRITES, Traffic
from tests.release import CORPORA

STOPS = [path for corpus in CORPORA for path in sorted(corpus.glob("wrappers/*-mode-*.json"))]


def restore(app, stop):
    """Gives the direction and the mode. The release's own wrapper is deployed."""
    to, mode = re.fullmatch(r"busy_(\w+)-mode-(\d)", stop.stem).groups()
    text = stop.read_text().replace("kv.json", app.kv.id).replace("d1.sqlite", app.d1.id)
    app.use(f"busy_{to}")
    app.worker = app.plain.through(f"busy_{to}_of_{stop.parts[-3]}")
    app.kv.put(json.loads(text)["kv"])
    app.d1.sql(*json.loads(text)["d1"])
    return to, int(mode)


def control_tables(app):
    return app.d1.sql("SELECT name, sql FROM sqlite_master"), app.kv.get("_kvd1:mode:test")


def deploy(app, traffic, module):
    """Then a settle passes, after which no old isolate is left."""
    with traffic.paused():
        app.worker = app.plain.through(module)
        for client in traffic.clients:
            client.worker = app.worker
    app.check_in()
    app.d1.sql("UPDATE _kvd1_wrappers SET seen_at = 1 WHERE mapping NOT GLOB 'format *'")


@pytest.mark.parametrize("stop", STOPS, ids=lambda stop: f"{stop.parts[-3]}-{stop.stem}")
def test_it_ends_under_traffic_with_no_wrong_answer(app, monkeypatch, stop):
    to, mode = restore(app, stop)
    traffic = Traffic(app)
    puts = [("put", key, json.dumps(note)) for key, note in traffic.expected.items()]
    assert all("value" in outcome for outcome in app.worker.send(*puts)["outcomes"])
    if mode == 7:
        app.worker.call("relay")
    monkeypatch.setattr(Clock, "sleep", lambda self, seconds: traffic.settle())
    traffic.sql, traffic.lagging = mode > 1, to == "cache"
    with traffic.running():
        before = control_tables(app)
        assert "`kvd1 worker`" in app.json("repair", expect=3).json["next"]
        assert control_tables(app) == before
        traffic.until_done("put", "delete")

        deploy(app, traffic, f"busy_{to}")
        traffic.until_done("put", "delete")
        app.run("resume")
        app.run("repair")
        app.run("cutover")
        with traffic.paused():
            traffic.sql = to != "kv"
        app.run("finish")
        traffic.until_done("put", "delete", *SQL_WRITES[: 2 * traffic.sql])
    if to == "cache":
        app.worker.call("relay")
    app.run("status", "--check")
    traffic.check(RawTables(app) if to == "d1" else RawKV(app))


@pytest.mark.parametrize("stop", [s for s in STOPS if s.stem == "busy_d1-mode-6"])
def test_a_forgotten_wrapper_fails_loudly_after_the_upgrade(app, stop):
    restore(app, stop)
    forgotten = app.worker
    forgotten.put("note:a:1", {"n": 1, "lines": []})
    deploy(app, Traffic(app), "busy_d1")
    app.run("repair")
    for call in (("get", "note:a:1"), ("put", "note:a:1", '{"n":2}'), ("delete", "note:a:1")):
        with pytest.raises(CallFailedError):
            forgotten.call(*call)
    assert app.worker.get("note:a:1") == {"n": 1, "lines": []}


@pytest.mark.parametrize("to", ["d1", "cache"])
@pytest.mark.parametrize("corpus", CORPORA, ids=lambda corpus: corpus.name)
def test_a_first_start_leaves_a_deployed_old_wrapper_serving(app, corpus, to):
    app.d1.sql(*NOTES_TABLES)
    current = app.use(f"busy_{to}")
    app.worker = old = app.plain.through(f"busy_{to}_of_{corpus.name}")
    old.put("note:a:1", {"n": 1, "lines": []})
    assert "`kvd1 worker`, deploy" in app.json("start", expect=3).json["next"]
    old.put("note:a:2", {"n": 2, "lines": []})
    assert len(old.everything()) == 2
    app.worker = current
    assert app.json("start").counts == {"same": 2}
