"""The Python API. Each method runs one command, and has `reports` put its result into words."""

from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Literal, TypeVar

from kvd1 import limits
from kvd1.clock import Clock, Observer
from kvd1.commands import (
    cleanup,
    copy,
    cutover,
    doctor,
    document,
    finish,
    plan,
    probe,
    rejects,
    repair,
    resume,
    rollback,
    schema,
    start,
    status,
    sync,
    verify,
)
from kvd1.commands.health import MAX_LAG_SECONDS
from kvd1.commands.next_step import OutOfTurnError
from kvd1.commands.problems import ProblemError
from kvd1.direction import Direction, Store
from kvd1.errors import GateError, SqlError, StoreError, UsageError
from kvd1.mapping.compiled import Mapping
from kvd1.parts import Parts, assemble
from kvd1.reports import checks, generated, hints, moves, passes, problems
from kvd1.reports import doctor as doctor_report
from kvd1.reports import document as document_report
from kvd1.reports import plan as plan_report
from kvd1.reports import repair as repair_report
from kvd1.reports import status as status_report
from kvd1.reports.results import Checklist, Report, Result
from kvd1.spec.load import load_spec
from kvd1.state import history
from kvd1.state.options import (
    Accepted,
    CleanupOptions,
    CopyOptions,
    CutoverOptions,
    FinishOptions,
    PlanOptions,
    RepairOptions,
    RetryOptions,
    RollbackOptions,
    StartOptions,
    VerifyOptions,
    parse_accepted,
)
from kvd1.state.scope import StoreNames
from kvd1.stores.connect import Access, Connector
from kvd1.stores.retry import Database, Retry
from kvd1.worker.gateway import write_gateway
from kvd1.worker.wrapper import write_wrapper

R = TypeVar("R", bound=Result)
StrPath = str | Path


class Migration:
    """A spec and the way to its stores. Each method opens the stores, and closes them again.

    Methods raise `Kvd1Error`. A result whose `ok` is False is not an error: it says what remains.
    """

    def __init__(
        self,
        spec: StrPath = "kvd1.toml",
        access: Access | None = None,
        *,
        observer: Observer | None = None,
        rate: float | None = None,
        exact: bool = False,
    ) -> None:
        self.path = Path(spec)
        self.spec = load_spec(self.path)
        self.mapping = Mapping(self.spec)
        self.access, self.observer = access or Access(), observer or Observer()
        self._rate, self._exact, self._announced = rate, exact, False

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

        def command(parts: Parts) -> Report:
            found = plan.plan(
                self.spec, parts.ledger.scope, parts.tables, parts.engine, options, sample, kept
            )
            return plan_report.planned(found)

        return self._run(command)

    def schema(self, *, apply: bool = False, wrangler: bool = False) -> Result:
        """The DDL that D1 lacks. `apply` runs it; `wrangler` writes it as a migration file."""
        folder = self._connector(Clock()).migrations_folder(self.spec.d1) if wrangler else None

        def command(parts: Parts) -> Result:
            found = schema.schema(self.spec.name, parts.tables, apply, folder)
            return generated.schema(self.spec, found)

        return self._run(command, writes=apply, reads_kv=False)

    def copy(
        self, *, overwrite: bool = False, prune: bool = False, allow_empty: bool = False
    ) -> Report:
        """Copy data that nothing is writing, or carry on an interrupted copy."""
        options = CopyOptions(overwrite=overwrite, prune=prune, allow_empty=allow_empty)
        return self._run(partial(self._copy, options), writes=True)

    def verify(self, *, allow_empty: bool = False) -> Report:
        """Compare every entry."""
        return self._run(partial(self._verify, allow_empty))

    def start(
        self, *, overwrite: bool = False, prune: bool = False, allow_empty: bool = False
    ) -> Report:
        """Begin dual writes, backfill and verify."""
        options = StartOptions(overwrite=overwrite, prune=prune, allow_empty=allow_empty)
        return self._run(partial(self._start, options), writes=True)

    def cutover_plan(self, *, accept: Collection[str] = ()) -> Checklist:
        """The checks and steps of a cutover, without acting."""
        accepted = parse_accepted(accept)

        def command(parts: Parts) -> Checklist:
            return checks.preview(cutover.preview(self.spec, parts.ledger, parts.engine, accepted))

        return self._run(command, reads_kv=False)

    def cutover(self, *, accept: Collection[str] = ()) -> Result:
        """Let the new store serve. `accept` may hold "rejects", "unmatched" and "bypass"."""
        return self._run(partial(self._cutover, parse_accepted(accept)))

    def rollback(self, *, accept: Collection[str] = ()) -> Result:
        """Undo the cutover; before a cutover, undo the start."""
        return self._run(partial(self._rollback, parse_accepted(accept)))

    def finish(self, *, accept: Collection[str] = ()) -> Result:
        """Stop writing the old store."""
        return self._run(partial(self._finish, parse_accepted(accept)))

    def repair(
        self, *, keep: Literal["d1", "kv"] | None = None, export: StrPath | None = None
    ) -> Result:
        """Put back what is missing. With `keep`, resolve conflicts in that store's favour."""
        if keep not in ("d1", "kv", None):
            raise UsageError(f'"{keep}" is not a store to keep.', "Pass --keep d1 or --keep kv.")
        options = RepairOptions(
            keep=Store(keep.upper()) if keep else None, export=str(export) if export else None
        )
        return self._run(partial(self._repair, options))

    def cleanup(self, *, delete_old: bool = False, export: StrPath | None = None) -> Result:
        """Remove the bookkeeping. `delete_old` also exports the old data, and deletes it."""
        if delete_old != bool(export):
            raise UsageError(
                "--delete-old and --export FILE go together.", "Pass both, or neither."
            )
        return self._run(partial(self._cleanup, Path(export) if export else None))

    def resume(self) -> Result:
        """Carry on whatever was interrupted."""
        return self._run(self._resume, writes=True)

    def sync(self, *, follow_every: float | None = None) -> Result:
        """In cache mode, push D1's changes to KV: once, or every so many seconds for good."""

        def command(parts: Parts) -> Result:
            if follow_every is not None:
                sync.follow(*parts.for_a_move, follow_every)
            return moves.synced(sync.sync(*parts.for_a_move))

        return self._run(command)

    def worker(self, out: StrPath) -> Result:
        """Write the Worker's wrapper and its types."""
        return generated.wrapper(self.spec, write_wrapper(self.spec, self.mapping, Path(out)))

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

        return self._run(command)

    def document(self, readme: StrPath = "README.md", *, check: bool = False) -> Result:
        """Write, or only check, the section that records where the state lives."""
        saved = probe.figures_path(self.path)

        def command(parts: Parts) -> Result:
            placement = document.placement(self.spec, self.mapping, parts.ledger, saved)
            section = document_report.section(placement)
            found = document.document(Path(readme), self.spec.name, section, check)
            return document_report.documented(found)

        return self._run(command, reads_kv=False)

    def doctor(self, *, write: bool = False) -> Checklist:
        """Check access to both stores. `write` also tries kvd1's assumptions on scratch objects."""

        def command(parts: Parts) -> Checklist:
            found = doctor.doctor(parts.kv, *parts.for_a_move, write)
            return doctor_report.diagnosis(found, parts.labels)

        return self._run(command, writes=write)

    def announce(self) -> None:
        """Tell the observer which stores the spec resolves to."""
        self._run(lambda _: Result("announce"), reads_kv=False)

    def status(self, *, check: bool = False, max_lag: float | None = None) -> Result:
        """Where the migration stands. With `check`, it is not `ok` if there is a problem."""
        lag = MAX_LAG_SECONDS if max_lag is None else max_lag

        def command(parts: Parts) -> Result:
            found = status.status(self.spec, parts.tables, parts.ledger, parts.engine, lag)
            return status_report.status(found, parts.labels, check)

        return self._run(command, reads_kv=False)

    def log(self) -> Result:
        """The migration's history."""
        return self._run(
            lambda parts: status_report.log(history.read(parts.ledger)), reads_kv=False
        )

    def rejects(self, *, retry: bool = False) -> Report:
        """What did not fit; `retry` copies those keys alone, with the spec as it is now."""

        def command(parts: Parts) -> Report:
            return passes.rejects(rejects.rejects(self.spec, self.mapping, parts.ledger))

        return self._run(self._retry_rejects if retry else command, reads_kv=retry)

    # The commands that `resume` can carry on.

    def _resume(self, parts: Parts) -> Result:
        match found := resume.interrupted(self.spec, parts.ledger, parts.engine):
            case resume.NothingInterrupted():
                return moves.nothing_interrupted(found)
            case CopyOptions():
                return self._copy(found, parts)
            case RetryOptions():
                return self._retry_rejects(parts)
            case VerifyOptions():
                return self._verify(found.allow_empty, parts)
            case StartOptions():
                return self._start(found, parts)
            case CutoverOptions():
                return self._cutover(found.accept, parts)
            case RollbackOptions():
                return self._rollback(found.accept, parts)
            case FinishOptions():
                return self._finish(found.accept or (), parts)
            case RepairOptions():  # its export may have been written already
                return self._repair(RepairOptions(keep=found.keep), parts)
            case CleanupOptions():
                return self._cleanup(None, parts)
        raise NotImplementedError(found.command)

    def _copy(self, options: CopyOptions, parts: Parts) -> Report:
        found = copy.copy(self.spec, parts.tables, parts.ledger, parts.engine, options)
        return passes.copied(found)

    def _retry_rejects(self, parts: Parts) -> Report:
        if rejects.refit_misfits(self.spec, *parts.for_a_move):
            return passes.rejects(rejects.rejects(self.spec, self.mapping, parts.ledger))
        found = copy.retry_rejects(self.spec, parts.tables, parts.ledger, parts.engine)
        return passes.copied(found)

    def _verify(self, allow_empty: bool, parts: Parts) -> Report:
        return passes.verified(verify.verify(self.spec, *parts.for_a_move, allow_empty))

    def _start(self, options: StartOptions, parts: Parts) -> Report:
        return passes.started(start.start(self.spec, *parts.for_a_move, options))

    def _cutover(self, accepted: Accepted, parts: Parts) -> Result:
        return moves.cut_over(cutover.cutover(self.spec, *parts.for_a_move, accepted))

    def _rollback(self, accepted: Accepted, parts: Parts) -> Result:
        return moves.rolled_back(rollback.rollback(self.spec, *parts.for_a_move, accepted))

    def _finish(self, accepted: Accepted, parts: Parts) -> Result:
        return moves.finished(finish.finish(self.spec, *parts.for_a_move, accepted))

    def _repair(self, options: RepairOptions, parts: Parts) -> Result:
        found = repair.repair(self.spec, *parts.for_a_move, options)
        return repair_report.repaired(found, parts.labels)

    def _cleanup(self, export: Path | None, parts: Parts) -> Result:
        found = cleanup.cleanup(self.spec, parts.tables, parts.ledger, parts.engine, export)
        return moves.cleaned_up(found)

    # Opening the stores.

    def _run(self, command: Callable[[Parts], R], writes: bool = False, reads_kv: bool = True) -> R:
        """A store in a file is created only if the command `writes`."""
        with self._open(writes, reads_kv) as parts:
            labels = parts.labels
            self._announce_once(labels)
            try:
                result = command(parts)
            except (OutOfTurnError, cutover.NotReadyError) as error:
                raise hints.refusal(error) from error
            except ProblemError as error:
                raise GateError(*problems.worded(error.problem, labels)) from error
            except SqlError as error:
                raise StoreError(
                    f"D1 refused a statement: {error.message}", "`kvd1 schema` checks the tables."
                ) from error
        result.details["stores"] = {store.lower(): label for store, label in labels.items()}
        result.details["usage"] = dict(parts.engine.usage.counts)
        return result

    @contextmanager
    def _open(self, writes: bool, reads_kv: bool) -> Iterator[Parts]:
        clock, spec = Clock(), self.spec
        connector, from_kv = self._connector(clock), spec.direction is Direction.TO_D1
        with ExitStack() as stack:
            stack.callback(connector.close)
            stack.callback(clock.stop)
            kv = connector.kv(spec.kv, source=from_kv and reads_kv, writable=writes)
            stack.enter_context(closing(kv))
            d1 = connector.d1(spec.d1, source=not from_kv, writable=writes)
            database = Database(stack.enter_context(closing(d1)), connector.retry)
            names = StoreNames(connector.name("kv", spec.kv), connector.name("d1", spec.d1))
            yield assemble(
                spec, self.mapping, kv, database, names, connector.usage, self._rate, self._exact
            )

    def _connector(self, clock: Clock) -> Connector:
        return Connector(self.path.parent, self.access, Retry(clock, self.observer))

    def _announce_once(self, labels: dict[Store, str]) -> None:
        if not self._announced:
            source, target = self.spec.direction.source, self.spec.direction.target
            self.observer.note(f"From {source}: {labels[source]}\nTo   {target}: {labels[target]}")
            is_local = self.spec.kv.file or self.access.local or self.access.local_url
            if self.spec.timing.kv_staleness < limits.KV_STALENESS_SECONDS and not is_local:
                self.observer.note(hints.SHORT_STALENESS)
        self._announced = True
