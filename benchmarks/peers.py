"""Other ways to load the dump into SQLite. None checks that an entry would come back equal.

Each imports what it needs, and returns the work to be timed. All but dlt, which makes its own
tables, fill those that `kvd1 schema --apply` made.
"""

import json
import sqlite3
from itertools import islice
from pathlib import Path

_BATCH_ENTRIES = 1000
_compact = json.JSONEncoder(separators=(",", ":")).encode


def _records():
    with Path("kv.json").open() as file:
        yield from map(json.loads, file)


def _batches():
    """The rows of `sessions` and of `messages`, a thousand entries at a time."""
    records = _records()
    while batch := list(islice(records, _BATCH_ENTRIES)):
        sessions, messages = [], []
        for record in batch:
            _, user, session = record["key"].split(":", 2)
            value = json.loads(record["value"])
            for position, message in enumerate(value.pop("messages")):
                role, content = message.pop("role"), message.pop("content")
                extra = _compact(message) if message else "{}"
                messages.append((user, session, position, role, content, extra))
            fields = value.pop("status"), value.pop("started_at"), value["config"].pop("model")
            sessions.append((user, session, *fields, _compact(value)))
        yield sessions, messages


def _loaded(path):
    return {"entries": sqlite3.connect(path).execute("SELECT count(*) FROM sessions").fetchone()[0]}


def sqlite3_script():
    """Written for this one shape of document, with one transaction for the whole load."""

    def run():
        with sqlite3.connect("d1.sqlite") as database:
            for sessions, messages in _batches():
                database.executemany("INSERT INTO sessions VALUES (?, ?, ?, ?, ?, ?)", sessions)
                database.executemany("INSERT INTO messages VALUES (?, ?, ?, ?, ?, ?)", messages)
        return _loaded("d1.sqlite")

    return run


def sqlite_utils():
    """It does not split a document into tables, so it is given the script's rows."""
    from sqlite_utils import Database

    def run():
        database = Database("d1.sqlite")
        tables = database["sessions"], database["messages"]
        names = [list(table.columns_dict) for table in tables]
        with database.atomic():
            for batch in _batches():
                for table, columns, rows in zip(tables, names, batch, strict=True):
                    table.insert_all([columns, *rows], batch_size=_BATCH_ENTRIES)
        return _loaded("d1.sqlite")

    return run


def dlt():
    import dlt

    def run():
        destination = dlt.destinations.sqlalchemy("sqlite:///dlt.sqlite")
        pipeline = dlt.pipeline(
            "bench", pipelines_dir="dlt", destination=destination, dataset_name="main"
        )
        documents = ({"key": r["key"], **json.loads(r["value"])} for r in _records())
        pipeline.run(documents, table_name="sessions")
        return _loaded("dlt.sqlite")

    return run
