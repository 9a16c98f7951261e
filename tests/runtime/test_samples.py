"""Each sample goes from KV to D1 to a second namespace, on the real runtime."""

import json

import pytest

from tests.support.project import SAMPLES, as_json, entries_of

ADA, BO = "a0bde30b-8b7f-381c-4076-9c06df11bc0e", "396b122f-7e1d-4337-dd72-7f6cf2dad7f4"
ELODIE, GONE = "2ab4121f-1843-6b10-d7fa-ca9235d0a419", "6791072d-2da7-b4fc-6b97-52386ce8ec3d"
REJECTS = {
    "short-links": {
        "link:bare-url": ("value", "is not JSON"),
        "link:string-time": ("$.createdAt", "is text, not a timestamp"),
    },
    "pastes": {},
    "chat-history": {},
    "accounts-indexes": {
        "user:afe435f8-6133-85cc-db64-5ece55586866": ("users.email_normalized", "UNIQUE"),
        f"watchlist:{GONE}": ("watchlists.user_id", "FOREIGN KEY"),
        f"alert:{GONE}:e8bcec13-c51c-1e42-27ec-ca49d3ce6fcb": ("alerts.user_id", "FOREIGN KEY"),
        f"alert:{BO}:c870f120-7ed3-29ab-83ee-46fded87f1a5": ("row", "CHECK"),
        f"alert:{ELODIE}:f93a4e86-7311-16cd-8d96-f3c82828a67e": (
            "$.daysBefore",
            "is text, not integer",
        ),
    },
}
QUERIES = """
[families.emails]
key = "email:{address}"
query = "SELECT email_normalized AS address, id AS value FROM users"

[families.alerts_by_symbol]
key = "alerts:symbol:{symbol}"
query = "SELECT symbol, json_group_array(id ORDER BY id) AS value FROM alerts GROUP BY symbol"

[families.alerts_by_user]
key = "alerts:{user_id}"
query = '''SELECT users.id AS user_id, json_group_array(alerts.id ORDER BY alerts.id)
           FILTER (WHERE alerts.id NOT NULL) AS value
           FROM users LEFT JOIN alerts ON user_id = users.id GROUP BY users.id'''
"""


def load(real, name):
    records = json.loads((SAMPLES / f"{name}.json").read_text(encoding="utf-8"))
    real.kv.put(records)
    if (SAMPLES / f"{name}.sql").exists():
        real.d1.sql(*filter(str.strip, (SAMPLES / f"{name}.sql").read_text().split(";")))
    return entries_of(records), (SAMPLES / f"{name}.toml").read_text()


def back_to_kv(real, runtime, families):
    second, _ = runtime.new_stores()
    real.bind(second.id, real.d1.id, runtime.url)
    real.spec(families, to="kv")
    for command in ("plan", "copy", "verify"):
        real.run(command)
    return second.entries()


@pytest.mark.parametrize("name", REJECTS)
def test_every_key_returns_equal_or_is_reported_with_its_reason(real, runtime, name):
    original, families = load(real, name)
    real.spec(families)
    for command in ("plan", "copy"):
        ran = real.json(command, expect=1 if REJECTS[name] else 0)
        assert sum(ran.counts.values()) == len(original)
        rejected = ran.found("rejected")
        assert rejected.keys() == REJECTS[name].keys()
        for key, (field, cause) in REJECTS[name].items():
            assert rejected[key]["field"] == field
            assert cause in rejected[key]["cause"]
    verified = real.json("verify", expect=1 if REJECTS[name] else 0)
    assert verified.found("rejected").keys() == REJECTS[name].keys()

    returned = back_to_kv(real, runtime, families)
    fitted = {key: entry for key, entry in original.items() if key not in REJECTS[name]}
    assert returned == fitted if name == "pastes" else as_json(returned) == as_json(fitted)


def test_index_keys_become_queries_and_the_stale_ones_are_reported(real, runtime):
    _, families = load(real, "accounts-indexes")
    families = families.split("# Index keys")[0] + QUERIES
    real.spec(families)
    stale = real.json("plan", expect=1).found("stale")
    assert "no answer" in stale["email:gone@example.com"]["cause"]
    assert "differs" in stale["email:ada@example.com"]["cause"]
    assert "lacks" in stale["email:o'hara@example.net"]["cause"]
    assert f"alerts:{ADA}" in stale
    assert (
        not {"email:bo.chen+stocks@example.com", "alerts:symbol:XCH:ZZZ", f"alerts:{ELODIE}"}
        & stale.keys()
    )

    real.run("copy", expect=1)
    returned = back_to_kv(real, runtime, families)
    assert returned["email:ada@example.com"][0] == ADA.encode()
    assert json.loads(returned["alerts:symbol:AAA"][0]) == ["69b6b573-6e1c-eb4b-a8f6-e9f86e5a628b"]
    assert "email:gone@example.com" not in returned
