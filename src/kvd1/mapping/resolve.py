"""From a spec to families, refusing whatever could not round-trip."""

import dataclasses
from collections.abc import Callable, Iterable
from typing import NoReturn, TypeVar

from kvd1 import limits
from kvd1.entry import INTERNAL_PREFIX, to_json
from kvd1.errors import UsageError
from kvd1.mapping.columns import Column, child_columns, parent_columns
from kvd1.mapping.shape import Child, Derived, Document, Family, Field
from kvd1.spec.keys import Template, parse_template
from kvd1.spec.model import ChildSpec, ColumnSpec, FamilySpec, Spec, TableSpec
from kvd1.spec.paths import FieldPath, Steps, parse_path, show_path
from kvd1.spec.words import suggest

T = TypeVar("T")
_DEFAULT_TYPES: dict[str, tuple[type, ...]] = {
    "text": (str,),
    "integer": (int,),
    "real": (int, float),
    "boolean": (bool,),
    "timestamp": (str, int),
    "blob": (str,),
    "any": (str, int, float),
}


def resolve(spec: Spec) -> tuple[Family, ...]:
    families = tuple(_family(name, family) for name, family in spec.families.items())
    for index, family in enumerate(families):
        for earlier in families[:index]:
            if earlier.key.covers(family.key):
                _refuse(
                    f"families.{family.name}.key",
                    f"it can never match, because families.{earlier.name} takes its keys first",
                    "Put the narrower family first.",
                )
            _check_sharing(earlier, family, spec)
    return families


def _refuse(place: str, cause: str, hint: str = "See kvd1's docs/spec.md.") -> NoReturn:
    raise UsageError(f"In the spec, {place}: {cause}.", hint)


def _parsed(parse: Callable[[str], T], text: str, place: str) -> T:
    try:
        return parse(text)
    except ValueError as error:
        _refuse(place, str(error))


def _family(name: str, spec: FamilySpec) -> Family:
    place = f"families.{name}"
    key = _parsed(parse_template, spec.key, f"{place}.key")
    if key.prefix.startswith(INTERNAL_PREFIX):
        _refuse(f"{place}.key", f"keys that begin with {INTERNAL_PREFIX} are kvd1's own")
    secrets = [_parsed(parse_path, path, f"{place}.secrets") for path in spec.secrets]
    if spec.keep or spec.query:
        given = "keep" if spec.keep else "query"
        allowed = {"key", "keep", given, "why", "secret_key", "secrets"}
        if extra := sorted(spec.model_fields_set - allowed):
            _refuse(f"{place}.{extra[0]}", f"a family with `{given}` has no table", "Remove it.")
        query = (spec.query or "").strip().rstrip(";")
        return Family(
            name,
            key,
            "keep" if spec.keep else "query",
            query,
            secret_key=spec.secret_key,
            secrets=tuple(secrets),
        )

    columns = _Columns(place, spec, key, secrets)
    constants = columns.constants or ([] if key.parts else [("key", key.prefix)])
    identity = [column for column, _ in constants if not key.parts] + key.names
    children = tuple(
        _child(f"{place}.children.{child}", child, child_spec, key, identity, secrets)
        for child, child_spec in spec.children.items()
    )
    value: Document | Field = columns.document("$", children, spec.rest)
    if spec.value:
        if value != Document():
            _refuse(
                f"{place}.value",
                "a value kept whole leaves nothing for `$` columns, `rest`, `drop` or children",
                "To copy a field out as well, give its column sql = \"value ->> '$.field'\".",
            )
        value = Field(spec.value.column, spec.value.type)
        secrets += [FieldPath("$", ())] * spec.value.secret
    elif value == Document():
        _refuse(
            place,
            "nothing says where the value goes",
            'Add `columns` and rest = "extra", or value = { column = "body", type = "blob" }.',
        )
    family = Family(
        name,
        key,
        "table",
        table=spec.table or name,
        where=spec.where,
        constants=tuple(constants),
        value=value,
        metadata=columns.document("metadata", (), spec.metadata),
        expiration=_expiration(spec),
        derived=tuple(columns.derived),
        drops=tuple(drop for drop in ("metadata", "expiration") if drop in spec.drop),
        indexes=tuple(map(tuple, spec.indexes)),
        secret_key=spec.secret_key,
        secrets=tuple(secrets),
    )
    _check_family(place, family, spec)
    return family


def _expiration(spec: FamilySpec) -> Field | None:
    if spec.expiration is None:
        return None
    if isinstance(spec.expiration, str):
        return Field(spec.expiration, "timestamp", format="seconds", store="seconds")
    return Field(spec.expiration.column, "timestamp", format="seconds", store=spec.expiration.store)


def _child(
    place: str,
    name: str,
    spec: ChildSpec,
    key: Template,
    identity: list[str],
    secrets: list[FieldPath],
) -> Child:
    path = FieldPath("$", (name,))
    if spec.source:
        path = _parsed(parse_path, spec.source, f"{place}.from")
    if path.root != "$":
        _refuse(f"{place}.from", "an array of rows must be in the value, under `$`")
    if spec.position and spec.order:
        _refuse(f"{place}.order", "give `position` or `order`, not both")
    hidden = [_parsed(parse_path, secret, f"{place}.secrets") for secret in spec.secrets]
    columns = _Columns(place, spec, key, hidden)
    element: Document | Field = columns.document("$", (), spec.rest)
    if spec.value:
        if element != Document():
            _refuse(f"{place}.value", "an element kept whole leaves nothing for `columns`")
        element = Field(spec.value.column, spec.value.type)
        hidden += [FieldPath("$", ())] * spec.value.secret
    elif element == Document():
        _refuse(place, "nothing says where an element goes", "Add `columns`, `rest` or `value`.")
    secrets += [FieldPath("$", path.steps + secret.steps) for secret in hidden]
    link = {column: column for column in identity} if spec.parent_key is None else spec.parent_key
    if key.parts and not link:
        _refuse(f"{place}.parent_key", "it needs at least one column")
    return Child(
        table=spec.table or name,
        steps=path.steps,
        link=tuple(link.items()),
        position=None if spec.order else spec.position or "position",
        order=tuple(spec.order),
        element=element,
        derived=tuple(columns.derived),
        empty=spec.empty,
        indexes=tuple(map(tuple, spec.indexes)),
    )


class _Columns:
    """Sorts one `columns` table into fields by root, derived columns and constants."""

    def __init__(self, place: str, spec: TableSpec, key: Template, secrets: list[FieldPath]):
        self.place, self.key, self.secrets = place, key, secrets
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

    def document(self, root: str, children: tuple[Child, ...], rest: str | None) -> Document:
        drops = tuple(path.steps for path in self.drops if path.root == root)
        document = Document(tuple(self.fields[root]), children, rest, drops)
        paths: list[Steps] = [*(leaf.steps for leaf in document.leaves), *drops]
        for index, a in enumerate(paths):
            for b in paths[: min(index, len(document.leaves))]:
                # A drop may lie inside a json column, but nothing else may overlap.
                inside = index >= len(document.leaves) and len(a) > len(b)
                if a[: len(b)] == b[: len(a)] and not inside:
                    _refuse(
                        self.place,
                        f"{show_path(a, root)} and {show_path(b, root)} overlap",
                        "Map a field once; a second copy can be a `sql` column.",
                    )
        if document.is_array and (rest or drops):
            _refuse(self.place, "a value that is an array has no `rest` or `drop` of its own")
        return document

    def _path(self, text: str, place: str) -> FieldPath:
        path = _parsed(parse_path, text, place)
        if path.root not in self.roots or not path.steps:
            _refuse(place, f'"{text}" must name a field under {" or ".join(self.roots)}')
        return path

    def _add(self, place: str, name: str, spec: ColumnSpec) -> None:
        if (spec.source is not None) + (spec.sql is not None) + (spec.const is not None) > 1:
            _refuse(place, "give only one of `from`, `sql` and `const`")
        if spec.type != "timestamp" and (spec.format or spec.store):
            _refuse(place, '`format` and `store` belong to type = "timestamp"')
        if spec.sql is not None or spec.const is not None:
            if spec.default is not None or spec.null:
                _refuse(place, "`default` and `null` belong to a column that holds a field")
            if spec.sql is not None:
                self.derived.append(Derived(name, spec.type, spec.sql, spec.required))
                self.secrets += [FieldPath("column", (name,))] * spec.secret
            elif not self.is_family:
                _refuse(place, "a child table has no constants", "Use sql = \"'value'\".")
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
                _refuse(place, "a field that repeats a key part is text or integer")
            field = dataclasses.replace(field, part=self.key.names.index(name), required=True)
        self.fields[path.root].append(field)
        self.secrets += [path, *fallbacks] * spec.secret

    def _fallback(self, text: str, first: FieldPath, place: str) -> FieldPath:
        path = _parsed(parse_path, text, place)
        if path.root == "key":
            if len(path.steps) != 1 or path.steps[0] not in self.key.names:
                part = ".".join(path.steps)
                _refuse(place, f'the key has no part "{part}"', suggest(part, self.key.names))
        elif path.root != first.root or not path.steps:
            _refuse(place, f"a fallback must be a key part or a field under {first.root}")
        elif path.steps[: len(first.steps)] == first.steps[: len(path.steps)]:
            _refuse(place, "a fallback cannot overlap the path that it stands in for")
        return path


def _default(place: str, spec: ColumnSpec) -> str | None:
    if spec.default is None:
        return None
    try:
        if type(spec.default) in _DEFAULT_TYPES.get(spec.type, (type(spec.default),)):
            text = to_json(spec.default)
            if text.lstrip("-") not in ("NaN", "Infinity"):
                return text
    except TypeError:
        pass  # a TOML date
    _refuse(f"{place}.default", f"it is not of type {spec.type}", "Quote a date or a text.")


def _check_family(place: str, family: Family, spec: FamilySpec) -> None:
    if "metadata" in family.drops and family.metadata != Document():
        _refuse(f"{place}.drop", "the metadata is both dropped and mapped")
    if "expiration" in family.drops and family.expiration:
        _refuse(f"{place}.drop", "the expiration is both dropped and mapped")
    _check_table(place, family, family.table, parent_columns(family))
    for name, child in zip(spec.children, family.children, strict=True):
        columns = child_columns(family, child)
        _check_table(f"{place}.children.{name}", family, child.table, columns)
    if repeated := _repeated(family.tables):
        _refuse(place, f'it names table "{repeated}" twice', "Give each its own `table`.")
    elements = [child.element for child in family.children]
    for document in (family.value, family.metadata, *elements):
        if isinstance(document, Document):
            _check_fallbacks(place, document)


def _check_fallbacks(place: str, document: Document) -> None:
    taken = [leaf.steps for leaf in document.leaves]
    for path in (p for f in document.fields for p in f.fallbacks if p.root != "key"):
        if any(path.steps[: len(steps)] == steps[: len(path.steps)] for steps in taken):
            _refuse(place, f"the fallback {show_path(path.steps)} overlaps a mapped field")
        taken.append(path.steps)


def _check_table(place: str, family: Family, table: str, columns: list[Column]) -> None:
    if table.lower().startswith(("_kvd1", "_cf_", "sqlite_")) or table.lower() in ("_e", "_w"):
        _refuse(place, f'the table name "{table}" is reserved', "Set another `table`.")
    if repeated := _repeated(column.name for column in columns):
        _refuse(place, f'column "{repeated}" is used twice', "Rename one, or set `parent_key`.")
    most = limits.D1_COLUMNS - 2 - len(family.key.parts)  # the SQL also carries the key
    if len(columns) > most:
        _refuse(place, f"D1 leaves room for {most} mapped columns", "Leave some to `rest`.")


def _repeated(names: Iterable[str]) -> str | None:
    lowered = [name.lower() for name in names]
    return next((name for name in lowered if lowered.count(name) > 1), None)


def _check_sharing(a: Family, b: Family, spec: Spec) -> None:
    shared = {table.lower() for table in a.tables} & {table.lower() for table in b.tables}
    if not shared or spec.to != "d1":  # KV may hold several views of one row
        return
    if shared != {a.table.lower()} or a.key.names != b.key.names or not told_apart(a, b):
        _refuse(
            f"families.{b.name}",
            f'it shares table "{min(shared)}" with families.{a.name}',
            "Families that share a table need the same key parts and different `const` values.",
        )


def told_apart(a: Family, b: Family) -> bool:
    """Whether constants keep the rows of two families in one table apart."""
    theirs = dict(b.constants)
    return any(theirs.get(column, value) != value for column, value in a.constants)
