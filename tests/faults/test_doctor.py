"""`doctor` names what is wrong, blames nothing that is right, and leaves nothing behind."""

import json
from dataclasses import replace

import pytest

from tests.faults import data
from tests.support import front_faults as faults
from tests.support.front import success
from tests.support.front_faults import Only


@pytest.fixture(autouse=True)
def _spec(account):
    account.spec(data.FAMILIES)


def failed(ran):
    return [check["name"] for check in ran.json["checks"] if not check["passed"]]


def leftovers(account):
    tables = account.d1.sql("SELECT name FROM sqlite_master WHERE name GLOB '_kvd1*'")
    return tables + data.every_key(account.kv)


def test_without_write_it_only_reads(account):
    account.run("doctor")
    assert account.front.count("put", "delete") == 0
    assert not any(map(faults.writes_d1, account.front.requests))


def test_lost_replies_and_empty_pages_fail_no_check(account):
    first_replies = Only(faults.lost_reply, where=faults.first_try_of_a_write())
    account.front.faults += [first_replies, faults.partly_written(), faults.empty_pages]
    assert failed(account.json("doctor", "--write", expect=None)) == []
    assert first_replies.hits
    assert leftovers(account) == []


@pytest.mark.parametrize(
    ("fault", "names", "remedy"),
    [
        (faults.expired_token, ["kv", "d1"], "expired"),
        (faults.no_d1_permission, ["d1"], "D1 Edit"),
        (faults.html_error, ["kv", "d1"], "repeat the command"),
    ],
)
def test_a_store_that_cannot_be_read_is_named(account, fault, names, remedy):
    account.front.faults.append(fault)
    ran = account.json("doctor", expect=3)
    assert failed(ran) == names
    assert remedy in ran.json["next"]


def test_a_token_that_may_only_read_fails_only_with_write(account):
    account.front.faults += [
        faults.read_only_kv,
        Only(faults.expired_token, where=faults.writes_d1),
    ]
    account.run("doctor")
    ran = account.json("doctor", "--write", expect=3)
    assert {"kv write", "atomic"} <= set(failed(ran))
    assert "Workers KV Storage Edit" in ran.json["next"]


def test_it_notices_batches_that_are_not_atomic_and_values_that_are_not_exact(account):
    def one_by_one(request, forward):
        results = []
        for statement in request.json["batch"]:
            reply = forward(replace(request, body=json.dumps({"batch": [statement]}).encode()))
            if reply.status != 200:
                return reply
            results += reply.json["result"]
        return success(results)

    def without_bom(request, forward):
        reply = forward(request)
        return replace(reply, body=reply.body.removeprefix(b"\xef\xbb\xbf"))

    account.front.faults += [
        Only(one_by_one, "sql", where=faults.writes_d1),
        Only(without_bom, "get"),
    ]
    assert failed(account.json("doctor", "--write", expect=3)) == [
        "binary",
        "atomic",
        "foreign keys",
    ]
    assert leftovers(account) == []


def test_a_scratch_table_that_an_outage_left_is_removed_by_the_next_run(account):
    account.front.faults.append(Only(faults.html_error, where=faults.holds("DROP TABLE")))
    account.run("doctor", "--write", expect=3)
    assert leftovers(account)
    account.next_day()
    account.run("doctor", "--write")
    assert leftovers(account) == []


def test_a_staleness_that_only_suits_a_local_kv_is_warned_of(account):
    with (account.folder / "kvd1.toml").open("a") as spec:
        spec.write("\n[timing]\nkv_staleness = 0\n")
    assert "kv_staleness is under 60 s" in account.run("doctor").err
