"""Builds, from two open stores, the parts that commands are given."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import count

from kvd1.direction import Store
from kvd1.engine.engine import Engine, Settings
from kvd1.mapping.compiled import Mapping
from kvd1.mapping.families import Family
from kvd1.protocol.kv_copy import read_copy
from kvd1.protocol.waits import Waits, expiration_slack_seconds
from kvd1.schema.tables import Tables
from kvd1.schema.traits import mapping_for, suited
from kvd1.spec.model import Spec
from kvd1.spec.settings import with_recorded_settings
from kvd1.state import plans, record
from kvd1.state.ledger import Ledger
from kvd1.state.scope import Scope, StoreNames, wave_name
from kvd1.state.upgrade import completed_outline
from kvd1.stores.base import KV, Usage
from kvd1.stores.retry import Database
from kvd1.waves import Recorded, split


@dataclass(frozen=True)
class Parts:
    """No command is given this whole. Its caller hands it the parts that it needs."""

    spec: Spec
    kv: KV
    tables: Tables
    ledger: Ledger
    engine: Engine
    waits: Waits
    every_family: Sequence[Family]  # of all waves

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
    tables = Tables(database, mapping, spec.direction, spec.d1.alter)
    ledger = _ledger(spec, tables, stores)
    settings = Settings(rate, exact, live_slack=expiration_slack_seconds(spec.timing))
    engine = Engine(kv, tables, ledger, usage, settings)
    waits = Waits(spec.timing, ledger.clock, ledger.observer)
    return Parts(spec, kv, tables, ledger, engine, waits, mapping.families)


def _ledger(spec: Spec, tables: Tables, stores: StoreNames) -> Ledger:
    mapping = tables.mapping
    mapped = tuple(table.lower() for family in mapping.table_families for table in family.tables)
    asks_on_miss = spec.to == "cache" and spec.cache.on_miss == "d1"
    scope = Scope(spec.to, stores, spec.timing, mapped, plans.plan_id(spec, mapping), asks_on_miss)
    return Ledger(spec.name, scope, tables.database, tables.catalog)


def waves_of(whole: Parts, asks_kv: bool = False) -> list[Parts]:
    """Parts for each wave. With `asks_kv`, also for those of which D1 has lost the record."""
    recorded = _recorded(whole, asks_kv)
    specs = split(whole.spec, recorded)
    for number, (spec, wave) in enumerate(zip(specs, recorded, strict=False)):
        if wave.to == spec.to:
            specs[number] = with_recorded_settings(spec, wave.outline)
    families, catalog = whole.tables.mapping.families, whole.tables.catalog()
    if specs == [whole.spec] and all(
        suited(catalog, whole.spec.to, families, f) == f for f in families
    ):
        return [whole]
    return [for_spec(whole, spec) for spec in specs]


def for_spec(parts: Parts, spec: Spec) -> Parts:
    """On the same open stores."""
    mapping = mapping_for(spec, parts.tables.catalog(), parts.every_family)
    tables = parts.tables.for_mapping(mapping, spec.direction)
    ledger = _ledger(spec, tables, parts.ledger.scope.stores)
    engine = parts.engine.on_other_tables(tables, ledger)
    return replace(parts, spec=spec, tables=tables, ledger=ledger, engine=engine)


def _recorded(whole: Parts, asks_kv: bool) -> list[Recorded]:
    records, found = record.read_all(whole.ledger), []
    for number in count(1):
        name = wave_name(whole.spec.name, number)
        known = records.get(name) or (read_copy(whole.engine, name) if asks_kv else None)
        if known is None or known.to is None:
            break
        found.append(Recorded(known.to, known.mode, completed_outline(known.outline)))
    return found
