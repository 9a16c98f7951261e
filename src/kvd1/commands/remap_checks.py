"""What an edit to the spec comes to, and whether the stores can take it."""

from contextlib import closing
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

from kvd1.commands.recorded_plan import recorded_spec
from kvd1.commands.rerouting import refuse_rerouting
from kvd1.direction import Direction, Store
from kvd1.engine.d1_side import D1Side
from kvd1.engine.engine import Engine
from kvd1.engine.summary import Summary
from kvd1.errors import GateError, UsageError
from kvd1.mapping.columns import columns_of
from kvd1.mapping.compiled import Mapping
from kvd1.mapping.fill import NewColumns
from kvd1.mapping.tree import Document
from kvd1.protocol.ladder import COURSES
from kvd1.protocol.modes import Mode
from kvd1.protocol.two_mappings import Reading, TwoMappings
from kvd1.protocol.unsafe_tables import check_tables
from kvd1.schema.rehearsal import rehearse
from kvd1.schema.tables import Tables
from kvd1.schema.traits import mapping_for
from kvd1.spec.keys import parse_template
from kvd1.spec.model import FamilySpec, Spec, Target
from kvd1.state.ledger import Ledger
from kvd1.state.record import ModeRecord
from kvd1.stores.retry import Database
from kvd1.stores.sqlite_d1 import SqliteD1, scratch


class Way(Enum):
    """How the stores are brought to the new mapping."""

    PLAN_ONLY = auto()  # the tables are not in use
    BACKFILL = auto()  # KV is the record, and fills the tables again
    IN_PLACE = auto()  # D1 is the record, so no entry may change
    REFILL = auto()  # a cache: D1 fills KV again


class Earlier(NamedTuple):
    """The spec as the record has it, on the same stores."""

    spec: Spec
    tables: Tables
    engine: Engine


class UncheckedError(GateError):
    def __init__(self, cause: str) -> None:
        super().__init__(
            f"{cause}, so kvd1 cannot check that those entries read as they did.",
            "If the spec is right for the tables as they are, run `kvd1 remap --yes`.",
        )


@dataclass(frozen=True)
class Edit:
    to: Target
    way: Way
    tables: Tables  # of the new mapping
    is_of_the_mapping: bool
    earlier: Earlier | None  # None if the record does not hold it
    why_unchecked: str = ""  # if all or some of it cannot be run

    @property
    def ddl(self) -> tuple[str, ...]:
        return () if self.way is Way.PLAN_ONLY else self.tables.layout().ddl

    @property
    def new_columns(self) -> NewColumns:
        new = _columns(self.tables.mapping)
        old = _columns(self.earlier.tables.mapping) if self.earlier else new
        recomputed = (
            column for column, text in new.items() if text and old.get(column, text) != text
        )
        return NewColumns(frozenset(new.keys() - old.keys()), frozenset(recomputed))

    @property
    def must_read_the_same(self) -> bool:
        return self.is_of_the_mapping and self.way is Way.IN_PLACE

    @property
    def must_fit(self) -> bool:
        """A misfit takes the place of its rows, and toward KV those are the user's own."""
        return self.is_of_the_mapping and self.way is Way.BACKFILL and self.to == "kv"


def edit_of(spec: Spec, tables: Tables, ledger: Ledger, engine: Engine, found: ModeRecord) -> Edit:
    """Raises if the stores cannot take it. It writes nothing, and reads no entry's value."""
    way, is_of_the_mapping = _way(found), found.fingerprint != tables.mapping.fingerprint
    earlier, why_unchecked = as_recorded(spec, tables, ledger, engine, found), ""
    if earlier is None and way is Way.IN_PLACE:
        earlier, why_unchecked = _as_far_as_it_runs(spec, tables, ledger, engine, found)
    # Toward KV the tables are the user's, and a column that they lack is usually mistyped.
    can_extend = spec.to == "d1" or (earlier and _has_rest(earlier.tables.mapping))
    extended = tables.for_mapping(tables.mapping, Direction.TO_D1) if can_extend else tables
    if way is not Way.PLAN_ONLY:
        check_tables(extended.layout(), spec.to)
        extended.require_exact_reals()
    edit = Edit(spec.to, way, extended, is_of_the_mapping, earlier, why_unchecked)
    if is_of_the_mapping and way is not Way.PLAN_ONLY:
        refuse_rerouting(engine, found)
    return edit


def _way(found: ModeRecord) -> Way:
    mode = Mode(found.mode)
    if found.to == "cache" or (not found.active and mode is COURSES[found.to].origin is Mode.D1):
        return Way.REFILL
    if mode is Mode.KV:
        return Way.PLAN_ONLY
    return Way.BACKFILL if mode.reads is Store.KV else Way.IN_PLACE


def as_recorded(
    spec: Spec, tables: Tables, ledger: Ledger, engine: Engine, found: ModeRecord
) -> Earlier | None:
    """None if that is not known, or no longer suits the tables."""
    if found.fingerprint == tables.mapping.fingerprint:
        return Earlier(spec, tables, engine)
    recorded = recorded_spec(spec, tables, ledger, found)
    if recorded is None:
        return None
    in_this_direction = recorded.model_copy(update={"to": spec.to})
    return _if_it_runs(in_this_direction, recorded.families, tables, ledger, engine)


def _as_far_as_it_runs(
    spec: Spec, tables: Tables, ledger: Ledger, engine: Engine, found: ModeRecord
) -> tuple[Earlier | None, str]:
    """The spec's own family stands in for each that does not, so the others are still compared."""
    recorded = recorded_spec(spec, tables, ledger, found)
    if recorded is None:
        return None, "The record does not hold the mapping that it was made with"
    families = dict(recorded.families)
    by_keys = {parse_template(f.key).pattern: f for f in spec.families.values() if not f.keep}
    broken = [
        n for n, f in families.items() if not _if_it_runs(spec, {n: f}, tables, ledger, engine)
    ]
    for name in broken:
        gone = FamilySpec(key=families[name].key, keep=True)
        stand_in = by_keys.get(parse_template(gone.key).pattern, gone)
        if stand_in is gone and engine.d1_side().has_rows_in(families[name].table or name):
            raise GateError(
                f"The recorded families.{name} no longer runs, and the spec drops its keys.",
                "First adopt the change to its tables alone. Then make the other edits.",
            )
        families[name] = stand_in
    listed = ", ".join(f"families.{name}" for name in broken)
    why = f"The recorded mapping of {listed} names tables or columns that were renamed or dropped"
    earlier = _if_it_runs(recorded, families, tables, ledger, engine)
    if earlier is None:
        raise GateError(f"{why}.", "First adopt that change alone. Then make the other edits.")
    return earlier, why


def _if_it_runs(
    spec: Spec, families: dict[str, FamilySpec], tables: Tables, ledger: Ledger, engine: Engine
) -> Earlier | None:
    old = spec.model_copy(update={"families": families})
    try:
        on_old = tables.for_mapping(mapping_for(old, tables.catalog()), spec.direction)
        lacking = on_old.layout().lacking
    except UsageError:
        return None
    return None if lacking else Earlier(old, on_old, engine.on_other_tables(on_old, ledger))


def _has_rest(mapping: Mapping) -> bool:
    contents = (node.content for family in mapping.table_families for node in family.root.walk())
    return any(isinstance(content, Document) and content.rest for content in contents)


def _columns(mapping: Mapping) -> dict[str, str | None]:
    """Each as `table.column`, with its `sql` if it has one."""
    found: dict[str, str | None] = {}
    for family in mapping.table_families:
        for node in family.root.walk():
            found |= {f"{node.table}.{column.name}": None for column in columns_of(family, node)}
            found |= {f"{node.table}.{derived.column}": derived.sql for derived in node.derived}
    return found


def changes_in_d1(earlier: Earlier, tables: Tables, ledger: Ledger, way: Way) -> Summary:
    old = Reading(earlier.tables.mapping, D1Side(earlier.tables, ledger))
    new = Reading(tables.mapping, D1Side(tables, ledger))
    return TwoMappings(old, new, ledger.clock, ledger.observer, way is Way.BACKFILL).compare()


def changes_in_a_rehearsal(earlier: Earlier, tables: Tables, ledger: Ledger, way: Way) -> Summary:
    """On a local copy of the rows, to which the missing tables and columns can be added."""
    if not tables.layout().lacking:
        return changes_in_d1(earlier, tables, ledger, way)
    with closing(SqliteD1(scratch())) as store:
        also = earlier.tables.layout().involved
        rehearse(tables.database, tables.layout(), store.connection, False, also)
        local = Database(store, tables.database.retry)
        old = Tables(local, earlier.tables.mapping, tables.direction)
        new = Tables(local, tables.mapping, tables.direction)
        no_misfits = Ledger(ledger.name, ledger.scope, local, new.catalog)
        return changes_in_d1(earlier._replace(tables=old), new, no_misfits, way)
