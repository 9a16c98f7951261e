"""plan, copy and verify from the user's own tables toward KV."""

import time

import kvd1
from tests.support.families import NOTES, numbers
from tests.support.interrupting import interrupt
from tests.support.project import record


def test_what_kv_cannot_take_is_rejected_with_its_reason(project):
    now = int(time.time())
    project.sql(
        "CREATE TABLE notes (id TEXT, body TEXT, meta TEXT, until INTEGER)",
        "CREATE TABLE pairs (a TEXT, b TEXT, n INTEGER)",
        "INSERT INTO pairs VALUES ('x:y', 'z', 1), ('ok', 'ok', 'one')",
        "INSERT INTO notes VALUES (NULL, '', NULL, NULL), (printf('%.600c', 'k'), '', NULL, NULL),"
        " ('twice', '1', NULL, NULL), ('twice', '2', NULL, NULL), ('null', NULL, NULL, NULL),"
        " ('huge', printf('%.26214401c', 'v'), NULL, NULL), ('2038', '', NULL, 2147483648),"
        " ('meta', '', json_quote(printf('%.1100c', 'm')), NULL), ('round', '', "
        "'9007199254740993', NULL),"
        f" ('gone', '', NULL, {now - 5}), ('soon', 'v', NULL, {now + 40})",
    )
    project.spec(NOTES + '[families.pairs]\nkey = "pair:{a}:{b}"\ncolumns.n = "integer"', to="kv")
    for command in ("plan", "copy"):
        ran = project.json(command, expect=1)
        assert ran.counts == {"added": 1, "expired": 1, "rejected": 11}
        causes = {key[:12]: finding["cause"] for key, finding in ran.found("rejected").items()}
        for key, cause in {
            "note:NULL (r": "NULL",
            "note:kkkkkkk": "512 bytes",
            "note:twice": "more than one row",
            "note:null": "is NULL",
            "note:huge": "25 MiB",
            "note:2038": "2038",
            "note:meta": "1024 bytes",
            "note:round": "would round",
            "pair:x:y:z": "would not parse back",
            "pair:ok:ok": "is text, not integer",
        }.items():
            assert cause in causes[key]
    ((value, _, expiration),) = project.dumped().values()
    assert value == b"v"
    assert now + 60 <= expiration <= time.time() + 76
    assert project.json("verify", expect=1).counts["same"] == 1


def test_it_only_adds_unless_told_leaves_other_keys_and_resumes(project):
    project.sql(
        "CREATE TABLE notes (id TEXT PRIMARY KEY, body TEXT, meta TEXT, until INTEGER)",
        f"{numbers(2500)} INSERT INTO notes SELECT n, 'v' || n, NULL, NULL FROM s",
    )
    project.dump([record("note:1", "mine"), record("note:extra", "x"), record("other", "o")])
    project.spec(NOTES, to="kv")
    interrupt(project, "copy")
    assert project.json("resume", expect=1).counts == {"added": 2499, "differs": 1, "extra": 1}
    assert project.dumped()["note:1"][0] == b"mine"
    assert kvd1.Migration(project.folder / "kvd1.toml").copy(overwrite=True, prune=True).ok
    expected = {f"note:{n}": f"v{n}".encode() for n in range(1, 2501)} | {"other": b"o"}
    assert {key: value for key, (value, *_) in project.dumped().items()} == expected
