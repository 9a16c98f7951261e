"""Whole migrations, one command after another, each with the independent check at its end.

A journey is given `run(*words)`, which must see the command through and return how it ended.
"""

import json

from tests.faults import data
from tests.support.project import record, sessions

BATCH = 5
SMALL_BATCHES = ("--rate", str(BATCH))


def copy_to_d1(account, run):
    account.holding(data.records())
    assert run("plan").counts == {"added": 12}
    run("schema", "--apply")
    assert run("copy", *SMALL_BATCHES).json["ok"]
    assert run("verify", *SMALL_BATCHES).counts == {"same": 12}
    assert run("rejects").json["findings"] == []
    assert run("status").json["run"]["counts"] == {"added": 12}
    account.assert_equal_stores()


def copy_to_kv(account, run):
    account.holding(data.records(), to="kv")
    assert run("plan").counts == {"added": 12}
    assert run("copy", *SMALL_BATCHES).json["ok"]
    assert run("verify", *SMALL_BATCHES).counts == {"same": 12}
    account.assert_equal_stores()


def _over_old_data(to):
    def journey(account, run):
        old = [
            record(entry["key"], {"status": "old", "n": 0, "messages": []})
            for entry in sessions(15)[7:]
        ]
        data.put_rows(account.d1, old) if to == "d1" else account.kv.put(old)
        account.holding(data.records(), to)
        assert run("copy", "--overwrite", "--prune", *SMALL_BATCHES).json["ok"]
        account.assert_equal_stores()

    return journey


def _write_by_sql(account):
    account.d1.sql(
        "UPDATE sessions SET status = 'archived' WHERE n IN (1, 2)",
        "DELETE FROM sessions WHERE n = 3",
    )
    del account.wanted["session:u3:s3"]
    for n in (1, 2):
        account.wanted[f"session:u{n}:s{n}"][0]["status"] = "archived"


def _assert_mode(account, number):
    assert account.d1.one("SELECT mode FROM _kvd1_modes") == number
    assert json.loads(account.kv.get("_kvd1:mode:test"))["mode"] == number


def promote_and_roll_back(account, run):
    account.holding(data.records()).check_in()
    run("start")
    _assert_mode(account, 2)
    account.check_in()
    run("cutover")
    _assert_mode(account, 5)
    _write_by_sql(account)
    run("rollback")
    _assert_mode(account, 2)
    account.assert_equal_stores()


def demote(account, run):
    account.holding(data.records(), to="kv").check_in()
    run("start")
    _assert_mode(account, 5)
    account.check_in()
    _write_by_sql(account)
    run("cutover")
    _assert_mode(account, 2)
    run("finish")
    _assert_mode(account, 1)
    account.assert_equal_stores()


def cache(account, run):
    account.holding(data.records(), to="cache").check_in()
    run("start")
    account.check_in()
    run("cutover")
    _assert_mode(account, 7)
    _write_by_sql(account)
    run("sync")
    account.assert_equal_stores()


COPIES = {
    "copy to D1": copy_to_d1,
    "copy to KV": copy_to_kv,
    "overwrite D1": _over_old_data("d1"),
    "overwrite KV": _over_old_data("kv"),
}
LIVE = {"promote and roll back": promote_and_roll_back, "demote": demote, "cache": cache}
JOURNEYS = COPIES | LIVE
