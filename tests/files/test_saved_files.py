"""Specs and dumps as people save them."""

import json
import stat

import pytest

from tests.support.project import SESSIONS, Project, record, sessions

RECORDS = [record("session:é:猫", {"status": "naïve\r\n"}), record("session:a:b", {"n": 1})]
ROWS = [("a", "b", None), ("é", "猫", "naïve\r\n")]
PRETTY = json.dumps(RECORDS, indent=2, ensure_ascii=False)
SAVED = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "utf-16": lambda text: text.encode("utf-16"),
    "utf-16-be without a bom": lambda text: text.encode("utf-16-be"),
}


def copied(project):
    project.run("copy")
    return project.sql("SELECT user_id, id, status FROM sessions ORDER BY 1")


@pytest.mark.parametrize("how", SAVED)
def test_encodings_and_line_ends_make_no_difference(tmp_path, how):
    (tmp_path / "mes données").mkdir()
    project = Project(tmp_path / "mes données").spec()
    spec = project.folder / "kvd1.toml"
    spec.write_bytes(SAVED[how](spec.read_text()))
    (project.folder / "kv.json").write_bytes(SAVED[how](PRETTY))
    assert copied(project) == ROWS


@pytest.mark.parametrize(
    "text",
    ["\n\n".join(map(json.dumps, RECORDS)), PRETTY[:-2] + ",\n]\n\n"],
    ids=["lines", "comma"],
)
def test_json_lines_and_a_trailing_comma(project, text):
    (project.folder / "kv.json").write_text(text, encoding="utf-8")
    assert copied(project.spec()) == ROWS


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (PRETTY[:-1].encode(), "cut short"),
        (PRETTY[:-20].encode(), "record 2"),
        (PRETTY.encode() * 2, "more text after"),
        (PRETTY.replace("猫", "x").encode("latin-1"), "not UTF-8"),
        (b'[{"name": "a"}]', "listing of keys"),
        (b'[{"key": "a", "value": {}}]', "parsed JSON"),
        (b'[{"key": "a", "value": "", "expirationTtl": 60}]', 'Did you mean "expiration_ttl"'),
        (b'[{"key": "a", "value": "", "expiration": 2100000000000}]', "number of seconds"),
        (b'[{"key": "a", "value": "!", "base64": true}]', "record 1"),
        (b'[{"key": "\\ud800", "value": ""}]', "record 1"),
        (b'[{"key": "a", "value": "", "metadata": NaN}]', "record 1"),
        (
            b'[{"key": "a", "value": "1"}, {"key": "a", "value": "2"}]',
            "record 2: its key is already",
        ),
        (b'[{"key": "a", "value": "1", "value": "2"}]', "twice"),
        (b"[" * 100_000, "record 1"),
    ],
    ids=range(14),
)
def test_a_damaged_dump_is_refused_with_the_cause(project, content, said):
    (project.folder / "kv.json").write_bytes(content)
    assert said in project.spec().run("copy", expect=2).err


def test_a_ttl_in_a_dump_becomes_an_expiration_that_verifies(project):
    project.dump([record("session:a:b", {}, expiration_ttl=600)]).spec().run("copy")
    assert project.sql("SELECT expires_at - unixepoch() BETWEEN 1 AND 600 FROM sessions") == [(1,)]
    project.sql("UPDATE sessions SET expires_at = expires_at - 60")
    project.run("verify")


def test_files_that_hold_data_are_private(project):
    project.dump(sessions(2)).spec().run(
        "plan", "--keep", "a.sqlite", "--html", "a.html", "--markdown", "a.md"
    )
    project.run("copy")
    (project.folder / "kv.json").unlink()
    project.spec(SESSIONS, to="kv").run("copy")
    for name in ("a.sqlite", "a.html", "a.md", "d1.sqlite", "kv.json"):
        assert stat.S_IMODE((project.folder / name).stat().st_mode) == 0o600


def test_a_file_that_is_no_database_is_left_alone(project):
    (project.folder / "d1.sqlite").write_text("my notes, " * 100)
    assert "SQLite" in project.dump(sessions(1)).spec().run("copy", expect=2).err
    assert (project.folder / "d1.sqlite").read_text() == "my notes, " * 100
