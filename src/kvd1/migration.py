"""The Python API. Each command of the CLI is one method here."""

from collections.abc import Callable, Collection
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TypeVar

from kvd1.clock import Clock, Observer
from kvd1.commands import (
    cleanup,
    copy,
    doctor,
    document,
    moves,
    plan,
    probe,
    resume,
    schema,
    start,
    status,
    verify,
)
from kvd1.commands.copy import CopyOptions
from kvd1.context import Context
from kvd1.errors import SqlError, StoreError, UsageError
from kvd1.mapping.compiled import Mapping
from kvd1.protocol import relay
from kvd1.results import Checklist, Report, Result
from kvd1.spec.load import load_spec
from kvd1.stores.connect import Access, Connector
from kvd1.stores.retry import Retry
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
        options, path = CopyOptions(overwrite, prune, allow_empty), Path(keep) if keep else None
        return self._with_stores(lambda context: plan.plan(context, options, sample, path))

    def schema(self, *, apply: bool = False, wrangler: bool = False) -> Result:
        """The DDL that D1 lacks. `apply` runs it; `wrangler` writes it as a migration file."""
        folder = self._connector(Clock()).migrations_folder(self.spec.d1) if wrangler else None
        return self._with_stores(
            lambda context: schema.schema(context, apply, folder), writes=apply, reads_kv=False
        )

    def copy(
        self, *, overwrite: bool = False, prune: bool = False, allow_empty: bool = False
    ) -> Report:
        """Copy data that nothing is writing, or carry on an interrupted copy."""
        options = CopyOptions(overwrite, prune, allow_empty)
        return self._with_stores(lambda context: copy.copy(context, options), writes=True)

    def verify(self, *, allow_empty: bool = False) -> Report:
        """Compare every entry."""
        return self._with_stores(lambda context: verify.verify(context, allow_empty))

    def start(
        self, *, overwrite: bool = False, prune: bool = False, allow_empty: bool = False
    ) -> Report:
        """Begin dual writes, backfill and verify."""
        options = CopyOptions(overwrite, prune, allow_empty)
        return self._with_stores(lambda context: start.start(context, options), writes=True)

    def cutover_plan(self, *, accept: Collection[str] = ()) -> Checklist:
        """The checks and steps of a cutover, without acting."""
        return self._with_stores(
            lambda context: moves.cutover_plan(context, accept), reads_kv=False
        )

    def cutover(self, *, accept: Collection[str] = ()) -> Result:
        """Let the new store serve. `accept` may hold "rejects", "unmatched" and "bypass"."""
        return self._with_stores(lambda context: moves.cutover(context, accept))

    def rollback(self, *, accept: Collection[str] = ()) -> Result:
        """Undo the cutover; before a cutover, undo the start."""
        return self._with_stores(lambda context: moves.rollback(context, accept))

    def finish(self) -> Result:
        """Stop writing the old store."""
        return self._with_stores(moves.finish)

    def cleanup(self, *, delete_old: bool = False, export: StrPath | None = None) -> Result:
        """Remove the bookkeeping. `delete_old` also exports the old data, and deletes it."""
        if delete_old != bool(export):
            raise UsageError(
                "--delete-old and --export FILE go together.", "Pass both, or neither."
            )
        return self._with_stores(
            lambda context: cleanup.cleanup(context, Path(export) if export else None)
        )

    def resume(self) -> Result:
        """Carry on whatever was interrupted."""
        return self._with_stores(resume.resume, writes=True)

    def sync(self, *, follow_every: float | None = None) -> Result:
        """In cache mode, push D1's changes to KV: once, or every so many seconds for good."""
        if follow_every is None:
            return self._with_stores(relay.sync)
        return self._with_stores(lambda context: relay.follow(context, follow_every))

    def worker(self, out: StrPath) -> Result:
        """Write the Worker's wrapper and its types."""
        return write_wrapper(self.spec, self.mapping, Path(out))

    def gateway(self, out: StrPath, *, days: float = 7) -> Result:
        """Write the gateway Worker into a folder."""
        return write_gateway(self.spec, self._connector(Clock()), Path(out), days)

    def probe(
        self, *, family: str | None = None, column: str | None = None, reads: int = 20
    ) -> Result:
        """Time a read by key and a filtered list on both stores, and save the figures."""
        saved = probe.figures_path(self.path)
        return self._with_stores(lambda context: probe.probe(context, saved, family, column, reads))

    def document(self, readme: StrPath = "README.md", *, check: bool = False) -> Result:
        """Write, or only check, the section that records where the state lives."""
        saved = probe.figures_path(self.path)
        return self._with_stores(
            lambda context: document.document(context, Path(readme), saved, check), reads_kv=False
        )

    def doctor(self, *, write: bool = False) -> Checklist:
        """Check access to both stores. `write` also tries kvd1's assumptions on scratch objects."""
        return self._with_stores(lambda context: doctor.doctor(context, write), writes=write)

    def announce(self) -> None:
        """Tell the observer which stores the spec resolves to."""
        self._with_stores(lambda _: Result("announce"), reads_kv=False)

    def status(self) -> Result:
        """Where the migration stands, and what to run next."""
        return self._with_stores(status.status, reads_kv=False)

    def log(self) -> Result:
        """The migration's history."""
        return self._with_stores(status.log, reads_kv=False)

    def rejects(self, *, retry: bool = False) -> Report:
        """What did not fit; `retry` copies those keys alone, with the spec as it is now."""
        return self._with_stores(copy.retry_rejects if retry else status.rejects, reads_kv=retry)

    def _connector(self, clock: Clock) -> Connector:
        return Connector(self.path.parent, self.access, Retry(clock, self.observer))

    def _with_stores(
        self, task: Callable[[Context], R], writes: bool = False, reads_kv: bool = True
    ) -> R:
        clock, spec = Clock(), self.spec
        connector, toward_d1 = self._connector(clock), spec.to == "d1"
        with ExitStack() as stack:
            stack.callback(connector.close)
            stack.callback(clock.stop)
            kv = stack.enter_context(
                closing(connector.kv(spec.kv, source=toward_d1 and reads_kv, writable=writes))
            )
            d1 = stack.enter_context(
                closing(connector.d1(spec.d1, source=not toward_d1, writable=writes))
            )
            labels = [f"KV: {kv.label}", f"D1: {d1.label}"]
            source, target = labels if toward_d1 else reversed(labels)
            if not self._announced:
                self.observer.note(f"From {source}\nTo   {target}")
            self._announced = True
            usage = connector.usage
            context = Context(
                spec, self.mapping, kv, d1, clock, self.observer, usage, self._rate, self._exact
            )
            try:
                result = task(context)
            except SqlError as error:
                raise StoreError(
                    f"D1 refused a statement: {error.message}", "`kvd1 schema` checks the tables."
                ) from error
        result.details |= {"stores": {"kv": kv.label, "d1": d1.label}, "usage": dict(usage.counts)}
        return result
