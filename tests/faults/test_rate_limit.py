"""The account's 1,200 requests in five minutes are shared, and going over locks everyone out."""

from bisect import bisect_left

from tests.faults import data
from tests.support import front_faults as faults
from tests.support.front import RateLimit, Reply, success
from tests.support.front_faults import Only


def busiest(requests, seconds):
    times = sorted(request.at for request in requests)
    return max(bisect_left(times, at + seconds) - n for n, at in enumerate(times))


def refused(account):
    return sum(request.status == 429 for request in account.front.requests)


def many_files(account, count):
    """Each costs a request. The front answers for them itself, which is quicker."""
    keys = [{"name": f"file:{n:04}"} for n in range(count)]

    def page(request, forward):
        start = int(request.query.get("cursor", 0))
        cursor = str(start + 1000) if start + 1000 < count else ""
        return success(keys[start : start + 1000], result_info={"cursor": cursor})

    account.front.faults += [Only(page, "list"), Only(lambda *_: Reply(200, b"x", {}), "get")]
    account.spec(data.FAMILIES)


def test_a_long_job_leaves_headroom_even_if_the_api_sends_no_headers(account):
    account.front.rate = None
    many_files(account, 1300)
    copied = account.json("copy")
    assert copied.counts == {"added": 1300}
    assert "rate limit" in copied.err
    assert len(account.front.requests) > 1300
    assert busiest(account.front.requests, 300) <= 1020  # some were in flight as time moved on
    assert account.time.elapsed < 330


def test_a_job_yields_to_what_other_programs_have_spent(account):
    many_files(account, 200)
    account.front.rate.spend(account.time.now(), 1050)
    assert account.json("copy").counts == {"added": 200}
    assert refused(account) == 0


def test_a_short_job_never_waits(account):
    account.holding(data.records())
    for command in ("plan", "copy", "verify"):
        account.run(command)
    assert account.time.elapsed == 0


def test_a_short_job_never_waits_under_a_smaller_policy(account):
    account.front.rate = RateLimit(100, 60)
    account.holding(data.records()).run("copy")
    assert account.time.elapsed == 0


def test_a_lock_out_is_waited_out_without_knocking(account):
    def another_program_overspends(request, forward):
        account.front.rate.spend(request.at, 1200)
        return forward(request)

    account.holding(data.records(), to="kv")
    account.front.faults.append(Only(another_program_overspends, "put", times=1))
    assert "5 min" in account.run("copy").err
    assert refused(account) == 1
    account.assert_equal_stores()


def test_a_lock_out_with_no_retry_after_is_waited_out_too(account):
    account.front.rate = None
    ends = account.time.now() + 300
    bare = faults.refuse(429, 971, "Please wait and consider throttling your request speed")
    account.front.faults.append(Only(bare, where=lambda request: request.at < ends))
    account.holding(data.records()).run("copy")
    account.assert_equal_stores()
