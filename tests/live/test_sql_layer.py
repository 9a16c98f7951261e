"""The module of `kvd1 code` beside the wrapper: what one puts, the other gets."""

import json
import subprocess
import time
from functools import partial

import pytest

from tests.live.app import CallFailedError, binary
from tests.live.layers import LAYERS, ODD, TREES
from tests.live.specs import Spec
from tests.support.sixteen import lines_in, lines_of, transcript
from tests.support.toolchain import ROOT, environment

FAR = 2_100_000_000
SESSION = {
    "status": "active",
    "startedAt": "2026-01-02T03:04:05.678Z",
    "config": {"model": "m", "seed": 1},
    "messages": [
        {"role": "user", "content": [{"é": None}], "toolCalls": [{"tool": "t", "ok": False}]},
        {"role": None, "content": "", "toolCalls": []},
    ],
    "tasks": {"__proto__": {"state": "open"}, "7": {}},
}


class Both:
    """A migration in which D1 serves and KV is kept current, with the wrapper and the module."""

    def __init__(self, app, name):
        layer, self.app, self._name = LAYERS[name], app, f"sql_{name}"
        app.d1.sql(*layer.tables)
        Spec(layer.families, layer.to, has_the_defaults=True).write(app)
        # From `start` on, any wrapper follows the plan that is recorded.
        self.wrapper = app.worker = app.plain.through("sessions")
        app.start("--allow-empty")
        if layer.to == "d1":
            app.run("cutover")

    def sql(self, family, method, *args):
        return json.loads(self.wrapper.call("sql", self._name, family, method, json.dumps(args)))

    def pages(self, family, key, limit):
        pages = [self.sql(family, "list", key, {"limit": limit})]
        while cursor := pages[-1].get("cursor"):
            pages.append(self.sql(family, "list", key, {"limit": limit, "cursor": cursor}))
        return [page["items"] for page in pages]

    def in_kv_after_a_rollback(self):
        assert "now throws" in self.app.run("rollback").out
        keys = self.wrapper.keys()
        return dict(zip(keys, map(self.app.plain.get, keys), strict=True))


def fits(put, *args):
    try:
        put(*args)
    except CallFailedError:
        return False
    return True


def as_javascript_reads(text):
    return json.loads(text, parse_int=float)


def typed(value):
    """Tells true from 1, and not 1 from 1.0."""
    return json.dumps(as_javascript_reads(json.dumps(value)), sort_keys=True)


@pytest.mark.parametrize("name", TREES)
def test_generated_trees_go_either_way_and_back_to_kv(app, name):
    both, stored, agreed = Both(app, name), {}, []
    for edit in range(3):
        for number, entry in enumerate(TREES[name].entries(6, edit)):
            key, value = entry["key"], json.loads(entry["value"])
            writers = [
                lambda id, value=value: both.sql("root", "put", {"id": id}, value),
                lambda id, value=value: both.wrapper.put(f"t:{id}", value),
            ][:: 1 if (edit + number) % 2 else -1]  # so each meets the other's rows
            ids = key[2:], f"{key[2:]}b"
            taken = [fits(put, id) for put, id in zip(writers, ids, strict=True)]
            stored |= {f"t:{id}": value for id, fit in zip(ids, taken, strict=True) if fit}
            agreed.append(taken)
        [listed] = both.pages("root", {}, 100)
        assert typed({f"t:{item['key']['id']}": item["value"] for item in listed}) == typed(stored)
        assert typed(both.wrapper.everything()) == typed(stored)
        assert typed({key: both.sql("root", "get", {"id": key[2:]}) for key in stored}) == typed(
            stored
        )
    assert [taken for taken in agreed if taken[0] != taken[1]] == []
    assert sum(map(all, agreed)) > 3
    gone = min(stored)
    both.sql("root", "delete", {"id": gone[2:]})
    del stored[gone]
    assert typed(both.in_kv_after_a_rollback()) == typed(stored)
    assert app.d1.sql("SELECT * FROM touched") == []


@pytest.mark.parametrize("name", [n for n in LAYERS if "session:{user_id}" in LAYERS[n].families])
def test_the_playbooks_sessions_with_metadata_expiry_and_pages(app, name):
    both = Both(app, name)
    options, keys = {"metadata": {"v": [1]}, "expiration": FAR}, [("u", f"s{n}") for n in range(5)]
    for user_id, id in [*keys[::2], ("v", "s0")]:
        both.sql("sessions", "put", {"user_id": user_id, "id": id}, SESSION, options)
    for user_id, id in keys[1::2]:
        both.wrapper.put(f"session:{user_id}:{id}", SESSION, **options)
    pages = both.pages("sessions", {"user_id": "u"}, 2)
    assert [len(page) for page in pages] == [2, 2, 1]
    assert [item for page in pages for item in page] == [
        {"key": {"user_id": user_id, "id": id}, "value": SESSION, **options} for user_id, id in keys
    ]
    listed = both.wrapper.call("list", {"prefix": "session:u:"})["keys"]
    assert listed == [{"name": f"session:u:{id}", **options} for _, id in keys]
    assert both.wrapper.get("session:u:s0") == SESSION

    key = {"user_id": "u", "id": "s1"}
    both.sql("sessions", "put", key, {"status": "done"}, {"expirationTtl": 600})
    [done] = both.sql("sessions", "where", "status = ? OR id = ?", ["done", "none"])
    assert abs(done.pop("expiration") - time.time() - 600) < 100
    assert done == {"key": key, "value": {"status": "done"}}
    app.d1.sql("UPDATE sessions SET expires_at = 1000000000 WHERE id = 's0'")
    assert both.sql("sessions", "get", {"user_id": "u", "id": "s0"}) is None
    both.sql(None, "purge")
    assert app.d1.one("SELECT count(*) FROM sessions") == 4
    wanted = {f"session:u:{id}": SESSION for _, id in keys[2:]}
    assert both.in_kv_after_a_rollback() == wanted | {"session:u:s1": {"status": "done"}}
    assert not fits(both.sql, "sessions", "put", key, SESSION)


def test_the_playbooks_own_tables_keep_their_columns_and_their_rules(app):
    both, key = Both(app, "own_tables_kvd1"), {"owner": "u1", "id": "a"}
    both.wrapper.put("session:u1:a", SESSION, expiration=FAR)
    assert both.sql("sessions", "getWithMetadata", key) == {
        "key": key,
        "value": SESSION,
        "expiration": FAR,
    }
    app.d1.sql("UPDATE conversations SET imported_at = 'mine'")
    both.sql("sessions", "put", key, {"status": "done"}, {"expiration": FAR + 1})
    for wrong in ({"status": "lost"}, {"status": 1}, {}, []):
        assert not fits(both.sql, "sessions", "put", key, wrong)
    assert app.d1.sql("SELECT state, imported_at FROM conversations") == [("done", "mine")]
    assert both.wrapper.call("list")["keys"] == [{"name": "session:u1:a", "expiration": FAR + 1}]


@pytest.mark.parametrize(
    ("name", "family", "key", "in_kv"),
    [
        ("logins_kvd1", "sessions", {"token": "laptop"}, "session:laptop"),
        ("logins_kvd1", "sessions", {"token": "lapsed"}, "session:lapsed"),
        ("schema_migration_kvd1", "plans", {"id": 2}, "plan:2"),
    ],
)
def test_the_playbooks_caches_read_the_same(app, name, family, key, in_kv):
    both = Both(app, name)
    assert both.sql(family, "get", key) == both.wrapper.get(in_kv)
    assert (both.wrapper.get(in_kv) is None) == ("lapsed" in in_kv)


PAGES = [
    {"title": "a", "tags": ["z", "b"], "steps": [{"code": "x"}, {"code": "y"}], "scratch": 1},
    {
        "name": "A",
        "hits": None,
        "state": "ON",
        "steps": [{"code": "y"}, {"code": "z"}],
        "tags": ["b"],
    },
    {"title": "A", "note": "n", "at": "2026-01-02T03:04:05.678Z", "day": 1_700_000_000_999},
    {"title": "a", "at": "2026-01-02"},
    {"title": "a", "tags": ["b", "b"]},
    {"title": "a", "n": 3},
    {"hits": 1},
    {"title": "a", "hits": 1.5},
]


def test_declared_changes_lookups_and_queries_are_as_through_the_wrapper(app):
    both, outcomes = Both(app, "kinds"), []
    options = {"metadata": {"region": "eu", "more": 1}, "expiration": FAR}
    for page in PAGES:
        by_sql = fits(both.sql, "pages", "put", {"n": 1}, {"n": 1} | page, options)
        outcomes.append(by_sql)
        put = partial(both.wrapper.put, "page:2", {"n": 2} | page, **options)
        assert by_sql == fits(put), page
        ours, theirs = (item for [item] in both.pages("pages", {}, 1))
        assert ours == theirs | {"key": {"n": 1}, "value": theirs["value"] | {"n": 1}}
        assert ours == {"key": {"n": 1}, "value": both.wrapper.get("page:1"), **options}
    assert outcomes == [True] * 3 + [False] * 5
    assert app.d1.sql('SELECT typeof(n), slug FROM "loose pages"') == [
        ("integer", f"page:{n}/A") for n in (1, 2)
    ]
    assert (
        both.sql("titles", "get", {"title": "A"}) == both.wrapper.call("get", "title:A") == "[1,2]"
    )
    app.d1.sql("""UPDATE "loose pages" SET until = '2020-01-01T00:00:00.000Z' WHERE n = 2""")
    assert both.pages("titles", {}, 5) == [[{"key": {"title": "A"}, "value": "[1]"}]]
    both.sql(None, "purge")  # the table has a column of the user's
    assert app.d1.one('SELECT count(*) FROM "loose pages"') == 2


def test_real_tables_change_no_value_and_no_other_entry(app):
    both, ann = Both(app, "kinds"), {"born": "1990-01-02", "twice": "annann", "notes": {"a": "1"}}
    app.d1.sql("INSERT INTO people (name, own) VALUES ('ann', 'mine')")
    both.sql("people", "put", {"name": "ann"}, ann)
    for name, wrong in [
        ("ANN", {}),
        ("ann", {"born": "007"}),
        ("ann", {"notes": {"a": "", "A": ""}}),
    ]:
        assert not fits(both.sql, "people", "put", {"name": name}, wrong)
    both.sql("people", "delete", {"name": "ANN"})
    assert both.sql("people", "get", {"name": "ANN"}) is None
    assert both.sql("people", "get", {"name": "ann"}) == both.wrapper.get("person:ann") == ann

    both.wrapper.put("team:150", {"roles": ["a", "b"]})
    assert both.sql("teams", "get", {"n": 150}) == {"roles": ["a", "b"]}
    both.sql("teams", "put", {"n": 150}, {"roles": ["c"]})
    assert both.wrapper.get("team:150") == {"roles": ["c"]}
    assert app.d1.one("SELECT link FROM teams") == "/t/150/1"

    page = {"n": 1, "title": "t", "at": "2026-01-02T03:04:05.678Z"}
    both.sql("pages", "put", {"n": 1}, page)
    assert both.sql("years", "get", {"year": 2026}) == "1"
    assert both.pages("years", {"year": 2026}, 5) == [[{"key": {"year": 2026}, "value": "1"}]]
    assert not fits(both.sql, "pages", "put", {"n": 1}, page | {"day": 10**15})
    assert not fits(both.sql, "texts", "get", {"a": "x:y", "b": "z"})
    for wrong in ("3600", 0):
        assert not fits(both.sql, "pages", "put", {"n": 1}, page, {"expirationTtl": wrong})
    both.sql("pages", "put", {"n": 1}, page, {"expirationTtl": None, "expiration": FAR})
    assert both.sql("pages", "getWithMetadata", {"n": 1})["expiration"] == FAR
    both.sql("pairs", "put", {"a": "q", "b": ":1"}, "kept")
    assert not fits(both.sql, "pairs", "put", {"a": "q:", "b": "1"}, "the same key")
    assert both.wrapper.call("get", "pair:q:::1") == "kept"


def test_whole_values_and_odd_names(app):
    both = Both(app, "kinds")
    for text in ("first", "é\0\n"):
        both.sql("texts", "put", {"a": "007", "b": ""}, text)
    both.sql("counts", "put", {"name": "n"}, 0)
    both.sql("files", "put", {"name": "f"}, binary(b"\xff\0"))
    both.sql("settings", "put", {"on": False, "more": None})
    both.sql("class", "put", {"id": "'"}, {ODD: ODD})
    assert both.wrapper.call("get", "text:007:") == "é\0\n"
    assert both.wrapper.bytes("file:f") == b"\xff\0"
    assert (
        [both.wrapper.get(key) for key in ("count:n", "settings", "odd`${x}*/:'")]
        == [
            both.sql("counts", "get", {"name": "n"}),
            both.sql("settings", "get"),
            both.sql("class", "get", {"id": "'"}),
        ]
        == [0, {"on": False, "more": None}, {ODD: ODD}]
    )
    assert both.sql("files", "get", {"name": "f"}) == "ff00"


def test_an_append_writes_one_row_and_the_largest_entries_go_in_one_batch(app, new_app):
    both, key = Both(app, "promotion_kvd1"), {"user_id": "u", "id": "s"}
    app.run("finish")
    app.run("cleanup")
    messages = [{"role": "д", "content": n} for n in range(50_000)]
    both.sql("sessions", "put", key, {"messages": messages})
    messages.append({})
    put = "sql", "sql_promotion_kvd1", "sessions", "put", json.dumps([key, {"messages": messages}])
    reply = both.wrapper.send(put)
    assert (reply["reached"], reply["rows"]["written"] < 5) == (["d1.batch"], True)
    assert both.sql("sessions", "get", key) == {"messages": messages}
    both = Both(new_app(), "sixteen_tables")
    both.sql("transcripts", "put", {"id": "t"}, entry := transcript(1_800_000))
    assert lines_in(both.app.d1) == lines_of(entry)


CONSUMER = """
import { open, type Session, type SessionRow, toSessionEntries } from "./sql_promotion_kvd1";

declare const env: { DB: D1Database };
const db = open(env.DB);
const key = { user_id: "u", id: "s" };
export const found: Session | null = await db.sessions.get(key);
await db.sessions.put(key, { messages: [{ role: "user" }] }, { expirationTtl: 3600 });
// @ts-expect-error no such field
await db.sessions.put(key, { stauts: "done" });
// @ts-expect-error a role is a text
await db.sessions.put(key, { messages: [{ role: 1 }] });
// @ts-expect-error half a key
await db.sessions.get({ id: "s" });
const { items, cursor } = await db.sessions.list({ user_id: "u" }, { limit: 5 });
export const next = [items[0]?.key.id.length, await db.sessions.list({}, { cursor })];
const { results } = await env.DB.prepare("SELECT * FROM sessions").all<SessionRow>();
const [first] = toSessionEntries(results, []);
export const model: string | null | undefined = first?.value.config?.model;
"""


def test_every_module_passes_strict_tsc_and_the_linter(server, tmp_path):
    modules = {path.name: path.read_text() for path in server[0].folder.glob("sql_*.ts")}
    assert len(modules) == len(LAYERS)
    assert [name for name, text in modules.items() if "_kvd1" in text] == []
    for name, text in (modules | {"consumer.ts": CONSUMER}).items():
        (tmp_path / name).write_text(text)
    types = ROOT / "node_modules/@cloudflare/workers-types/index.d.ts"
    options = {"lib": ["es2022"], "types": [], "module": "preserve", "target": "es2022"}
    options |= dict.fromkeys(
        ["strict", "noEmit", "noUncheckedIndexedAccess", "noUnusedLocals"], True
    )
    config = {"compilerOptions": options, "include": ["*.ts", str(types)]}
    (tmp_path / "tsconfig.json").write_text(json.dumps(config))
    for program, *words in (["tsc"], ["biome", "lint", "--error-on-warnings", *modules]):
        command = [ROOT / "node_modules/.bin" / program, *words]
        done = subprocess.run(
            command, cwd=tmp_path, env=environment(), capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
