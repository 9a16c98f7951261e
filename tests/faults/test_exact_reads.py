"""KV's bulk read drops a byte order mark, so a whole text is read singly."""

import pytest

from tests.support.project import record

TEXTS = '[families.t]\nkey = "t:{id}"\nvalue = { column = "body", type = "text" }\n'


def test_a_byte_order_mark_among_many_texts_is_kept(account):
    account.kv.put([record(f"t:{n}", "\ufeff" * (n == 7) + "a") for n in range(401)])
    account.spec(TEXTS).run("copy")
    assert account.d1.sql("SELECT id FROM t WHERE hex(body) = 'EFBBBF61'") == [("7",)]


@pytest.mark.parametrize("command", ["copy", "start"])
def test_a_move_that_this_would_make_slow_is_refused_until_the_user_chooses(
    account, monkeypatch, command
):
    monkeypatch.setattr("kvd1.limits.API_REQUESTS", 110)
    monkeypatch.setattr("kvd1.limits.API_HEADROOM", 100)
    account.kv.put([record(f"t:{n}", "a") for n in range(40)])
    account.spec(TEXTS).check_in()
    hint = account.json(command, expect=3).json["next"]
    assert all(choice in hint for choice in ('drop = ["bom"]', "kvd1 gateway", "--exact"))
    assert account.json("plan", expect=1).json["next"] == hint
    assert account.d1.sql("SELECT 1 FROM sqlite_master WHERE name = 't'") == []
    if command == "copy":
        account.run(command, "--exact")
    else:
        account.spec(TEXTS + 'drop = ["bom"]').run(command)
    assert account.d1.one("SELECT count(*) FROM t") == 40
