"""A spec's mapping: its families, how keys route to them, and their SQL."""

import hashlib
import json
from dataclasses import dataclass, fields, is_dataclass
from functools import cached_property, lru_cache
from typing import Any

from kvd1 import limits
from kvd1.entry import INTERNAL_PREFIX
from kvd1.errors import UsageError
from kvd1.mapping import fit, read, write
from kvd1.mapping.diff import MASK
from kvd1.mapping.resolve import resolve
from kvd1.mapping.shape import Family
from kvd1.spec.model import Spec

Route = tuple[Family, tuple[str, ...]]


@dataclass(frozen=True)
class Statements:
    """A table family's SQL. Each takes entries as its one parameter; see `wire`."""

    fit: str
    add: list[str]
    write: list[str]
    guards: list[str]
    delete: list[str]
    read: str

    @property
    def all(self) -> list[str]:
        return [self.fit, *self.add, *self.write, *self.guards, *self.delete, self.read]


class Mapping:
    def __init__(self, spec: Spec) -> None:
        self.name = spec.name
        self.families = resolve(spec)
        self.mapped = [family for family in self.families if family.kind == "table"]
        self.queried = [family for family in self.families if family.kind == "query"]
        self.statements = {family.name: _compile(family) for family in self.mapped}

    @cached_property
    def hash(self) -> str:
        """Changes exactly when some key would be routed or stored differently."""
        text = json.dumps(_essence(self.families), sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()[:12]

    def route(self, key: str) -> Route | None:
        if not key.startswith(INTERNAL_PREFIX):
            for family in self.families:
                if key.startswith(family.key.prefix):
                    parts = family.key.match(key)
                    if parts is not None:
                        return family, parts
        return None

    def show_key(self, key: str) -> str:
        """The key as it may be printed. A digest still tells two secret keys apart."""
        for family in self.families:
            prefix = family.key.prefix
            if family.secret_key and key.startswith(prefix):
                route = self.route(key)
                if route is None or route[0].secret_key:
                    return f"{prefix}{MASK}{hashlib.sha256(key.encode()).hexdigest()[:6]}"
        return key


def _essence(shape: Any) -> Any:
    """Without the fields that are at their default, so that a new one changes no old hash."""
    if isinstance(shape, tuple):
        return [_essence(item) for item in shape]
    if not is_dataclass(shape):
        return shape
    given = (f.name for f in fields(shape) if f.repr and getattr(shape, f.name) != f.default)
    return {name: _essence(getattr(shape, name)) for name in given}


@lru_cache(maxsize=256)
def _compile(family: Family) -> Statements:
    statements = Statements(
        fit.fit_query(family),
        write.add_statements(family),
        write.write_statements(family),
        write.stored_guards(family),
        write.delete_statements(family),
        read.read_query(family),
    )
    if max(len(text.encode()) for text in statements.all) > limits.D1_STATEMENT_BYTES - 1000:
        raise UsageError(
            f"In the spec, families.{family.name}: its SQL would be over D1's limit of 100 KB.",
            "Map fewer columns, and leave the others to `rest`.",
        )
    return statements
