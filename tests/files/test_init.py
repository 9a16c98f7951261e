"""inspect and init, on namespaces and on tables."""

import json
import tomllib

import pytest

from tests.support.drafts import edit_spec, records_of


def drafted(project):
    return tomllib.loads((project.folder / "kvd1.toml").read_text(encoding="utf-8"))["families"]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        (
            "accounts-indexes",
            {
                "user:{id}": "table",
                "alert:{user_id}:{id}": "table",
                "email:{email}": "index",
                "alerts:symbol:{symbol}": "index",
                "verify:{token}": "fine",
            },
        ),
        ("pastes", {"{name}": "fine"}),
        ("oauth", {"client:{client_id}": "table", "grant:{user_id}:{id}": "table"}),
        ("agent_registry", {"state": "giant", "node:{id:integer}": "table", "login:{id}": "fine"}),
    ],
)
def test_inspect_finds_the_families_and_says_where_they_belong(project, name, expected):
    found = project.dump(records_of(name)).json("inspect", "--kv", "kv.json").json["families"]
    assert {family["key"]: family["pattern"] for family in found}.items() >= expected.items()
    assert sum(family["keys"] for family in found) == len(records_of(name))


def test_the_draft_types_stable_fields_marks_secrets_and_can_be_narrowed(project):
    project.dump(records_of("accounts-indexes")).run("init", "--kv", "kv.json", "--only", "users")
    families = drafted(project)
    assert families["users"]["columns"]["email_verified"] == {
        "from": "$.emailVerified",
        "type": "boolean",
    }
    assert families["users"]["columns"]["password_hash"]["secret"]
    assert [name for name, family in families.items() if not family.get("keep")] == ["users"]
    assert "already exists" in project.run("init", "--kv", "kv.json", expect=2).err
    assert drafted(project) == families


def test_a_draft_from_tables_folds_children_and_loses_no_column(project):
    project.sql(
        "CREATE TABLE orders (id INTEGER PRIMARY KEY, paid BOOLEAN, total REAL, tags TEXT, "
        "scan BLOB, x)",
        "CREATE TABLE lines (order_id REFERENCES orders, n INTEGER, sku TEXT, PRIMARY KEY "
        "(order_id, n))",
        "CREATE TABLE blobs (ns TEXT, name TEXT, body TEXT, PRIMARY KEY (ns, name))",
        "CREATE TABLE audit (line TEXT)",
        "INSERT INTO orders VALUES (1, 1, 2.5, '[\"a\"]', x'ff', 7), (2, 0, NULL, NULL, NULL, '7')",
        "INSERT INTO lines VALUES (1, 7, 'b'), (1, 3, 'a')",
        "INSERT INTO blobs VALUES ('a:b', 'c', '{ \"x\": 1 }')",
    )
    tables = project.json("inspect", "--d1", "d1.sqlite").json["tables"]
    assert [table["name"] for table in tables if table["pattern"] == "lookup"] == ["blobs"]
    assert (
        "audit is left out"
        in project.run("init", "--d1", "d1.sqlite", "--kv", "kv.json", "--to", "kv").out
    )
    project.run("copy")
    values = {key: value for key, (value, *_) in project.dumped().items()}
    assert values.pop("blob:a:b/c") == b'{ "x": 1 }'
    lines = [{"n": 3, "sku": "a"}, {"n": 7, "sku": "b"}]
    assert {key: json.loads(value) for key, value in values.items()} == {
        "order:1": {
            "id": 1,
            "paid": True,
            "total": 2.5,
            "tags": ["a"],
            "scan": "ff",
            "x": 7,
            "lines": lines,
        },
        "order:2": {"id": 2, "paid": False, "x": "7", "lines": []},
    }

    queries = [f"SELECT * FROM {table} ORDER BY 1, 2" for table in ("orders", "lines", "blobs")]
    before = list(map(project.sql, queries))
    (project.folder / "d1.sqlite").unlink()
    edit_spec(project, 'to = "kv"', 'to = "d1"')
    project.run("copy")
    assert list(map(project.sql, queries)) == before
