"""Saves and restores a project's two stores as plain data, without kvd1."""

import json
from contextlib import closing

import apsw

from tests.support.project import as_json
from tests.support.wrappers import WRAPPER


def sql(project, *statements):
    """Through apsw, because the standard library's SQLite may be too old for kvd1's triggers."""
    with closing(apsw.Connection(str(project.folder / "d1.sqlite"))) as connection:
        return [list(connection.execute(text)) for text in statements][-1]


def _inserts(project, table):
    columns = sql(project, f"SELECT name FROM pragma_table_info('{table}')")
    values = " || ', ' || ".join(f'quote("{name}")' for (name,) in columns)
    rows = sql(project, f'SELECT {values} FROM "{table}"')
    return [f'INSERT INTO "{table}" VALUES ({row})' for (row,) in rows]


def save(project):
    """Triggers come after the rows, so that restoring fires none."""
    objects = sql(project, "SELECT type, name, sql FROM sqlite_master WHERE sql IS NOT NULL")
    tables = {name: text for kind, name, text in objects if kind == "table"}
    rows = [text for table in tables for text in _inserts(project, table)]
    others = [text for kind, _, text in objects if kind != "table"]
    return {
        "spec": (project.folder / "kvd1.toml").read_text(),
        "kv": json.loads((project.folder / "kv.json").read_text()),
        "d1": [*tables.values(), *rows, *others],
    }


def restore(project, saved):
    (project.folder / "kvd1.toml").write_text(saved["spec"])
    (project.folder / "d1.sqlite").unlink(missing_ok=True)
    project.dump(saved["kv"])
    sql(project, "BEGIN", *saved["d1"], "COMMIT")


def contents(project):
    """What the application would see: KV's entries, its own tables and the misfits."""
    names = "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT GLOB '_kvd1_*'"
    found = {
        "kv": as_json(project.dumped()),
        "rows": sorted(text for (name,) in sql(project, names) for text in _inserts(project, name)),
        "misfits": sql(project, "SELECT key, data FROM _kvd1_misfits ORDER BY key"),
        "triggers": sql(project, "SELECT count(*) FROM sqlite_master WHERE type = 'trigger'"),
    }
    return json.loads(json.dumps(found, default=bytes.decode))


def answer(project, words):
    """What a program that runs the command can rely on."""
    ran = project.json(*words, expect=None)
    stable = ("counts", "mode", "serving", "misfits", "backlog", "pushed", "mapping", "steps")
    values = {name: ran.json[name] for name in stable if name in ran.json}
    values["counts"] = ran.counts if "counts" in values else {}
    return {"code": ran.code, "fields": sorted(ran.json), "values": values}


def deploy_a_new_wrapper(project):
    """It checks in with each record."""
    now = "unixepoch() * 1000"
    sql(
        project,
        f"REPLACE INTO _kvd1_wrappers SELECT migration, '{WRAPPER}', {now} FROM _kvd1_modes",
    )
