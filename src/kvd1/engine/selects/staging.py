"""The staged keys, in the local tables that selects read, and what became of each."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from shutil import disk_usage
from tempfile import gettempdir
from time import monotonic

import apsw

from kvd1 import limits
from kvd1.clock import Clock
from kvd1.engine.pairs import Pair
from kvd1.entry import BOM, Entry, to_text
from kvd1.errors import UsageError
from kvd1.mapping.compiled import Mapping
from kvd1.mapping.model.families import StagedFamily
from kvd1.mapping.model.selects import parts_of, skipped_query, staged_table, staging_ddl
from kvd1.mapping.secrets.masking import LIKELY_SECRET
from kvd1.outcomes import Outcome
from kvd1.stores.sqlite_d1 import scratch, transaction

_STEPS_BETWEEN_CHECKS = 200_000  # of SQLite's virtual machine


class Staging:
    def __init__(self, mapping: Mapping, clock: Clock, exact: bool) -> None:
        self._mapping, self._clock, self._exact = mapping, clock, exact
        self._holds_a_secret: dict[str, bool] = {}
        self.local = scratch()
        # A small cache, since each row is a transaction, and a commit walks every unwritten page.
        self.local.pragma("cache_size", -2000)
        self.local.execute("; ".join(staging_ddl(mapping.staged_families)))
        self.local.execute(
            "ATTACH '' AS _work;"
            " CREATE TABLE _work.keys (key TEXT PRIMARY KEY, outcome TEXT) WITHOUT ROWID"
        )

    def add(self, pairs: Iterable[Pair]) -> None:
        """Stages those of the pairs that are of a staged family."""
        now = self._clock.now()
        with transaction(self.local):
            for pair in pairs:
                if not isinstance(pair.family, StagedFamily):
                    continue
                outcome = Outcome.EXPIRED if pair.kv else Outcome.REJECTED
                if pair.kv and not pair.kv.expired(now):
                    outcome = Outcome.UNUSED
                    self._insert(pair.family, pair.parts, pair.kv)
                self.local.execute("REPLACE INTO _work.keys VALUES (?, ?)", (pair.key, outcome))

    def _insert(self, family: StagedFamily, parts: tuple[str, ...], entry: Entry) -> None:
        # A bulk read drops a BOM, and the rows must not depend on the way to KV.
        text = to_text(entry.value if self._exact else entry.value.removeprefix(BOM))
        value = entry.value if text is None else text
        row = (entry.key, *(parts if parts_of(family) else ()), value, *entry[2:4])
        marks = ", ".join("?" * len(row))
        self.local.execute(f"REPLACE INTO {staged_table(family)} VALUES ({marks})", row)

    def skip(self) -> None:
        """Removes the skipped keys. Each condition sees the keys as they were before any."""
        skipping = [family for family in self._mapping.staged_families if family.skip]
        for family in skipping:
            with self.running(f"families.{family.name}.skip", [family]):
                self.local.execute(
                    f"UPDATE _work.keys AS _keys SET outcome = '{Outcome.SKIPPED}'"
                    f" WHERE _keys.key IN ({skipped_query(family, family.skip or '')})"
                )
        for family in skipping:
            skipped = f"SELECT key FROM _work.keys WHERE outcome = '{Outcome.SKIPPED}'"
            self.local.execute(f"DELETE FROM {staged_table(family)} WHERE key IN ({skipped})")

    def use(self, named: object) -> list[str]:
        """Marks as used the key that a row names, or each of a JSON array. Gives those found."""
        if not isinstance(named, str):
            return []
        self.local.execute(
            f"UPDATE _work.keys SET outcome = '{Outcome.USED}'"
            f" WHERE key = ? AND outcome IN ('{Outcome.USED}', '{Outcome.UNUSED}')",
            (named,),
        )
        if self.local.changes():
            return [named]
        with suppress(ValueError, RecursionError):
            if isinstance(several := json.loads(named), list):
                return [key for one in several for key in self.use(one)]
        return []

    def outcomes(self) -> Iterator[tuple[str, Outcome]]:
        rows = self.local.execute("SELECT key, outcome FROM _work.keys")
        return ((key, Outcome(outcome)) for key, outcome in rows)

    def has(self, *outcomes: Outcome) -> bool:
        marks = ", ".join("?" * len(outcomes))
        query = f"SELECT 1 FROM _work.keys WHERE outcome IN ({marks}) LIMIT 1"
        return bool(self.local.execute(query, outcomes).get)

    def entry(self, key: str) -> Entry | None:
        family = self._mapping.family_of(key)
        if not isinstance(family, StagedFamily):
            return None
        query = f"SELECT CAST(value AS BLOB), metadata FROM {staged_table(family)} WHERE key = ?"
        found = self.local.execute(query, (key,)).get
        return Entry(key, *found) if found else None

    def holds_a_secret(self, family: StagedFamily) -> bool:
        """Whether any of the family's entries may."""
        if family.name not in self._holds_a_secret:
            texts = f"SELECT CAST(value AS BLOB), metadata FROM {staged_table(family)}"
            self._holds_a_secret[family.name] = bool(family.secrets) or any(
                LIKELY_SECRET.search(f"{to_text(value)} {metadata}")
                for value, metadata in self.local.execute(texts)
            )
        return self._holds_a_secret[family.name]

    @contextmanager
    def running(self, place: str, families: Iterable[StagedFamily]) -> Iterator[None]:
        """Runs a user's query within its limits, and words any failure. It reads those families."""
        deadline, free = monotonic() + limits.SELECT_SECONDS, disk_usage(gettempdir()).free

        def has_run_away() -> bool:
            # Only the disk itself shows what a sort has spilled.
            grown = free - disk_usage(gettempdir()).free
            return monotonic() > deadline or grown > limits.SELECT_BYTES

        pages, size = (self.local.pragma(n, schema="_work") for n in ("page_count", "page_size"))
        self.local.pragma("max_page_count", pages + limits.SELECT_BYTES // size, schema="_work")
        self.local.set_progress_handler(has_run_away, _STEPS_BETWEEN_CHECKS)
        try:
            yield
        except (apsw.InterruptError, apsw.FullError) as error:
            raise UsageError(
                f"In the spec, {place}: it was stopped. It may take {limits.SELECT_SECONDS:g} "
                f"seconds, and {limits.SELECT_BYTES / 1e9:g} GB or whatever the disk has.",
                "Look for a join with no condition, or a recursion with no end.",
            ) from error
        except (apsw.SQLError, apsw.TooBigError) as error:
            self.local.set_progress_handler(None)
            raise self._failed(place, families, str(error)) from None
        finally:
            self.local.set_progress_handler(None)
            self.local.pragma("max_page_count", 2**32 - 2, schema="_work")

    def _failed(self, place: str, families: Iterable[StagedFamily], cause: str) -> UsageError:
        cause = "bad JSON path" if "JSON path" in cause else cause  # the rest may quote a value
        hint = "Correct its SQL."
        for family in families if "JSON" in cause else ():
            query = f"SELECT key FROM {staged_table(family)} WHERE NOT json_valid(value) LIMIT 1"
            if key := self.local.execute(query).get:
                cause += f", perhaps in {self._mapping.show_key(key)}"
                hint = (
                    'To leave such keys behind: skip = "NOT json_valid(value)", with OR before '
                    "any other condition."
                )
                break
        return UsageError(f"In the spec, {place}: it failed: {cause}.", hint)
