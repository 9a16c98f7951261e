"""plan, copy and verify from the user's own tables toward KV."""

import json

import pytest

from tests.support.families import NOTES, numbers


def test_tables_of_every_shape(real):
    real.d1.sql(
        "CREATE TABLE plans (id INTEGER PRIMARY KEY, price REAL, big INTEGER, on_sale BOOLEAN, "
        "internal TEXT, state TEXT)",
        "CREATE TABLE features (plan INTEGER REFERENCES plans, rank INTEGER, name TEXT)",
        "CREATE TABLE files (dir TEXT, name TEXT, body BLOB, PRIMARY KEY (dir, name)) WITHOUT "
        "ROWID",
        "INSERT INTO plans VALUES (9, 0.1, 9007199254740993, 1, 'x', 'live'), (10, NULL, NULL, "
        "0, 'x', 'draft'),"
        " (9007199254740993, 3, -1, 0, 'x', 'live')",
        "INSERT INTO features VALUES (9, 2, 'b'), (9, 1, 'z')",
        "INSERT INTO files VALUES ('a', '1', x'00ff'), ('a-b', 'x:y', x'')",
    )
    real.spec(
        """[families.plans]
        key = "plan:{id:integer}"
        where = "state = 'live'"
        columns = { id = "integer", price = "real", big = "integer", on_sale = "boolean" }
        [families.plans.children.features]
        parent_key = { plan = "id" }
        position = "rank"
        value = { column = "name", type = "text" }
        [families.files]
        key = "file:{dir}:{name}"
        value = { column = "body", type = "blob" }""",
        to="kv",
    )
    assert real.json("plan").counts == {"added": 4}
    assert real.kv.keys() == {}
    real.run("copy")
    values = {key: value for key, (value, *_) in real.kv.entries().items()}
    assert (values.pop("file:a:1"), values.pop("file:a-b:x:y")) == (b"\x00\xff", b"")
    assert {key: json.loads(value) for key, value in values.items()} == {
        "plan:9": {
            "id": 9,
            "price": 0.1,
            "big": 2**53 + 1,
            "on_sale": True,
            "features": ["z", "b"],
        },
        f"plan:{2**53 + 1}": {"id": 2**53 + 1, "price": 3, "big": -1, "on_sale": False},
    }
    assert real.json("verify").counts == {"same": 4}


def test_a_copy_takes_few_requests_and_reads_rows_linearly(real, runtime):
    usages = []
    for count in (1000, 3000):
        kv, d1 = runtime.new_stores()
        d1.sql(
            "CREATE TABLE notes (id TEXT PRIMARY KEY, body TEXT, meta TEXT, until INTEGER) "
            "WITHOUT ROWID",
            f"{numbers(count)} INSERT INTO notes SELECT n, 'v' || n, NULL, NULL FROM s",
        )
        real.bind(kv.id, d1.id, runtime.url)
        usages.append(real.spec(NOTES, to="kv").json("copy").json["usage"])
        assert len(kv.keys()) == count
    small, large = usages
    assert large["requests"] - small["requests"] <= 5 * 2
    assert large["d1_rows_read"] == pytest.approx(3 * small["d1_rows_read"], rel=0.1)


def test_a_blob_too_large_for_a_bulk_write_is_rejected_alone(real):
    real.stores = '[kv]\nbinding = "STATE"\n[d1]\nfile = "d1.sqlite"\n'
    real.sql(
        "CREATE TABLE files (name TEXT PRIMARY KEY, body BLOB)",
        "INSERT INTO files VALUES ('small', x'ff'), ('large', randomblob(19660801))",
    )
    real.spec('[families.files]\nkey = "{name}"\nvalue = { column = "body", type = "blob" }', "kv")
    assert "18.75 MiB" in real.json("copy", expect=1).found("rejected")["large"]["cause"]
    assert list(real.kv.keys()) == ["small"]
