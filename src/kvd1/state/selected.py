"""The rows that selects have written, so that the next run can tell them from the user's own."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import apsw

from kvd1 import limits, sql
from kvd1.entry import to_json
from kvd1.state.ledger import GIVEN_KEYS, Ledger, mine
from kvd1.stores.base import Statement

Value = str | bytes | int | float | None
Values = dict[str, Value]  # by column


class Written(NamedTuple):
    """What selects wrote to one row."""

    table: str  # lowercase
    match: list[str]  # the columns whose values make its key
    columns: list[str]
    was: Values | None  # what those held before; None if a select made the row
    entry: str | None = None  # of a made row: the key that an ordinary family would take it for
    pending: str | None = None  # the row still lacks a foreign key, and will then count as this
    copy: float = 0  # when the copy that counted it began
    identity: str | None = None  # a digest of the row's primary key


def key_of(table: str, match: Values) -> str:
    """Gives a digest of a row's match. It is a stored format."""
    described = to_json([table.lower(), [packed(value) for value in match.values()]])
    return hashlib.sha256(described.encode()).hexdigest()[:32]


def packed(value: Value) -> Any:
    """Gives a value in a form that JSON can hold. A BLOB is its hex, in an array."""
    return [value.hex()] if isinstance(value, bytes) else value


def read(ledger: Ledger, condition: str = "1") -> Iterator[tuple[str, str]]:
    """Gives each key, with the text that `parse` reads."""
    query = f"SELECT key, detail FROM _kvd1_selected WHERE {ledger.mine} AND {condition}"
    rows = ledger.by_key(query) if ledger.has("_kvd1_selected") else ()
    return ((key, text) for key, text in rows)


def copy_to(local: apsw.Connection, ledger: Ledger) -> None:
    """Gives a rehearsal, whose control tables are in `local`, the real records."""
    with local:
        rows = ((ledger.name, *row) for row in read(ledger))
        local.executemany("INSERT INTO _kvd1_selected VALUES (?, ?, ?)", rows)


def pending(ledger: Ledger, key: str | None = None) -> Iterator[tuple[str, str]]:
    """Gives the records of the rows that still lack a foreign key; or only that of `key`."""
    chosen = f" AND key = {sql.literal(key)}" if key else ""
    return read(ledger, f"detail ->> 5 IS NOT NULL{chosen}")


def entries(ledger: Ledger) -> set[str]:
    """Gives the keys that an ordinary family would take made rows for."""
    return {parse(text).entry or "" for _, text in read(ledger, "detail ->> 4 IS NOT NULL")}


def parse(text: str) -> Written:
    written = Written(*json.loads(text))
    was = written.was and {
        column: bytes.fromhex(value[0]) if isinstance(value, list) else value
        for column, value in written.was.items()
    }
    return written._replace(was=was)


def store(name: str, rows: Sequence[tuple[str, Written]]) -> Statement:
    replace = "REPLACE INTO _kvd1_selected SELECT ?1, value ->> 0, value ->> 1 FROM json_each(?2)"
    return Statement(replace, (name, to_json([(key, detail(written)) for key, written in rows])))


def detail(written: Written) -> str:
    """Gives the text that `parse` reads."""
    was: Any = written.was and {column: packed(value) for column, value in written.was.items()}
    while was and len(to_json(was).encode()) > limits.CHUNK_BYTES:  # an export could not hold it
        del was[max(was, key=lambda column: len(to_json(was[column])))]
    return to_json(written._replace(was=was))


def forget(name: str, keys: Sequence[str]) -> Statement:
    delete = f"DELETE FROM _kvd1_selected WHERE {mine(name)} AND {GIVEN_KEYS}"
    return Statement(delete, (to_json(keys),))
