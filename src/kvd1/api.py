"""The Python API. Each method imports its command when it is called, so that no other is loaded."""

from collections.abc import Callable, Collection
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TypeVar

from kvd1 import limits
from kvd1.clock import Clock, Observer
from kvd1.direction import Store
from kvd1.engine.engine import Settings
from kvd1.errors import GateError, SqlError, StoreError, UsageError
from kvd1.mapping.compiled import Mapping
from kvd1.render.results import Checklist, Report, Result
from kvd1.session import Session, open_session
from kvd1.spec.load import load_spec
from kvd1.state import saved
from kvd1.state.options import RehearsalOptions, parse_accepted
from kvd1.stores.connect import Access, Connector, refuse_to_write_over
from kvd1.stores.retry import Retry
from kvd1.words import counted

if TYPE_CHECKING:
    from kvd1.discovery.source.code import Code

StrPath = str | Path
_R = TypeVar("_R", bound=Result)
_SHORT_STALENESS = (
    f"Warning: timing.kv_staleness is under {limits.KV_STALENESS_SECONDS} s. On Cloudflare, KV can "
    "lag for longer than that, and a live migration would then lose writes. Put it under "
    "[timing.local]."
)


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
        self.access, self.observer = access or Access(), observer or Observer()
        self._written = written = load_spec(self.path)
        self._is_local = bool(written.kv.file or self.access.is_local)
        self.spec = written.in_force(self._is_local)
        self.mapping = Mapping(self.spec)
        self._settings, self._announced = Settings(rate, exact), False

    def plan(
        self,
        *,
        overwrite: bool = False,
        prune: bool = False,
        allow_empty: bool = False,
        sample: int | None = None,
        keep: StrPath | None = None,
        source: StrPath | None = None,
    ) -> Report:
        """Rehearse a copy, and read the code in `source`. Neither store is written."""
        from kvd1.commands.plan import plan

        options = RehearsalOptions(overwrite=overwrite, prune=prune, allow_empty=allow_empty)
        file = Path(keep) if keep else None
        refuse_to_write_over(self.path, self.spec, file)
        return self._run(lambda session: plan(session, options, sample, file, self._code(source)))

    def schema(self, *, apply: bool = False, wrangler: bool = False) -> Result:
        """List the DDL that D1 lacks. `apply` runs it; `wrangler` writes it as a migration file."""
        from kvd1.commands.schema import schema

        folder = self._connector().migration_files(self.spec.d1) if wrangler else None
        return self._run(
            lambda session: schema(session, apply, folder), creates_files=apply, needs_kv_file=False
        )

    def copy(
        self, *, overwrite: bool = False, prune: bool = False, allow_empty: bool = False
    ) -> Report:
        """Copy data that nothing is writing, or carry on an interrupted copy."""
        from kvd1.commands.copy import CopyOptions, copy

        options = CopyOptions(overwrite=overwrite, prune=prune, allow_empty=allow_empty)
        return self._run(lambda session: copy(session, options), creates_files=True)

    def verify(self, *, allow_empty: bool = False) -> Report:
        """Compare every entry."""
        from kvd1.commands.verify import verify

        return self._run(lambda session: verify(session, allow_empty))

    def start(
        self, *, overwrite: bool = False, prune: bool = False, allow_empty: bool = False
    ) -> Report:
        """Begin dual writes, backfill and verify."""
        from kvd1.commands.start import StartOptions, start

        options = StartOptions(overwrite=overwrite, prune=prune, allow_empty=allow_empty)
        return self._run(lambda session: start(session, options), creates_files=True)

    def shadow(self, percent: float) -> Result:
        """Have the wrappers repeat that share of reads on the other store. 0 stops it."""
        from kvd1.commands.shadow import shadow

        return self._run(lambda session: shadow(session, percent), needs_kv_file=False)

    def cutover_plan(self, *, accept: Collection[str] = ()) -> Checklist:
        """List the checks, the evidence and the steps of a cutover, without acting."""
        from kvd1.commands.cutover import dry_run

        return self._run(
            lambda session: dry_run(session, parse_accepted(accept)), needs_kv_file=False
        )

    def cutover(self, *, accept: Collection[str] = ()) -> Result:
        """Let the new store serve. `accept` may hold "rejects", "unmatched", "stale", "bypass"."""
        from kvd1.commands.cutover import cutover

        return self._run(lambda session: cutover(session, parse_accepted(accept)))

    def rollback(self, *, accept: Collection[str] = ()) -> Result:
        """Undo the cutover; before a cutover, undo the start."""
        from kvd1.commands.rollback import rollback

        return self._run(lambda session: rollback(session, parse_accepted(accept)))

    def finish(self, *, accept: Collection[str] = ()) -> Result:
        """Stop writing the old store."""
        from kvd1.commands.finish import finish

        return self._run(lambda session: finish(session, parse_accepted(accept)))

    def repair(
        self, *, keep: Literal["d1", "kv"] | None = None, export: StrPath | None = None
    ) -> Result:
        """Put back what is missing. With `keep`, resolve conflicts in that store's favour."""
        from kvd1.commands.repair import RepairOptions, repair

        if keep not in ("d1", "kv", None):
            raise UsageError(f'"{keep}" is not a store to keep.', "Pass --keep d1 or --keep kv.")
        store = Store(keep.upper()) if keep else None
        options = RepairOptions(keep=store, export=str(export) if export else None)
        return self._run(lambda session: repair(session, options))

    def remap(self, *, unchecked: bool = False) -> Report:
        """Adopt the edited spec. `unchecked` goes on even if the old mapping cannot be run."""
        from kvd1.commands.remap import remap

        return self._run(lambda session: remap(session, unchecked))

    def remap_plan(self) -> Result:
        """Say what a remap would add, change and cost, without acting."""
        from kvd1.commands.remap import dry_run

        return self._run(dry_run)

    def cleanup(
        self,
        *,
        delete_old: bool = False,
        export: StrPath | None = None,
        accept: Collection[str] = (),
    ) -> Result:
        """Remove the bookkeeping. `delete_old` also exports the old data, and deletes it."""
        from kvd1.commands.cleanup import cleanup

        if delete_old != bool(export):
            raise UsageError(
                "--delete-old and --export FILE go together.", "Pass both, or neither."
            )
        return self._run(lambda session: cleanup(session, export, parse_accepted(accept)))

    def saved(self, *, export: StrPath | None = None, drop: bool = False) -> Result:
        """List the values that commands have replaced or deleted; or export them, or drop them."""
        from kvd1.commands.saved import saved_values

        file = Path(export) if export else None
        return self._run(lambda session: saved_values(session, file, drop), needs_kv_file=False)

    def eject(
        self, *, wrangler: bool = False, accept: Collection[str] = (), source: StrPath | None = None
    ) -> Result:
        """Remove all that kvd1 added to D1. `wrangler` writes that as a migration file."""
        from kvd1.commands.eject import eject

        accepted = parse_accepted(accept)
        folder = self._connector().migration_files(self.spec.d1) if wrangler else None
        return self._run(
            lambda session: eject(session, accepted, False, folder, self._code(source)),
            needs_kv_file=False,
        )

    def eject_plan(self, *, accept: Collection[str] = (), source: StrPath | None = None) -> Result:
        """Say what an eject would run, without acting."""
        from kvd1.commands.eject import eject

        accepted = parse_accepted(accept)
        return self._run(
            lambda session: eject(session, accepted, True, None, self._code(source)),
            needs_kv_file=False,
        )

    def resume(self) -> Result:
        """Carry on whatever was interrupted."""
        from kvd1.commands.resume import resume

        return self._run(resume, creates_files=True)

    def sync(self, *, follow_every: float | None = None) -> Result:
        """In cache mode, push D1's changes to KV: once, or every so many seconds for good."""
        from kvd1.commands.sync import follow, sync

        if follow_every is None:
            return self._run(sync)
        return self._run(lambda session: follow(session, follow_every))

    def worker(self, out: StrPath, *, check: bool = False) -> Result:
        """Write the Worker's wrapper and its types, or only check that they are up to date."""
        from kvd1.commands.worker import worker

        spec = self._written.in_force(is_local=False)  # one file serves everywhere
        return worker(spec, self.mapping, Path(out), check)

    def code(self, out: StrPath, *, force: bool = False, source: StrPath | None = None) -> Result:
        """Write a TypeScript module of plain SQL for the spec's tables."""
        from kvd1.commands.code import code

        return self._run(
            lambda session: code(session, Path(out), force, self._code(source)),
            needs_kv_file=False,
        )

    def gateway(self, out: StrPath, *, days: float = 7) -> Result:
        """Write the gateway Worker into a folder."""
        from kvd1.commands.gateway import gateway

        return gateway(self.spec, self._connector(), Path(out), days)

    def probe(
        self, *, family: str | None = None, column: str | None = None, reads: int = 20
    ) -> Result:
        """Time a read by key and a filtered list on both stores, and save the figures."""
        from kvd1.commands.probe import probe

        return self._run(lambda session: probe(session, family, column, reads))

    def document(self, readme: StrPath = "README.md", *, check: bool = False) -> Result:
        """Write, or only check, the section that records where the state lives."""
        from kvd1.commands.document import document

        refuse_to_write_over(self.path, self.spec, Path(readme))
        return self._run(
            lambda session: document(session, Path(readme), check), needs_kv_file=False
        )

    def doctor(self, *, write: bool = False) -> Checklist:
        """Check access to both stores. `write` also tries kvd1's assumptions on scratch objects."""
        from kvd1.commands.doctor import doctor

        return self._run(lambda session: doctor(session, write), creates_files=write)

    def status(self, *, check: bool = False, max_lag: float | None = None) -> Result:
        """Say where the migration stands. With `check`, it is not `ok` if there is a problem."""
        from kvd1.commands.status import status

        return self._run(lambda session: status(session, check, max_lag), needs_kv_file=False)

    def log(self) -> Result:
        """Show the migration's history."""
        from kvd1.commands.log import log

        return self._run(log, needs_kv_file=False)

    def rejects(self, *, retry: bool = False) -> Report:
        """List what did not fit; `retry` copies those keys alone, with the spec as it is now."""
        from kvd1.commands.rejects import rejects, retry_rejects

        return self._run(retry_rejects) if retry else self._run(rejects, needs_kv_file=False)

    def announce(self) -> None:
        """Tell the observer which stores the spec resolves to."""
        self._run(lambda _: Result("announce"), needs_kv_file=False)

    def _run(
        self,
        command: Callable[[Session], _R],
        creates_files: bool = False,
        needs_kv_file: bool = True,
    ) -> _R:
        """Runs a command on the open stores, and adds what every result says about them."""
        with self._open(creates_files, needs_kv_file) as session:
            labels = {store: session.whole.label(store) for store in Store}
            self._announce_once(labels)
            try:
                result = command(session)
            except GateError:
                for note in _on_what_was_saved(session)[1]:
                    self.observer.note(note)
                raise
            except SqlError as error:
                said = f"D1 refused a statement: {error.message}"
                raise StoreError(said, "`kvd1 schema` checks the tables.") from error
            result.details["saved"], notes = _on_what_was_saved(session)
        usage = session.whole.engine.usage
        result.details["stores"] = {store.lower(): label for store, label in labels.items()}
        result.details["usage"] = dict(usage.counts)
        result.notes = list(dict.fromkeys([*result.notes, *notes, *usage.caveats]))
        return result

    def _open(self, creates_files: bool, needs_kv_file: bool) -> AbstractContextManager[Session]:
        return open_session(
            self.path,
            self.spec,
            self.mapping,
            self._connector(),
            self._settings,
            creates_files=creates_files,
            needs_kv_file=needs_kv_file,
        )

    def _code(self, source: StrPath | None) -> "Code | None":
        from kvd1.discovery.source.code import read_code

        return read_code(Path(source) if source else None, self._connector(), self.spec.kv)

    def _connector(self) -> Connector:
        return Connector(self.path.parent, self.access, Retry(Clock(), self.observer))

    def _announce_once(self, labels: dict[Store, str]) -> None:
        if not self._announced:
            source, target = self.spec.direction.source, self.spec.direction.target
            self.observer.note(f"From {source}: {labels[source]}\nTo   {target}: {labels[target]}")
            if self.spec.timing.kv_staleness < limits.KV_STALENESS_SECONDS and not self._is_local:
                self.observer.note(_SHORT_STALENESS)
        self._announced = True


def _on_what_was_saved(session: Session) -> tuple[int, list[str]]:
    """Counts the values that this command has saved, and gives the note on them."""
    savers = session.whole.engine.usage.savers
    count = saved.count_by(session.whole.ledger, savers) if savers else 0
    said = f"Saved {counted(count, 'value')} before replacing or deleting"
    return count, [f"{said} {'it' if count == 1 else 'them'}; see `kvd1 saved`."] if count else []


class Survey:
    """Looks at the stores before there is a spec, and drafts one.

    `kv` and `d1` are each a binding, an id or a file. Left out, they come from the spec if there is
    one, else from the Wrangler config if it has just one such binding.
    """

    def __init__(
        self,
        kv: str | None = None,
        d1: str | None = None,
        access: Access | None = None,
        *,
        spec: StrPath = "kvd1.toml",
        budget: int = 200,
        observer: Observer | None = None,
        source: StrPath | None = None,
    ) -> None:
        from kvd1.discovery.surveyor import Surveyor

        given = {"kv": kv, "d1": d1}
        self._surveyor = Surveyor(
            given,
            access or Access(),
            Path(spec),
            budget,
            observer or Observer(),
            Path(source) if source else None,
        )

    def inspect(self) -> Result:
        """Say what is stored, and where it belongs."""
        from kvd1.commands.inspect import inspect

        return inspect(self._surveyor)

    def init(
        self,
        *,
        to: str = "d1",
        only: Collection[str] = (),
        force: bool = False,
        key_columns: dict[str, str] | None = None,
    ) -> Result:
        """Write a draft spec that moves every key, or the `only` families, and loses nothing."""
        from kvd1.commands.init import init

        return init(self._surveyor, to, only, force, key_columns or {})
