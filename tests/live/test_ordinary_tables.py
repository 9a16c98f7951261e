"""Tables with triggers, self-references, generated columns and the like, under the wrapper."""

import pytest

from tests.live.app import CallFailedError
from tests.support.ordinary_tables import CLIENTS, READINGS, REPLIES, REVALIDATIONS, SEARCHED
from tests.support.project import record

MISFITS = "SELECT key FROM _kvd1_misfits ORDER BY key"


def test_a_trigger_that_stamps_a_row(app):
    app.d1.sql(*CLIENTS)
    worker = app.use("clients_to_kv")
    app.cut_over()
    worker.put("client:1", {"name": "B"})
    assert app.d1.sql("SELECT name, updated_at != 'never' FROM clients") == [("B", 1)]
    assert app.d1.sql(MISFITS) == []
    app.run("finish")


def test_deleting_a_key_keeps_the_whole_chain_that_refers_to_it(app):
    app.d1.sql(REPLIES[0])
    chain = {f"reply:{n}": {"body": f"b{n}", "parent_id": n + 1} for n in range(1, 5)}
    chain["reply:5"] = {"body": "b5", "parent_id": 5}
    app.kv.put([record(*entry) for entry in chain.items()])
    worker = app.use("replies")
    app.finish()
    assert app.d1.one("SELECT count(*) FROM replies") == 5
    for key in ("reply:4", "reply:5"):
        worker.delete(key)
        del chain[key]
        assert worker.everything() == chain
    assert app.d1.sql(MISFITS) == [(key,) for key in chain]


def test_generated_columns_in_a_strict_table(app):
    app.d1.sql(*READINGS)
    attic = {"raw": '{"place":"attic"}', "place": "attic"}
    app.kv.put([record("reading:1", attic)])
    worker = app.use("readings")
    app.finish()
    cellar = {"raw": '{"place":"cellar"}', "place": "cellar", "note": 1}
    worker.put("reading:1", cellar)
    worker.put("reading:2", attic | {"place": "roof"})
    assert app.d1.sql("SELECT id, place, note FROM readings") == [("1", "cellar", 1)]
    assert worker.everything() == {"reading:1": cellar, "reading:2": attic | {"place": "roof"}}
    app.run("remap")


def test_a_full_text_index_follows_the_wrappers_writes(app):
    app.d1.sql(*SEARCHED)
    app.kv.put([record("page:a", {"body": "new words"})])
    worker = app.use("pages")
    assert app.json("plan", "--overwrite").counts == {"updated": 1}
    app.start("--overwrite")
    app.run("cutover")
    worker.put("page:b", {"body": "new too"})
    found = "SELECT count(*) FROM search WHERE search MATCH '{}'"
    assert [app.d1.one(found.format(word)) for word in ("new", "old")] == [2, 0]


def test_a_row_that_a_conflict_replaces_leaves_the_cache(app):
    app.d1.sql(*REVALIDATIONS)
    worker = app.use("revalidations_cached")
    app.cut_over()
    app.d1.sql("INSERT INTO revalidations VALUES ('c', 0, 1), ('b', 0, 3)")
    worker.put("tag:d", {"slot": 3})
    app.run("sync")
    cached = {"tag:b": {"stale": 0, "slot": 3}, "tag:c": {"stale": 0, "slot": 1}}
    assert worker.everything() == cached | {"tag:d": {"slot": 3}}
    assert app.d1.sql(MISFITS) == [("tag:d",)]


def test_a_view_is_cached(app):
    add = """INSERT INTO readings VALUES ('{}', '{{"place":"{}"}}')"""
    app.d1.sql(*READINGS, add.format(1, "attic"), add.format(2, "roof"))
    worker = app.use("places_cached")
    app.cut_over()
    app.d1.sql(add.format(3, "attic"), "DELETE FROM readings WHERE id = '2'")
    assert app.json("verify").counts == {"stale": 2}
    worker.call("relay")
    assert worker.everything() == {"place:attic": {"c": 2}}
    app.d1.sql(add.format(4, "hall"))
    app.run("sync")
    assert app.json("verify").counts == {"same": 2}
    with pytest.raises(CallFailedError, match="read-only"):
        worker.put("place:hall", {"c": 9})
