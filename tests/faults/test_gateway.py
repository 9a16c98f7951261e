"""Through the gateway, a fault costs time or stops the command with its cause. It loses nothing."""

import threading
from dataclasses import replace

import httpx
import pytest

from tests.faults import data
from tests.faults.account import PATIENCE
from tests.faults.gateway import ThroughGateway, calls, inside, serve_gateway
from tests.faults.virtual_time import VirtualTime
from tests.support import front_faults as faults
from tests.support.front import TOKEN, Front, Reply, success
from tests.support.front_faults import Only
from tests.support.project import record

TWO_BATCHES = ("--rate", "3")
RECORDS = data.records(6)
LATE_KEY = RECORDS[-1]["key"]
ROTATED = "the-secret-that-the-worker-has-from-now-on"
WRITES_ROWS = faults.holds("note")  # a field of every session
KV_DOWN = "KV GET failed: 500 Internal Server Error"


@pytest.fixture(scope="module")
def _served(tmp_path_factory):
    with serve_gateway(tmp_path_factory.mktemp("breakable")) as running:
        yield running


@pytest.fixture
def site(tmp_path, _served):
    kv, d1 = _served.kv("state-id"), _served.d1("db-id")
    data.empty(kv, d1)
    with VirtualTime().installed() as time, Front(_served.url, now=time.now) as front:
        yield ThroughGateway(tmp_path, front, time, kv, d1)


def page(status, text="Sign in", **headers):
    """It echoes the secret, as a proxy's page can."""
    body = f"<!DOCTYPE html><title>{text}</title>Authorization: Bearer {TOKEN}".encode()
    return lambda *_: Reply(status, body, {"Content-Type": "text/html; charset=utf-8", **headers})


def edge_error(status, code):
    return lambda *_: Reply(status, b"error code: %d" % code, {"Content-Type": "text/plain"})


def shortened(request, forward):
    """A proxy lost the end of the reply, and gave the length of what it had."""
    reply = forward(request)
    return replace(reply, body=reply.body[:-1])


PASSING = [
    faults.cut_connection,
    faults.lost_reply,
    faults.cut_reply,
    shortened,
    faults.after_commit(page(502)),
    page(429, **{"Retry-After": "30"}),
    page(200),
]


@pytest.mark.parametrize("to", ["d1", "kv"])
def test_a_copy_and_a_verify_outlast_each_passing_fault_on_each_kind_of_call(site, to):
    site.reset_cut_connections()
    writes = [WRITES_ROWS] if to == "d1" else [calls("bulk"), calls("delete")]
    wheres = [calls("keys"), calls("read"), *writes]
    failing = [Only(faults.in_turn(*PASSING), where=where, times=len(PASSING)) for where in wheres]
    stray = [record("session:gone:1", {"status": "old", "n": 0, "messages": []})]
    site.kv.put(stray) if to == "kv" else data.put_rows(site.d1, stray)
    site.holding(RECORDS, to).front.faults += failing
    # A batch that D1 committed is not sent again, so it takes several to meet every fault.
    assert site.json("copy", "--prune", "--rate", "1").counts == {"added": 6, "pruned": 1}
    site.assert_equal_stores()
    assert [fault.hits for fault in failing] == [len(PASSING)] * len(failing)
    site.front.faults[:] = [Only(faults.in_turn(*PASSING), every=2)]
    assert site.json("verify").counts == {"same": 6}


def test_a_batch_is_counted_once_if_the_binding_throws_after_it_commits(site):
    lost = inside(throws="D1_ERROR: Network connection lost.", afterCommit=True)
    fault = Only(lost, where=WRITES_ROWS, every=2)
    site.holding(RECORDS).front.faults.append(fault)
    assert site.json("copy", *TWO_BATCHES).counts == {"added": 6}
    assert fault.hits
    site.assert_equal_stores()


def test_a_throttled_call_waits_for_as_long_as_it_is_told(site):
    throttled = Only(page(429, **{"Retry-After": "90"}), where=calls("read"), times=1)
    site.holding(RECORDS).front.faults.append(throttled)
    site.run("copy")
    refused, repeated, *_ = filter(calls("read"), site.front.requests)
    assert repeated.at - refused.at >= 90
    site.assert_equal_stores()


def test_a_write_that_hangs_is_sent_again(site, monkeypatch):
    monkeypatch.setattr("kvd1.stores.api._TIMEOUT", httpx.Timeout(0.5))
    repeated = threading.Event()

    def hang(request, forward):
        repeated.wait(PATIENCE)

    def answer(request, forward):
        repeated.set()
        return forward(request)

    site.holding(RECORDS, "kv")
    site.front.faults += [
        Only(hang, where=calls("bulk"), times=1),
        Only(answer, where=calls("bulk")),
    ]
    site.run("copy")
    site.assert_equal_stores()


def test_a_success_that_counts_no_keys_is_not_taken_for_a_write(site):
    results = [None, {}, "ok"]
    hollow = Only(lambda *_: success(results.pop()), where=calls("bulk"), times=len(results))
    site.holding(RECORDS, "kv").front.faults.append(hollow)
    site.run("copy")
    assert not results
    site.assert_equal_stores()


@pytest.mark.parametrize("to", ["d1", "kv"])
def test_a_binding_that_fails_part_way_through_every_request_still_gets_there(site, to):
    flaky = Only(inside(throws=KV_DOWN, after=2), where=calls("read", "bulk"))
    site.holding([record(f"file:{n}", b"\xff%d" % n) for n in range(5)], to)
    site.front.faults.append(flaky)
    site.run("copy")
    site.assert_equal_stores()


LASTING = {  # the fault, then what the error and its next step say
    "outage": (page(502), "answered 502", "repeat the command"),
    "no network": (faults.cut_connection, "could not be reached", "repeat the command"),
    "throttled": (page(429), "answered 429", "repeat the command"),
    "login page": (page(200), "a web page", "login"),
    "proxy's login": (page(401), "a web page", "login"),
    "redirect": (page(302, Location=f"/login?{TOKEN}"), "a redirect", "login"),
    "deleted": (page(404), "a web page", "address"),
    "out of CPU": (edge_error(503, 1102), "CPU or memory", "--rate"),
    "out of requests": (edge_error(429, 1027), "daily quota", "00:00 UTC"),
    "rotated": (inside(secret=ROTATED), "gateway answered 401", "KVD1_GATEWAY_SECRET"),
    "expired": (inside(expired=True), "expired", "`kvd1 gateway`"),
}


@pytest.mark.parametrize("to", ["d1", "kv"])
def test_a_wrong_secret_is_told_at_once_and_changes_nothing(site, to):
    site.holding(RECORDS, to).environment["KVD1_GATEWAY_SECRET"] = ROTATED
    said = site.run("copy", expect=3).err
    assert "KVD1_GATEWAY_SECRET" in said
    assert ROTATED not in said
    assert len(site.front.requests) == 1
    assert (data.in_kv(site.kv) if to == "kv" else data.in_d1(site.d1)) == {}


def _from_the_second_batch(site):
    def where(request):
        return any(r.status == 200 and WRITES_ROWS(r) for r in site.front.requests)

    return where


def _assert_it_resumes(site):
    """KV's writes from after the last checkpoint are found to be the same."""
    counts = site.json("resume").counts
    assert counts.get("added", 0) + counts.get("same", 0) == len(RECORDS)
    site.assert_equal_stores()


@pytest.mark.parametrize(
    ("to", "where", "names"),
    [
        ("d1", calls("read"), LASTING),
        # Every call tells a fault in the same way, so writes meet one of each kind of error.
        ("d1", WRITES_ROWS, ["out of CPU", "out of requests", "rotated"]),
        ("kv", calls("bulk"), ["outage", "out of requests", "expired"]),
    ],
    ids=["reading KV", "writing D1", "writing KV"],
)
def test_a_copy_stops_for_each_lasting_fault_with_its_cause_and_then_resumes(
    site, to, where, names
):
    site.holding(RECORDS, to)
    site.front.faults.append(Only(inside(expired=True), where=_from_the_second_batch(site)))
    site.run("copy", *TWO_BATCHES, expect=3)
    assert 0 < len(data.in_kv(site.kv) if to == "kv" else data.in_d1(site.d1)) < 6
    unclear = {}
    for name in names:
        fault, cause, step = LASTING[name]
        site.front.faults[:] = [Only(fault, where=where)]
        stopped = site.json("resume", expect=3).json
        if cause not in stopped["error"] or step not in stopped["next"]:
            unclear[name] = stopped["error"], stopped["next"]
    assert unclear == {}
    site.front.faults[:] = [inside(secret=ROTATED)]
    site.environment["KVD1_GATEWAY_SECRET"] = ROTATED
    _assert_it_resumes(site)


@pytest.mark.parametrize(("to", "verb"), [("d1", "GET"), ("kv", "PUT")])
def test_a_key_for_which_the_binding_always_throws_stops_a_copy_with_the_cause(site, to, verb):
    cause = f"KV {verb} failed: 401 Unauthorized"
    site.holding(RECORDS, to).front.faults.append(inside(throws=cause, keys=[LATE_KEY]))
    said = site.run("copy", *TWO_BATCHES, expect=3).err
    assert said.count("Error: ") == 1
    assert cause in said
    assert "token" not in said
    site.next_day()
    _assert_it_resumes(site)
    site.front.faults.append(inside(throws=cause, keys=[LATE_KEY]))
    assert cause in site.json("verify", expect=3).json["error"]
