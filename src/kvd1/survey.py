"""The Python API before there is a spec: look at the stores, and draft one."""

import os
import re
from collections.abc import Collection
from contextlib import ExitStack, closing
from pathlib import Path
from shlex import quote
from tempfile import TemporaryDirectory

from kvd1.clock import Clock, Observer
from kvd1.commands.plan import Planned, plan
from kvd1.discovery import inspection, names
from kvd1.discovery.column_matches import GUESS
from kvd1.discovery.draft import render
from kvd1.discovery.namespace import families_of
from kvd1.discovery.sampling import Sample, sample_kv
from kvd1.discovery.sections import from_keys, from_tables, name_with_choice
from kvd1.discovery.tables import SAMPLED_ROWS, TableProfile, profile_tables
from kvd1.discovery.time_units import with_usual_units
from kvd1.discovery.verdicts import UNKNOWABLE, judge_family
from kvd1.errors import Kvd1Error, UsageError
from kvd1.files import write_text
from kvd1.mapping.compiled import Mapping
from kvd1.parts import assemble
from kvd1.reports.drafted import with_rehearsal
from kvd1.reports.results import Block, Result
from kvd1.schema.catalog import Catalog
from kvd1.schema.traits import mapping_for
from kvd1.spec.load import load_spec, parse_spec
from kvd1.spec.model import Spec, StoreSpec
from kvd1.state.options import PlanOptions
from kvd1.state.scope import StoreNames
from kvd1.stores.base import Usage
from kvd1.stores.connect import Access, Connector
from kvd1.stores.dump import write_dump
from kvd1.stores.file_kv import FileKV
from kvd1.stores.retry import Database, Retry
from kvd1.words import counted

_ID = re.compile(r"[0-9a-f]{32}|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


class Survey:
    """`kv` and `d1` are each a binding, an id or a file. Left out, they come from the spec if
    there is one, else from the Wrangler config if it has just one such binding."""

    def __init__(
        self,
        kv: str | None = None,
        d1: str | None = None,
        access: Access | None = None,
        *,
        spec: str | Path = "kvd1.toml",
        budget: int = 200,
        observer: Observer | None = None,
    ) -> None:
        self.path, self.budget = Path(spec), budget
        self.observer, self.clock = observer or Observer(), Clock()
        self._given = {"kv": kv, "d1": d1}
        self._access, self._usage = access or Access(), Usage()
        self._reaches_d1 = True

    def inspect(self) -> Result:
        """What is stored, and where it belongs."""
        asked = [store for store, name in self._given.items() if name] or ["kv", "d1"]
        stores = {store: found for store in asked if (found := self._store(store))}
        if not stores:
            raise self._unnamed("kv")
        result = Result("inspect", details={"families": [], "tables": []}, notes=[UNKNOWABLE])
        said, now = [], self.clock.now()
        if "kv" in stores:
            sample = self._sample(stores["kv"])
            families = families_of(sample)
            described = [inspection.describe_family(f, judge_family(f, now), now) for f in families]
            sampled = {
                "keys": len(sample.keys),
                "values": len(sample.entries),
                "complete": sample.complete,
                "requests": sample.requests,
            }
            result.details |= {"families": described, "sampled": sampled}
            result.blocks += map(inspection.family_block, described)
            said.append(f"{counted(len(families), 'key family')} in KV. {sample.describe()}")
        if "d1" in stores:
            profiles = self._profiles(stores["d1"], source=len(stores) == 1)
            result.details["tables"] = [inspection.describe_table(profile) for profile in profiles]
            result.blocks += map(inspection.table_block, result.details["tables"])
            rows = f", typed from up to {SAMPLED_ROWS:,} rows each" if profiles else ""
            said.append(f"{counted(len(profiles), 'table')} in D1{rows}.")
        result.summary = " ".join(said)
        result.notes += self._usage.caveats
        flags = "".join(f" --{store} {quote(name)}" for store, name in self._given.items() if name)
        result.next = (
            f"`kvd1 init{flags}` drafts a spec; add --to kv or --to cache to start from the tables."
        )
        return result

    def init(
        self,
        *,
        to: str = "d1",
        only: Collection[str] = (),
        force: bool = False,
        key_columns: dict[str, str] | None = None,
    ) -> Result:
        """Write a draft spec that moves every key, or the `only` families, and loses nothing."""
        if self.path.exists() and not force:
            raise UsageError(
                f"{self.path} already exists.",
                "Pass --force to replace it, or --spec for another file.",
            )
        kv, d1 = (self._store(store) or self._embedded(store) for store in ("kv", "d1"))
        notes = ["Drafted by `kvd1 init`. Edit it freely; `kvd1 plan` rehearses it on every key."]
        sample = self._sample(kv) if to == "d1" else Sample()
        if key_columns and to == "d1":
            raise UsageError("--key is for a draft from tables.", "Add --to cache or --to kv.")
        if to == "d1":
            profiles = self._profiles_if_any(d1, notes)
            sections = from_keys(sample, profiles, only, notes, self.clock.now())
        else:
            profiles = self._profiles(d1, source=True)
            sections = from_tables(profiles, only, notes, key_columns or {}, to == "cache")
        source = kv if to == "d1" else d1
        name = (
            names.snake(source.binding or Path(source.file or "").stem).replace("_", "-") or "state"
        )
        name = name_with_choice(name, only)
        text = render(name, to, kv, d1, sections, notes)
        spec = parse_spec(text, "the draft")
        Mapping(spec)
        rehearsed = self._rehearse(spec, sample)
        write_text(self.path, text)
        families = {section.name: section.keys["key"] for section in sections}
        result = Result("init", f"Wrote {self.path}, with {counted(len(sections), 'family')}.")
        result.next = "Read it, then run `kvd1 plan`."
        result.notes = [*notes[1:], *self._usage.caveats]
        guesses = [line for section in sections for line in section.remarked(GUESS)]
        result.details = {"file": str(self.path), "families": families, "guesses": guesses}
        result.blocks = [
            Block(
                grid=(["family", "key"], [list(pair) for pair in families.items()]), text_columns=2
            )
        ]
        result.blocks += [Block("Check these guesses", guesses)] if guesses else []
        return with_rehearsal(result, rehearsed) if rehearsed else result

    def _rehearse(self, spec: Spec, sample: Sample) -> Planned | None:
        """On the sample, against the real tables. None if D1 cannot be reached."""
        if not self._reaches_d1:
            return None
        connector, to_d1 = self._connector(), spec.to == "d1"
        is_whole = to_d1 and sample.complete and len(sample.entries) == len(sample.keys)
        with TemporaryDirectory() as folder, ExitStack() as stack:
            dump = Path(folder) / "sample.json"
            write_dump(dump, sample.entries.values())
            kv = stack.enter_context(closing(FileKV(dump, self.clock, Usage(), writable=False)))
            d1 = stack.enter_context(
                closing(connector.d1(spec.d1, source=not to_d1, writable=False))
            )
            database, stores = Database(d1, connector.retry), StoreNames("sample", "sample")
            parts = assemble(
                spec, mapping_for(spec, Catalog.read(database)), kv, database, stores, Usage()
            )
            size = None if is_whole else len(sample.entries) or SAMPLED_ROWS
            return plan(
                spec,
                parts.tables,
                parts.ledger,
                parts.engine,
                PlanOptions(allow_empty=True),
                size,
                None,
            )

    def _profiles_if_any(self, d1: StoreSpec, notes: list[str]) -> list[TableProfile]:
        try:
            return self._profiles(d1, source=False)
        except Kvd1Error as error:  # the database may be still to create
            self._reaches_d1 = False
            notes.append(
                f"D1 could not be read, so the draft makes its own tables: {error.message}"
            )
            return []

    def _connector(self) -> Connector:
        return Connector(
            self.path.parent, self._access, Retry(self.clock, self.observer), self._usage
        )

    def _sample(self, spec: StoreSpec) -> Sample:
        connector = self._connector()
        with closing(connector.kv(spec, source=True, writable=False)) as kv:
            self.observer.note(f"Reading KV: {kv.label}")
            return sample_kv(kv, connector.usage, self.budget, self.observer)

    def _profiles(self, spec: StoreSpec, source: bool) -> list[TableProfile]:
        connector = self._connector()
        with closing(connector.d1(spec, source=source, writable=False)) as d1:
            self.observer.note(f"Reading D1: {d1.label}")
            return with_usual_units(profile_tables(Database(d1, connector.retry)))

    def _store(self, store: str) -> StoreSpec | None:
        if name := self._given[store]:
            if _ID.fullmatch(name):
                return StoreSpec(id=name)
            if re.search(r"[./\\]", name):  # no binding has these
                return StoreSpec(file=Path(os.path.relpath(name, self.path.parent)).as_posix())
            self._connector().required_config().binding(store, name)
            return StoreSpec(binding=name)
        if self.path.exists():
            spec = load_spec(self.path)
            return spec.kv if store == "kv" else spec.d1
        config = self._connector().config
        bindings = list(config.bindings(store)) if config else []
        if len(bindings) > 1:
            raise self._unnamed(store, bindings)
        return StoreSpec(binding=bindings[0]) if bindings else None

    def _embedded(self, store: str) -> StoreSpec:
        """Where one store is a file, the other may as well be."""
        other = self._store("d1" if store == "kv" else "kv")
        if other is None or not other.file:
            raise self._unnamed(store)
        return StoreSpec(
            file=str(Path(other.file).with_suffix(".json" if store == "kv" else ".sqlite"))
        )

    def _unnamed(self, store: str, bindings: Collection[str] = ()) -> UsageError:
        choices = f" The Wrangler config has: {', '.join(bindings)}." if bindings else ""
        return UsageError(
            f"Which {store.upper()} store?",
            f"Name a binding, an id or a file with --{store}.{choices}",
        )
