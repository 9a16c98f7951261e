"""Puts a live migration's triggers and indexes in place, and takes them away."""

from collections import Counter
from collections.abc import Collection

from kvd1.errors import GateError, StoreError
from kvd1.mapping import read
from kvd1.mapping.rules import told_apart
from kvd1.protocol import modes
from kvd1.protocol.modes import Mode
from kvd1.schema.catalog import Catalog
from kvd1.schema.layout import Layout
from kvd1.spec.model import Target
from kvd1.state import misfits, objects, record, triggers
from kvd1.state.ledger import Ledger
from kvd1.state.objects import Installed, Purpose, Wanted
from kvd1.state.record import ModeRecord
from kvd1.state.run import Run
from kvd1.stores.base import Statement

# What a wrapper that goes on serving from D1 needs, once nothing is journalled.
FOR_SERVING = frozenset([Purpose.MISFIT, Purpose.DEPENDENTS, Purpose.INDEX])


def check_tables(layout: Layout, to: Target) -> None:
    """Refuses tables on which the protocol would not hold."""
    if layout.rewriters:
        raise GateError(
            f'The trigger "{min(layout.rewriters)}" writes mapped tables, so one put could change '
            "entries behind the application's back.",
            "Drop it until `kvd1 finish`, or use `kvd1 copy` while nothing is writing.",
        )
    if layout.cyclic:
        raise GateError(
            "The mapped tables' foreign keys form a cycle, so a delete could not be made safe.",
            "Remove one of those foreign keys, or use `kvd1 copy` while nothing is writing.",
        )
    for family in layout.mapping.table_families:
        table = family.root.table
        sharing = [other for other in layout.owners[table.lower()] if other is not family]
        if to == "kv" and any(not told_apart(family, other) for other in sharing):
            raise GateError(
                f"families.{family.name} shares its rows with another family, "
                "and KV cannot keep two keys equal.",
                'Use to = "cache", which keeps D1 as the record.',
            )
        for part in family.key.names if read.in_key_order(family) else ():
            if layout.table(table).columns[part.lower()].affinity not in ("TEXT", "BLOB"):
                raise GateError(
                    f"{table}.{part} holds numbers, so `list` would not be in KV's order.",
                    f"Write {{{part}:integer}} in the key of families.{family.name}.",
                )


def describe_tables(name: str, layout: Layout) -> list[Statement]:
    """Records what the wrapper, which cannot see the schema, must know of it."""
    mapping = layout.mapping
    spared = [family for family in mapping.table_families if layout.holds_more(family)]
    return [
        misfits.set_spared(name, mapping, spared),
        record.set_linked(has_foreign_keys=bool(triggers.dependent_triggers(name, layout))),
    ]


def needed(mode: Mode, found: ModeRecord | None, ledger: Ledger) -> frozenset[Purpose]:
    """The kinds of trigger and index that the wrapper relies on now."""
    if found and found.active:
        return frozenset(Purpose)
    if mode is not Mode.D1:
        return frozenset()
    # The wrapper creates the misfit triggers again before it next makes a misfit. A trigger for a
    # foreign key makes misfits too, and cannot do that.
    has_misfits = (found and found.linked) or misfits.exist(ledger)
    return FOR_SERVING if has_misfits else FOR_SERVING - {Purpose.MISFIT}


def _wanted(name: str, layout: Layout, purposes: Collection[Purpose]) -> dict[str, Wanted]:
    defined = triggers.journal_triggers(name, layout, modes.first_mode_for_sql())
    defined += triggers.dependent_triggers(name, layout)
    for family in layout.mapping.table_families:
        defined += triggers.misfit_triggers(name, family)
    defined += triggers.wrapper_indexes(name, layout)
    return {item.name: item for item in defined if item.purpose in purposes}


def lacking_objects(
    name: str, layout: Layout, catalog: Catalog, purposes: Collection[Purpose]
) -> list[str]:
    """The tables that have too few. It counts, since an earlier release's have other names."""
    wanted = Counter(item.table.lower() for item in _wanted(name, layout, purposes).values())
    present = Counter(item.table.lower() for item in objects.in_catalog(name, catalog))
    return sorted(wanted - present)


def install(run: Run, layout: Layout, purposes: Collection[Purpose] = tuple(Purpose)) -> None:
    """It also drops what an earlier mapping installed."""
    name = run.name
    wanted = _wanted(name, layout, purposes)
    run.commit([objects.register(name, wanted.values())])
    present = {item.name for item in objects.installed(run.ledger)}
    for item in wanted.values():
        if item.name not in present:
            run.ledger.database.batch([Statement(item.ddl)])  # alone, for D1's statement splitter
    installed = objects.installed(run.ledger)
    _drop(run, [item for item in installed if item.name not in wanted])
    if missing := wanted.keys() - {item.name for item in installed}:
        run.check()  # a rollback that took over may have dropped them
        raise StoreError(
            f'D1 accepted "{min(missing)}" but does not have it.', "Run `kvd1 doctor --write`."
        )


def uninstall(run: Run, keep: Collection[Purpose]) -> None:
    _drop(run, [item for item in objects.installed(run.ledger) if item.purpose not in keep])


def _drop(run: Run, items: list[Installed]) -> None:
    if items:
        run.commit([objects.drop(item) for item in items])
