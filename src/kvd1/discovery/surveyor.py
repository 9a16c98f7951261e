"""Finds the stores before there is a spec, and samples them."""

import os
import re
from collections.abc import Collection
from contextlib import closing
from pathlib import Path

from kvd1.clock import Clock, Observer
from kvd1.discovery.sample.sampling import Sample, sample_kv
from kvd1.discovery.sample.tables import TableProfile, profile_tables
from kvd1.discovery.sample.time_units import with_units
from kvd1.discovery.source.code import Code, read_code
from kvd1.errors import UsageError
from kvd1.spec.load import load_spec
from kvd1.spec.model import StoreSpec
from kvd1.stores.base import Usage
from kvd1.stores.connect import Access, Connector
from kvd1.stores.retry import Database, Retry

_ID = re.compile(r"[0-9a-f]{32}|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


class Surveyor:
    def __init__(
        self,
        given: dict[str, str | None],
        access: Access,
        path: Path,
        budget: int,
        observer: Observer,
        source: Path | None,
    ) -> None:
        """`given` has the user's names for "kv" and "d1". `path` is the spec's, if any."""
        self.given, self.path, self.budget, self._access = given, path, budget, access
        self.observer, self.clock, self.usage = observer, Clock(), Usage()
        self.source = source

    @property
    def is_on_wrangler_dev(self) -> bool:
        return self._access.is_local

    def code(self, kv: StoreSpec | None) -> Code | None:
        return read_code(self.source, self.connector(), kv)

    def connector(self) -> Connector:
        return Connector(
            self.path.parent, self._access, Retry(self.clock, self.observer), self.usage
        )

    def sample(self, spec: StoreSpec) -> Sample:
        connector = self.connector()
        with closing(connector.kv(spec, source=True, writable=False)) as kv:
            self.observer.note(f"Reading KV: {kv.label}")
            return sample_kv(kv, connector.usage, self.budget, self.observer)

    def profiles(self, spec: StoreSpec, source: bool, code: Code | None) -> list[TableProfile]:
        connector = self.connector()
        with closing(connector.d1(spec, source=source, writable=False)) as d1:
            self.observer.note(f"Reading D1: {d1.label}")
            profiles = profile_tables(Database(d1, connector.retry))
        return with_units(profiles, code.time_units if code else {})

    def store(self, store: str) -> StoreSpec | None:
        if name := self.given[store]:
            if _ID.fullmatch(name):
                return StoreSpec(id=name)
            if re.search(r"[./\\]", name):  # no binding has these
                return StoreSpec(file=Path(os.path.relpath(name, self.path.parent)).as_posix())
            self.connector().required_config().binding(store, name)
            return StoreSpec(binding=name)
        if self.path.exists():
            spec = load_spec(self.path)
            return spec.kv if store == "kv" else spec.d1
        config = self.connector().config
        bindings = list(config.bindings(store)) if config else []
        if len(bindings) > 1:
            raise self.unnamed(store, bindings)
        return StoreSpec(binding=bindings[0]) if bindings else None

    def embedded(self, store: str) -> StoreSpec:
        """Names a file for the store, if the other store is one."""
        other = self.store("d1" if store == "kv" else "kv")
        if other is None or not other.file:
            raise self.unnamed(store)
        return StoreSpec(
            file=str(Path(other.file).with_suffix(".json" if store == "kv" else ".sqlite"))
        )

    def unnamed(self, store: str, bindings: Collection[str] = ()) -> UsageError:
        choices = f" The Wrangler config has: {', '.join(bindings)}." if bindings else ""
        choices = choices or " If the Wrangler config has no such binding yet, add one."
        return UsageError(
            f"Which {store.upper()} store?",
            f"Name a binding, an id or a file with --{store}.{choices}",
        )
