"""Puts the SQL layer together: a section for each family, and the helpers that those use."""

import re
from collections.abc import Iterable
from importlib.resources import files
from typing import Any

import jinja2

from kvd1.discovery.names import singular
from kvd1.mapping.model.families import Family, QueryFamily, TableFamily
from kvd1.schema.layout import Layout
from kvd1.sql_layer import reads, refusals, types, typescript, writes
from kvd1.sql_layer.cells import Cells, takes_an_expiry, takes_metadata
from kvd1.sql_layer.conditions import is_of_the_entry
from kvd1.sql_layer.tables import Place, kind_of_text, places_of
from kvd1.sql_layer.taking_apart import taking_apart
from kvd1.sql_layer.typescript import Lines, Names, literal

_DECLARED = re.compile(r"^export (?:async )?(?:function|interface|type) (\w+)", re.M)
_PRIVATE = re.compile(r"^export (?!interface|type Cell)", re.M)
_TEXTS = re.compile(r'"(?:[^"\\\n]|\\.)*"|//.*|(?s:/\*\*.*?\*/)')


def sql_layer(layout: Layout) -> str:
    """Gives the module for every family that D1 holds. Raises if it cannot carry one."""
    blocks = (files("kvd1.sql_layer") / "helpers.ts").read_text("utf-8").strip().split("\n\n")
    helpers = {_DECLARED.findall(block)[0]: block for block in blocks}
    names = Names(helpers)
    families = [
        _table_family(family, layout, names)
        if isinstance(family, TableFamily)
        else _query_family(family, names)
        for family in layout.mapping.families
        if isinstance(family, TableFamily | QueryFamily)
    ]
    code = _environment().get_template("module.ts.jinja").render(families=families)
    return "\n\n".join([code, *_used(helpers, code)]) + "\n"


def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("kvd1.sql_layer", "."),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "lines": _at_depth,
        "literal": literal,
        "as_a_key": typescript.as_a_key,
    }
    return environment


def _at_depth(lines: Lines, depth: int = 0) -> str:
    return "\n".join("  " * depth + line for line in lines)


def _used(helpers: dict[str, str], code: str) -> list[str]:
    """Picks the helpers that the code names, and those that they do."""
    used: set[str] = set()
    while found := {n for n in helpers.keys() - used if _names(_TEXTS.sub("", code), n)}:
        used |= found
        code = "\n".join(helpers[name] for name in found)
    return [_PRIVATE.sub("", block) for name, block in helpers.items() if name in used]


def _names(code: str, helper: str) -> bool:
    call = r"\b" if helper[0].isupper() else r"[(<]"
    return bool(re.search(rf"(?<![\w$])(?<![^.]\.){helper}{call}", code))


def _any_family(family: Family, names: Names) -> dict[str, Any]:
    key_type = names.type(singular(family.name), "key")
    return {
        "name": family.name,
        "template": family.key.text,
        "opener": names.variable("open", family.name),
        "key_type": key_type,
        "parts": family.key.names,
        "keys": _checked_key(family, None),
        "types": [types.key_type(family, key_type)],
        "root": None,
        "put": None,
        "purge": [],
    }


def _query_family(family: QueryFamily, names: Names) -> dict[str, Any]:
    key = ", ".join(f"{name}: row.{name}" for name in family.key.names)
    return _any_family(family, names) | {
        "chosen": typescript.template(reads.chosen_answers(family), "const chosen = ", ";"),
        "is_the_key": reads.is_the_answer(family),
        "key": f"{{ {key} }}",
    }


def _table_family(family: TableFamily, layout: Layout, names: Names) -> dict[str, Any]:
    root, view = places_of(family, layout, names), _any_family(family, names)
    refusals.check_a_family(root)
    places, metadata = root.walk(), "unknown"
    view["types"] += [types.document_type(one, one.node.content, one.type) for one in places]
    if root.node.metadata.fields:
        metadata = names.type(root.type, "metadata")
        view["types"].append(types.document_type(root, root.node.metadata, metadata))
    view["types"] += map(types.row_type, places)
    entry_types = [view["key_type"], root.type, *[metadata] * (metadata != "unknown")]
    return view | {
        "root": root,
        "keys": _checked_key(family, root),
        "is_the_key": is_of_the_entry(root),
        "places": places,
        "entry_type": f"Entry<{', '.join(entry_types)}>",
        "converter": names.variable("to", singular(family.name), "entries"),
        "links": {one: [one.spelled(own) for own, _ in one.child.link] for one in places[1:]},
        "builders": list(map(reads.builder, places)),
        "entry": reads.entry(root, metadata),
        "chosen": typescript.template(reads.chosen_entries(root), "const chosen = ", ";"),
        "selects": _listed(map(reads.select_chosen, places)),
        "selects_by_key": _listed(map(reads.select_by_key, places)),
        "put": None if family.readonly else _writing(root, metadata),
        "purge": writes.purge(root),
    }


def _listed(queries: Iterable[Lines]) -> Lines:
    lines = (line for query in queries for line in typescript.template(query, after=","))
    return [line.replace("`${chosen}`", "chosen") for line in lines]


def _writing(root: Place, metadata: str) -> dict[str, Any]:
    cells = {place: Cells(place) for place in root.walk()}
    options = [f"{{ metadata?: {metadata} }}"] * takes_metadata(root)
    return {
        "options": " & ".join(options + ["Expiry"] * takes_an_expiry(root)),
        "cells": taking_apart(cells, root),
        "statements": writes.put(cells, root),
        "deletes": writes.delete(root),
    }


def _checked_key(family: Family, root: Place | None) -> list[str]:
    """Gives each part of `key`. One with a separator in it would have been cut there, in KV."""
    cells, parts = [], family.key.parts
    for number, part in enumerate(parts):
        kind = "integer" if part.integer else kind_of_text(root, part.name) if root else "text"
        banned = ["" if part.greedy or part is parts[-1] else part.after]
        banned += [earlier.after for earlier in parts[:number] if earlier.greedy]
        banned = banned if any(banned) and not part.integer else []
        arguments = map(literal, [kind, part.name, *banned])
        cells.append(f"keyPart(key.{part.name}, {', '.join(arguments)})")
    return cells
