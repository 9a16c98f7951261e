"""Gives the record the plan that the wrappers are to follow."""

from kvd1.commands.wrappers import released_is_running
from kvd1.mapping.compiled import Mapping
from kvd1.protocol.walk import Walk
from kvd1.schema.tables import Tables
from kvd1.spec.model import Spec
from kvd1.state import check_ins, history, plans, record, released
from kvd1.state.current import State
from kvd1.state.run import Run
from kvd1.stores.base import Statement
from kvd1.worker.plan import plan


def storing(spec: Spec, mapping: Mapping, becoming: Mapping | None = None) -> list[Statement]:
    return plans.store(spec, plan(spec, mapping, becoming))


def give_a_plan_if_it_has_none(spec: Spec, mapping: Mapping, run: Run) -> bool:
    """A released record has none. The spec must have been found to have its mapping."""
    found = record.read(run.ledger)
    if found.fingerprint != mapping.fingerprint or found.to != spec.to:
        return False
    if found.plan_id and plans.read_families(run.ledger):
        return False
    run.commit(storing(spec, mapping))
    return True


def changing_the_mapping(spec: Spec, tables: Tables, run: Run, state: State) -> list[Statement]:
    """To commit with a plan of another mapping than the record's."""
    ledger, fingerprint = run.ledger, tables.mapping.fingerprint
    previous = state.record and state.record.fingerprint
    writes = [history.add(run.name, "mapping", mapping=fingerprint, previous=previous)]
    if released_is_running(spec, ledger):  # only `start` gets here, and then `cutover` refuses
        return writes
    writes += released.refuse_writes(run.name)
    others = (check_ins.read(ledger, other.name) for other in state.other_records)
    if all(seen and not seen[0].is_released for seen in others):
        tables.read_again()
        writes += released.refuse_reads(tables.catalog())
    return writes


def settle_the_plan(spec: Spec, walk: Walk) -> None:
    """Afterwards every wrapper routes and waits by it. The walk's waits cover the old timings."""
    walk.unsettle()
    walk.to(walk.mode)
    walk.run.commit([record.set_timing(spec.name, spec.timing)])
