"""KV in a dump file.

The dump is indexed in a scratch database. A write is acknowledged once it is in a log beside the
dump, which `close` folds in and which a later open replays if the process died first.

A dump has one writer at a time, since each would fold in only what it had read itself.
"""

import json
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import apsw
from filelock import FileLock, Timeout

from kvd1 import limits
from kvd1.clock import Clock
from kvd1.entry import Entry, to_json
from kvd1.errors import GateError, StoreError, UsageError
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
        self._lock = FileLock(path.with_name(f".{path.name}.kvd1-lock"), thread_local=False)
        self._as_loaded: Sequence[tuple[int, int]] = []

    @property
    def _index(self) -> apsw.Connection:
        if self._loaded is None:
            index, self._as_loaded = scratch(), self._versions()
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
            if not self._become_the_writer():
                raise GateError(
                    f"Another kvd1 process is writing {self.path}, or has changed it.",
                    "Nothing was lost. Once that has ended, repeat this command.",
                )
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

    def _versions(self) -> Sequence[tuple[int, int]]:
        stats = (path.stat() for path in (self.path, self._log) if path.exists())
        return [(stat.st_mtime_ns, stat.st_size) for stat in stats]

    def _become_the_writer(self) -> bool:
        """Takes the lock until `close`. False if another has it, or has written since the load."""
        if not self._lock.is_locked:
            with suppress(Timeout):
                self._lock.acquire(blocking=False)
            if self._versions() != self._as_loaded:
                self._lock.release()
        return self._lock.is_locked

    def close(self) -> None:
        try:
            if self.writable and self._log.exists() and self._index and self._become_the_writer():
                query = "SELECT key, value, metadata, expiration FROM kv ORDER BY key"
                write_dump(self.path, (Entry(*row) for row in self._index.execute(query)))
                self._log.unlink(missing_ok=True)
        finally:
            self._lock.release()
        if self._loaded:
            self._loaded.close()


def _apply(index: apsw.Connection, puts: Sequence[Entry], deletes: Sequence[str]) -> None:
    _insert(index, "REPLACE", puts)
    index.executemany("DELETE FROM kv WHERE key = ?", [(key,) for key in deletes])


def _insert(index: apsw.Connection, verb: str, entries: Iterable[Entry]) -> None:
    # The numbers are places in an Entry. The value goes last, so that a listing need not read it.
    index.executemany(f"{verb} INTO kv VALUES (?1, ?3, ?4, ?6, ?2)", entries)
