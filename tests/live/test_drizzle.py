"""Migrations that the real drizzle-kit generates, applied by the real Wrangler."""

import json
import shutil
import subprocess

import pytest

from tests.support.project import record
from tests.support.runtime import wrangler_config
from tests.support.toolchain import ROOT, WRANGLER, environment

SCHEMA = """
import { integer, sqliteTable, text } from "drizzle-orm/sqlite-core";

export const orders = sqliteTable("orders", {
  id: integer().primaryKey(),
  ref: text().notNull().unique(),
  n: integer()PARENT,
});
export const items = sqliteTable("items", {
  order_id: integer()REFERENCES,
  position: integer(),
  sku: text()CHILD,
});
"""
CASCADE = '.references(() => orders.id, { onDelete: "cascade" })'
ORDERS = {"order:a": {"n": 1, "items": ["x"]}, "order:b": {"n": 2, "items": ["y", "z"]}}


def run(folder, *words):
    ran = subprocess.run(words, cwd=folder, env=environment(), capture_output=True, text=True)
    assert ran.returncode == 0, ran.stdout + ran.stderr


def generate(folder, references):
    """The first tables, then a change to the child, and then one to the parent."""
    (folder / "node_modules").symlink_to(ROOT / "node_modules")
    schema = SCHEMA.replace("REFERENCES", references)
    for name, parent, child in [("first", 0, 0), ("child", 0, 1), ("parent", 1, 1)]:
        changed = schema.replace("PARENT", ".notNull()" * parent)
        (folder / "schema.js").write_text(changed.replace("CHILD", ".notNull()" * child))
        flags = ["--dialect=sqlite", "--schema=schema.js", "--out=out", f"--name={name}"]
        run(folder, ROOT / "node_modules/.bin/drizzle-kit", "generate", *flags)
    files = {path.stem.split("_")[1]: path for path in folder.glob("out/*.sql")}
    assert "DROP TABLE `items`" in files["child"].read_text()
    assert "DROP TABLE `orders`" in files["parent"].read_text()
    return files


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return generate(tmp_path_factory.mktemp("drizzle"), references="")


@pytest.fixture(scope="module")
def cascading(tmp_path_factory):
    return generate(tmp_path_factory.mktemp("drizzle"), CASCADE)


@pytest.fixture
def apply(app, server):
    folder = app.folder / "orm"
    (folder / "migrations").mkdir(parents=True)
    (folder / "wrangler.json").write_text(json.dumps(wrangler_config({}, {"DB": app.d1.id})))
    state = server[0].folder / ".wrangler/state"

    def applying(file):
        shutil.copy(file, folder / "migrations")
        run(folder, WRANGLER, "d1", "migrations", "apply", "DB", "--local", "--persist-to", state)

    return applying


def reach(app, files, mode):
    app.d1.sql(*files["first"].read_text().split("--> statement-breakpoint"))
    worker = app.use("orders_cached" if mode == 7 else "orders")
    for key, order in ORDERS.items():
        worker.put(key, order)
    app.kv.put([record(*entry) for entry in ORDERS.items()])
    app.start()
    if mode != 2:
        app.run("cutover")
    return worker


def problems(app):
    return [problem["kind"] for problem in app.status["problems"]]


@pytest.mark.parametrize("mode", [2, 5, 7])
def test_a_child_and_a_parent_are_rebuilt_and_repaired(app, plain, apply, mode):
    worker = reach(app, plain, mode)
    for table in ("child", "parent"):
        apply(plain[table])
        assert problems(app) == ["missing_triggers"]
        app.run("repair")
    worker.put("order:c", {"n": 3, "items": ["w"]})
    worker.call("relay")
    assert worker.everything() == ORDERS | {"order:c": {"n": 3, "items": ["w"]}}
    assert app.d1.one("SELECT group_concat(sku, '' ORDER BY sku) FROM items") == "wxyz"
    app.run("verify")


@pytest.mark.parametrize(
    ("table", "delete", "left"),
    [("parent", "orders WHERE ref = 'a'", None), ("child", "items", {"n": 1, "items": []})],
)
def test_the_cache_serves_no_deleted_row_after_one_relay(app, plain, apply, table, delete, left):
    worker = reach(app, plain, 7)
    apply(plain[table])
    app.d1.sql(f"DELETE FROM {delete}")
    assert worker.get("order:a") == ORDERS["order:a"]
    worker.call("relay")
    assert worker.get("order:a") == left


@pytest.mark.parametrize("mode", [2, 5, 7])
def test_a_rebuild_that_would_cascade_to_the_children_fails(app, cascading, apply, mode):
    """D1 ignores the migration's `PRAGMA foreign_keys=OFF`, with or without kvd1."""
    worker = reach(app, cascading, mode)
    with pytest.raises(AssertionError, match="would delete the rows of items"):
        apply(cascading["parent"])
    assert worker.everything() == ORDERS
    assert app.d1.one("SELECT group_concat(sku, '' ORDER BY sku) FROM items") == "xyz"
    app.run("status", "--check")
