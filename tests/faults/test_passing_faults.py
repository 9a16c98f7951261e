"""Faults that pass cost time, and no command stops for them."""

import threading

import httpx
import pytest

from tests.faults import data
from tests.faults.account import PATIENCE
from tests.faults.journeys import JOURNEYS, SMALL_BATCHES
from tests.support import front_faults as faults
from tests.support.front import BOOKMARK, success
from tests.support.front_faults import Only


@pytest.mark.parametrize("journey", JOURNEYS)
def test_a_migration_ends_correct_though_every_third_request_fails(account, journey):
    late = faults.LateWrites()
    failing = Only(faults.in_turn(*faults.passing(late)), every=3)
    account.front.faults += [late, failing, faults.short_pages]
    JOURNEYS[journey](account, account.json)
    assert failing.hits >= len(faults.passing(late))


@pytest.mark.parametrize("to", ["d1", "kv"])
def test_no_batch_counts_twice_when_every_write_loses_its_first_reply(account, to):
    account.holding(data.records(), to)
    first_replies = Only(faults.lost_reply, where=faults.first_try_of_a_write())
    account.front.faults.append(first_replies)
    assert account.json("copy", *SMALL_BATCHES).counts == {"added": 12}
    assert first_replies.hits > 3
    events = account.d1.sql("SELECT event FROM _kvd1_history WHERE event GLOB 'copy *' ORDER BY id")
    assert events == [("copy began",), ("copy ended",)]
    account.assert_equal_stores()


def test_a_batch_that_lands_after_its_retry_is_refused(account):
    account.holding(data.records())
    late = faults.LateWrites(behind=2)
    held = Only(late.hold, "sql", where=faults.holds("session:u1:s1"), times=1)
    account.front.faults += [late, held]
    assert account.json("copy", *SMALL_BATCHES).counts == {"added": 12}
    assert held.hits == 1
    account.assert_equal_stores()


def test_a_request_that_is_never_answered_is_sent_again(account, monkeypatch):
    monkeypatch.setattr("kvd1.stores.api._TIMEOUT", httpx.Timeout(1))
    account.holding(data.records())
    repeated = threading.Event()

    def hang_until_repeated(request, forward):
        if account.front.count("list") == 1:
            repeated.wait(PATIENCE)
            return None
        repeated.set()
        return forward(request)

    account.front.faults.append(Only(hang_until_repeated, "list"))
    assert account.json("plan").counts == {"added": 12}
    assert repeated.is_set()


@pytest.mark.parametrize("status", [200, 400, 500])
def test_the_unsuccessful_keys_of_a_bulk_write_are_sent_again_and_no_others(account, status):
    account.holding(data.records(), to="kv")
    account.front.faults.append(Only(faults.partly_written(status), "put", times=1))
    account.run("copy")
    first, second, *_ = (r.json for r in account.front.requests if r.kind == "put")
    assert second == first[6:]
    account.assert_equal_stores()


@pytest.mark.parametrize("kind", ["list", "bulk_get", "sql"])
def test_a_success_with_no_result_is_not_taken_for_an_empty_one(account, kind):
    account.holding(data.records())
    hollow = Only(faults.after_commit(lambda *_: success(None)), kind, times=1)
    account.front.faults.append(hollow)
    account.run("copy")
    assert hollow.hits == 1
    account.assert_equal_stores()


@pytest.mark.parametrize(("failures", "said"), [(1, BOOKMARK), (None, "no Time Travel bookmark")])
def test_a_bookmark_is_asked_for_again_and_its_absence_is_mentioned(account, failures, said):
    account.holding(data.records())
    account.front.faults.append(Only(faults.html_error, "bookmark", times=failures))
    assert said in account.check_in().run("start").err


def test_a_statement_may_be_answered_without_rows(account):
    def without_empty_rows(request, forward):
        results = forward(request).json["result"]
        return success([r if r["results"]["rows"] else {"success": True} for r in results])

    account.holding(data.records()).front.faults.append(Only(without_empty_rows, "sql"))
    account.run("copy")
    account.assert_equal_stores()
