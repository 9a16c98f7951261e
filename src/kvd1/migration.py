"""The Python API. Each method runs one command, and has `reports` put its result into words."""

from collections.abc import Collection
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Literal

from kvd1 import runs
from kvd1.clock import Clock
from kvd1.commands import (
    doctor,
    document,
    eject,
    go_ahead,
    plan,
    probe,
    remap,
    schema,
    shadow,
    status,
    sync,
)
from kvd1.commands.health import MAX_LAG_SECONDS
from kvd1.commands.saved import saved_values
from kvd1.direction import Store
from kvd1.errors import StoreError, UsageError
from kvd1.opening import Opener
from kvd1.parts import Parts, waves_of
from kvd1.reports import doctor as doctor_report
from kvd1.reports import document as document_report
from kvd1.reports import eject as eject_report
from kvd1.reports import generated, moves
from kvd1.reports import go_ahead as go_ahead_report
from kvd1.reports import plan as plan_report
from kvd1.reports import remap as remap_report
from kvd1.reports import saved as saved_report
from kvd1.reports import shadow as shadow_report
from kvd1.reports import status as status_report
from kvd1.reports.results import Checklist, Report, Result
from kvd1.state import history
from kvd1.state.options import (
    CleanupOptions,
    CopyOptions,
    PlanOptions,
    RepairOptions,
    StartOptions,
    parse_accepted,
)
from kvd1.state.scope import wave_suffix
from kvd1.stores.connect import refuse_to_write_over
from kvd1.stores.wrangler import MigrationFiles
from kvd1.worker.gateway import write_gateway
from kvd1.worker.wrapper import write_wrapper

StrPath = str | Path


class Migration(Opener):
    """A spec and the way to its stores. Each method opens the stores, and closes them again.

    Methods raise `Kvd1Error`. A result whose `ok` is False is not an error: it says what remains.
    """

    def plan(
        self,
        *,
        overwrite: bool = False,
        prune: bool = False,
        allow_empty: bool = False,
        sample: int | None = None,
        keep: StrPath | None = None,
    ) -> Report:
        """Rehearse a copy. Neither store is written."""
        options = PlanOptions(overwrite=overwrite, prune=prune, allow_empty=allow_empty)
        kept = Path(keep) if keep else None
        refuse_to_write_over(self.path, self.spec, kept)

        def command(parts: Parts) -> Report:
            found = plan.plan(
                parts.spec, parts.tables, parts.ledger, parts.engine, options, sample, kept
            )
            return plan_report.planned(found, parts.labels)

        return self._run(command)

    def schema(self, *, apply: bool = False, wrangler: bool = False) -> Result:
        """The DDL that D1 lacks. `apply` runs it; `wrangler` writes it as a migration file."""
        folder = self._connector(Clock()).migration_files(self.spec.d1) if wrangler else None

        def command(parts: Parts) -> Result:
            found = schema.schema(self.spec.name, parts.tables, apply, folder)
            return generated.schema(parts.spec, found)

        return self._run_on_the_whole(command, writes=apply, reads_kv=False)

    def copy(
        self, *, overwrite: bool = False, prune: bool = False, allow_empty: bool = False
    ) -> Report:
        """Copy data that nothing is writing, or carry on an interrupted copy."""
        options = CopyOptions(overwrite=overwrite, prune=prune, allow_empty=allow_empty)
        return self._run(partial(runs.run_copy, options), writes=True)

    def verify(self, *, allow_empty: bool = False) -> Report:
        """Compare every entry."""
        return self._run(partial(runs.run_verify, allow_empty))

    def start(
        self, *, overwrite: bool = False, prune: bool = False, allow_empty: bool = False
    ) -> Report:
        """Begin dual writes, backfill and verify."""
        options = StartOptions(overwrite=overwrite, prune=prune, allow_empty=allow_empty)
        return self._run(partial(runs.run_start, options), writes=True)

    def shadow(self, percent: float) -> Result:
        """Have the wrappers repeat that share of reads on the other store. 0 stops it."""

        def command(parts: Parts) -> Result:
            found = shadow.shadow(parts.spec, parts.tables, parts.ledger, parts.engine, percent)
            return shadow_report.shadowing(found)

        return self._run(command, reads_kv=False)

    def cutover_plan(self, *, accept: Collection[str] = ()) -> Checklist:
        """The checks, the evidence and the steps of a cutover, without acting."""
        accepted = parse_accepted(accept)

        def command(parts: Parts) -> Checklist:
            found = go_ahead.go_ahead(
                parts.spec, parts.tables, parts.ledger, parts.engine, accepted
            )
            return go_ahead_report.go_ahead(found, parts.labels)

        return self._run(command, reads_kv=False)

    def cutover(self, *, accept: Collection[str] = ()) -> Result:
        """Let the new store serve. `accept` may hold "rejects", "unmatched", "stale", "bypass"."""
        return self._run(partial(runs.run_cutover, parse_accepted(accept)))

    def rollback(self, *, accept: Collection[str] = ()) -> Result:
        """Undo the cutover; before a cutover, undo the start."""
        return self._run(
            partial(runs.run_rollback, parse_accepted(accept)), pick=runs.last_live_wave
        )

    def finish(self, *, accept: Collection[str] = ()) -> Result:
        """Stop writing the old store."""
        return self._run(partial(runs.run_finish, parse_accepted(accept)))

    def repair(
        self, *, keep: Literal["d1", "kv"] | None = None, export: StrPath | None = None
    ) -> Result:
        """Put back what is missing. With `keep`, resolve conflicts in that store's favour."""
        if keep not in ("d1", "kv", None):
            raise UsageError(f'"{keep}" is not a store to keep.', "Pass --keep d1 or --keep kv.")
        kept = Store(keep.upper()) if keep else None

        def command(parts: Parts) -> Result:
            file = _for_wave(export, parts)
            return runs.run_repair(
                RepairOptions(keep=kept, export=str(file) if file else None), parts
            )

        return self._run_on_each(command, asks_kv=True)

    def remap(self, *, unchecked: bool = False) -> Report:
        """Adopt the edited spec. `unchecked` goes on even if the old mapping cannot be run."""
        return self._run_on_those_begun(partial(runs.run_remap, unchecked))

    def remap_plan(self) -> Result:
        """What a remap would add, change and cost, without acting."""

        def command(parts: Parts) -> Result:
            found = remap.preview(parts.spec, parts.tables, parts.ledger, parts.engine)
            return remap_report.rehearsed(found)

        return self._run_on_those_begun(command)

    def cleanup(
        self,
        *,
        delete_old: bool = False,
        export: StrPath | None = None,
        accept: Collection[str] = (),
    ) -> Result:
        """Remove the bookkeeping. `delete_old` also exports the old data, and deletes it."""
        if delete_old != bool(export):
            raise UsageError(
                "--delete-old and --export FILE go together.", "Pass both, or neither."
            )
        accepted = parse_accepted(accept) or None

        def command(parts: Parts) -> Result:
            file = _for_wave(export, parts)
            return runs.run_cleanup(
                CleanupOptions(export=str(file) if file else None, accept=accepted), parts
            )

        return self._run_on_those_begun(command)

    def saved(self, *, export: StrPath | None = None, drop: bool = False) -> Result:
        """List the values that commands have replaced or deleted; or export them, or drop them."""
        file = Path(export) if export else None

        def command(whole: Parts) -> Result:
            return saved_report.saved_values(saved_values(self.mapping, whole.ledger, file, drop))

        return self._run_on_the_whole(command, reads_kv=False)

    def eject(self, *, wrangler: bool = False) -> Result:
        """Remove all that kvd1 added to D1. `wrangler` writes that as a migration file."""
        folder = self._connector(Clock()).migration_files(self.spec.d1) if wrangler else None
        return self._run_on_the_whole(partial(_eject, False, folder), reads_kv=False)

    def eject_plan(self) -> Result:
        """What an eject would run, without acting."""
        return self._run_on_the_whole(partial(_eject, True, None), reads_kv=False)

    def resume(self) -> Result:
        """Carry on whatever was interrupted."""
        return self._run(runs.run_resume, writes=True)

    def sync(self, *, follow_every: float | None = None) -> Result:
        """In cache mode, push D1's changes to KV: once, or every so many seconds for good."""

        def command(whole: Parts) -> Result:
            waves = [(parts.spec, *parts.for_a_move) for parts in waves_of(whole)]
            if follow_every is not None:
                sync.follow(waves, follow_every)
            return moves.synced(sync.sync(waves))

        return self._run_on_the_whole(command)

    def worker(self, out: StrPath, *, check: bool = False) -> Result:
        """Write the Worker's wrapper and its types, or only check that they are up to date."""
        spec = self._written.in_force(is_local=False)  # one file serves everywhere
        return generated.wrapper(spec, write_wrapper(spec, self.mapping, Path(out), check))

    def gateway(self, out: StrPath, *, days: float = 7) -> Result:
        """Write the gateway Worker into a folder."""
        connector = self._connector(Clock())
        return generated.gateway(write_gateway(self.spec, connector, Path(out), days))

    def probe(
        self, *, family: str | None = None, column: str | None = None, reads: int = 20
    ) -> Result:
        """Time a read by key and a filtered list on both stores, and save the figures."""
        saved = probe.figures_path(self.path)

        def command(parts: Parts) -> Result:
            found = probe.probe(parts.kv, parts.tables, parts.engine, saved, family, column, reads)
            return document_report.probed(found)

        return self._run_on_the_whole(command)

    def document(self, readme: StrPath = "README.md", *, check: bool = False) -> Result:
        """Write, or only check, the section that records where the state lives."""
        refuse_to_write_over(self.path, self.spec, Path(readme))
        saved = probe.figures_path(self.path)

        def command(whole: Parts) -> Result:
            waves = [
                document.placement(wave.spec, wave.ledger, wave.engine) for wave in waves_of(whole)
            ]
            shadowed = document.shadow_figures(self.path, waves, check)
            section = document_report.section(self.spec, waves, probe.load_figures(saved), shadowed)
            found = document.document(Path(readme), self.spec.name, section, check)
            return document_report.documented(found)

        return self._run_on_the_whole(command, reads_kv=False)

    def doctor(self, *, write: bool = False) -> Checklist:
        """Check access to both stores. `write` also tries kvd1's assumptions on scratch objects."""

        def command(parts: Parts) -> Checklist:
            with suppress(StoreError):  # the checks say what is wrong with D1
                parts = runs.current_wave(waves_of(parts))
            found = doctor.doctor(parts.kv, *parts.for_a_move, write)
            return doctor_report.diagnosis(found, parts.labels)

        return self._run_on_the_whole(command, writes=write)

    def announce(self) -> None:
        """Tell the observer which stores the spec resolves to."""
        self._run_on_the_whole(lambda _: Result("announce"), reads_kv=False)

    def status(self, *, check: bool = False, max_lag: float | None = None) -> Result:
        """Where the migration stands. With `check`, it is not `ok` if there is a problem."""
        lag = MAX_LAG_SECONDS if max_lag is None else max_lag

        def command(parts: Parts) -> Result:
            found = status.status(parts.spec, parts.tables, parts.ledger, parts.engine, lag)
            return status_report.status(found, parts.labels, check)

        return self._run_on_each(command, reads_kv=False)

    def log(self) -> Result:
        """The migration's history."""

        def command(whole: Parts) -> Result:
            events = (event for wave in waves_of(whole) for event in history.read(wave.ledger))
            return status_report.log(sorted(events, key=lambda event: event.at))

        return self._run_on_the_whole(command, reads_kv=False)

    def rejects(self, *, retry: bool = False) -> Report:
        """What did not fit; `retry` copies those keys alone, with the spec as it is now."""
        if retry:
            return self._run_on_those_begun(runs.run_retry)
        return self._run_on_each(runs.run_rejects, reads_kv=False)


def _eject(dry_run: bool, folder: MigrationFiles | None, whole: Parts) -> Result:
    waves = [eject.Wave(p.spec, p.tables, p.ledger, p.engine) for p in waves_of(whole)]
    return eject_report.ejected(whole.spec, eject.eject(waves, dry_run, folder))


def _for_wave(file: StrPath | None, parts: Parts) -> Path | None:
    """Each later wave gets a file of its own, such as old+2.json."""
    return Path(file).with_stem(Path(file).stem + wave_suffix(parts.spec.name)) if file else None
