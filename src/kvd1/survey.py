"""The Python API before there is a spec: look at the stores, and draft one."""

import hashlib
import os
import re
from collections.abc import Collection
from contextlib import closing
from pathlib import Path
from shlex import quote

from kvd1.clock import Clock, Observer
from kvd1.discovery import inspection, names
from kvd1.discovery.draft import Section, render
from kvd1.discovery.draft_from_keys import Drafter, kept
from kvd1.discovery.draft_from_tables import draft_tables
from kvd1.discovery.namespace import families_of
from kvd1.discovery.sampling import Sample, sample_kv
from kvd1.discovery.tables import SAMPLED_ROWS, TableProfile, profile_tables
from kvd1.discovery.verdicts import UNKNOWABLE, judge_family
from kvd1.errors import StoreError, UsageError
from kvd1.files import write_text
from kvd1.mapping.compiled import Mapping
from kvd1.reports.results import Block, Result
from kvd1.spec.load import load_spec, parse_spec
from kvd1.spec.model import StoreSpec
from kvd1.stores.connect import Access, Connector
from kvd1.stores.retry import Database, Retry
from kvd1.words import counted, suggest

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
        self._access = access or Access()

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
        flags = "".join(f" --{store} {quote(name)}" for store, name in self._given.items() if name)
        result.next = (
            f"`kvd1 init{flags}` drafts a spec; add --to kv or --to cache to start from the tables."
        )
        return result

    def init(self, *, to: str = "d1", only: Collection[str] = (), force: bool = False, keys: dict[str, str] | None = None) -> Result:
        """Write a draft spec that moves every key, or the `only` families, and loses nothing."""
        if self.path.exists() and not force:
            raise UsageError(
                f"{self.path} already exists.",
                "Pass --force to replace it, or --spec for another file.",
            )
        kv, d1 = (self._store(store) or self._embedded(store) for store in ("kv", "d1"))
        notes = [
            "Drafted by `kvd1 init`. Edit it freely; `kvd1 plan` rehearses it on every key. "
            'Give a family the indexes that your queries need, as in: indexes = [["status"]]'
        ]
        sections = (
            self._from_keys(kv, only, notes) if to == "d1" else self._from_tables(d1, only, notes)
        )
        source = kv if to == "d1" else d1
        name = (
            names.snake(source.binding or Path(source.file or "").stem).replace("_", "-") or "state"
        )
        name = _with_choice(name, only)
        text = render(name, to, kv, d1, sections, notes)
        Mapping(parse_spec(text, "the draft"))
        write_text(self.path, text)
        families = {section.name: section.keys["key"] for section in sections}
        result = Result("init", f"Wrote {self.path}, with {counted(len(sections), 'family')}.")
        result.next, result.notes = "Read it, then run `kvd1 plan`.", notes[1:]
        result.details = {"file": str(self.path), "families": families}
        result.blocks = [
            Block(
                grid=(["family", "key"], [list(pair) for pair in families.items()]), text_columns=2
            )
        ]
        return result

    def _from_keys(self, kv: StoreSpec, only: Collection[str], notes: list[str]) -> list[Section]:
        sample = self._sample(kv)
        families = families_of(sample)
        if not families:
            raise StoreError(
                "The namespace is empty, so there is nothing to draft from.",
                "Check --kv, --env and --local.",
            )
        _check_chosen(only, [family.name for family in families])
        notes.append(sample.describe())
        drafter, sections = Drafter(families, sample.complete, notes), []
        for family in families:
            verdict = judge_family(family, self.clock.now())
            sections += (
                [kept(family)]
                if only and family.name not in only
                else drafter.sections(family, verdict)
            )
        if not sample.complete and families[-1].key.match("\0") is None:
            rest = drafter.catch_all()
            sections.append(Section(rest.name, {"key": "{key}", "keep": True}) if only else rest)
        return sections

    def _from_tables(self, d1: StoreSpec, only: Collection[str], notes: list[str]) -> list[Section]:
        sections = draft_tables(self._profiles(d1, source=True), notes)
        if not sections:
            raise StoreError(
                "The database has no table with a primary key to draft from.",
                "Check --d1, --env and --local.",
            )
        _check_chosen(only, [section.name for section in sections])
        return [s for s in sections if not only or s.name in only]

    def _connector(self) -> Connector:
        return Connector(self.path.parent, self._access, Retry(self.clock, self.observer))

    def _sample(self, spec: StoreSpec) -> Sample:
        connector = self._connector()
        with closing(connector.kv(spec, source=True, writable=False)) as kv:
            self.observer.note(f"Reading KV: {kv.label}")
            return sample_kv(kv, connector.usage, self.budget, self.observer)

    def _profiles(self, spec: StoreSpec, source: bool) -> list[TableProfile]:
        connector = self._connector()
        with closing(connector.d1(spec, source=source, writable=False)) as d1:
            self.observer.note(f"Reading D1: {d1.label}")
            return profile_tables(Database(d1, connector.retry))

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


def _with_choice(name: str, only: Collection[str]) -> str:
    """Specs that move different families of one namespace must not share a record."""
    if not only:
        return name
    chosen = " ".join(sorted(set(only)))
    whole = f"{name}-{names.snake(chosen).replace('_', '-')}"
    if re.fullmatch(r"[a-z0-9-]{1,64}", whole):
        return whole
    return f"{name[:55]}-{hashlib.sha256(chosen.encode()).hexdigest()[:8]}"


def _check_chosen(only: Collection[str], known: list[str]) -> None:
    for name in only:
        if name not in known:
            raise UsageError(f'--only names "{name}", which was not found.', suggest(name, known))
