"""From a spec to its families."""

from itertools import combinations

from kvd1.entry import INTERNAL_PREFIX
from kvd1.mapping import rules
from kvd1.mapping.families import Family, KeptFamily, QueryFamily, TableFamily
from kvd1.mapping.resolve_columns import Columns
from kvd1.mapping.rules import parsed, refuse
from kvd1.mapping.tree import Child, Field, Node
from kvd1.spec.keys import Template, parse_template
from kvd1.spec.model import ChildSpec, FamilySpec, Spec
from kvd1.spec.paths import FieldPath, parse_path


def resolve(spec: Spec) -> tuple[Family, ...]:
    families = tuple(_family(name, family) for name, family in spec.families.items())
    for earlier, later in combinations(families, 2):
        rules.check_reachable(earlier, later)
        # Toward KV the tables are only read, so several keys may show one row.
        if spec.to == "d1" and isinstance(earlier, TableFamily) and isinstance(later, TableFamily):
            rules.check_sharing(earlier, later)
    return families


def _family(name: str, spec: FamilySpec) -> Family:
    place = f"families.{name}"
    key = parsed(parse_template, spec.key, f"{place}.key")
    if key.prefix.startswith(INTERNAL_PREFIX):
        refuse(f"{place}.key", f"keys that begin with {INTERNAL_PREFIX} are kvd1's own")
    if not (spec.keep or spec.query):
        return _table_family(place, name, spec, key)
    given = "keep" if spec.keep else "query"
    allowed = {"key", "keep", given, "why", "secret_key", "secrets"}
    if extra := sorted(spec.model_fields_set - allowed):
        refuse(f"{place}.{extra[0]}", f"a family with `{given}` has no table", "Remove it.")
    secrets = tuple(parsed(parse_path, path, f"{place}.secrets") for path in spec.secrets)
    if not spec.query:
        return KeptFamily(name=name, key=key, secret_key=spec.secret_key, secrets=secrets)
    query = spec.query.strip().rstrip(";")
    return QueryFamily(name=name, key=key, secret_key=spec.secret_key, secrets=secrets, query=query)


def _table_family(place: str, name: str, spec: FamilySpec, key: Template) -> TableFamily:
    columns = Columns(place, spec, key)
    constants = columns.constants
    if not key.parts and not constants:  # something must find its one row
        constants = [("key", key.prefix)]
    parent_key = key.names or [column for column, _ in constants]
    places, children, secrets = [place], [], list(columns.secrets)
    for child_name, child_spec in spec.children.items():
        places.append(f"{place}.children.{child_name}")
        child, hidden = _child(places[-1], child_name, child_spec, key, parent_key)
        children.append(child)
        secrets += hidden
    root = Node(
        table=spec.table or name,
        content=columns.content(tuple(children)),
        derived=tuple(columns.derived),
        indexes=tuple(map(tuple, spec.indexes)),
        metadata=columns.document("metadata", (), spec.metadata),
        expiration=_expiration(spec),
    )
    family = TableFamily(
        name=name,
        key=key,
        secret_key=spec.secret_key,
        secrets=tuple(secrets),
        root=root,
        where=spec.where,
        constants=tuple(constants),
        drops=tuple(drop for drop in ("metadata", "expiration") if drop in spec.drop),
    )
    rules.check_family(family, places)
    return family


def _expiration(spec: FamilySpec) -> Field | None:
    if spec.expiration is None:
        return None
    if isinstance(spec.expiration, str):
        return Field(spec.expiration, "timestamp", format="seconds", store="seconds")
    return Field(spec.expiration.column, "timestamp", format="seconds", store=spec.expiration.store)


def _child(
    place: str, name: str, spec: ChildSpec, key: Template, parent_key: list[str]
) -> tuple[Child, list[FieldPath]]:
    """The node, and its secrets as paths from its parent."""
    path = FieldPath("$", (name,))
    if spec.source:
        path = parsed(parse_path, spec.source, f"{place}.from")
    if path.root != "$":
        refuse(f"{place}.from", "an array of rows must be in the value, under `$`")
    if spec.position and spec.order:
        refuse(f"{place}.order", "give `position` or `order`, not both")
    link = {column: column for column in parent_key} if spec.parent_key is None else spec.parent_key
    if key.parts and not link:
        refuse(f"{place}.parent_key", "it needs at least one column")
    columns = Columns(place, spec, key)
    child = Child(
        table=spec.table or name,
        content=columns.content(()),
        derived=tuple(columns.derived),
        indexes=tuple(map(tuple, spec.indexes)),
        steps=path.steps,
        link=tuple(link.items()),
        position=None if spec.order else spec.position or "position",
        order=tuple(spec.order),
        empty=spec.empty,
    )
    return child, [FieldPath("$", path.steps + secret.steps) for secret in columns.secrets]
