"""`remap`: adopts the edited spec, in any mode, under traffic.

Each step asks the stores whether it is still needed. So a remap that was interrupted can be
carried on, or be replaced by one with another spec.

Why no field is lost. The plan changes in one batch, and every batch of a wrapper's checks it, so
no row is written by the old mapping afterwards. Where KV is the record, the tables are then filled
again, and no gate opens before that. Where D1 is, the old rows must read the same by the new
mapping: `two_mappings` checks those that exist, and each put checks its own until the switch. From
then on it makes no difference to a reader whether `rewrite` has reached a row.
"""

from collections import Counter
from dataclasses import dataclass, replace

from kvd1.commands.conflicts import may_hold_only_copies, refuse_conflicts
from kvd1.commands.identity import checked_state
from kvd1.commands.next_step import NextStep, next_step
from kvd1.commands.problems import Kind
from kvd1.commands.recorded_plan import note_the_new_mapping, settle_the_plan, store_plan
from kvd1.commands.remap_checks import (
    Earlier,
    Edit,
    UncheckedError,
    Way,
    changes_in_a_rehearsal,
    changes_in_d1,
    edit_of,
)
from kvd1.commands.rerouting import forget_cached_keys
from kvd1.commands.upgrade import require_upgradable, upgrade_and_claim
from kvd1.commands.verify import verify
from kvd1.direction import Direction
from kvd1.engine.cost import remap_cost
from kvd1.engine.engine import Engine
from kvd1.engine.job import Job, Rows
from kvd1.engine.saving import Saving, Unsaved
from kvd1.engine.summary import Summary
from kvd1.errors import GateError
from kvd1.mapping.fill import NewColumns
from kvd1.outcomes import DIFFERENCES, Outcome, how_many
from kvd1.protocol.backfill import backfill
from kvd1.protocol.install import install, lacking_objects
from kvd1.protocol.ladder import should_be_equal
from kvd1.protocol.modes import Mode
from kvd1.protocol.refit import refit
from kvd1.protocol.relay import relay_once
from kvd1.protocol.rewrite import rewrite
from kvd1.protocol.waits import Waits
from kvd1.protocol.walk import Walk
from kvd1.schema.tables import Tables
from kvd1.spec.model import Spec
from kvd1.state import answers, digests, record, rows_mapping
from kvd1.state.current import State, read_state
from kvd1.state.ledger import Ledger
from kvd1.state.options import RemapOptions
from kvd1.state.record import ModeRecord
from kvd1.state.run import forget_verify

_NOTHING = Summary({}, [])


@dataclass(frozen=True)
class Remapped:
    fingerprint: str
    mode: Mode
    next: NextStep
    is_needed: bool = True
    ddl: tuple[str, ...] = ()
    summary: Summary = _NOTHING  # of its last pass
    is_verified: bool = False


@dataclass(frozen=True)
class Rehearsed:
    edit: Edit
    is_needed: bool
    changes: Summary | None  # None if the record does not hold the old mapping
    cost: Counter[str]


class WouldChangeError(GateError):
    """`reports` shows the entries."""

    def __init__(self, changes: Summary) -> None:
        super().__init__("Remap refused.")
        self.changes = changes


def preview(spec: Spec, tables: Tables, ledger: Ledger, engine: Engine) -> Rehearsed:
    state, found = _checked(spec, tables, ledger, engine)
    edit = edit_of(spec, tables, ledger, engine, found)
    is_needed = _is_needed(ledger, state, found, edit)
    if not is_needed or edit.way is Way.PLAN_ONLY:
        return Rehearsed(edit, is_needed, _NOTHING, Counter())
    changes = edit.earlier and changes_in_a_rehearsal(edit.earlier, edit.tables, ledger, edit.way)
    entries = changes.counts.total() if changes else 0
    rewritten = entries if spec.to == "d1" or edit.ddl else 0
    return Rehearsed(edit, True, changes, remap_cost(entries, rewritten, found.active, spec.to))


def remap(
    spec: Spec, tables: Tables, ledger: Ledger, engine: Engine, waits: Waits, unchecked: bool
) -> Remapped:
    state, found = _checked(spec, tables, ledger, engine)
    edit, mapping = edit_of(spec, tables, ledger, engine, found), tables.mapping
    if not _is_needed(ledger, state, found, edit):
        step = next_step(spec, mapping, ledger, state)
        return Remapped(mapping.fingerprint, Mode(found.mode), step, is_needed=False)
    ddl = edit.ddl
    # So that a refusal leaves nothing behind.
    must_rehearse = edit.must_read_the_same and (ddl or edit.why_unchecked)
    if edit.earlier and (must_rehearse or edit.must_fit):
        _refuse_changes(edit, changes_in_a_rehearsal(edit.earlier, edit.tables, ledger, edit.way))
    if edit.must_read_the_same and edit.why_unchecked and not unchecked:
        raise UncheckedError(edit.why_unchecked)

    interrupted = state.unfinished_move
    begun = interrupted if isinstance(interrupted, RemapOptions) else RemapOptions()
    options = RemapOptions(
        unchecked=unchecked,
        back_to_cache=begun.back_to_cache or found.mode == Mode.CACHE,
        added=tuple(sorted({*(begun.added or ()), *edit.new_columns.added})) or None,
        recomputed=tuple(sorted({*(begun.recomputed or ()), *edit.new_columns.recomputed})) or None,
    )
    run = upgrade_and_claim(spec, tables, ledger, options, state)
    walk = Walk(engine, run, waits.covering(found.timing), Mode(found.mode))
    walk.to_safety()
    if edit.is_of_the_mapping:
        _prepare(spec, edit, engine, walk, waits, found)
    elif found.active and edit.way is not Way.PLAN_ONLY and lacking_objects(found, tables, ledger):
        run.commit([record.set_unguarded(run.name)])  # the triggers are about to be put back
    _switch(spec, edit, walk)
    tables.read_again()
    summary, is_verified = _bring_the_stores_along(spec, tables, engine, waits, walk, edit, options)
    if options.back_to_cache and not how_many(summary.counts, DIFFERENCES):
        walk.to(Mode.CACHE, retreat=Mode.D1)
    walk.finish()
    if walk.mode is Mode.CACHE:
        relay_once(engine, ledger, waits)
    step = next_step(spec, mapping, ledger, read_state(ledger))
    return Remapped(mapping.fingerprint, walk.mode, step, True, ddl, summary, is_verified)


def _checked(
    spec: Spec, tables: Tables, ledger: Ledger, engine: Engine
) -> tuple[State, ModeRecord]:
    state = checked_state(ledger, engine, allowed=[Kind.SHORTER_TIMING])
    if state.record is None:
        raise GateError(
            "No live migration has begun, so there is no recorded mapping to change.",
            "`kvd1 start` takes the spec as it is. After a copy, `kvd1 copy --overwrite` writes "
            "the rows again.",
        )
    if state.record.to != spec.to:
        raise GateError(
            f'The spec says to = "{spec.to}", and the record is of a move to "{state.record.to}".',
            "To remap, restore `to` first. To begin the new move, run `kvd1 start`.",
        )
    require_upgradable(spec, tables, ledger, state)
    return state, state.record


def _is_needed(ledger: Ledger, state: State, found: ModeRecord, edit: Edit) -> bool:
    outdated = state.has_rows_of_another_mapping(edit.tables.mapping.fingerprint)
    return (
        found.plan_id != ledger.scope.plan_id
        or found.timing != ledger.scope.timing
        or isinstance(state.unfinished_move, RemapOptions)
        or (edit.way is not Way.PLAN_ONLY and (outdated or bool(edit.ddl)))
    )


def _refuse_changes(edit: Edit, changes: Summary) -> None:
    if how_many(changes.counts, [Outcome.REJECTED] if edit.must_fit else DIFFERENCES):
        raise WouldChangeError(changes)


def _prepare(
    spec: Spec, edit: Edit, engine: Engine, walk: Walk, waits: Waits, found: ModeRecord
) -> None:
    """Everything that can refuse, while the wrappers still follow the old mapping."""
    earlier, run = edit.earlier, walk.run
    if earlier and _refills(spec, walk) and may_hold_only_copies(found, earlier.tables, run.ledger):
        refuse_conflicts(*earlier, waits, walk, accepted=())
    if walk.mode is Mode.CACHE:
        walk.to(Mode.D1)  # so that KV never serves two shapes
    if edit.way is Way.REFILL and found.active:
        run.commit([record.forget_backfill(run.name)])
        forget_cached_keys(engine, run, waits, found.outline["families"])
    if edit.way is not Way.PLAN_ONLY:
        edit.tables.add_missing()
    if earlier and edit.must_read_the_same:
        _check_under_traffic(earlier, edit, walk)


def _check_under_traffic(earlier: Earlier, edit: Edit, walk: Walk) -> None:
    """A put may follow the check of its key. So until the switch, each put checks itself."""
    run, old = walk.run, earlier.tables.mapping
    run.commit(store_plan(earlier.spec, old, becoming=edit.tables.mapping))
    earlier.tables.read_again()
    try:
        _refuse_changes(edit, changes_in_d1(earlier, edit.tables, run.ledger, edit.way))
    except WouldChangeError:
        run.commit(store_plan(earlier.spec, old))
        refit(earlier.engine, run)
        settle_the_plan(earlier.spec, walk)
        walk.finish(refused="entries would change")
        raise


def _refills(spec: Spec, walk: Walk) -> bool:
    """Whether the store that is not the record is to be filled again."""
    is_promoted = spec.to == "d1" and walk.mode >= Mode.D1_MIRROR
    return record.read(walk.run.ledger).active and walk.mode is not Mode.KV and not is_promoted


def _switch(spec: Spec, edit: Edit, walk: Walk) -> None:
    """One batch. Every batch of a wrapper's checks the plan, so none straddles it."""
    run, mapping, before = walk.run, edit.tables.mapping, record.read(walk.run.ledger)
    name, fingerprint = run.name, mapping.fingerprint
    writes = [
        *store_plan(spec, mapping),
        record.set_timing(name, spec.timing.covering(before.timing)),
    ]
    if edit.is_of_the_mapping:
        if walk.mode >= Mode.D1_MIRROR:
            walk.announce(fingerprint)
        writes += [
            note_the_new_mapping(name, mapping, before),
            record.set_mapping(name, run.ledger.scope, fingerprint),
            rows_mapping.all_are_outdated(name),
            answers.forget_all(name),
            forget_verify(name),
        ]
        if _refills(spec, walk):
            writes.append(record.forget_backfill(name))
        if spec.to == "kv":  # they are of the entries that the old mapping made of the rows
            writes.append(digests.set_complete(name, False))
        run.save(None, writes)
    else:
        run.commit(writes)
    if edit.way is not Way.PLAN_ONLY:
        edit.tables.add_missing()
        install(run, edit.tables.layout(), refill=True)
    if before.plan_id != run.ledger.scope.plan_id or not run.found_settled:
        settle_the_plan(spec, walk)


def _bring_the_stores_along(
    spec: Spec,
    tables: Tables,
    engine: Engine,
    waits: Waits,
    walk: Walk,
    edit: Edit,
    options: RemapOptions,
) -> tuple[Summary, bool]:
    """Gives what there is to report, and whether that is a verify's."""
    run, ledger = walk.run, walk.run.ledger
    state, summary = read_state(ledger), _NOTHING
    outdated = state.has_rows_of_another_mapping(tables.mapping.fingerprint)
    lacks_a_backfill = state.live and state.live.backfill_seq is None and _refills(spec, walk)
    if edit.way is Way.PLAN_ONLY:
        return summary, False
    new = NewColumns(frozenset(options.added or ()), frozenset(options.recomputed or ()))
    if edit.way is Way.BACKFILL:
        if outdated or lacks_a_backfill:
            job = replace(Job.backfill(Direction.TO_D1, Rows.OUTDATED), fills=new)
            backfill(engine, run, waits, job)
    else:
        if outdated:
            # The application's own rows are left as they are, unless they have a column to fill.
            rows = Rows.OUTDATED if spec.to == "d1" or new.recomputed else Rows.SUSPECT
            summary = rewrite(engine, run, Job.rewrite(rows, new))
        if lacks_a_backfill:
            saving = Saving.none(Unsaved.CACHE_FEED) if options.back_to_cache else Saving()
            backfill(engine, run, waits, Job.backfill(Direction.TO_KV, saving=saving), DIFFERENCES)
    refit(engine, run)
    if summary.counts[Outcome.REJECTED] or not should_be_equal(record.read(ledger)):
        return summary, False
    run.commit([forget_verify(run.name)])
    return verify(spec, tables, ledger, engine, waits, True, suspects_rows=True).summary, True
