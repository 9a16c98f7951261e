"""Main takes over from wherever the release stopped, and ends where the release would have."""

import json

import pytest

from kvd1.clock import Clock
from tests.release import CORPUS, stores

STOPS = {path.stem: json.loads(path.read_text()) for path in sorted(CORPUS.glob("stops/*.json"))}


@pytest.fixture(autouse=True)
def _no_waits(monkeypatch):
    monkeypatch.setattr(Clock, "sleep", lambda *_: None)


def as_a_released_wrapper_sees(contents):
    """It reads only the mode from KV's copy, and cannot tell how many triggers serve it."""
    if copy := contents["kv"].get("_kvd1:mode:test"):
        copy[0] = {"mode": copy[0]["mode"]}
    return contents | {"triggers": contents["triggers"] != [[0]]}


def test_the_corpus_stops_in_every_mode_and_every_kind_of_pass():
    kinds = {name.partition("-stage")[0] for name in STOPS}
    assert kinds >= {f"mode-{mode}" for mode in range(1, 8)}
    assert kinds >= {"copy-to-d1", "copy-to-kv", "verify", "backfill", "comparison"}


@pytest.mark.parametrize("name", STOPS)
def test_a_stopped_run_is_carried_on(project, name):
    stop = STOPS[name]
    stores.restore(project, stop)
    for words, released in stop["answers"]:
        answer = stores.answer(project, words)
        if "rebuild_pending" in answer["fields"]:  # the release left that out of its backlog
            answer["values"]["backlog"] -= project.json(*words).json["rebuild_pending"]
        assert (words, answer["code"]) == (words, released["code"])
        assert {name: answer["values"].get(name) for name in released["values"]} == released[
            "values"
        ]
        assert set(answer["fields"]) >= set(released["fields"])
    after = stores.contents(project)
    assert as_a_released_wrapper_sees(after) == as_a_released_wrapper_sees(stop["after"])


@pytest.mark.parametrize("name", ["copied", "mode-2", "mode-7"])
def test_a_command_that_only_looks_leaves_the_releases_tables_as_they_are(project, name):
    stores.restore(project, STOPS[name])
    for words in (["status"], ["log"], ["rejects"], ["plan"], ["cutover", "--dry-run"]):
        assert "error" not in project.json(*words, expect=None).json
    assert stores.save(project)["d1"] == STOPS[name]["d1"]
