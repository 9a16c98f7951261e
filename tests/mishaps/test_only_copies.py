"""A command refuses to overwrite a value that may be the only copy, or saves it first."""

import json
import threading

import pytest

import kvd1
from kvd1.clock import Observer
from kvd1.errors import TransientError
from kvd1.stores.retry import ATTEMPTS
from kvd1.stores.sqlite_d1 import SqliteD1
from tests.mishaps.conftest import USERS, users
from tests.support.project import record

BEFORE = {f"user:{n}": n for n in range(3)}
INDEXED = (
    USERS
    + """
[families.totals]
key = "total:{of}"
query = "SELECT 'all' AS of, json_object('n', sum(n)) AS value FROM users"
"""
)


def test_a_promotion_with_no_traffic_saves_nothing(site):
    site.begin("d1", 300).up_to("cleanup")
    assert (site.saved(), site.json("saved").json["count"]) == ({}, 0)


@pytest.mark.parametrize("to", ["kv", "cache"])
def test_nor_does_a_move_the_other_way_and_back(site, to):
    site.begin(to, 300).up_to("cutover").run("rollback")
    assert site.saved() == {}


def test_a_raw_put_under_sqls_update_is_saved_by_the_rollback(site):
    site.begin("d1", 3).up_to("cutover").sql("UPDATE users SET n = 7 WHERE id = '1'")
    site.bypass({"user:1": {"n": 8}})
    ran = site.json("rollback")
    assert (site.in_kv()["user:1"], site.saved(), ran.json["saved"]) == (7, {"user:1": [8]}, 1)
    assert "Saved 1 value" in " ".join(ran.json["notes"])


def test_a_put_that_a_restore_took_from_d1_is_saved_by_the_rollback(site):
    site.begin("d1", 3).up_to("cutover").sql("UPDATE users SET n = 7 WHERE id = '1'")
    restore = site.backup()
    site.sql("UPDATE users SET n = 8 WHERE id = '1'", "UPDATE _kvd1_journal SET dirty = 0")
    site.bypass({"user:1": {"n": 8}})  # with the row, this is what a put through the wrapper does
    restore()
    site.run("repair", "--keep", "kv")
    site.run("rollback")
    assert site.saved() == {"user:1": [8]}


def test_a_resumed_rollback_refuses_to_delete_a_key_that_was_put_meanwhile(site):
    site.begin("d1", 3).up_to("cutover").kill_in_mode("d1-strict", "rollback")
    site.bypass({"user:new": {"n": 9}})
    assert "--accept bypass" in site.json("resume", expect=3).json["next"]
    assert (site.in_kv()["user:new"], site.mode()) == (9, 5)
    site.run("rollback", "--accept", "bypass")
    assert (site.in_kv(), site.saved()) == (BEFORE, {"user:new": [9]})


def test_a_resumed_demotion_prunes_nothing_without_the_flag(site):
    site.begin("kv").interrupt("start")
    site.bypass({"user:new": {"n": 9}})
    assert site.json("resume", expect=1).found("extra").keys() == {"user:new"}
    assert site.in_kv()["user:new"] == 9


def test_a_cache_is_not_filled_over_raw_puts(site):
    site.begin("cache", 3).up_to("start").bypass({"user:1": {"n": 8}, "user:new": {"n": 9}})
    assert "--accept bypass" in site.json("cutover", expect=3).json["next"]
    assert site.in_kv() == BEFORE | {"user:1": 8, "user:new": 9}
    site.run("cutover", "--accept", "bypass")
    assert (site.in_kv(), site.saved()) == (BEFORE, {"user:1": [8], "user:new": [9]})


@pytest.mark.parametrize("cleaned", [False, True])
def test_a_write_to_the_old_store_after_the_finish_is_named_and_not_deleted(site, cleaned):
    site.begin("d1", 3).up_to("cleanup" if cleaned else "finish")
    site.sql("UPDATE users SET n = 5 WHERE id = '0'")
    site.bypass({"user:1": {"n": 8}, "user:new": {"n": 9}})
    assert site.json("verify", expect=1).json["written_since_finish"] == ["user:1", "user:new"]
    assert site.problems() == ["written_since_finish"]
    deleting = ["cleanup", "--delete-old", "--export", "old.json", "--yes"]
    assert "Nothing was deleted" in site.json(*deleting, expect=3).json["error"]
    assert len(site.in_kv()) == 4
    site.run(*deleting, "--accept", "bypass")
    assert site.exported("old.json") == BEFORE | {"user:1": 8, "user:new": 9}


def test_an_index_key_with_more_than_its_query_gives_needs_accepting_and_is_saved(site):
    index = [record("total:all", {"n": 3, "note": "by hand"}), record("total:alias", {"n": 4})]
    site.use(families=INDEXED).dump(users(3) + index)
    assert "leave nothing behind" not in site.json("plan").json["summary"]
    site.up_to("start")
    assert "--accept stale" in site.run("cutover", expect=3).err
    site.run("cutover", "--accept", "stale")
    site.run("rollback")
    site.run("saved", "--export", "saved.json")
    saved = json.loads((site.folder / "saved.json").read_text())
    assert sorted((r["key"], r["value"]) for r in saved) == sorted(
        map(tuple, map(dict.values, index))
    )


def test_a_copy_replaces_a_query_familys_keys_only_with_the_flags(site):
    site.begin("kv", 3).use("kv", families=INDEXED)
    site.dump([record("total:all", {"n": 8}), record("total:alias", {"n": 9})])
    assert site.json("copy", expect=1).counts == {"added": 3, "differs": 1, "extra": 1}
    assert site.in_kv() == BEFORE | {"total:all": 8, "total:alias": 9}
    site.run("copy", "--overwrite", "--prune")
    assert site.in_kv() == BEFORE | {"total:all": 3}


@pytest.mark.parametrize("table", ["misfits", "saved"])
def test_the_file_from_eject_refuses_a_database_that_has_an_only_copy(site, table):
    site.begin("d1", 3).up_to("cleanup").check_in(age=10**6)
    restore = site.backup()
    site.run("eject", "--wrangler", "--yes")
    [file] = (site.folder / "migrations").glob("*.sql")
    restore()
    given = {
        "misfits": "'user:9', 0, '{}', 'text', NULL, NULL, 'why'",
        "saved": "'user:9', 1, 0, 'KV', 'rollback', '', 1, NULL, NULL, 'text', x'7b7d'",
    }
    site.sql(f"INSERT INTO _kvd1_{table} VALUES ('test', {given[table]})")
    with pytest.raises(Exception, match="Run kvd1 eject on it first"):
        site.sql(file.read_text())
    assert site.sql(f"SELECT key FROM _kvd1_{table}") == [("user:9",)]


@pytest.mark.parametrize(
    "words", [["plan", "--html"], ["verify", "--markdown"], ["cutover", "--dry-run", "--html"]]
)
@pytest.mark.parametrize("file", ["kv.json", "d1.sqlite", "kvd1.toml", "notes.txt"])
def test_a_page_replaces_nothing_but_an_earlier_page(site, words, file):
    site.begin("d1", 3).up_to("start")
    (site.folder / "notes.txt").write_text("mine")
    before = (site.folder / file).read_bytes()
    assert "would be replaced" in site.run(*words, file, expect=2).err
    assert (site.folder / file).read_bytes() == before
    for _ in range(2):
        site.run(*words, "page")


def test_two_copies_to_one_dump_lose_nothing(site):
    site.begin("kv", 3)
    other = (site.folder / "kvd1.toml").read_text().replace("user:", "member:")
    (site.folder / "other.toml").write_text(other.replace('"test"', '"other"'))
    outcomes = []

    class StartsTheOther(Observer):
        def progress(self, *_):
            if not outcomes:
                thread = threading.Thread(target=copy_the_other)
                thread.start()
                thread.join()

    def copy_the_other():
        try:
            outcomes.append(kvd1.Migration(site.folder / "other.toml").copy().summary)
        except kvd1.Kvd1Error as error:
            outcomes.append(error.message)

    assert kvd1.Migration(site.folder / "kvd1.toml", observer=StartsTheOther()).copy().ok
    assert "another" in outcomes[0].lower()
    copy_the_other()
    assert len(site.in_kv()) == 6


def test_saved_lists_exports_and_drops_and_outlasts_cleanup(site):
    site.begin("d1", 3).up_to("cutover")
    for n in (7, 8):
        site.sql(f"UPDATE users SET n = {n} WHERE id = '1'")
        site.run("rollback")
        site.check_in()
        site.run("verify")
        site.run("cutover")
    site.run("finish")
    site.run("cleanup")
    listed = site.json("saved").json["values"]
    assert [(v["key"], v["store"], v["command"]) for v in listed] == [
        ("user:1", "KV", "rollback")
    ] * 2
    site.run("saved", "--export", "out.json")
    assert (site.exported("out.json"), site.exported("out-2.json")) == (
        {"user:1": 7},
        {"user:1": 1},
    )
    site.run("saved", "--drop", expect=2)
    assert len(site.saved()["user:1"]) == 2
    site.run("saved", "--drop", "--yes")
    assert site.saved() == {}


def test_a_saved_value_keeps_its_bytes_metadata_and_expiration_in_small_rows(site):
    site.begin("d1", 3).up_to("cutover")
    large = record("user:1", bytes(range(256)) * 1000, metadata={"a": 1}, expiration=2_100_000_000)
    site.dump(
        [
            large if r["key"] == "user:1" else r
            for r in json.loads((site.folder / "kv.json").read_text())
        ]
    )
    site.run("rollback", "--accept", "bypass")
    assert site.sql("SELECT max(length(data)) < 50000, count(*) FROM _kvd1_saved") == [(1, 6)]
    site.run("saved", "--export", "out.json")
    assert json.loads((site.folder / "out.json").read_text()) == [large]
    site.sql("UPDATE _kvd1_saved SET expiration = 1")
    assert site.json("saved").json["count"] == 0


def test_the_sweep_saves_what_it_replaces_in_d1(site):
    site.begin("d1", 3).up_to("start").bypass({"user:1": {"n": 8}, "user:2": None})
    site.run("cutover", "--accept", "bypass")
    assert (site.in_d1(), site.saved()) == (
        {"user:0": 0, "user:1": 8},
        {"user:1": [1], "user:2": [2]},
    )


def test_a_gate_goes_back_to_a_mirror_mode_if_d1_cannot_save(site, monkeypatch):
    def refusing_to_save(store, statements, batch=SqliteD1.batch):
        if any("INTO _kvd1_saved" in statement.sql for statement in statements):
            raise kvd1.StoreError("D1 is full.", "Free some space.")
        return batch(store, statements)

    site.begin("d1", 3).up_to("cutover").sql("UPDATE users SET n = 7 WHERE id = '1'")
    monkeypatch.setattr(SqliteD1, "batch", refusing_to_save)
    assert "could not save" in site.json("rollback", expect=3).json["error"]
    assert (site.in_kv(), site.mode()) == (BEFORE, 5)


def test_eject_puts_the_saved_values_in_a_file(site):
    site.begin("d1", 3).up_to("start").bypass({"user:1": {"n": 8}})
    site.run("cutover", "--accept", "bypass")
    site.run("finish")
    site.run("cleanup")
    site.check_in(age=10**6)
    [file] = site.json("eject", "--yes").json["saved_files"]
    assert site.exported(file) == {"user:1": 1}


def test_a_retry_does_not_overwrite_by_the_flags_of_an_earlier_copy(site):
    site.begin("kv", 3).run("copy", "--overwrite", "--prune")
    site.bypass({"user:1": {"n": 8}, "user:new": {"n": 9}})
    assert "--overwrite --prune" in site.json("rejects", "--retry", expect=1).json["next"]
    assert site.in_kv() == BEFORE | {"user:1": 8, "user:new": 9}


def test_a_save_that_keeps_failing_is_made_before_the_write_is_tried_again(site, monkeypatch):
    def failing_at_first(store, statements, batch=SqliteD1.batch):
        if any("INTO _kvd1_saved" in s.sql for s in statements) and next(failures, False):
            raise TransientError("D1 is busy.")
        return batch(store, statements)

    failures = iter([True] * ATTEMPTS)
    site.begin("kv", 3).up_to("start").sql("UPDATE users SET n = 7 WHERE id = '1'")
    site.bypass({"user:1": {"n": 8}})
    monkeypatch.setattr(SqliteD1, "batch", failing_at_first)
    site.use("kv", families=USERS.replace("{ n =", '{ color = "text", n ='))
    site.run("remap")
    assert (site.in_kv()["user:1"], site.saved()) == (7, {"user:1": [8]})


def test_the_chunks_of_a_value_that_was_cut_short_do_not_stop_an_eject(site):
    site.begin("d1", 3).up_to("cleanup").check_in(age=10**6)
    chunk = "'test', 'user:9', 1, 5, 'KV', 'rollback', '', 1, NULL, NULL, 'text', x'00'"
    site.sql(f"INSERT INTO _kvd1_saved VALUES ({chunk})")
    assert site.json("eject", "--yes").json["saved_files"] == []


def test_saved_masks_the_key_of_a_family_that_has_left_the_spec(site):
    site.begin("d1", 3).up_to("start").bypass({"user:1": {"n": 8}})
    site.run("cutover", "--accept", "bypass")
    site.use(families=USERS.replace("user:", "member:"))
    [value] = site.json("saved").json["values"]
    assert value["key"].startswith("user:***")


def test_a_cleanup_that_an_old_wrapper_stops_leaves_no_export(site):
    site.begin("d1", 3).up_to("finish").check_in("an old one")
    assert "earlier kvd1" in site.refuses("cleanup", "--delete-old", "--export", "old.json")
