"""From one table's section of the spec to what its rows hold."""

import dataclasses
from contextlib import suppress

from kvd1.entry import to_json
from kvd1.mapping.rules import parsed, refuse
from kvd1.mapping.tree import Child, Derived, Document, Field
from kvd1.spec.keys import Template
from kvd1.spec.model import ChildSpec, ColumnSpec, FamilySpec
from kvd1.spec.paths import FieldPath, Steps, parse_path, show_path
from kvd1.words import suggest

_DEFAULT_TYPES: dict[str, tuple[type, ...]] = {
    "text": (str,),
    "integer": (int,),
    "real": (int, float),
    "boolean": (bool,),
    "timestamp": (str, int),
    "blob": (str,),
    "any": (str, int, float),
}


class Columns:
    """Sorts one `columns` table into fields by root, derived columns, constants and secrets."""

    def __init__(self, place: str, spec: FamilySpec | ChildSpec, key: Template) -> None:
        self.place, self.spec, self.key = place, spec, key
        self.secrets = [parsed(parse_path, path, f"{place}.secrets") for path in spec.secrets]
        if spec.value and spec.value.secret:
            self.secrets.append(FieldPath("$", ()))
        self.is_family = isinstance(spec, FamilySpec)
        self.roots = ("$", "metadata") if self.is_family else ("$",)
        self.fields: dict[str, list[Field]] = {root: [] for root in self.roots}
        self.derived: list[Derived] = []
        self.constants: list[tuple[str, str | int]] = []
        whole = ("metadata", "expiration") if self.is_family else ()
        self.drops = [self._path(d, f"{place}.drop") for d in spec.drop if d not in whole]
        for name, column in spec.columns.items():
            options = ColumnSpec(type=column) if isinstance(column, str) else column
            self._add(f"{place}.columns.{name}", name, options)

    def content(self, children: tuple[Child, ...]) -> Document | Field:
        """What holds the value, or in a child the element."""
        document, whole = self.document("$", children, self.spec.rest), self.spec.value
        if whole and document != Document():
            refuse(
                f"{self.place}.value",
                "a value kept whole leaves nothing for `$` columns, `rest`, `drop` or children",
                "To copy a field out as well, give its column sql = \"value ->> '$.field'\".",
            )
        if not whole and document == Document():
            anything = "blob" if self.is_family else "json"
            refuse(
                self.place,
                "nothing says where the value goes",
                'Add `columns` and rest = "extra", '
                f'or value = {{ column = "body", type = "{anything}" }}.',
            )
        return Field(whole.column, whole.type) if whole else document

    def document(self, root: str, children: tuple[Child, ...], rest: str | None) -> Document:
        drops = tuple(path.steps for path in self.drops if path.root == root)
        document = Document(tuple(self.fields[root]), children, rest, drops)
        paths: list[Steps] = [*(member.steps for member in document.members), *drops]
        for index, a in enumerate(paths):
            for b in paths[: min(index, len(document.members))]:
                # A drop may lie inside a json column, but nothing else may overlap.
                inside = index >= len(document.members) and len(a) > len(b)
                if a[: len(b)] == b[: len(a)] and not inside:
                    refuse(
                        self.place,
                        f"{show_path(a, root)} and {show_path(b, root)} overlap",
                        "Map a field once; a second copy can be a `sql` column.",
                    )
        if document.is_array and (rest or drops):
            refuse(self.place, "a value that is an array has no `rest` or `drop` of its own")
        return document

    def _path(self, text: str, place: str) -> FieldPath:
        path = parsed(parse_path, text, place)
        if path.root not in self.roots or not path.steps:
            refuse(place, f'"{text}" must name a field under {" or ".join(self.roots)}')
        return path

    def _add(self, place: str, name: str, spec: ColumnSpec) -> None:
        if (spec.source is not None) + (spec.sql is not None) + (spec.const is not None) > 1:
            refuse(place, "give only one of `from`, `sql` and `const`")
        if spec.type != "timestamp" and (spec.format or spec.store):
            refuse(place, '`format` and `store` belong to type = "timestamp"')
        if spec.sql is not None or spec.const is not None:
            if spec.default is not None or spec.null:
                refuse(place, "`default` and `null` belong to a column that holds a field")
            if spec.sql is not None:
                self.derived.append(Derived(name, spec.type, spec.sql, spec.required))
                if spec.secret:
                    self.secrets.append(FieldPath("column", (name,)))
            elif not self.is_family:
                refuse(place, "a child table has no constants", "Use sql = \"'value'\".")
            elif spec.const is not None:
                self.constants.append((name, spec.const))
            return
        sources = [spec.source] if isinstance(spec.source, str) else spec.source or []
        path = self._path(sources[0], f"{place}.from") if sources else FieldPath("$", (name,))
        fallbacks = tuple(self._fallback(text, path, f"{place}.from") for text in sources[1:])
        field = Field(
            name,
            spec.type,
            path.steps,
            fallbacks,
            _default(place, spec),
            spec.required,
            spec.null,
            spec.format or "iso",
            spec.store or spec.format or "iso",
        )
        if self.is_family and name in self.key.names:
            if spec.type not in ("text", "integer"):
                refuse(place, "a field that repeats a key part is text or integer")
            field = dataclasses.replace(field, part=self.key.names.index(name), required=True)
        self.fields[path.root].append(field)
        if spec.secret:
            self.secrets += [path, *fallbacks]

    def _fallback(self, text: str, first: FieldPath, place: str) -> FieldPath:
        path = parsed(parse_path, text, place)
        if path.root == "key":
            if len(path.steps) != 1 or path.steps[0] not in self.key.names:
                part = ".".join(path.steps)
                refuse(place, f'the key has no part "{part}"', suggest(part, self.key.names))
        elif path.root != first.root or not path.steps:
            refuse(place, f"a fallback must be a key part or a field under {first.root}")
        elif path.steps[: len(first.steps)] == first.steps[: len(path.steps)]:
            refuse(place, "a fallback cannot overlap the path that it stands in for")
        return path


def _default(place: str, spec: ColumnSpec) -> str | None:
    if spec.default is None:
        return None
    text = None
    if type(spec.default) in _DEFAULT_TYPES.get(spec.type, (type(spec.default),)):
        with suppress(TypeError):  # a TOML date has no JSON form
            text = to_json(spec.default)
    if text is None or text.lstrip("-") in ("NaN", "Infinity"):
        refuse(f"{place}.default", f"it is not of type {spec.type}", "Quote a date or a text.")
    return text
