"""The spec is edited, before, during and after a migration."""

import json

import pytest

from kvd1.clock import Clock
from kvd1.engine.write.row_writer import RowWriter
from kvd1.state.check_ins import wrapper_id
from tests.mishaps.conftest import USERS
from tests.support.project import record

COLORED = USERS.replace('n = "integer"', 'n = "integer", color = "text"')
DERIVED = USERS.replace(
    '"integer"', '"integer", color = { type = "text", sql = "value ->> \'color\'" }'
)
POSTS = '[families.posts]\nkey = "post:{id}"\nrest = "extra"\n'
KEPT_POSTS = '[families.posts]\nkey = "post:{id}"\nkeep = true\n'
COLORS = [("c0",), ("c1",), ("c2",)]


@pytest.fixture
def site(site):
    entries = [record(f"user:{n}", {"n": n, "color": f"c{n}"}) for n in range(3)]
    return site.use().dump(entries)


def colors(site):
    return site.sql("SELECT color FROM users ORDER BY id")


@pytest.mark.parametrize("edited", [COLORED, DERIVED])
def test_a_column_that_was_never_filled_is_a_difference(site, edited):
    site.run("copy")
    site.run("cleanup")
    site.use(families=edited).run("copy", expect=int(edited is DERIVED))
    ran = site.json("verify", expect=1)
    assert ran.found("differs")["user:1"]["differences"][0]["field"] == "users.color"
    assert "kvd1 copy --overwrite" in ran.json["next"]
    site.run("copy", "--overwrite")
    site.run("verify")
    assert colors(site) == COLORS


def test_a_start_fills_a_column_that_was_added_after_a_copy(site):
    site.run("copy")
    site.use(families=COLORED).interrupt("start")
    site.run("resume")
    assert colors(site) == COLORS


@pytest.mark.parametrize("edited", [COLORED, DERIVED])
@pytest.mark.parametrize("reached", ["start", "cutover", "finish", "cleanup"])
def test_a_remap_fills_a_new_column(site, reached, edited):
    site.up_to(reached).use(families=edited)
    assert site.problems() == ["other_mapping"]
    before = site._everything()
    preview = site.json("remap", "--dry-run").json
    assert site._everything() == before
    assert (preview["rehearsed"], preview["would_change"]) == (3, 0)
    assert "ADD COLUMN" in preview["ddl"][0]
    site.run("remap")
    assert (colors(site), site.problems()) == (COLORS, [])
    assert "Nothing to remap" in site.run("remap").out


@pytest.mark.parametrize(
    ("edited", "said"),
    [
        (USERS.replace('n = "integer"', ""), "$.n is 0, and would be absent"),
        (USERS + 'drop = ["$.color"]\n', '$.color is "c0", and would be absent'),
        (USERS + 'where = "n > 0"\n', "user:0: would vanish"),
        (USERS.replace("{ n =", '{ x = { type = "text", null = "null" }, n ='), "would be null"),
    ],
)
def test_no_entry_may_change_where_d1_is_the_record(site, edited, said):
    site.up_to("finish").use(families=edited)
    assert said in site.run("remap", "--dry-run", expect=1).out
    assert said in site.run("remap", expect=3).err
    assert site.use().problems() == []
    assert [row[1] for row in site.sql("PRAGMA table_info(users)")][-1] != "x"


def test_a_secret_that_leaves_the_spec_is_still_not_shown(site):
    site.use(families=USERS + 'secrets = ["$.color"]\n').up_to("finish")
    shown = site.use(families=USERS + 'drop = ["$.color"]\n').run("remap", expect=3).err
    assert "$.color" in shown
    assert "c0" not in shown


def test_an_entry_that_does_not_fit_the_new_column_stays_as_it_was(site):
    site.up_to("finish").sql("""UPDATE users SET extra = '{"color":5}' WHERE id = '1'""")
    site.use(families=COLORED)
    assert list(site.json("remap", expect=1).found("rejected")) == ["user:1"]
    assert site.sql("SELECT extra FROM users WHERE id = '1'") == [('{"color":5}',)]
    assert site.problems() == ["outdated_rows"]
    site.sql("""UPDATE users SET extra = '{"color":"c1"}' WHERE id = '1'""")
    site.run("remap")
    assert (colors(site), site.problems()) == (COLORS, [])


def test_a_rewrite_does_not_undo_sql_that_came_after_it_read(site, monkeypatch):
    def update_first(*arguments):
        monkeypatch.setattr(RowWriter, "apply", apply)
        site.sql("UPDATE users SET n = 100 WHERE id = '1'")
        return apply(*arguments)

    site.up_to("cleanup").use(families=COLORED)
    apply = RowWriter.apply
    monkeypatch.setattr(RowWriter, "apply", update_first)
    site.run("remap")
    assert (site.in_d1()["user:1"], colors(site)) == (100, COLORS)


def test_a_renamed_column_is_adopted_after_a_confirmation(site):
    site.up_to("cutover").sql("ALTER TABLE users RENAME COLUMN n TO m")
    site.use(families=USERS.replace('n = "integer"', 'm = { type = "integer", from = "$.n" }'))
    assert "kvd1 remap --yes" in site.run("remap", expect=3).err
    assert site.json("remap", "--yes").counts == {"same": 3}


def test_a_renamed_column_does_not_excuse_another_family(site):
    site.use(families=USERS + POSTS).up_to("finish").sql("INSERT INTO posts VALUES ('1', '{}')")
    site.sql("ALTER TABLE users RENAME COLUMN n TO m")
    renamed = USERS.replace('n = "integer"', 'm = { type = "integer", from = "$.n" }')
    assert "post:1: would vanish" in site.use(families=renamed + KEPT_POSTS).refuses("remap")


def test_a_move_to_kv_does_not_lose_its_rows_to_a_mistyped_path(site):
    site.begin("kv", 3).up_to("cutover")
    site.use("kv", families=USERS.replace('"integer"', '"text"'))
    assert site.json("remap", "--dry-run", expect=1).json["rejected"] == 3
    assert "would not fit" in site.refuses("remap")


def test_families_that_are_swapped_before_cutover_stay_in_one_wave(site):
    site.bypass({"post:1": {"n": 1}})
    site.use(families=USERS + KEPT_POSTS).up_to("start")
    site.use(families=POSTS + '[families.users]\nkey = "user:{id}"\nkeep = true\n').run("remap")
    assert site.sql("SELECT id FROM posts") == [("1",)]


def test_a_cache_forgets_the_keys_that_it_no_longer_feeds(site):
    site.begin("cache", 3).up_to("cutover").use("cache", families=USERS.replace("user:", "u:"))
    site.run("remap")
    assert site.in_kv() == {"u:0": 0, "u:1": 1, "u:2": 2}


def test_a_remap_that_was_interrupted_can_be_replaced_by_another(site):
    site.up_to("cutover").use(families=COLORED).interrupt("remap", batches=4)
    assert site.problems() == ["unfinished_remap"]
    site.use(families=COLORED.replace("{ n =", '{ size = "real", n =')).run("remap")
    assert (colors(site), site.problems()) == (COLORS, [])


def test_a_cache_is_filled_again_in_the_new_shape(site):
    site.begin("cache", 3).up_to("cutover").sql("ALTER TABLE users ADD COLUMN color DEFAULT 'red'")
    assert site.use("cache", families=COLORED).json("remap").json["mode"] == "cache"
    assert {site.dumped()[f"user:{n}"][0] for n in range(3)} == {
        json.dumps({"n": n, "color": "red"}, separators=(",", ":")).encode() for n in range(3)
    }


def test_a_cache_does_not_take_over_keys_that_only_kv_has(site):
    site.begin("cache", 3).up_to("cutover").bypass({"post:1": {"n": 1}})
    site.sql("CREATE TABLE posts (id TEXT PRIMARY KEY, extra TEXT)")
    assert "post:1" in site.use("cache", families=USERS + POSTS).refuses("remap")


@pytest.mark.parametrize(
    ("to", "reached", "command"),
    [("cache", "cutover", "remap"), ("kv", "start", "start"), ("d1", "finish", "remap")],
)
def test_keys_are_not_taken_over_when_the_family_that_kept_them_goes(site, to, reached, command):
    admins = '[families.admins]\nkey = "user:admin{id}"\nkeep = true\n'
    site.begin(to, 3).use(to, families=admins + USERS).bypass({"user:admin1": {"n": 1}})
    assert "user:admin1" in site.up_to(reached).use(to).refuses(command)


def test_keys_that_were_deleted_in_d1_are_not_handed_back_to_kv(site):
    site.bypass({"post:1": {"n": 1}})
    site.use(families=USERS + POSTS).up_to("finish").sql("DELETE FROM posts")
    assert "post:1" in site.use().refuses("remap")
    site.use(families=USERS + POSTS).run("cleanup", "--delete-old", "--export", "old.json", "--yes")
    site.use().run("remap")


def test_a_remap_that_was_never_published_is_not_undone_by_a_repair(site, monkeypatch):
    def die(*_, **__):
        raise KeyboardInterrupt

    site.up_to("cutover").use(families=COLORED)
    with monkeypatch.context() as patch:
        patch.setattr("kvd1.converge.steps.install", die)
        site.run("remap", expect=130)
    site.drop("trigger")
    site.drop("table")
    assert "has another" in site.use().refuses("repair")
    site.use(families=COLORED).run("repair")


def test_a_second_remap_of_tables_that_are_not_in_use(site):
    site.up_to("start").run("rollback")
    for families in (COLORED, COLORED.replace("{ n =", '{ size = "real", n =')):
        assert "Remapped" in site.use(families=families).run("remap").out


def test_eject_waits_for_a_remap(site):
    site.up_to("cleanup").use(families=COLORED).interrupt("remap", batches=4)
    site.sql("UPDATE _kvd1_wrappers SET seen_at = 0")
    assert "kvd1 resume" in site.refuses("eject")


def test_a_new_wave_outwaits_the_timings_of_the_one_before(site):
    site.use(families=USERS + "[timing]\nmode_cache = 3000\n").up_to("finish")
    site.bypass({"post:1": {"n": 1}})
    assert "(52 min)" in site.use(families=USERS + POSTS).run("start").err


def test_edited_timings_are_adopted(site):
    site.up_to("cutover").use(families=USERS + "[timing]\nkv_staleness = 0\n")
    assert site.problems() == ["shorter_timing"]
    assert "(2 min)" in site.run("remap").err  # the settle of the timings that it replaces
    assert site.problems() == []
    assert site.use().problems() == ["other_settings"]


@pytest.mark.parametrize("reached", ["cutover", "finish", "cleanup"])
def test_the_next_family_is_moved_by_the_same_commands(site, reached):
    site.bypass({"post:1": {"n": 1}})
    site.use(families=USERS + KEPT_POSTS).up_to(reached).use(families=POSTS + USERS)
    if reached == "cutover":
        assert "kvd1 start" in site.json("finish").json["next"]
    site.sql("UPDATE users SET n = 100")
    assert site.problems() == []
    site.up_to("finish").run("cleanup", "--delete-old", "--export", "old.json", "--yes")
    assert site.sql("SELECT id, extra ->> 'n' FROM posts") == [("1", 1)]
    assert set(site.in_d1().values()) == {100}
    assert (list(site.exported("old+2.json")), len(site.exported("old.json"))) == (["post:1"], 3)
    site.use(families=POSTS + COLORED).run("remap")
    assert (colors(site), site.problems()) == (COLORS, [])


def test_document_says_where_each_waves_families_are(site):
    site.up_to("finish").use(families=USERS + POSTS).run("document")
    text = (site.folder / "README.md").read_text()
    assert "`user:{id}` | D1: `users`" in text
    assert "`post:{id}` | KV, moving to D1: `posts`" in text


def test_the_next_family_is_not_begun_on_the_wrong_namespace(site):
    site.up_to("finish").write("other.json", [record("post:1", {})])
    assert "belongs to" in site.use(kv="other.json", families=USERS + POSTS).refuses("start")


def test_two_waves_are_repaired_after_kvd1s_tables_were_dropped(site):
    site.up_to("finish").bypass({"post:1": {"n": 1}})
    site.use(families=USERS + POSTS).up_to("cutover").drop("trigger")
    site.drop("table")
    site.run("repair")
    assert site.sql("SELECT mode, has_next FROM _kvd1_modes") == [(6, 1), (5, 0)]


def test_local_timings_hold_only_for_local_stores_and_never_reach_the_wrapper(site):
    site.stores = site.stores.replace("[kv]", '[kv]\nbinding = "KV"')
    site.stores = site.stores.replace("[d1]", '[d1]\nbinding = "DB"')
    site.spec(USERS).run("worker")
    site.spec(USERS + "[timing.local]\nkv_staleness = 0\nmode_cache = 0\n").run("worker", "--check")
    assert "(45 s)" in site.run("start").err
    site.spec(COLORED)
    assert "out of date" in site.run("worker", "--check", expect=1).out


def test_start_copies_nothing_until_a_wrapper_with_longer_timings_has_noticed(site, monkeypatch):
    site.up_to("start").run("rollback")
    site.check_in(wrapper_id(lingers=1000))
    site.bypass({"user:late": {"n": 1}})
    late, waits = "SELECT n FROM users WHERE id = 'late'", []
    monkeypatch.setattr(Clock, "sleep", lambda _, seconds: waits.append((seconds, site.sql(late))))
    site.run("start")
    assert sum(seconds for seconds, rows in waits if not rows) >= 1000
    assert site.sql(late) == [(1,)]


def test_empty_stores_at_the_end_of_the_spec_is_told_where_to_go(site):
    site.use(families=USERS + 'empty_stores = "finished"\n')
    assert "above the first [heading]" in site.run("status", expect=2).err


def test_each_choice_of_families_gets_a_name_of_its_own(site):
    site.bypass({f"post:{n}": {"n": n} for n in range(3)})
    names = set()
    for only in ("users", "posts"):
        site.run("init", "--kv", "kv.json", "--only", only, "--spec", f"{only}.toml")
        names.add(site.json("status", "--spec", f"{only}.toml").json["name"])
    assert len(names) == 2


def test_eject_leaves_another_migration_as_it_was(site):
    site.bypass({"post:1": {"n": 1}})
    site.use(families=USERS + KEPT_POSTS).up_to("cleanup")
    others = POSTS + '[families.users]\nkey = "user:{id}"\nkeep = true\n'
    site.use(name="other", families=others).up_to("cutover")
    site.sql("UPDATE _kvd1_wrappers SET seen_at = 0")
    site.use(families=USERS + KEPT_POSTS).run("eject")
    assert "ejected" in site.refuses("copy")
    assert site.sql("SELECT name FROM sqlite_master WHERE name GLOB '_kvd1_test*'") == []
    assert site.use(name="other", families=others).problems() == []
