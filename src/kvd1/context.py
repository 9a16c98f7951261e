"""Everything that a command works with: the spec, its mapping, the stores and the clock."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from kvd1.clock import Clock, Observer
from kvd1.errors import SqlError, StoreError
from kvd1.mapping.compiled import Mapping
from kvd1.schema.catalog import Catalog
from kvd1.schema.layout import Layout, layout_of
from kvd1.spec.model import Spec
from kvd1.state import revisions
from kvd1.state.ledger import Lane, Ledger
from kvd1.state.run import Run
from kvd1.state.statements import ControlSql, control_sql
from kvd1.stores.base import D1, KV, Statement, Usage
from kvd1.stores.retry import Database, Retry


@dataclass
class Context:
    spec: Spec
    mapping: Mapping
    kv: KV
    d1: D1
    clock: Clock = field(default_factory=Clock)
    observer: Observer = field(default_factory=Observer)
    usage: Usage = field(default_factory=Usage)
    rate: float | None = None  # the most entries per second
    exact: bool = False  # read every whole value singly

    @cached_property
    def retry(self) -> Retry:
        return Retry(self.clock, self.observer)

    @cached_property
    def database(self) -> Database:
        return Database(self.d1, self.retry)

    @cached_property
    def sql(self) -> ControlSql:
        return control_sql(self.mapping, self.spec.timing)

    @cached_property
    def catalog(self) -> Catalog:
        return Catalog.read(self.database)

    @cached_property
    def layout(self) -> Layout:
        return layout_of(self.mapping, self.catalog, self.spec.to == "d1")

    @cached_property
    def _revisions(self) -> set[str]:
        return revisions.applied(self.database, self.catalog)

    @cached_property
    def ledger(self) -> Ledger:
        """Reads as empty until `claim` has made the control tables."""
        return Ledger(self.database, self.spec.name, self.sql, exists=bool(self._revisions))

    def claim(self, lane: Lane, command: str, **options: Any) -> Run:
        ledger = self.ledger
        revisions.upgrade(self.database, self._revisions)
        self._revisions.update(revisions.revisions())
        ledger.exists = True
        return Run(ledger, self.clock, lane, command, self.mapping.hash, options)

    def apply_ddl(self) -> tuple[str, ...]:
        """Add what the tables lack. Returns the statements."""
        ddl = self.layout.ddl
        try:
            self.database.batch([Statement(text) for text in ddl])
        except SqlError as error:  # after a lost reply, ADD COLUMN fails on its own work
            if layout_of(self.mapping, Catalog.read(self.database), True).ddl:
                raise StoreError(
                    f"D1 refused the new tables: {error.message}", "`kvd1 schema` prints the DDL."
                ) from error
        return ddl

    def wait(self, reason: str, seconds: float) -> None:
        if seconds > 0:
            self.observer.waiting(reason, seconds)
            self.clock.sleep(seconds)
