"""The specs that the test Worker has a module of `kvd1 code` for, with their tables."""

import re
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from tests.support.project import Project
from tests.support.sixteen import SIXTEEN_TABLES
from tests.support.toolchain import ROOT
from tests.support.trees import Tree

ODD = "a`${b}\\ */ \"'é"
KINDS = r"""
[families.pages]
key = "page:{n:integer}"
table = "loose pages"
rest = "extra"
metadata = "meta"
expiration = { column = "until", store = "iso" }
drop = ["$.scratch"]
[families.pages.columns]
n = "integer"
title = { from = ["$.title", "$.name"], type = "text", required = true }
hits = { type = "integer", default = 0 }
note = { type = "text", null = "null" }
state = { type = "text", convert = "lower(value)" }
at = { type = "timestamp", store = "milliseconds" }
day = { type = "timestamp", format = "milliseconds", store = "datetime", truncate = true }
region = { from = "metadata.region", type = "text" }
slug = { sql = "key || '/' || (value ->> 'title')", type = "text" }
[families.pages.children.tags]
order = ["tag.name"]
empty = "array"
table = "page_tags"
[families.pages.children.tags.lookups.tag]
table = "tags"
on = { id = "tag_id" }
value = { column = "name", type = "text" }
create = true
[families.pages.children.steps]
table = "steps"
parent_key = { page = "n" }
order = ["id"]
columns = { code = "text", size = { sql = "length(value ->> 'code')", type = "integer" } }

[families.titles]
key = "title:{title}"
query = 'SELECT title, json_group_array(n) AS value FROM "loose pages" GROUP BY 1'

[families.years]
key = "year:{year:integer}"
query = '''SELECT strftime('%Y', at / 1000, 'unixepoch') AS Year,
  min(n) AS value FROM "loose pages" GROUP BY 1'''

[families.people]
key = "person:{name}"
rest = "extra"
columns = { born = "text", twice = "text" }
[families.people.children.notes]
map = "topic"
parent_key = { who = "name" }
value = { column = "v", type = "text" }

[families.teams]
key = "team:{n:integer}"
columns = { link = { sql = "'/t/' || n || '/' || (n / 100)", type = "text" } }
children.roles = { parent_key = { team = "n" }, value = { column = "role", type = "text" } }

[families.settings]
key = "settings"
columns = { on = "boolean", more = "json" }

[families.texts]
key = "text:{a}:{b}"
value = { column = "body", type = "text" }

[families.pairs]
key = "pair:{a}::{b}"
value = { column = "body", type = "text" }

[families.counts]
key = "count:{name}"
value = { column = "n", type = "integer" }

[families.files]
key = "file:{name}"
value = { column = "body", type = "blob" }

[families.class]
key = "odd`${{x}}*/:{id}"
table = "select"
columns = { "a`${b}\\ */ \"'é" = { from = "$.\"a`${b}\\\\ */ \\\"'é\"", type = "text" } }
"""
KINDS_TABLES = [
    'CREATE TABLE "loose pages" (n PRIMARY KEY, title TEXT COLLATE NOCASE, mine TEXT)',
    "CREATE TABLE steps (id INTEGER PRIMARY KEY, page INTEGER, code TEXT, UNIQUE (page, code))",
    """CREATE TABLE people (name TEXT COLLATE NOCASE PRIMARY KEY, born DATE, own NOT NULL,
        twice AS (name || name), extra TEXT NOT NULL DEFAULT '{}')""",
    """CREATE TABLE notes (who TEXT COLLATE NOCASE, topic TEXT COLLATE NOCASE, v TEXT,
        PRIMARY KEY (who, topic))""",
    "CREATE TABLE roles (team TEXT, position INTEGER, role TEXT, PRIMARY KEY (team, position))",
    "CREATE TABLE texts (a TEXT, b TEXT, body TEXT)",
]


class CarriedTree(Tree):
    """Has only what `kvd1 code` takes, and numbers that JavaScript can hold."""

    def _person(self, section):
        way, *_ = super()._person(section)
        for below in ("lookups", "children"):
            section["lookups"]["person"].pop(below, None)
        return way, False, False

    def _collection(self, parent, source, depth):
        found = super()._collection(parent, source, depth)
        for section in parent["children"].values():
            if "children" in section:
                section.pop("order", None)
        return found

    def randint(self, low, high):
        return super().randint(max(low, -(2**53) + 1), min(high, 2**53 - 1))

    def number(self):
        return self.choice([repr(self.random()), str(self.randint(-999, 999)), "1e+21", "5e-324"])


class Layer(NamedTuple):
    families: str
    tables: list
    to: str = "d1"


def _of_a_playbook(spec):
    text, tables = spec.read_text(), spec.with_name("tables.sql")
    tables = tables if tables.exists() else ROOT / "playbooks/agent/tables.sql"
    statements = list(filter(str.strip, tables.read_text().split(";")))
    return Layer(text[text.index("[families") :], statements, re.search('to = "(.*)"', text)[1])


TREES = {f"tree{seed}": CarriedTree(seed) for seed in range(9)}
PLAYBOOKS = {
    re.sub(r"\W", "_", f"{spec.parent.name}_{spec.stem}"): _of_a_playbook(spec)
    for spec in sorted(ROOT.glob("playbooks/*/*.toml"))
}
# One of each that differs, and that moves to D1 with a way back.
_CARRIED = {
    layer.families: name
    for name, layer in PLAYBOOKS.items()
    if layer.to != "kv" and "staged" not in layer.families
}
LAYERS = {
    **{name: Layer(tree.families, tree.tables) for name, tree in TREES.items()},
    **{name: PLAYBOOKS[name] for name in _CARRIED.values()},
    "kinds": Layer(KINDS, KINDS_TABLES),
    "sixteen_tables": Layer(SIXTEEN_TABLES, ["SELECT 1"]),
}


def write_layers(folder):
    """Writes each one's module, and gives their names."""
    for name, layer in LAYERS.items():
        with TemporaryDirectory() as scratch:
            project = Project(Path(scratch))
            project.sql(*layer.tables)
            project.spec(layer.families, layer.to).run(
                "code", "--out", str(folder / f"sql_{name}.ts")
            )
    return [f"sql_{name}" for name in LAYERS]
