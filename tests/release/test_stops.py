"""Main takes over from wherever the release stopped, and ends where the release would have."""

import json
import re

import pytest

from kvd1.clock import Clock
from tests.release import CORPORA, stores

STOPS = {
    f"{corpus.name}/{path.stem}": json.loads(path.read_text())
    for corpus in CORPORA
    for path in sorted(corpus.glob("stops/*.json"))
}


@pytest.fixture(autouse=True)
def _no_waits(monkeypatch):
    monkeypatch.setattr(Clock, "sleep", lambda *_: None)


def without_bookkeeping(contents):
    """Of KV's copies of the record only the mode counts, and of kvd1's triggers nothing."""
    for key, copy in contents["kv"].items():
        if key.startswith("_kvd1:"):
            copy[0] = copy[0]["mode"]
    return contents | {"triggers": None}


@pytest.mark.parametrize("corpus", CORPORA, ids=lambda corpus: corpus.name)
def test_the_corpus_stops_in_every_mode_and_every_kind_of_pass(corpus):
    kinds = {path.stem.partition("-stage")[0] for path in corpus.glob("stops/*.json")}
    assert kinds >= {f"mode-{mode}" for mode in range(1, 8)}
    assert kinds >= {"copy-to-d1", "copy-to-kv", "verify", "backfill", "comparison"}


@pytest.mark.parametrize("name", STOPS)
def test_a_stopped_run_is_carried_on(project, name):
    stop = STOPS[name]
    stores.restore(project, stop)
    stores.deploy_a_new_wrapper(project)
    for words, released in stop["answers"]:
        # The upgrade step for a program that cuts over with index keys that differ from a query.
        stale = ["--accept", "stale"] * (words[0] == "cutover" and name.endswith("mode-2"))
        answer = stores.answer(project, [*words, *stale])
        if "rebuild_pending" in set(answer["fields"]) - set(
            released["fields"]
        ):  # it left that out of its backlog
            answer["values"]["backlog"] -= project.json(*words).json["rebuild_pending"]
        assert (words, answer["code"]) == (words, released["code"])
        assert {name: answer["values"].get(name) for name in released["values"]} == released[
            "values"
        ]
        assert set(answer["fields"]) >= set(released["fields"])
    after = stores.contents(project)
    assert without_bookkeeping(after) == without_bookkeeping(stop["after"])


@pytest.mark.parametrize("name", [n for n in STOPS if n.endswith(("copied", "mode-2", "mode-7"))])
def test_a_command_that_only_looks_leaves_the_releases_tables_as_they_are(project, name):
    stores.restore(project, STOPS[name])
    for words in (["status"], ["log"], ["rejects"], ["plan"], ["cutover", "--dry-run"]):
        assert "error" not in project.json(*words, expect=None).json
    assert stores.save(project)["d1"] == STOPS[name]["d1"]


@pytest.mark.parametrize("name", [name for name in STOPS if re.search("mode-[2-7]", name)])
def test_nothing_changes_while_the_releases_wrapper_is_running(project, name):
    stores.restore(project, STOPS[name])
    for command in ("verify", "repair", "remap", "cleanup" if "6" in name[-1] else "rollback"):
        refusal = project.json(command, expect=3).json
        assert "`kvd1 worker`, deploy" in refusal["next"]
    assert stores.save(project) == {part: STOPS[name][part] for part in ("spec", "kv", "d1")}


@pytest.mark.parametrize("corpus", CORPORA, ids=lambda corpus: corpus.name)
@pytest.mark.parametrize("stop", ["mode-5", "mode-7"])
def test_a_running_migration_keeps_the_defaults_that_it_began_with(project, corpus, stop):
    stores.restore(project, STOPS[f"{corpus.name}/{stop}"])
    stores.deploy_a_new_wrapper(project)
    spec = project.folder / "kvd1.toml"

    def plan():
        parts = stores.sql(project, "SELECT text FROM _kvd1_plans WHERE what = 'plan'")
        found = json.loads("".join(text for (text,) in parts))
        throws = {family["name"] for family in found["families"] if family["throws"]}
        eager = found.get("asksOnMiss", False), found.get("writesThrough", False)
        return found["format"], throws & {"sessions", "users", "alerts"}, eager

    project.run("repair", expect=None)
    assert plan() == (2, set(), (False, False))
    kinds = {problem["kind"] for problem in project.json("status").json["problems"]}
    assert kinds <= {"misfits", "relay_lag"}
    spec.write_text(
        spec.read_text().replace("columns.email =", 'misfits = "throw"\ncolumns.email =')
    )
    project.run("remap", expect=None)
    assert plan() == (2, {"users"}, (False, False))
