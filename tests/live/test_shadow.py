"""Shadow reads, and the page that is read before a cutover."""

import json
import re
from dataclasses import replace

import pytest

from tests.support.hostile import HOSTILE


def user(n, **changes):
    return {"key": f"user:{n}", "value": json.dumps({"email": f"{n}@x", "age": n} | changes)}


def let_time_pass(app):
    app.d1.sql(
        "UPDATE _kvd1_runs SET began_at = began_at - 1000, updated_at = updated_at - 1000",
        "UPDATE _kvd1_journal SET stamp = stamp - 1000000",
        "UPDATE _kvd1_mismatches SET seen_at = seen_at - 1000000",
    )


@pytest.fixture
def shadowing(app):
    app.kv.put([user(n) for n in range(3)])
    app.use("users")
    app.start()
    app.run("shadow", "--percent", "100")
    let_time_pass(app)
    return app


def reads_of(app):
    return app.status["shadow"]["families"]["users"]


@pytest.mark.parametrize("serving", ["kv", "d1"])
def test_a_planted_mismatch_is_named_and_changes_no_answer(shadowing, serving):
    app = shadowing
    if serving == "d1":
        app.run("cutover")
        let_time_pass(app)
    app.kv.put([user(1, age=99)])
    reply = app.worker.send(*(["get", f"user:{n}", "json"] for n in (0, 1, 7)))
    age = {"kv": 99, "d1": 1}[serving]
    assert [outcome["value"] for outcome in reply["outcomes"]] == [
        {"email": "0@x", "age": 0},
        {"email": "1@x", "age": age},
        None,
    ]
    assert "kv.getWithMetadata" in set(reply["reached"]) - set(reply["inForeground"])
    # Where KV is written first, a write could still reach the journal and explain it.
    assert reads_of(app)["undecided"] == (serving == "kv")
    app.run("cutover", "--dry-run", expect=3)
    let_time_pass(app)
    reads = reads_of(app)
    assert (reads["compared"], reads["same"], reads["mismatched"]) == (3, 2, 1)
    assert reads["examples"] == ["user:1"]
    assert all(0 <= reads[store]["p50_ms"] <= reads[store]["p95_ms"] for store in ("kv", "d1"))
    said = app.run("status", "--check", expect=1).out
    assert "Mismatching keys of users (1 since the last verify): user:1" in said
    assert "Next: `kvd1 verify" in said
    compared = app.run("verify", expect=1).out
    assert "99 in KV" in compared
    assert "1 in D1" in compared


def test_only_a_verify_that_begins_later_overrules_a_mismatch(shadowing):
    app = shadowing
    app.kv.put([user(1, age=99)])
    app.worker.get("user:1")
    let_time_pass(app)
    app.d1.sql("UPDATE _kvd1_runs SET updated_at = unixepoch() WHERE lane = 'verify'")
    app.worker.put("user:1", {"age": 2})
    assert reads_of(app)["mismatched"] == 1
    for percent in ("0", "100"):
        app.run("shadow", "--percent", percent)
    app.run("status", "--check", expect=1)
    assert "Run `kvd1 verify" in app.run("cutover", expect=3).err
    app.run("verify")
    app.run("status", "--check")
    app.run("rollback")
    app.start("--overwrite", "--prune")
    assert app.status["shadow"] is None


def test_a_mismatching_key_that_repeats_a_secret_is_masked(shadowing):
    app = shadowing
    app.kv.put([user("hunter2pass", password="hunter2pass")])
    app.worker.get("user:hunter2pass")
    let_time_pass(app)
    assert re.fullmatch(r"user:\*\*\*\w+", *reads_of(app)["examples"])
    assert "hunter2" not in "".join(pages(app, "cutover", "--dry-run", expect=3))


def test_a_difference_that_a_write_explains_is_stale(shadowing):
    app = shadowing
    app.worker.put("user:1", {"email": "1@x", "age": 2})
    app.kv.put([user(1)])  # as a location that lags would answer
    app.worker.get("user:1")
    let_time_pass(app)
    reads = reads_of(app)
    assert (reads["stale"], reads["mismatched"], reads["examples"]) == (1, 0, [])
    app.run("status", "--check")


def test_a_request_pays_for_three_and_a_family_for_a_days_worth(shadowing):
    app = shadowing
    app.worker.send(*(["get", f"user:{n}"] for n in range(40)))
    assert reads_of(app)["compared"] == 3
    app.d1.sql("UPDATE _kvd1_shadow SET today = 5000")
    assert app.worker.send(["get", "user:1"])["rows"]["written"] == 0
    reads = reads_of(app)
    assert (reads["compared"], reads["daily_limit_reached"]) == (3, True)


def test_a_store_that_is_down_fails_only_the_shadow_read(shadowing):
    app = shadowing
    broken = replace(app.worker, faults={"kv.getWithMetadata": [{"before": "down"}]})
    assert broken.get("user:2") == {"email": "2@x", "age": 2}
    assert (reads_of(app)["failed"], reads_of(app)["compared"]) == (1, 0)


def test_stopping_keeps_the_figures_and_document_prefers_them(shadowing):
    app = shadowing
    app.run("probe", "--reads", "2")
    app.worker.get("user:1")
    app.run("document")
    section = (app.folder / "README.md").read_text()
    assert re.search(r"as the Worker saw it.*\| users \| KV \|.*\| users \| D1 \|", section, re.S)
    assert "| read by key" not in section
    assert "| list by" in section
    app.worker.get("user:2")
    app.run("document", "--check")
    app.run("shadow", "--percent", "0")
    assert "kv.getWithMetadata" not in app.worker.send(["get", "user:1"])["reached"]
    assert reads_of(app)["compared"] == 2
    app.run("shadow", "--percent", "5")
    assert app.status["shadow"] == {"percent": 5, "families": {}}


def test_shadow_needs_a_mirror_mode(app):
    app.kv.put([user(1)])
    app.use("users")
    assert "kvd1 start" in app.run("shadow", "--percent", "1", expect=3).err
    app.run("shadow", "--percent", "0")
    app.run("shadow", "--percent", "nan", expect=2)
    app.finish()
    app.run("shadow", "--percent", "1", expect=3)
    assert "Already cut over.\nNext: `kvd1 cleanup" in app.run("cutover", "--dry-run").out


def pages(app, *command, expect=0):
    app.run(*command, "--html", "page.html", "--markdown", "page.md", expect=expect)
    return (app.folder / "page.html").read_text(), (app.folder / "page.md").read_text()


def is_green(html):
    return '<header id="verdict">' in html


def test_the_go_ahead_has_all_the_evidence(app):
    app.kv.put([user(1), user(2), user(HOSTILE, age="old"), {"key": "email:1@x", "value": "2"}])
    app.use("indexed")
    app.start(expect=1)
    app.run("shadow", "--percent", "100")
    app.worker.get("user:1")
    html, markdown = pages(app, "cutover", "--dry-run", "--accept", "rejects", "--accept", "stale")
    assert (
        re.findall("<h2>(.*)</h2>", html)
        == re.findall("### (.*)", markdown)
        == [
            "Checks",
            "The last verify",
            "Shadow reads",
            "A read by key in the Worker, in ms",
            "Misfits",
            "Index keys that would change",
            "Wrappers",
            "While both stores are needed",
            "The way back",
            "Steps",
        ]
    )
    for said in (
        "email:1@x",
        "up-to-date one checked in",
        "about 9 min",
        "<code>kvd1 rollback --local",
    ):
        assert said in html
    assert "<img" not in html
    assert not is_green(html), "SQL cannot see the misfit"
    assert "`kvd1 cutover --accept rejects --accept stale --local-url" in markdown


def test_no_page_is_green_while_the_health_check_fails(shadowing):
    app = shadowing
    commands = (["cutover", "--dry-run"], ["verify"], ["plan"])
    assert all(is_green(pages(app, *command)[0]) for command in commands)
    trigger = app.d1.one("SELECT min(name) FROM sqlite_master WHERE type = 'trigger'")
    app.d1.sql(f'DROP TRIGGER "{trigger}"')
    for command, code in zip(commands, (3, 0, 0), strict=True):
        html, markdown = pages(app, *command, expect=code)
        assert not is_green(html)
        assert "triggers or indexes are missing" in markdown


def test_a_refused_dry_run_replaces_an_earlier_go_ahead(shadowing):
    app = shadowing
    assert is_green(pages(app, "cutover", "--dry-run")[0])
    app.run("cutover", "--dry-run", "--markdown", "kvd1.toml", expect=2)
    app.run("status", "--check")
    app.use("users_expiring")
    html, markdown = pages(app, "cutover", "--dry-run", expect=3)
    assert not is_green(html)
    assert "Ready" not in markdown
    assert "--dry-run" in app.run("cutover", "--html", "page.html", expect=2).err
