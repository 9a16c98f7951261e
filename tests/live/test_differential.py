"""The wrapper answers as a plain KV binding does, in every mode."""

import base64
import json

import pytest

from tests.live.app import CallFailedError
from tests.live.calls import TTL, random_calls, read_everything, unusual_calls
from tests.support.project import record, typed

WRITES = ("put", "delete")


def comparable(call, outcome):
    """The outcome, less what may differ: a document's spelling, a cursor, the time of a put."""
    method, subject = call[:2]
    if "error" in outcome or method in WRITES:
        return outcome
    value = outcome["value"]
    if method == "pages":
        assert all(len(page["keys"]) <= subject.get("limit", 1000) for page in value)
        return [[_listed(key) for key in page["keys"]] for page in value if page["keys"]]
    if method == "list":
        return value | {"keys": [_listed(key) for key in value["keys"]]}
    if isinstance(subject, list):
        return [(key, _entry(method, key, found)) for key, found in value["entries"]]
    return _entry(method, subject, value)


class Moment(int):
    """Two puts with one TTL expire as far apart as they were made."""

    def __eq__(self, other):
        return abs(self - other) < TTL / 1000 if self < 2_100_000_000 else int(self) == int(other)


def _listed(key):
    return typed(key) | ({"expiration": Moment(key["expiration"])} if "expiration" in key else {})


def _entry(method, key, found):
    if method == "getWithMetadata" and found:
        return typed(found) | {"value": _entry("get", key, found["value"])}
    if not key.startswith(("doc:a:", "doc:a-b:", "doc::")):
        return typed(found)
    try:
        if isinstance(found, dict) and "$" in found:
            return found["$"], typed(json.loads(base64.b64decode(found["base64"]).decode()))
        return ("text", typed(json.loads(found))) if isinstance(found, str) else typed(found)
    except ValueError:
        return found


def disagreements(plain, wrapped, calls, relayed):
    steps = [step for c in calls for step in [c, ["relay"]][: 1 + (relayed and c[0] in WRITES)]]
    reply = wrapped.send(*steps)
    assert [line for line in reply["logged"] if "became a misfit" not in line] == []
    got = [o for step, o in zip(steps, reply["outcomes"], strict=True) if step != ["relay"]]
    return [
        (call, expected, found)
        for call, expected, found in zip(calls, plain.send(*calls)["outcomes"], got, strict=True)
        if comparable(call, expected) != comparable(call, found)
    ]


@pytest.mark.parametrize("mode", range(1, 8))
def test_wrapper_answers_as_kv_does(app, new_app, mode):
    plain, wrapped = new_app().plain, app.warmed(mode)
    calls = [*random_calls(seed=mode, count=160), *read_everything()]
    assert disagreements(plain, wrapped, calls, relayed=mode == 7) == []
    if 2 <= mode <= 6:  # the calls did reach both the tables and the misfits
        for table in ("docs", "files", "_kvd1_misfits"):
            assert app.d1.one(f"SELECT count(*) FROM {table}") > 0


@pytest.mark.parametrize("calls", [random_calls(seed=8, count=160), unusual_calls()])
def test_a_cache_that_writes_through_answers_as_kv_does_with_no_relay(app, new_app, calls):
    app.use("mixed")
    app.run("schema", "--apply")
    wrapped = app.use("eager")
    app.start("--allow-empty")
    app.run("cutover")
    assert (
        disagreements(new_app().plain, wrapped, [*calls, *read_everything()], relayed=False) == []
    )


@pytest.mark.parametrize("mode", [2, 6])
def test_wrapper_refuses_what_kv_refuses_in_the_same_words(app, new_app, mode):
    found = disagreements(new_app().plain, app.warmed(mode), unusual_calls(), relayed=False)
    assert found == []


def test_cursor_survives_a_change_of_mode(app):
    keys = [f"{prefix}{n}" for prefix in ("doc:a:", "doc:flag:", "plan:", "z") for n in range(12)]
    app.kv.put([record(key, "misfit" if key.endswith("3") else {}) for key in keys])
    worker = app.use("mixed")
    page = app.plain.call("list", {"limit": 5})  # from before the wrapper was deployed
    app.run("start", expect=1)
    listed, modes = page["keys"], iter([2, 4, 3, 5, 6, 1, 6, 7, 4, 3, 4])
    while not page["list_complete"]:
        app.force_mode(next(modes))
        page = worker.call("list", {"limit": 5, "cursor": page["cursor"]})
        listed += page["keys"]
    assert [key["name"] for key in listed] == sorted(keys)


def test_kv_cursor_from_before_the_wrapper_misses_no_key_while_d1_serves(app):
    keys = [f"file:{n}" for n in range(9)]
    app.kv.put([record(key, "x") for key in keys])
    first = app.plain.call("list", {"limit": 4})
    worker = app.use("mixed")
    app.cut_over()
    assert worker.keys(cursor=first["cursor"])[-5:] == keys[4:]


@pytest.mark.parametrize("mode", [2, 6])
def test_mode_key_is_hidden_and_cannot_be_written(app, mode):
    worker, key = app.warmed(mode), "_kvd1:mode:test"
    assert app.plain.keys() == [key]
    assert worker.keys() == worker.keys(prefix="_kvd1") == []
    assert worker.get(key) is None
    assert worker.call("get", [key, "file:a"])["entries"] == [[key, None], ["file:a", None]]
    for call in (["put", key, "{}"], ["delete", key]):
        with pytest.raises(CallFailedError, match="reserved"):
            worker.call(*call)


def test_bulk_read_from_d1_keeps_the_integer_keys_that_kv_drops(app):
    worker = app.warmed(6)
    worker.put("123", [1])
    assert worker.call("get", ["123"], "json")["entries"] == [["123", [1]]]
