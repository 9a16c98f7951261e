"""`eject`: once the wrapper is gone, removes all that kvd1 added to D1."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from kvd1.commands.identity import checked_state, read_records
from kvd1.commands.next_step import OutOfTurnError, next_step
from kvd1.commands.problems import Kind, Problem, ProblemError
from kvd1.commands.saved import export_saved
from kvd1.commands.schema import write_wrangler_migration
from kvd1.engine.engine import Engine
from kvd1.engine.saving import Unsaved
from kvd1.errors import GateError, SqlError
from kvd1.protocol.modes import Mode
from kvd1.protocol.waits import settle_seconds
from kvd1.schema.tables import Tables
from kvd1.spec.model import Spec
from kvd1.state import check_ins, erase, misfits, record, saved
from kvd1.state.current import State
from kvd1.state.ledger import Ledger
from kvd1.state.options import EjectOptions, RemapOptions
from kvd1.state.run import claim
from kvd1.stores.base import Statement
from kvd1.stores.wrangler import MigrationFiles
from kvd1.words import counted


class Wave(NamedTuple):
    spec: Spec
    tables: Tables
    ledger: Ledger
    engine: Engine


@dataclass(frozen=True)
class Ejected:
    statements: list[str]
    queries: list[str]  # the key templates that only a query answers
    shares_the_database: bool  # with another migration, which keeps the control tables
    leaves_old_keys: bool
    saved: int  # how many values
    saved_files: list[Path] = field(default_factory=list)
    applied: bool = False
    file: Path | None = None


def eject(waves: Sequence[Wave], dry_run: bool, migrations: MigrationFiles | None) -> Ejected:
    """With `migrations`, it writes the SQL as one of those in place of running it."""
    states = [_checked(wave) for wave in waves]
    first, ledger = waves[0], waves[0].ledger
    own, others = erase.migrations_in(ledger)
    statements = erase.everything_sql(first.tables.catalog(), own, drops_the_tables=not others)
    modes = (state.record and state.record.mode for state in states)
    in_d1 = [wave for wave, mode in zip(waves, modes, strict=True) if mode == Mode.D1]
    values = saved.listing(ledger)
    found = Ejected(
        statements,
        queries=[
            family.key.text for wave in in_d1 for family in wave.tables.mapping.query_families
        ],
        shares_the_database=bool(others),
        leaves_old_keys=any(wave.engine.kv_side().has_entries() for wave in in_d1),
        saved=len(values),
    )
    if dry_run or not statements:
        return found
    now = datetime.fromtimestamp(ledger.clock.now(), UTC)
    files = export_saved(ledger, values, Path(f"kvd1-saved-{now:%Y%m%d-%H%M%S}.json"))
    saved.drop(ledger, values)
    found = replace(found, saved_files=files)
    for wave, state in zip(waves, states, strict=True):
        if state.record:
            _leave_word_in_kv(wave, state)
    # Claiming may have upgraded the control tables.
    first.tables.read_again()
    statements = erase.everything_sql(first.tables.catalog(), own, drops_the_tables=not others)
    if migrations:
        file = write_wrangler_migration(migrations, f"eject_{ledger.name}", statements)
        return replace(found, statements=statements, file=file)
    try:
        ledger.database.batch([Statement(text) for text in statements])
    except SqlError as error:
        if erase.NOT_READY not in error.message:
            raise
        raise GateError("D1 changed during the eject.", "Run `kvd1 eject` again.") from error
    return replace(found, statements=statements, applied=True)


def _checked(wave: Wave) -> State:
    spec, tables, ledger, engine = wave
    state, copy = read_records(ledger, engine)
    if not (copy and copy.ejected):  # an eject that was cut short can be repeated
        state = checked_state(ledger, engine, allowed=[Kind.OTHER_RUN])
    if state.live and state.live.to == "cache":
        raise GateError("A cache needs its wrapper.", "End it first: run `kvd1 rollback` twice.")
    if state.live or isinstance(state.unfinished_move, RemapOptions):
        step = next_step(spec, tables.mapping, ledger, state)
        raise OutOfTurnError("The migration is not finished.", step)
    in_d1 = state.record if state.record and state.record.mode == Mode.D1 else None
    if in_d1 and in_d1.to == "d1" and state.has_rows_of_another_mapping(in_d1.fingerprint):
        raise ProblemError(Problem(Kind.OUTDATED_ROWS))
    quiet = settle_seconds(spec.timing)
    if (seen := check_ins.read(ledger)) and seen[0].age < quiet:
        raise GateError(
            f"A wrapper is running: it checked in {seen[0].age:,.0f} s ago.",
            f"Remove it from every Worker, deploy, and wait {quiet:g} s. Then run `kvd1 eject`.",
        )
    if held_raw := misfits.count_unexpired(ledger) if _uses_misfits(state) else 0:
        raise GateError(
            f"D1 holds {counted(held_raw, 'entry')} only as misfits, which would be lost.",
            "`kvd1 rejects` lists them. Change the spec until they fit and run `kvd1 remap`; or "
            "delete their keys through the wrapper.",
        )
    return state


def _uses_misfits(state: State) -> bool:
    """Where KV is the record, they are only old copies."""
    return state.record is None or state.record.mode != Mode.KV


def _leave_word_in_kv(wave: Wave, state: State) -> None:
    """A forgotten wrapper would take a missing record for the origin, and serve the old store."""
    run = claim(wave.ledger, EjectOptions(), wave.tables.mapping.fingerprint, state)
    copy = record.kv_entry(record.read(wave.ledger), ejected=True)
    wave.engine.key_writer(run.check, Unsaved.REBUILDABLE).write({copy.key: copy})
    run.finish([record.set_settled(run.name, True)])
