"""Drafts the families of a move to D1, and tries each on the sample before offering it."""

import re
from typing import Any

from kvd1.discovery import names
from kvd1.discovery.draft import Section, render
from kvd1.discovery.namespace import Found, literal_template
from kvd1.discovery.values import Observed, parse
from kvd1.discovery.verdicts import Verdict
from kvd1.engine.fit import FitCheck, is_too_large
from kvd1.engine.pairs import Pair
from kvd1.entry import Entry
from kvd1.mapping import sql
from kvd1.mapping.compiled import Mapping
from kvd1.mapping.secrets import LIKELY_SECRET
from kvd1.spec.load import parse_spec
from kvd1.spec.model import StoreSpec
from kvd1.spec.paths import Steps, show_path
from kvd1.words import counted

_STABLE_SHARE = 0.25
_MOST_COLUMNS = 30
_MOST_NESTED = 8  # an object with more names than this is probably a map
_MOST_EXCEPTIONS = 3
_FIELD_NAME = re.compile(r"[A-Za-z_$][A-Za-z0-9_ -]{0,47}")
_SCALARS = ("text", "integer", "real", "boolean", "timestamp")


class Drafter:
    def __init__(self, families: list[Found], complete: bool, notes: list[str]) -> None:
        self.complete, self.notes = complete, notes
        self.taken = [family.name for family in families]  # names of families and of tables

    def sections(self, family: Found, verdict: Verdict) -> list[Section]:
        typed = self._typed(family)
        odd = _rejects(typed, family) if typed else []
        few = len(odd) <= min(_MOST_EXCEPTIONS, len(family.entries) // 5)
        named = not family.secret_key and not any("\0" in entry.key for entry in odd)
        if typed is None or (
            odd and not (few and named and len(family.entries) == len(family.keys))
        ):
            typed = self._whole(family)
            odd = [] if family.secret_key else _rejects(typed, family)[:_MOST_EXCEPTIONS]
        self.taken += [child.name for child in typed.children]
        typed.comments.insert(
            0, f"{counted(len(family.keys), 'key')}. {verdict.advice} ({verdict.evidence})."
        )
        if verdict.pattern == "fine":
            typed.comments.append("To leave it there, replace all but `key` with: keep = true")
        elif verdict.pattern == "index":
            parts = "".join(f"… AS {part}, " for part in family.key.names)
            query = f"SELECT {parts}… AS value FROM {verdict.points_to}"
            typed.comments.append(f'For that, replace all but `key` with: query = "{query}"')
        if odd and not family.key.parts:  # its one key is the exception
            return [_too_large(family.name, odd[0])]
        return [*self._exceptions(family, odd), typed]

    def catch_all(self) -> Section:
        keys = {"key": "{key}", "value": {"column": "value", "type": "blob"}}
        section = Section(
            self._new_name("other_entries"),
            keys | {"metadata": "kv_metadata", "expiration": "expires_at"},
        )
        section.comments.append("Whatever the sample did not reach. `kvd1 plan` counts it.")
        return section

    def _new_name(self, name: str) -> str:
        self.taken.append(names.unused(name, self.taken))
        return self.taken[-1]

    def _exceptions(self, family: Found, odd: list[Entry]) -> list[Section]:
        """A family for each odd key, so that the others can have columns. They share a table."""
        if odd:
            keys = ", ".join(entry.key for entry in odd)
            self.notes.append(f"Unlike the other {family.name}, and worth a look: {keys}")
        binary = any(parse(entry.value)[0] == "binary" for entry in odd)
        table, sections = names.unused(f"odd_{family.name}", self.taken), []
        for entry in odd:
            name = self._new_name(f"odd_{names.singular(family.name)}")
            value = {"column": "value", "type": "blob" if binary else "text"}
            whole = {"key": literal_template(entry.key), "table": table, "value": value}
            whole |= {"metadata": "kv_metadata"} if entry.metadata else {}
            whole |= {"expiration": "expires_at"} if entry.expiration else {}
            comments = [f"Unlike the other {family.name}, so it is kept whole."]
            large = is_too_large(entry, binary)
            sections.append(
                _too_large(name, entry) if large else Section(name, whole, comments=comments)
            )
        self.taken.append(table)
        return sections

    def _frame(self, family: Found) -> tuple[Section, list[str]]:
        section, taken = Section(family.name, {"key": family.key.text}), family.key.names or ["key"]
        section.keys |= {"secret_key": True} if family.secret_key else {}
        for key, column in (("metadata", "kv_metadata"), ("expiration", "expires_at")):
            if not self.complete or any(getattr(listed, key) for listed in family.keys):
                taken.append(names.unused(column, taken))
                section.keys[key] = taken[-1]
        return section, taken

    def _typed(self, family: Found) -> Section | None:
        node = family.documents
        if node.types.total() * 2 <= len(family.entries):
            return None
        section, taken = self._frame(family)
        if node.type == "array":
            if not _holds_rows(node):
                return None
            wanted = (
                "messages"
                if node.elements and "role" in node.elements.fields
                else f"{names.singular(family.name)}_items"
            )
            section.children.append(self._child(family, section, wanted, (), node))
            return section
        repeated: dict[str, str | None] = {}
        for index, part in enumerate(family.key.names):
            if (repeat := family.repeats(index)) and repeat[1] >= 0.5:
                repeated[repeat[0]] = (
                    part
                    if repeat[1] == 1 and node.fields[repeat[0]].type in ("text", "integer")
                    else None
                )
        section.keys["rest"] = names.unused("extra", taken)
        taken.append(section.keys["rest"])
        for steps, seen in _stable_fields(node):
            if steps[0] in repeated and len(steps) == 1:
                # A field that only mostly equals the key stays in `rest`.
                if column := repeated[steps[0]]:
                    section.columns[column] = _column(column, "$", steps, seen.type)
            elif _holds_rows(seen):
                section.children.append(
                    self._child(family, section, names.snake("_".join(steps)), steps, seen)
                )
            else:
                _add(section, taken, "$", steps, seen, names.singular(family.name))
        rare = [name for name in node.fields if 0.02 <= node.share(name) < _STABLE_SHARE]
        if 0 < len(rare) <= _MOST_NESTED:
            section.comments.append(
                f"Rare fields stay in `rest`: {', '.join(rare)}. If one is an older name, give its "
                'column both: from = ["$.new", "$.old"]'
            )
        return section if section.columns or section.children else None

    def _child(
        self, family: Found, parent: Section, wanted: str, steps: Steps, array: Observed
    ) -> Section:
        assert array.elements
        owner = names.singular(family.name)
        child = Section(
            names.unused(wanted, [*self.taken, *(c.name for c in parent.children)], owner)
        )
        child.keys["from"] = show_path(steps)
        link = {f"{owner}_{p}" if p in ("id", "name") else p: p for p in family.key.names}
        if len(link) == len(family.key.names) and list(link) != family.key.names:
            child.keys["parent_key"] = link
        taken = [*child.keys.get("parent_key", family.key.names or ["key"])]
        for key, column in (("position", "position"), ("rest", "extra")):
            taken.append(names.unused(column, taken))
            child.keys[key] = taken[-1]
        for path, seen in _stable_fields(array.elements):
            _add(child, taken, "$", path, seen, names.singular(child.name))
        return child

    def _whole(self, family: Found) -> Section:
        section, taken = self._frame(family)
        kinds = set(family.kinds)
        all_json = "text" not in kinds and len(family.entries) == len(family.keys)
        kind = "json" if kinds & {"object", "array"} and all_json else "text"
        kind = (
            "blob"
            if "binary" in kinds or not kinds
            else "integer"
            if kinds == {"integer"}
            else kind
        )
        taken.append(names.unused("value", taken))
        section.keys["value"] = {"column": taken[-1], "type": kind}
        if LIKELY_SECRET.search(family.key.text) and kind == "text":
            section.keys["value"]["secret"] = True
        if kind != "blob" and family.kinds["object"] * 2 > len(family.entries):
            fields = [
                (steps, seen)
                for steps, seen in _stable_fields(family.documents)
                if seen.type in _SCALARS
            ]
            for steps, seen in fields[:8]:
                if (
                    not LIKELY_SECRET.search(".".join(steps))
                    and (name := names.snake("_".join(steps))) not in taken
                ):
                    taken.append(names.unused(name, taken))
                    text = f"iif(json_valid(value), value ->> {sql.path(steps)}, NULL)"
                    section.columns[taken[-1]] = {"sql": text, "type": seen.type}
            if section.columns:
                section.comments.append(
                    "The values are irregular, so they are kept whole; `sql` columns are copies to "
                    "query."
                )
        if set(family.metadata.types) == {"object"}:
            plain_columns = dict(section.columns)
            for steps, seen in _stable_fields(family.metadata):
                _add(section, taken, "metadata", steps, seen, "meta")
            if any(not is_too_large(entry, kind == "blob") for entry in _rejects(section, family)):
                section.columns = plain_columns
        return section


def _too_large(name: str, entry: Entry) -> Section:
    comment = f"At {len(entry.value):,} bytes it does not fit a D1 row, so it stays in KV."
    return Section(name, {"key": literal_template(entry.key), "keep": True}, comments=[comment])


def _holds_rows(node: Observed) -> bool:
    elements = node.elements
    return (
        node.type == "array"
        and elements is not None
        and set(elements.types) == {"object"}
        and bool(_stable_fields(elements))
    )


def _stable_fields(node: Observed, steps: Steps = ()) -> list[tuple[Steps, Observed]]:
    """A small object of scalars is opened; any other stays in one piece."""
    found = []
    for name, field in node.fields.items():
        stable = node.share(name) >= _STABLE_SHARE and _FIELD_NAME.fullmatch(name)
        if not stable or field.type == "null" or re.search(r"\d{3}", name):
            continue
        inner = (
            _stable_fields(field, (*steps, name))
            if field.types["object"] > 2 and field.type == "object" and not steps
            else []
        )
        opens = len(field.fields) <= _MOST_NESTED and all(
            field.share(path[-1]) >= 0.8 for path, _ in inner
        )
        found += inner if inner and opens else [((*steps, name), field)]
    return found[:_MOST_COLUMNS]


def _add(
    section: Section, taken: list[str], root: str, steps: Steps, seen: Observed, qualifier: str
) -> None:
    taken.append(names.unused(names.snake("_".join(steps)), taken, qualifier))
    section.columns[taken[-1]] = _column(
        taken[-1], root, steps, seen.type if seen.type in _SCALARS else "json"
    )
    if seen.type == "json" and len(kinds := sorted(set(seen.types) - {"null"})) > 1:
        section.remarks[taken[-1]] = f"holds {' and '.join(kinds)}"


def _column(name: str, root: str, steps: Steps, kind: str) -> Any:
    options: dict[str, Any] = (
        {} if (root, steps) == ("$", (name,)) else {"from": show_path(steps, root)}
    )
    secret = (
        {"secret": True}
        if LIKELY_SECRET.search(".".join(steps)) and kind in ("text", "json")
        else {}
    )
    return options | {"type": kind} | secret if options or secret else kind


def _rejects(section: Section, family: Found) -> list[Entry]:
    """The sampled entries that this draft of the family would reject."""
    store = StoreSpec(file="none")
    mapping = Mapping(parse_spec(render("draft", "d1", store, store, [section], [])))
    pairs = [Pair(entry.key, *mapping.route(entry.key), kv=entry) for entry in family.entries]
    reasons = FitCheck(mapping).of_kv_entries(list(enumerate(pairs)))
    return [entry for number, entry in enumerate(family.entries) if number in reasons]


def kept(family: Found) -> Section:
    return Section(family.name, {"key": family.key.text, "keep": True})
