"""`converge` brings a wave's stores into line with its spec. Its steps have one order.

Each step asks the stores whether it is still needed. So a run that was interrupted can be carried
on, or be replaced by one with another goal.
"""

from kvd1.converge import entries
from kvd1.converge.claims import outlast_slower_wrappers
from kvd1.converge.conflicts import may_hold_only_copies, verify_or_refuse
from kvd1.converge.edit_check import changes_in_d1, refusal_of
from kvd1.converge.edits import Edit, by_the_recorded_mapping, storing_the_plan
from kvd1.converge.gap import Fix
from kvd1.converge.goal import Goal, Work
from kvd1.converge.rerouting import forget_cached_keys
from kvd1.converge.wave import Wave
from kvd1.direction import Direction
from kvd1.outcomes import DIFFERENCES, how_many
from kvd1.protocol.install import install, lacking_objects, lost_objects
from kvd1.protocol.ladder import is_backfilled, uses_the_tables
from kvd1.protocol.modes import Mode
from kvd1.protocol.refit import refit
from kvd1.protocol.relay import relay_once
from kvd1.protocol.waits import Waits
from kvd1.protocol.walk import Walk
from kvd1.state import check_ins, history, plans, record, rows_mapping, trust
from kvd1.state.cache import answers
from kvd1.state.run import Run
from kvd1.state.scope import first_wave, previous_wave
from kvd1.stores.base import Statement


def converge(wave: Wave, run: Run, goal: Goal) -> Work:
    """Does all that the goal needs, and ends the run."""
    steps = _Steps(wave, run, goal)
    steps.reach_a_safe_mode()
    steps.put_back_columns()
    steps.protect_only_copies()  # this and the next step are the last that can refuse an edit
    steps.prepare_for_the_new_mapping()
    steps.store_the_plan()
    steps.install_triggers()
    steps.bring_the_wrappers_along()
    entries.bring_along(wave, run, goal, steps.work)
    steps.end()
    return steps.work


class _Steps:
    def __init__(self, wave: Wave, run: Run, goal: Goal) -> None:
        self.wave, self.run, self.goal, self.work = wave, run, goal, Work(set(goal.fixes))
        has_a_record = wave.state.record or goal.fixes & {Fix.RECORD, Fix.FALSE_RECORD}
        # The claim may have restored or upgraded the record.
        self.before = record.read(wave.ledger) if has_a_record else None
        self.live = self.before if self.before and self.before.active else None
        self.changes_the_mapping = bool(
            goal.adopts_the_spec
            and self.before
            and self.before.fingerprint != wave.mapping.fingerprint
        )
        mode = Mode(self.before.mode) if self.before else wave.course.origin
        self.walk = Walk(wave.engine, run, _covering_every_wave(wave), mode)
        self.tables = goal.edit.tables if goal.edit else wave.tables
        # D1 may have gone back to before a remap added to them, and a repair may have died since.
        if Fix.RECORD in goal.fixes or wave.state.unfinished_command == "repair":
            self.tables = wave.tables.extendable()

    def reach_a_safe_mode(self) -> None:
        """Leaves a strict mode. Before an edit, it also lets the mode settle."""
        if self.goal.fixes & {Fix.RECORD, Fix.FALSE_RECORD, Fix.KV_COPY, Fix.OLD_ENTRIES}:
            self._publish_again()
        if self.walk.mode.is_strict or self.goal.edit:
            self.walk.to_safety()

    def put_back_columns(self) -> None:
        """Adds what the tables lack, unless that is for an edit which may yet be refused."""
        is_for_an_edit = self.changes_the_mapping and (self.live or self.goal.edit)
        if is_for_an_edit or not self._needs_the_tables():
            return
        if self.tables.layout().lacking and not self.goal.adopts_the_spec:
            self.work.fixes.add(Fix.COLUMNS)
        self.tables.add_missing()
        if self.work.fixes & {Fix.COLUMNS, Fix.CONTROL_TABLES} and self.walk.mode is not Mode.CACHE:
            self.run.commit(trust.after_lost_values(self.run.name))

    def protect_only_copies(self) -> None:
        """Refuses if a backfill would replace values that may exist nowhere else."""
        flags, live = self.goal.begins, self.live
        # A rollback that reached mode kv has stopped the journal, even if it died before its end.
        if flags and (not live or (live.mode == Mode.KV and live.backfill_seq is not None)):
            self.tables.add_missing()
            entries.check_the_stores(self.wave, self.run, flags)
        elif live and self._will_backfill() and not (flags and flags.overwrite and flags.prune):
            earlier = (
                self.goal.edit.earlier if self.goal.edit else by_the_recorded_mapping(self.wave)
            )
            if earlier and may_hold_only_copies(earlier):
                verify_or_refuse(earlier, self.walk)

    def prepare_for_the_new_mapping(self) -> None:
        """Does all that can be done while the wrappers still follow the old mapping."""
        wave, edit, run = self.wave, self.goal.edit, self.run
        if not self.changes_the_mapping:
            return
        if self.live and self.live.to == "cache":
            self.walk.to(Mode.D1)  # so that KV never serves two shapes
            run.commit(trust.before_the_stores_part(run.name))
            forget_cached_keys(wave.engine, run, wave.waits, self.live.outline["families"])
        if self._needs_the_tables():
            self.tables.add_missing()
        if edit and edit.earlier and edit.must_read_the_same:
            self._check_under_traffic(edit, edit.earlier)

    def store_the_plan(self) -> None:
        """Switches the plan in one batch, which no batch of a wrapper's can straddle."""
        if not self.goal.adopts_the_spec:
            self._put_back_the_plan()
            return
        wave, before, name = self.wave, self.before, self.run.name
        scope, fingerprint = wave.ledger.scope, wave.mapping.fingerprint
        # Until the plan has settled, a wrapper may go by the timings that it had.
        timing = wave.spec.timing.covering(before.timing if before else None)
        writes = self._activating() if self.goal.begins else []
        writes += [*storing_the_plan(wave), record.set_timing(name, timing)]
        if before and self.changes_the_mapping:
            if self.walk.mode >= Mode.D1_MIRROR:
                self.walk.announce(fingerprint)
            writes += [
                history.add(name, "mapping", mapping=fingerprint, previous=before.fingerprint),
                record.set_mapping(name, scope, fingerprint),
                *trust.after_a_new_mapping(name, wave.spec.to, self._will_backfill()),
            ]
            self.run.save(None, writes)
        else:
            self.run.commit(writes)

    def install_triggers(self) -> None:
        """Gives the tables the triggers and indexes that the record needs, and no others."""
        if not self._needs_the_tables():
            return
        run, layout, rebuilt = self.run, self.tables.layout(), self._rebuilt_tables()
        if rebuilt:
            run.commit(trust.after_lost_triggers(run.name))
        # On D1, DROP TABLE cascades, and the journal has noted those deletes as if they were meant.
        if any(layout.catalog.cascading_to(table) & rebuilt for table in layout.owners):
            run.commit(trust.after_lost_values(run.name))
            self.work.was_cascaded = True
            self.walk.unsettle()  # until a settle has passed, they count as in flight
        if install(run, layout, refill=True):
            self.work.fixes.add(Fix.TRIGGERS)

    def bring_the_wrappers_along(self) -> None:
        """Waits until every wrapper is in the mode, and routes and waits by the plan."""
        wave, walk, run = self.wave, self.walk, self.run
        mode = wave.course.start if self.goal.begins else walk.mode
        earlier_wave = previous_wave(wave.name) if self.goal.begins else None
        if earlier_wave:
            walk.publish()  # first, so that a wrapper which hears of this wave can find it
            run.commit([record.set_has_next(earlier_wave)])
            walk.publish(earlier_wave)
            wave.waits.before_writing_a_key_again()
        is_a_new_plan = self.before and self.before.plan_id != wave.ledger.scope.plan_id
        # A change of mode has a settle of its own.
        if walk.mode is mode and (earlier_wave or (self.goal.adopts_the_spec and is_a_new_plan)):
            walk.unsettle()
        walk.to(mode)
        if self.goal.begins:
            walk.publish_once()
            # Otherwise their writes would count as a bypass.
            outlast_slower_wrappers(wave, self.goal.wrappers)
        if self.goal.adopts_the_spec:
            run.commit([record.set_timing(wave.name, wave.spec.timing)])

    def end(self) -> None:
        verified = self.work.verification
        differs = verified and how_many(verified.summary.counts, DIFFERENCES)
        if self.goal.returns_to_cache and not differs:
            self.walk.to(Mode.CACHE, retreat=Mode.D1)
        self.walk.end()
        if self.goal.returns_to_cache and self.walk.mode is Mode.CACHE:
            relay_once(self.wave.engine, self.wave.ledger, self.wave.waits)

    def _needs_the_tables(self) -> bool:
        """Whether the wrappers will use the tables.

        In mode kv they are needed only by a move to D1 that is still to leave it.
        """
        if self.goal.begins or self.before is None:
            return True
        if self.walk.mode is Mode.KV:
            return self.before.active and self.before.to == "d1" and not self.goal.edit
        return uses_the_tables(self.before)

    def _will_backfill(self) -> bool:
        if self.goal.begins:
            return True
        return bool(
            self.changes_the_mapping and self.live and is_backfilled(self.live.to, self.walk.mode)
        )

    def _publish_again(self) -> None:
        self.walk.unsettle()
        self.work.fixes.add(Fix.KV_COPY)

    def _check_under_traffic(self, edit: Edit, earlier: Wave) -> None:
        """Compares every entry by both mappings, and refuses the edit if one differs.

        A put may follow the check of its key. So until the switch, each put checks itself.
        """
        self.run.commit(storing_the_plan(earlier, next_mapping=self.wave.mapping))
        if refusal := refusal_of(edit, changes_in_d1(edit, earlier, self.run)):
            self.run.save(None, storing_the_plan(earlier))
            refit(earlier.engine, self.run)
            self.walk.unsettle()
            self.walk.to(self.walk.mode)
            self.walk.end(refused="entries would change")
            raise refusal

    def _activating(self) -> list[Statement]:
        """Creates the record or makes it live, without changing its mode."""
        wave, name, scope = self.wave, self.run.name, self.wave.ledger.scope
        writes = [
            record.activate(name, scope, wave.mapping.fingerprint, wave.course.origin),
            record.identify(name, scope, new_id=wave.ledger.clock.token()),
        ]
        if wave.spec.direction is Direction.TO_D1:
            writes.append(rows_mapping.about_to_write(name, wave.mapping.fingerprint))
        if not self.live:
            self.run.record_bookmark("the start")
            writes += [check_ins.forget_all(name), answers.forget_all(name)]
        return writes

    def _put_back_the_plan(self) -> None:
        """Stores the recorded plan again, if it was lost or the tables' keys have changed."""
        wave, before = self.wave, self.before
        if not before or (before.fingerprint, before.to) != (
            wave.mapping.fingerprint,
            wave.spec.to,
        ):
            return
        is_outdated = before.plan_id != wave.ledger.scope.plan_id or not plans.read_families(
            wave.ledger
        )
        if is_outdated:
            self.run.commit(storing_the_plan(wave))
        if is_outdated or (wave.state.record and wave.record.needs_upgrade):
            self.work.fixes.add(Fix.PLAN)
            self._publish_again()

    def _rebuilt_tables(self) -> set[str]:
        """Names the tables whose triggers have gone. A start's backfill makes that harmless."""
        if self.goal.begins or self.before is None:
            return set()
        if self.changes_the_mapping:  # a new table has none yet, and has lost none
            return lost_objects(self.before, self.tables.catalog())
        return set(lacking_objects(self.before, self.tables, self.wave.ledger))


def _covering_every_wave(wave: Wave) -> Waits:
    """Gives waits that are long enough for the timings of every wave's record.

    A wrapper goes by the recorded timings until it hears of the new plan, or of this wave.
    """
    waits = wave.waits
    for other in filter(None, (wave.state.record, *wave.state.other_records)):
        if first_wave(other.name) == first_wave(wave.name):
            waits = waits.covering(other.timing)
    return waits
