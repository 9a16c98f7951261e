"""The plan that the record holds for the wrappers: the spec behind it, and how it is replaced."""

from kvd1.mapping.compiled import Mapping
from kvd1.protocol.walk import Walk
from kvd1.schema.tables import Tables
from kvd1.schema.traits import mapping_for
from kvd1.spec.model import CacheSpec, Spec
from kvd1.spec.settings import with_recorded_settings
from kvd1.state import history, plans, record
from kvd1.state.ledger import Ledger
from kvd1.state.record import ModeRecord
from kvd1.state.run import Run
from kvd1.stores.base import Statement
from kvd1.worker.plan import plan


def recorded_spec(spec: Spec, tables: Tables, ledger: Ledger, found: ModeRecord) -> Spec | None:
    """The spec as the record has it. None if only the record's fingerprint is left of that."""
    families = plans.read_families(ledger) if found.plan_id else None
    if families is None and found.fingerprint != tables.mapping.fingerprint:
        return None
    recorded = {"to": found.to, "timing": found.timing, "cache": CacheSpec()}
    as_it_was = spec.model_copy(update=recorded | {"families": families or spec.families})
    return with_recorded_settings(as_it_was, found.outline)


def store_plan(spec: Spec, mapping: Mapping, becoming: Mapping | None = None) -> list[Statement]:
    """The statements that give the record this spec's plan. See `plan` for `becoming`."""
    return plans.store(spec, plan(spec, mapping, becoming))


def refresh_plan(spec: Spec, tables: Tables, run: Run) -> bool:
    """Stores the recorded spec's plan again, if it was lost or the tables' keys have changed."""
    found = record.read(run.ledger)
    recorded = recorded_spec(spec, tables, run.ledger, found)
    if recorded is None:
        return False
    mapping = mapping_for(recorded, tables.catalog())
    if found.plan_id == plans.plan_id(recorded, mapping) and plans.read_families(run.ledger):
        return False
    run.commit(store_plan(recorded, mapping))
    return True


def note_the_new_mapping(name: str, mapping: Mapping, before: ModeRecord) -> Statement:
    """The line in the log for a plan of another mapping than the record's."""
    return history.add(name, "mapping", mapping=mapping.fingerprint, previous=before.fingerprint)


def settle_the_plan(spec: Spec, walk: Walk) -> None:
    """Waits until every wrapper routes and waits by it. The walk's waits cover the old timings."""
    walk.unsettle()
    walk.to(walk.mode)
    walk.run.commit([record.set_timing(spec.name, spec.timing)])
