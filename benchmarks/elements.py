"""One entry with many elements, for each shape of collection and of table."""

import statistics
import time

import kvd1
from tests.support.project import Project, record

SIZES = (5_000, 50_000)
_OWN_TABLES = (
    "CREATE TABLE t (n INTEGER PRIMARY KEY, id TEXT UNIQUE)",
    "CREATE TABLE c (n INTEGER PRIMARY KEY, up INTEGER, i INTEGER)",
    "CREATE TABLE d (n INTEGER PRIMARY KEY, up INTEGER, i INTEGER)",
)
_BY_ID = "parent_key.up = 'n', order = ['n']"
_TAG = "table = 'tags', on.id = 'tag_id', value = { column = 'name', type = 'text' }, create = true"


def _scalars(kind):
    return f"value = {{ column = 'i', type = '{kind}' }}"


# A name, the child's spec, its collection from the numbers of its elements, and existing tables.
SHAPES = [
    ("objects", "columns.i = 'integer'", lambda ns: [{"i": n} for n in ns], ()),
    ("integers", _scalars("integer"), list, ()),
    ("reals", _scalars("real"), lambda ns: [n / 7 for n in ns], ()),
    ("texts", _scalars("text"), lambda ns: [f"a, é{n}" for n in ns], ()),
    ("a map", f"map = 'k', {_scalars('integer')}", lambda ns: {f"k{n}": n for n in ns}, ()),
    ("lookups", f"lookups.tag = {{ {_TAG} }}", lambda ns: [f"t{n}" for n in ns], ()),
    (
        "two levels, by surrogate ids",
        f"{_BY_ID}, columns.i = 'integer', children.d = {{ {_BY_ID}, {_scalars('integer')} }}",
        lambda ns: [{"i": n, "d": [n]} for n in ns],
        _OWN_TABLES,
    ),
]


def elements(folder, runs):
    print("\n### Elements of one entry\n\n| elements | 5,000 | 50,000 | ratio |\n|---|--:|--:|--:|")
    for name, *shape in SHAPES:
        small, large = (
            statistics.median(_seconds(folder, size, *shape) for _ in range(runs)) for size in SIZES
        )
        print(f"| {name} | {small:.2f} s | {large:.2f} s | {large / small:.1f} |")


def _seconds(folder, size, child, collection, tables):
    """A copy, a second one that appends an element, and a verify, without Python's start."""
    (folder / "d1.sqlite").unlink(missing_ok=True)
    project = Project(folder).spec(f"[families.t]\nkey = 't:{{id}}'\nchildren.c = {{ {child} }}\n")
    if tables:
        project.sql(*tables)
    migration, seconds = kvd1.Migration(folder / "kvd1.toml"), 0.0
    for count, command in ((size, "copy"), (size + 1, "copy"), (size + 1, "verify")):
        project.dump([record("t:1", {"c": collection(range(count))})])
        began = time.perf_counter()
        report = migration.copy(overwrite=True) if command == "copy" else migration.verify()
        seconds += time.perf_counter() - began
        assert report.ok, report.summary
    return seconds
