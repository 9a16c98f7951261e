"""Opens a spec's stores, runs one command on them, and words its refusals."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import TypeVar

from kvd1 import limits, runs
from kvd1.clock import Clock, Observer
from kvd1.commands.cutover import NotReadyError
from kvd1.commands.next_step import OutOfTurnError
from kvd1.commands.problems import ProblemError
from kvd1.commands.remap import WouldChangeError
from kvd1.direction import Direction, Store
from kvd1.errors import GateError, SqlError, StoreError
from kvd1.mapping.compiled import Mapping
from kvd1.parts import Parts, assemble, waves_of
from kvd1.reports import hints, problems, remap, waves
from kvd1.reports.results import Result
from kvd1.reports.saved import just_saved
from kvd1.spec.load import load_spec
from kvd1.state import saved
from kvd1.state.current import read_state
from kvd1.state.scope import StoreNames
from kvd1.stores.connect import Access, Connector
from kvd1.stores.rest_kv import RestKV
from kvd1.stores.retry import Database, Retry

R = TypeVar("R", bound=Result)


class Opener:
    def __init__(
        self,
        spec: str | Path = "kvd1.toml",
        access: Access | None = None,
        *,
        observer: Observer | None = None,
        rate: float | None = None,
        exact: bool = False,
    ) -> None:
        self.path = Path(spec)
        self.access, self.observer = access or Access(), observer or Observer()
        self._written = written = load_spec(self.path)
        self._is_local = bool(written.kv.file or self.access.local or self.access.local_url)
        self.spec = written.in_force(self._is_local)
        self.mapping = Mapping(self.spec)
        self._rate, self._exact, self._announced = rate, exact, False

    def _run(
        self,
        command: Callable[[Parts], R],
        writes: bool = False,
        reads_kv: bool = True,
        pick: Callable[[Sequence[Parts]], Parts] = runs.current_wave,
    ) -> R:
        """On one wave. A store in a file is created only if the command `writes`."""

        def on_one(whole: Parts) -> R:
            found = waves_of(whole)
            wave = pick(found)
            if writes:
                runs.check_earlier_waves(found, wave)
            return waves.with_waiting(command(wave), _waiting(found[found.index(wave) + 1 :]))

        return self._run_on_the_whole(on_one, writes, reads_kv)

    def _run_on_each(
        self, command: Callable[[Parts], R], reads_kv: bool = True, asks_kv: bool = False
    ) -> R:
        """On each wave, with the current one's result in front."""

        def on_each(whole: Parts) -> R:
            found = waves_of(whole, asks_kv)
            current = runs.current_wave(found)
            results = [(wave, command(wave)) for wave in found]
            own = next(result for wave, result in results if wave is current)
            return waves.joined(own, [(_moved(w), r) for w, r in results if w is not current])

        return self._run_on_the_whole(on_each, reads_kv=reads_kv)

    def _run_on_those_begun(self, command: Callable[[Parts], R]) -> R:
        """On each wave that has a record; or on the only one."""

        def on_each(whole: Parts) -> R:
            first, *later = waves_of(whole)
            begun = [first, *(wave for wave in later if read_state(wave.ledger).record)]
            *others, (_, last) = [(_moved(wave), command(wave)) for wave in begun]
            return waves.with_waiting(waves.joined(last, others), _waiting(later))

        return self._run_on_the_whole(on_each)

    def _run_on_the_whole(
        self, command: Callable[[Parts], R], writes: bool = False, reads_kv: bool = True
    ) -> R:
        with self._open(writes, reads_kv) as parts:
            labels = parts.labels
            self._announce_once(labels)
            try:
                result = self._counting_what_is_saved(command, parts)
            except (OutOfTurnError, NotReadyError) as error:
                raise hints.refusal(error) from error
            except WouldChangeError as error:
                raise remap.refusal(error) from error
            except ProblemError as error:
                raise GateError(*problems.worded(error.problem, labels)) from error
            except SqlError as error:
                raise StoreError(
                    f"D1 refused a statement: {error.message}", "`kvd1 schema` checks the tables."
                ) from error
        result.details["stores"] = {store.lower(): label for store, label in labels.items()}
        result.notes += parts.engine.usage.caveats
        result.details["usage"] = dict(parts.engine.usage.counts)
        return result

    def _counting_what_is_saved(self, command: Callable[[Parts], R], parts: Parts) -> R:
        """Runs the command, and says how many values it saved, even if it then refused."""
        savers = parts.engine.usage.savers
        try:
            result = command(parts)
        except GateError:
            if savers and (count := saved.count_by(parts.ledger, savers)):
                self.observer.note(just_saved(count))
            raise
        count = result.details["saved"] = saved.count_by(parts.ledger, savers) if savers else 0
        result.notes += [just_saved(count)] if count else []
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
            if spec.d1.file and isinstance(kv, RestKV):  # a file has only this machine's clock
                kv.api.sets = clock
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
            if self.spec.timing.kv_staleness < limits.KV_STALENESS_SECONDS and not self._is_local:
                self.observer.note(hints.SHORT_STALENESS)
        self._announced = True


def _waiting(later: Sequence[Parts]) -> list[str]:
    return [name for wave in later if not read_state(wave.ledger).record for name in _moved(wave)]


def _moved(wave: Parts) -> list[str]:
    return [name for name, family in wave.spec.families.items() if not family.keep]
