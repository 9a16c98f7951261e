"""Drafts the families of a move from existing tables to KV."""

import re
from typing import Any

from kvd1.discovery import names
from kvd1.discovery.draft import Section
from kvd1.discovery.namespace import literal_template
from kvd1.discovery.tables import JSON, SEPARATORS, TableProfile
from kvd1.discovery.verdicts import judge_table
from kvd1.mapping.secrets import LIKELY_SECRET
from kvd1.schema.catalog import ForeignKey
from kvd1.words import counted

_BOOLEAN_NAME = re.compile(
    r"(is|has|can)_.*|.*(enabled|active|verified|deleted|disabled|archived)", re.I
)
_BY_AFFINITY = {"INTEGER": "integer", "REAL": "real", "BLOB": "blob"}


def draft_tables(profiles: list[TableProfile], notes: list[str]) -> list[Section]:
    """What cannot be drafted is explained in `notes`."""
    parents = {profile.table.name.lower(): profile for profile in profiles}
    children = {p.table.name: tie for p in profiles if (tie := _tie(p, parents))}
    sections: list[Section] = []
    for profile in profiles:
        if profile.table.name in children:
            continue
        if not profile.key or not all(re.fullmatch(r"[A-Za-z_]\w*", c, re.A) for c in profile.key):
            notes.append(
                f"{profile.table.name} is left out: it has no primary key with plain names to "
                "make keys from."
            )
            continue
        folded = [
            (p, children[p.table.name])
            for p in profiles
            if p.table.name in children
            and children[p.table.name].parent == profile.table.name.lower()
        ]
        sections.append(_family(profile, folded, [s.keys["key"].split(":")[0] for s in sections]))
    return sections


def _tie(profile: TableProfile, parents: dict[str, TableProfile]) -> ForeignKey | None:
    """The foreign key by which these rows are parts of another table's, and so fold into it."""
    table = profile.table
    referred_to = any(
        key.parent == table.name.lower() for p in parents.values() for key in p.table.foreign_keys
    )
    if referred_to:
        return None
    for key in table.foreign_keys:
        parent = parents.get(key.parent)
        leads = [c.lower() for c in profile.key[: len(key.columns)]] == [
            c.lower() for c in key.columns
        ]
        if (
            parent
            and leads
            and len(profile.key) > len(key.columns)
            and not parent.body
            and [c.lower() for c in key.parent_columns] == [c.lower() for c in parent.key]
        ):
            return key
    return None


def _type(profile: TableProfile, column: str) -> str:
    holds, declared = profile.holds(column), profile.table.columns[column.lower()]
    if holds <= {"flag"} and (
        "BOOL" in declared.declared.upper() or (holds and _BOOLEAN_NAME.fullmatch(column))
    ):
        return "boolean"
    if not holds:
        return "text" if not declared.declared else _BY_AFFINITY.get(declared.affinity, "text")
    if holds <= JSON:
        return "json"
    if holds & {"blob", "json blob"}:
        return "blob"
    if holds & {"flag", "integer", "real"} and holds & {"text", "object", "array"}:
        return "any"
    return (
        "integer"
        if holds <= {"flag", "integer"}
        else "real"
        if holds <= {"flag", "integer", "real"}
        else "text"
    )


def _columns(profile: TableProfile, columns: list[str]) -> dict[str, Any]:
    drafted = {}
    for column in columns:
        options = _options(profile, column)
        options |= {"secret": True} if LIKELY_SECRET.search(column) else {}
        drafted[column] = options if len(options) > 1 else options["type"]
    return drafted


def _options(profile: TableProfile, column: str) -> dict[str, Any]:
    kind = _type(profile, column)
    in_blob = kind == "json" and "json blob" in profile.holds(column)
    return {"type": kind, "store": "blob"} if in_blob else {"type": kind}


def _key(profile: TableProfile, prefix: str) -> str:
    used = "".join(profile.separators[column] for column in profile.key[:-1])
    separator = next((mark for mark in SEPARATORS if mark not in used), ":")
    parts = (
        f"{{{c}:integer}}" if _type(profile, c) in ("integer", "boolean") else f"{{{c}}}"
        for c in profile.key
    )
    return f"{literal_template(prefix)}:{separator.join(parts)}"


def _family(
    profile: TableProfile, folded: list[tuple[TableProfile, ForeignKey]], prefixes: list[str]
) -> Section:
    name, verdict = profile.table.name, judge_table(profile)
    prefix = names.singular(names.snake(name)) or "row"
    prefix = names.unused(prefix, prefixes) if prefix in prefixes else prefix
    family = Section(
        name,
        {"key": _key(profile, prefix)},
        comments=[f"{counted(profile.rows, 'row')}. {verdict.advice}."],
    )
    family.keys |= (
        {"secret_key": True} if any(LIKELY_SECRET.search(column) for column in profile.key) else {}
    )
    others = [column for column in profile.types if column not in profile.key]
    if "kv_metadata" in others:  # the tables came from KV
        family.keys["metadata"] = others.pop(others.index("kv_metadata"))
        if "expires_at" in others:
            family.keys["expiration"] = others.pop(others.index("expires_at"))
    if (
        profile.body
        and others == [profile.body]
        and _type(profile, others[0]) != "any"
        and not profile.types[profile.body]["null"]
    ):
        family.keys["value"] = {"column": profile.body, **_options(profile, profile.body)}
        return family
    plain_key = [column for column in profile.key if _type(profile, column) in ("text", "integer")]
    family.columns = _columns(profile, [*plain_key, *others])
    for child, tie in folded:
        own = [
            column for column in child.types if column.lower() not in map(str.lower, tie.columns)
        ]
        field = (
            child.table.name
            if child.table.name not in family.columns
            else f"{child.table.name}_rows"
        )
        keys = {"table": child.table.name} if field != child.table.name else {}
        link = dict(zip(tie.columns, profile.key, strict=True))
        ordered = {"parent_key": link, "order": child.key[len(tie.columns) :], "empty": "array"}
        family.children.append(Section(field, keys | ordered, _columns(child, own)))
    return family
