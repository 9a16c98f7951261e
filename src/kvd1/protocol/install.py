"""Puts a live migration's triggers and indexes in place, and takes them away."""

from collections.abc import Callable

from kvd1.context import Context
from kvd1.errors import GateError, StoreError
from kvd1.mapping import read, sql
from kvd1.mapping.resolve import told_apart
from kvd1.schema.catalog import Catalog, SchemaObject
from kvd1.state import triggers
from kvd1.state.run import Run
from kvd1.stores.base import Statement


def check_tables(context: Context) -> None:
    """Refuse tables on which the protocol would not hold."""
    layout, mapping = context.layout, context.mapping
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
    for family in mapping.mapped:
        sharing = [f for f in layout.owners[family.table.lower()] if f is not family]
        if context.spec.to == "kv" and any(not told_apart(family, other) for other in sharing):
            raise GateError(
                f"families.{family.name} shares its rows with another family, "
                "and KV cannot keep two keys equal.",
                'Use to = "cache", which keeps D1 as the record.',
            )
        for part in family.key.names if read.in_key_order(family) else ():
            if layout.table(family.table).columns[part.lower()].affinity not in ("TEXT", "BLOB"):
                raise GateError(
                    f"{family.table}.{part} holds numbers, so `list` would not be in KV's order.",
                    f"Write {{{part}:integer}} in the key of families.{family.name}.",
                )


def install(context: Context, run: Run) -> None:
    layout, name = context.layout, context.spec.name
    wanted = triggers.journal_triggers(layout) | triggers.dependent_triggers(layout)
    for family in context.mapping.mapped:
        wanted |= triggers.misfit_trigger(name, family)
    wanted |= triggers.wrapper_indexes(layout)
    present = {item.name for item in _objects(context)}
    for text in (text for key, text in wanted.items() if key not in present):
        context.database.batch([Statement(text)])  # alone, for D1's statement splitter
    if missing := wanted.keys() - uninstall(context, run, lambda item: item.name in wanted):
        run.check()  # a rollback that took over may have dropped them
        raise StoreError(
            f'D1 accepted "{min(missing)}" but does not have it.', "Run `kvd1 doctor --write`."
        )


def uninstall(context: Context, run: Run, keep: Callable[[SchemaObject], bool]) -> set[str]:
    """Returns the names that were kept."""
    objects = _objects(context)
    drops = [
        f"DROP {item.type.upper()} IF EXISTS {sql.name(item.name)}"
        for item in objects
        if not keep(item)
    ]
    if drops:
        run.commit([Statement(text) for text in drops])
    return {item.name for item in objects if keep(item)}


def _objects(context: Context) -> list[SchemaObject]:
    prefix = triggers.object_prefix(context.spec.name)
    return [item for item in Catalog.read(context.database).objects if item.name.startswith(prefix)]
