"""No move overwrites or abandons a value that the journal cannot explain, unless it is told to."""

import pytest

from tests.mishaps.conftest import users

BEFORE = {f"user:{n}": n for n in range(3)}
BYPASSED = {"user:0": 100, "user:2": 2, "user:9": 9}
YEAR_2100 = 4_102_444_800


def bypass(site):
    site.bypass({"user:0": {"n": 100}, "user:1": None, "user:9": {"n": 9}})


@pytest.mark.parametrize(
    ("to", "reached", "command"),
    [
        ("d1", "cutover", "rollback"),
        ("d1", "cutover", "finish"),
        ("kv", "start", "cutover"),
        ("kv", "cutover", "rollback"),
        ("kv", "cutover", "finish"),
    ],
)
def test_a_move_looks_first(site, to, reached, command):
    bypass(site.begin(to, 3).up_to(reached))
    mode = site.mode()
    assert "3 keys" in site.json(command, expect=3).json["error"]
    assert (site.in_kv(), site.in_d1(), site.mode()) == (BYPASSED, BEFORE, mode)
    assert site.problems() == ["conflicts"]


def test_accepting_a_bypass_lets_the_store_that_serves_win(site):
    bypass(site.begin("d1", 3).up_to("cutover"))
    site.run("rollback", "--accept", "bypass")
    assert site.in_kv() == site.in_d1() == BEFORE
    assert site.json("log").json["events"][-1]["event"] == "rollback ended"


def test_plain_sql_is_no_conflict(site):
    site.begin("d1", 3).up_to("cutover").sql("UPDATE users SET n = 7 WHERE id = '0'")
    site.run("rollback")
    assert site.in_kv() == BEFORE | {"user:0": 7}


@pytest.mark.parametrize(
    ("to", "reached"),
    [("d1", "start"), ("d1", "cutover"), ("kv", "start"), ("kv", "cutover"), ("cache", "cutover")],
)
@pytest.mark.parametrize(
    ("keep", "kept", "lost"),
    [
        ("kv", BYPASSED, {"user:0": 0, "user:1": 1}),
        ("d1", BEFORE, {"user:0": 100, "user:9": 9}),
    ],
)
def test_repair_exports_the_losing_side(site, to, reached, keep, kept, lost):
    bypass(site.begin(to, 3).up_to(reached))
    assert "--keep" in site.json("repair", expect=1).json["next"]
    assert (site.in_kv(), site.in_d1()) == (BYPASSED, BEFORE)
    assert site.json("repair", "--keep", keep, "--export", "lost.json").json["resolved"] == 3
    assert site.in_kv() == site.in_d1() == kept
    assert site.exported("lost.json") == lost
    assert site.problems() == []
    assert "Nothing to repair" in site.run("repair").out


def test_repair_does_not_replace_an_earlier_export(site):
    bypass(site.begin("d1", 3).up_to("cutover"))
    site.write("lost.json", users(1))
    site.run("repair", "--keep", "kv", "--export", "lost.json", expect=2)
    assert site.exported("lost.json") == {"user:0": 0}


def test_repair_does_not_keep_an_emptied_store(site):
    site.begin("d1", 3).up_to("start").dump([])
    assert "holds nothing" in site.json("repair", "--keep", "kv", expect=3).json["error"]
    assert "holds nothing" in site.json("start", expect=3).json["error"]
    site.run("repair", "--keep", "d1")
    assert site.in_kv() == site.in_d1() == BEFORE


def test_a_row_that_kv_rejected_survives_the_rollback_of_a_demotion(site):
    site.begin("kv", 3).sql(f"UPDATE users SET expires_at = {YEAR_2100} WHERE id = '1'")
    site.up_to("cutover", "--accept", "rejects").run("rollback")
    assert site.in_d1() == BEFORE


def test_a_new_row_that_kv_rejected_survives_the_next_start(site):
    site.begin("d1", 3).up_to("cutover").sql(
        f"INSERT INTO users VALUES ('9', 9, '{{}}', {YEAR_2100})"
    )
    site.run("rollback", "--accept", "rejects")
    assert site.json("start", "--overwrite", expect=1).found("rejected").keys() == {"user:9"}
    site.run("cutover", "--accept", "rejects")
    assert site.in_d1() == BEFORE | {"user:9": 9}


def test_a_changed_row_that_kv_rejected_takes_its_old_value_out_of_kv(site):
    site.begin("d1", 3).up_to("cutover")
    site.sql(f"UPDATE users SET n = 7, expires_at = {YEAR_2100} WHERE id = '1'")
    site.run("rollback", "--accept", "rejects")
    assert site.in_kv() == {"user:0": 0, "user:2": 2}
    assert site.saved() == {"user:1": [1]}
    assert site.json("start", expect=1).found("rejected").keys() == {"user:1"}
    assert site.in_d1()["user:1"] == 7


@pytest.mark.parametrize(("command", "mode"), [("rollback", 2), ("finish", 6)])
def test_a_move_that_is_interrupted_while_it_looks_is_resumed_whole(site, command, mode):
    site.begin("d1").up_to("cutover").interrupt(command)
    assert site.mode() == 5
    site.run("resume")
    assert site.mode() == mode


def test_a_resumed_move_looks_again_at_the_keys_that_it_had_passed(site):
    site.begin("d1").up_to("cutover").interrupt("finish")
    site.bypass({"user:0": {"n": 100}})
    assert "1 key" in site.json("resume", expect=3).json["error"]


def test_an_interrupted_verify_does_not_clear_known_conflicts(site):
    bypass(site.begin("d1").up_to("cutover"))
    site.run("verify", expect=1)
    site.interrupt("verify")
    assert site.problems() == ["conflicts"]


def test_a_second_start_does_not_overwrite_conflicts_in_kv(site):
    site.begin("kv", 3).up_to("cutover").run("rollback")
    site.sql("DELETE FROM _kvd1_runs WHERE lane = 'verify'")  # so that `start` has work to do
    bypass(site)
    assert "kvd1 repair" in site.json("start", expect=3).json["next"]
    assert site.in_kv() == BYPASSED


@pytest.mark.parametrize("is_repaired", [False, True])
def test_a_second_start_does_not_overwrite_sql_that_no_trigger_refused(site, is_repaired):
    site.begin("d1", 3).up_to("start").drop("trigger")
    site.sql("UPDATE users SET n = 7 WHERE id = '1'")
    if is_repaired:
        site.run("repair", expect=1)
    assert "kvd1 repair" in site.json("start", expect=3).json["next"]
    assert site.in_d1()["user:1"] == 7


def test_a_cutover_that_turns_a_rollback_round_looks_first(site):
    bypass(site.begin("kv", 3).up_to("start"))
    site.sql("UPDATE _kvd1_modes SET mode = 6, epoch = epoch + 1, settled = 0")
    assert "3 keys" in site.json("cutover", expect=3).json["error"]
    assert site.in_kv() == BYPASSED


def test_the_keys_that_a_backfill_has_not_reached_are_no_conflicts(site):
    site.begin("kv").interrupt("start")
    site.run("verify", expect=1)
    assert site.problems() == []
    site.run("resume")


@pytest.mark.parametrize("loss", ["ALTER TABLE users DROP COLUMN n", "DROP TABLE _kvd1_links"])
def test_once_d1_has_lost_data_a_dirty_key_is_a_conflict_too(site, loss):
    site.begin("d1", 3).up_to("cutover").sql("UPDATE users SET n = NULL WHERE id = '1'")
    site.sql("UPDATE _kvd1_journal SET stamp = 0", loss)
    site.run("repair", "--keep", "kv")
    assert site.in_d1() == BEFORE


def test_a_refused_start_names_every_flag_that_it_needs(site):
    bypass(site.begin("kv", 3))
    assert (
        "`kvd1 start --overwrite --prune`" in site.json("start", "--prune", expect=3).json["next"]
    )


def test_repair_does_not_delete_more_than_it_exports(site):
    site.begin("d1", 3).up_to("cutover").sql("ALTER TABLE users ADD COLUMN note TEXT DEFAULT 'x'")
    bypass(site)
    assert "unmapped data" in site.run("repair", "--keep", "kv", expect=1).out
    assert site.in_d1() == BYPASSED | {"user:1": 1}


def test_repair_does_not_take_an_unfinished_backfill_for_conflicts(site):
    site.begin("d1").interrupt("start")
    assert "kvd1 resume" in site.refuses("repair", "--keep", "d1")
