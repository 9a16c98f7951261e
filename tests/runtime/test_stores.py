"""One contract for every store: embedded, over REST, and through the gateway."""

from contextlib import closing

import pytest

from kvd1.clock import Clock, Observer
from kvd1.entry import BOM, Entry
from kvd1.errors import SqlError
from kvd1.spec.model import StoreSpec
from kvd1.stores.base import Listed, Statement
from kvd1.stores.connect import Access, Connector
from kvd1.stores.listing import pages
from kvd1.stores.retry import Retry


@pytest.fixture(scope="module", params=["embedded", "rest", "gateway"])
def stores(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("stores")
    access, specs = Access(), (StoreSpec(file="kv.json"), StoreSpec(file="d1.sqlite"))
    if request.param == "rest":
        runtime = request.getfixturevalue("runtime")
        access = Access(local_url=runtime.url)
        specs = [StoreSpec(id=store.id) for store in runtime.new_stores()]
    elif request.param == "gateway":
        project = request.getfixturevalue("gateway")
        folder, access = project.folder, Access(gateway=project.url)
        specs = StoreSpec(binding="STATE"), StoreSpec(binding="DB")
    connector = Connector(folder, access, Retry(Clock(), Observer()))
    with (
        closing(connector.kv(specs[0], source=False, writable=True)) as kv,
        closing(connector.d1(specs[1], source=False, writable=True)) as d1,
    ):
        yield kv, d1


def put(kv, entries):
    for start in range(0, len(entries), kv.write_keys):
        assert not kv.put(entries[start : start + kv.write_keys])


def listed(kv, prefix):
    return [key for _, keys in pages(kv, prefix) for key in keys]


def test_a_listing_is_whole_and_in_byte_order(stores):
    kv, _ = stores
    keys = [f"list:{n}" for n in range(1001)] + [
        "list:\uffff",
        "list:🐈",
        "list:A",
        "list:%",
        "list:_",
    ]
    put(kv, [Entry(key, b"") for key in [*keys, "LIST:1", "lisu"]])
    assert [key.key for key in listed(kv, "list:")] == sorted(keys, key=str.encode)
    assert [key.key for key in listed(kv, "list:%")] == ["list:%"]


@pytest.mark.parametrize("exact", [True, False])
def test_values_come_back_as_they_were_put(stores, exact):
    kv, _ = stores
    values = [
        b"",
        b"\xff\x00",
        "é🐈\ufffd".encode(),
        b"a\0b",
        b"null",
        BOM + b"a\r\n",
        bytes(range(256)),
    ]
    names = ["a/b?c#d%20", "a\x1fb", "^...", " ", "'\"", "é", "1"]
    values += [BOM + b"no sign"] * exact
    entries = [
        Entry(f"get{exact}:{name}", value, '{"m":[1,"é"]}', 2_100_000_000)
        for name, value in zip([*names, "bom"], values, strict=False)
    ]
    put(kv, entries)
    keys = listed(kv, f"get{exact}:")
    read = list(kv.get([*keys, Listed("absent")], lambda _: exact))
    assert read.pop() is None
    assert {e.key: (e.value, e.metadata, e.expiration) for e in read} == {
        e.key: (e.value, e.metadata, e.expiration) for e in entries
    }


def test_keys_that_a_bulk_read_omits(stores):
    kv, _ = stores
    put(kv, [Entry("__proto__", b"p"), Entry("123", b"n")])
    assert [e.value for e in kv.get([Listed("__proto__"), Listed("123")], lambda _: False)] == [
        b"p",
        b"n",
    ]
    assert not kv.delete(["__proto__", "123"])


def test_more_bytes_than_one_reply_can_hold(stores):
    kv, _ = stores
    entries = [
        Entry(f"big:{n}", bytes([97 + n]) * size)
        for n, size in enumerate([5, 14_000_000, 5, 13_000_000, 5, 5])
    ]
    for entry in entries:
        put(kv, [entry])
    assert [e.value for e in kv.get(listed(kv, "big:"), lambda _: False)] == [
        e.value for e in entries
    ]
    assert not kv.delete([entry.key for entry in entries])


def test_a_put_replaces_everything_and_a_delete_can_be_repeated(stores):
    kv, _ = stores
    put(kv, [Entry("put:a", b"1", "{}", 2_100_000_000)])
    put(kv, [Entry("put:a", b"2")])
    assert listed(kv, "put:") == [Listed("put:a")]
    assert not kv.delete(["put:a"]) and not kv.delete(["put:a"])
    assert listed(kv, "put:") == []


def test_a_batch_is_atomic_and_keeps_foreign_keys(stores):
    _, d1 = stores
    d1.batch([Statement("CREATE TABLE p (id TEXT PRIMARY KEY, other TEXT REFERENCES p)")])
    with pytest.raises(SqlError, match="FOREIGN KEY"):
        d1.batch(
            [
                Statement("INSERT INTO p VALUES ('a', NULL)"),
                Statement("INSERT INTO p VALUES ('b', 'x')"),
            ]
        )
    assert d1.batch([Statement("SELECT * FROM p")]) == [[]]


def test_text_crosses_unchanged(stores):
    _, d1 = stores
    text = "\ufeff4021\0'é🐈;"
    (rows,) = d1.batch([Statement("SELECT ?1 AS a, hex(?1) AS b, NULL AS c", (text,))])
    assert [tuple(row) for row in rows] == [(text, text.encode().hex().upper(), None)]
