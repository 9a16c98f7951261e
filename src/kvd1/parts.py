"""Builds, from two open stores, the parts that commands are given."""

from dataclasses import dataclass

from kvd1.direction import Store
from kvd1.engine.engine import Engine, Settings
from kvd1.mapping.compiled import Mapping
from kvd1.protocol.waits import Waits, expiration_slack_seconds
from kvd1.schema.tables import Tables
from kvd1.spec.model import Spec
from kvd1.state.ledger import Ledger
from kvd1.state.scope import Scope, StoreNames
from kvd1.stores.base import KV, Usage
from kvd1.stores.retry import Database


@dataclass(frozen=True)
class Parts:
    """Only `Migration` holds this. It hands each command the parts that it needs."""

    kv: KV
    tables: Tables
    ledger: Ledger
    engine: Engine
    waits: Waits

    @property
    def for_a_move(self) -> tuple[Tables, Ledger, Engine, Waits]:
        return self.tables, self.ledger, self.engine, self.waits

    @property
    def labels(self) -> dict[Store, str]:
        return {store: self.engine.label(store) for store in Store}


def assemble(
    spec: Spec,
    mapping: Mapping,
    kv: KV,
    database: Database,
    stores: StoreNames,
    usage: Usage,
    rate: float | None = None,
    exact: bool = False,
) -> Parts:
    tables = Tables(database, mapping, spec.direction)
    mapped = tuple(table.lower() for family in mapping.table_families for table in family.tables)
    scope = Scope(spec.to, stores, spec.timing, mapped)
    ledger = Ledger(spec.name, scope, database, tables.catalog)
    settings = Settings(rate, exact, live_slack=expiration_slack_seconds(spec.timing))
    engine = Engine(kv, tables, ledger, usage, settings)
    return Parts(kv, tables, ledger, engine, Waits(spec.timing, ledger.clock, ledger.observer))
