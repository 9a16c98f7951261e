"""A fault that lasts stops a command with its cause, and the next day it carries on."""

import pytest

from tests.faults import data
from tests.faults.journeys import JOURNEYS, LIVE, SMALL_BATCHES
from tests.support import front_faults as faults
from tests.support.front_faults import Only

CAUSES = {
    "outage": (faults.html_error, "502"),
    "no network": (faults.cut_connection, "could not be reached"),
    "lock-out": (faults.throttled, "429"),
    "overloaded": (faults.overloaded, "overloaded"),
    "D1 quota": (faults.d1_quota, "D1's daily quota"),
    "D1 full": (faults.d1_full, "D1 is full"),
    "KV write quota": (faults.kv_quota(), "KV's daily quota"),
    "KV read quota": (faults.kv_quota("list", "get", "bulk_get"), "KV's daily quota"),
    "expired token": (faults.expired_token, "token may have expired"),
    "no D1 permission": (faults.no_d1_permission, "D1 Edit"),
    "read-only KV": (faults.read_only_kv, "Workers KV Storage Edit"),
}


@pytest.mark.parametrize("cause", CAUSES)
def test_a_copy_stops_half_way_with_the_cause_and_resumes(account, cause):
    fault, said = CAUSES[cause]
    to = "kv" if cause in ("KV write quota", "read-only KV", "outage", "D1 quota") else "d1"
    account.holding(data.records(25), to)
    target = (lambda: data.in_kv(account.kv)) if to == "kv" else lambda: data.in_d1(account.d1)
    half_way = Only(fault, where=_after_writes(account, 1))
    account.front.faults += [half_way, faults.short_pages]
    stopped = account.run("copy", *SMALL_BATCHES, expect=3).err
    assert said in stopped[stopped.index("Error: ") :]
    assert "`kvd1 resume`" in stopped or "repeat the command" in stopped
    assert 0 < len(target()) < 25
    account.next_day()
    assert account.json("resume").json["ok"]
    account.assert_equal_stores()


def _after_writes(account, number):
    def where(request):
        done = (r for r in account.front.requests if r.status == 200 and r.kind in ("put", "sql"))
        return sum(b"note" in r.body for r in done) >= number

    return where


@pytest.mark.parametrize("journey", ["copy to D1", "promote and roll back", "cache"])
def test_every_command_stops_for_an_outage_and_carries_on(account, journey):
    stopped = []

    def run(*words):
        skip = {"plan": 1, "schema": 1, "status": 1, "rejects": 1, "sync": 7}.get(words[0], 9)
        skip = {"start": 32, "cutover": 22, "rollback": 18}.get(words[0], skip)
        account.front.faults.append(Only(faults.html_error, skip=skip))
        stopped.append(account.json(*words, expect=3).json["error"])
        account.next_day()
        return account.resume(*words)

    JOURNEYS[journey](account, run)
    assert all("answered 502" in error for error in stopped)


@pytest.mark.parametrize("journey", LIVE)
def test_a_spent_kv_write_quota_at_each_live_step_is_named_and_outlived(account, journey):
    """The quota grows day by day, because each `resume` first publishes the mode again."""
    days = []

    def run(*words):
        allowed, again = 0, words
        while True:
            account.front.faults.append(Only(faults.kv_quota(), "put", "delete", skip=allowed))
            ran = account.json(*again, expect=None)
            account.next_day()
            if ran.code == 0:
                return ran
            assert ran.code == 3
            assert "KV's daily quota" in ran.json["error"]
            assert "00:00 UTC" in ran.json["next"]
            days.append(words[0])
            allowed = min(allowed + 1, 2) if days.count(words[0]) < 5 else 99
            again = words if words[0] == "sync" else ("resume",)

    JOURNEYS[journey](account, run)
    assert {"start", "cutover"} <= set(days)


def test_a_trigger_that_speaks_of_limits_is_not_taken_for_a_quota(account):
    data.put_rows(account.d1, [])
    account.d1.sql(
        "CREATE TRIGGER cap BEFORE INSERT ON sessions WHEN NEW.n = 3"
        " BEGIN SELECT RAISE(ABORT, 'free usage limit reached'); END"
    )
    account.holding(data.records(5))
    assert account.json("copy", expect=1).counts == {"added": 4, "rejected": 1}
