"""Drafts the families of a move to D1, and tries each on the sample before offering it."""

import re
from typing import Any

from kvd1 import limits, sql
from kvd1.discovery import names
from kvd1.discovery.draft.toml import DraftSection, rejected_by
from kvd1.discovery.sample.namespace import Found
from kvd1.discovery.sample.values import Observed, parse
from kvd1.discovery.verdicts import Advice
from kvd1.engine.fit import is_too_large
from kvd1.entry import Entry
from kvd1.mapping.secrets.masking import LIKELY_SECRET, has_a_token
from kvd1.spec.keys import literal_template
from kvd1.spec.paths import Steps, show_path
from kvd1.words import counted

_STABLE_SHARE = 0.25
_MOST_COLUMNS = 30
_MOST_NESTED = 8  # an object with more names than this is probably a map
_MOST_EXCEPTIONS = 3
_MOST_INDEXES = 2
_FIELD_NAME = re.compile(r"[A-Za-z_$][A-Za-z0-9_ -]{0,47}")
_SCALARS = ("text", "integer", "real", "boolean", "timestamp")


class Drafter:
    def __init__(
        self, families: list[Found], complete: bool, notes: list[str], tables: list[str]
    ) -> None:
        """`tables` exist, and none of them suits these families."""
        self.complete, self.notes = complete, notes
        self._existing = [name.lower() for name in tables]
        self.taken = [family.name for family in families] + self._existing  # of families and tables

    def sections(self, family: Found, verdict: Advice) -> list[DraftSection]:
        typed = None if family.why_exact else self._typed(family)
        odd = rejected_by(typed, family.entries) if typed else []
        few = len(odd) <= min(_MOST_EXCEPTIONS, len(family.entries) // 5)
        named = not family.secret_key and not any("\0" in e.key or has_a_token(e.key) for e in odd)
        if typed is None or (
            odd and not (few and named and len(family.entries) == len(family.keys))
        ):
            typed = self._whole(family)
            odd = [] if family.secret_key else rejected_by(typed, family.entries)
            odd = [entry for entry in odd if not has_a_token(entry.key)][:_MOST_EXCEPTIONS]
        self.taken += [child.name for child in typed.descendants()]
        typed.comments.insert(
            0, f"{counted(len(family.keys), 'key')}. {verdict.advice} ({verdict.evidence})."
        )
        if verdict.pattern != "fine":
            _suggest_indexes(typed, family)
        if verdict.pattern == "index":
            typed.doubts.append(
                f"These keys seem to be an index of {verdict.points_to}, but no query was found "
                "for them. Should they get a table? A `query` could replace it."
            )
        if odd and not family.key.parts:  # its one key is the exception
            return [_too_large(family.name, odd[0])]
        return [*self._exceptions(family, odd), typed]

    def catch_all(self) -> DraftSection:
        keys = {"key": "{key}", "value": {"column": "value", "type": "blob"}}
        section = DraftSection(
            self._new_name("other_entries"),
            keys | {"metadata": "kv_metadata", "expiration": "expires_at"},
        )
        section.comments.append("Whatever the sample did not reach. `kvd1 plan` counts it.")
        return section

    def _new_name(self, name: str) -> str:
        self.taken.append(names.unused(name, self.taken))
        return self.taken[-1]

    def _exceptions(self, family: Found, odd: list[Entry]) -> list[DraftSection]:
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
                _too_large(name, entry) if large else DraftSection(name, whole, comments=comments)
            )
        self.taken.append(table)
        return sections

    def _frame(self, family: Found) -> tuple[DraftSection, list[str]]:
        section, taken = (
            DraftSection(family.name, {"key": family.key.text}),
            family.key.names or ["key"],
        )
        if family.name in self._existing:
            section.keys["table"] = names.unused(family.name, self.taken, "kv")
        section.keys |= {"secret_key": True} if family.secret_key else {}
        for key, column in (("metadata", "kv_metadata"), ("expiration", "expires_at")):
            if not self.complete or any(getattr(listed, key) for listed in family.keys):
                taken.append(names.unused(column, taken))
                section.keys[key] = taken[-1]
        return section, taken

    def _typed(self, family: Found) -> DraftSection | None:
        node = family.documents
        if node.types.total() * 2 <= len(family.entries):
            return None
        section, taken = self._frame(family)
        if node.type == "array" or node.map_values:
            if family.index or not _elements(node, of_scalars=True):
                return None
            wanted = f"{names.singular(family.name)}_items"
            section.children.append(self._child(family, section, wanted, (), node))
            return section
        repeated: dict[str, str | None] = {}
        for index, part in enumerate(family.key.names):
            if (repeat := family.repeats(index)) and repeat[1] >= 0.5:
                if repeat[1] < 1:
                    section.doubts.append(
                        f"In some keys, the part {part} is not what the field {repeat[0]} says, as "
                        "when an id contains the separator. Their rows will have the key's. Is "
                        "that right? If not, first rename those keys."
                    )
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
            elif _elements(seen):
                section.children.append(
                    self._child(family, section, names.snake("_".join(steps)), steps, seen)
                )
            else:
                _add(section, taken, "$", steps, seen, names.singular(family.name))
        rare = [
            name
            for name in node.fields
            if 0.02 <= node.share(name) < _STABLE_SHARE and not has_a_token(name)
        ]
        if 0 < len(rare) <= _MOST_NESTED:
            section.comments.append(
                f"Rare fields stay in `rest`: {', '.join(rare)}. If one is an older name, give its "
                'column both: from = ["$.new", "$.old"]'
            )
        return section if section.columns or section.children else None

    def _child(
        self, family: Found, root: DraftSection, wanted: str, steps: Steps, seen: Observed
    ) -> DraftSection:
        owner = names.singular(family.name)
        link = {f"{owner}_{p}" if p in ("id", "name") else p: p for p in family.key.names}
        is_renamed = len(link) == len(family.key.names) and list(link) != family.key.names
        taken = list(link) if is_renamed else family.key.names or ["key"]
        tables = [*self.taken, *(child.name for child in root.descendants())]
        child = _collection(
            names.unused(wanted, tables, owner), steps, seen, taken, tables, depth=1
        )
        return child.with_keys(parent_key=link) if is_renamed else child

    def _whole(self, family: Found) -> DraftSection:
        section, taken = self._frame(family)
        kind = family.whole_type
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
                why = family.why_exact or "The values are irregular"
                section.comments.append(
                    f"{why}, so they are kept whole; `sql` columns are copies to query."
                )
        if set(family.metadata.types) == {"object"}:
            plain_columns = dict(section.columns)
            for steps, seen in _stable_fields(family.metadata):
                _add(section, taken, "metadata", steps, seen, "meta")
            if any(
                not is_too_large(entry, kind == "blob")
                for entry in rejected_by(section, family.entries)
            ):
                section.columns = plain_columns
        return section


def _too_large(name: str, entry: Entry) -> DraftSection:
    comment = f"At {len(entry.value):,} bytes it does not fit a D1 row, so it stays in KV."
    return DraftSection(
        name, {"key": literal_template(entry.key), "keep": True}, comments=[comment]
    )


def _elements(node: Observed, of_scalars: bool = False) -> Observed | None:
    """What an array or a map holds, if that is worth a table. A short list of scalars is not."""
    held = node.map_values or (node.elements if node.type == "array" else None)
    if held is None or "null" in held.types:
        return None
    if held.type in ("array", "object"):
        return held if _elements(held, bool(node.map_values)) or _stable_fields(held) else None
    return held if held.type in _SCALARS and (of_scalars or node.map_values) else None


def _collection(
    name: str, steps: Steps, seen: Observed, taken: list[str], tables: list[str], depth: int
) -> DraftSection:
    """Drafts the child for an array or a map.

    `taken` has the columns that point at its parent; `tables`, the names that are in use.
    """
    child, held = DraftSection(name, {"from": show_path(steps)}), seen.map_values or seen.elements
    assert held
    taken = [*taken]
    tables.append(name)

    def add(key: str, wanted: str) -> str:
        taken.append(names.unused(wanted, taken, names.singular(name)))
        child.keys[key] = taken[-1]
        return taken[-1]

    def add_child(wanted: str, path: Steps, found: Observed) -> None:
        table = names.unused(wanted, tables, names.singular(name))
        child.children.append(_collection(table, path, found, [], tables, depth + 1))

    add("map", "name") if seen.map_values else add("position", "position")
    can_nest = depth < limits.TREE_DEPTH - 1
    if held.type != "object" or held.map_values:
        if can_nest and _elements(held, of_scalars=True):
            add_child(f"{names.singular(name)}_items", (), held)
        else:
            kind = held.type if held.type in _SCALARS else "json"
            child.keys["value"] = {
                "column": add("value", "value"),
                "type": kind.replace("timestamp", "text"),
            }
        return child
    add("rest", "extra")
    for path, found in _stable_fields(held):
        if can_nest and _elements(found):
            add_child(names.snake("_".join(path)), path, found)
        else:
            _add(child, taken, "$", path, found, names.singular(name))
    return child


def _suggest_indexes(section: DraftSection, family: Found) -> None:
    """Suggests indexes on columns that name another thing, or sort entries into a few kinds."""
    if not family.key.parts or family.documents.type != "object":
        return
    columns = [name for name in section.columns if name not in family.key.names]
    columns = [name for name in columns if not section.options_of(name).get("secret")]
    seen = {
        names.snake("_".join(steps)): found for steps, found in _stable_fields(family.documents)
    }
    references = [name for name in [*columns, *family.key.names[1:-1]] if name.endswith("_id")]
    kinds = [
        name
        for name in columns
        if name in seen
        and seen[name].type == "text"
        and 1 < len(set(seen[name].examples)) <= min(8, len(seen[name].examples) / 4)
    ]
    if wanted := list(dict.fromkeys([*references, *kinds]))[:_MOST_INDEXES]:
        section.keys["indexes"] = [[name] for name in wanted]
        section.comments.append("Each index costs a written row. Keep those that your queries use.")


def _stable_fields(node: Observed, steps: Steps = ()) -> list[tuple[Steps, Observed]]:
    """Picks the fields that are worth a column.

    A small object of scalars is opened; any other stays in one piece.
    """
    found = []
    for name, field in node.fields.items():
        stable = node.share(name) >= _STABLE_SHARE and _FIELD_NAME.fullmatch(name)
        if not stable or field.type == "null" or re.search(r"\d{3}", name) or has_a_token(name):
            continue
        inner = (
            _stable_fields(field, (*steps, name))
            if field.types["object"] > 2
            and field.type == "object"
            and not (steps or field.map_values)
            else []
        )
        opens = len(field.fields) <= _MOST_NESTED and all(
            field.share(path[-1]) >= 0.8 for path, _ in inner
        )
        found += inner if inner and opens else [((*steps, name), field)]
    return found[:_MOST_COLUMNS]


def _add(
    section: DraftSection, taken: list[str], root: str, steps: Steps, seen: Observed, qualifier: str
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


def kept(family: Found, why: str = "") -> DraftSection:
    keys = {"key": family.key.text, "keep": True} | (
        {"secret_key": True} if family.secret_key else {}
    )
    return DraftSection(family.name, keys, comments=[why] if why else [])
