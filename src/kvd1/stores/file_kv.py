"""KV in a dump file.

The dump is indexed in a scratch database. A write is acknowledged once it is in a log beside the
dump, which `close` folds in and which a later open replays if the process died first.
"""

import json
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

import apsw

from kvd1 import limits
from kvd1.clock import Clock
from kvd1.entry import Entry, to_json
from kvd1.errors import StoreError, UsageError
from kvd1.files import private
from kvd1.stores.base import Listed, Page, Usage
from kvd1.stores.dump import Dump, from_record, to_record, write_dump
from kvd1.stores.sqlite_d1 import scratch, transaction


class FileKV:
    remote = False
    write_keys = limits.BATCH_ENTRIES

    def __init__(self, path: Path, clock: Clock, usage: Usage, *, writable: bool) -> None:
        self.path, self.clock, self.usage, self.writable = path, clock, usage, writable
        self.label = f"file {path}"
        self._log = path.with_name(f"{path.name}.kvd1-log")
        self._loaded: apsw.Connection | None = None
        self._is_foreign = False

    @property
    def _index(self) -> apsw.Connection:
        if self._loaded is None:
            index = scratch()
            index.execute(
                "CREATE TABLE kv (key TEXT PRIMARY KEY, metadata, expiration, from_ttl, value)"
            )
            with transaction(index):
                self._load(index)
                self._replay(index)
            self._loaded = index
        return self._loaded

    def _load(self, index: apsw.Connection) -> None:
        if not self.path.exists():
            return
        dump = Dump(self.path, self.clock.now())
        try:
            _insert(index, "INSERT", dump)
        except apsw.ConstraintError as error:
            number = index.execute("SELECT count(*) + 1 FROM kv").get
            raise UsageError(
                f"{self.path}, record {number}: its key is already in the file.",
                "Remove the one that you do not want.",
            ) from error
        self._is_foreign = dump.is_foreign
        self.usage.caveats += dump.caveats

    def _replay(self, index: apsw.Connection) -> None:
        if self._log.exists():
            with self._log.open("rb") as log:
                for line in log:
                    try:
                        change = json.loads(line)
                    except ValueError:
                        continue  # cut short, so never acknowledged
                    puts = [from_record(record, 0) for record in change["put"]]
                    _apply(index, puts, change["delete"])

    def list(self, prefix: str, cursor: str | None) -> Page:
        self.usage.counts["kv_lists"] += 1
        rows = self._index.execute(
            "SELECT key, metadata, expiration, from_ttl FROM kv"
            " WHERE key >= ?1 AND key < ?2 || x'ff' AND key != ?3 ORDER BY key LIMIT ?4",
            (max(prefix, cursor or ""), prefix, cursor or "", limits.KV_LIST_KEYS),
        )
        keys = [Listed(*row) for row in rows]
        return Page(keys, keys[-1].key if len(keys) == limits.KV_LIST_KEYS else None)

    def get(self, keys: Sequence[Listed], exact: Callable[[str], bool]) -> Iterator[Entry | None]:
        self.usage.counts["kv_reads"] += len(keys)
        names = to_json([listed.key for listed in keys])
        rows = self._index.execute(
            "SELECT kv.value FROM json_each(?) AS j LEFT JOIN kv ON kv.key = j.value", (names,)
        )
        for listed, (value,) in zip(keys, rows, strict=True):
            yield None if value is None else listed.entry(value)

    def put(self, entries: Sequence[Entry]) -> Sequence[str]:
        return self._write(entries, [])

    def delete(self, keys: Sequence[str]) -> Sequence[str]:
        return self._write([], keys)

    def _write(self, puts: Sequence[Entry], deletes: Sequence[str]) -> Sequence[str]:
        index = self._index
        if self._is_foreign:
            raise UsageError(
                f"{self.path} is an export that kvd1 only reads, since it could not write it back.",
                "Name a new file under [kv] as a target, or use the namespace itself.",
            )
        try:
            self._log.parent.mkdir(parents=True, exist_ok=True)
            with open(self._log, "ab", opener=private) as log:
                log.write(b"\n")
                log.write(to_json({"put": list(map(to_record, puts)), "delete": deletes}).encode())
                log.flush()
                os.fsync(log.fileno())
        except OSError as error:
            raise StoreError(
                f"Cannot write beside {self.path}: {error.strerror}.", "Check the folder and disk."
            ) from error
        with transaction(index):
            _apply(index, puts, deletes)
        self.writable = True
        return []

    def close(self) -> None:
        if self.writable and self._log.exists():
            rows = self._index.execute(
                "SELECT key, value, metadata, expiration FROM kv ORDER BY key"
            )
            write_dump(self.path, (Entry(*row) for row in rows))
            self._log.unlink(missing_ok=True)
        if self._loaded:
            self._loaded.close()


def _apply(index: apsw.Connection, puts: Sequence[Entry], deletes: Sequence[str]) -> None:
    _insert(index, "REPLACE", puts)
    index.executemany("DELETE FROM kv WHERE key = ?", [(key,) for key in deletes])


def _insert(index: apsw.Connection, verb: str, entries: Iterable[Entry]) -> None:
    # The numbers are places in an Entry. The value goes last, so that a listing need not read it.
    index.executemany(f"{verb} INTO kv VALUES (?1, ?3, ?4, ?6, ?2)", entries)
