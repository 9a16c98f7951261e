"""`doctor`: checks access, and on request the behaviours that Cloudflare does not promise."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from kvd1 import limits
from kvd1.context import Context
from kvd1.engine.key_writer import KeyWriter
from kvd1.entry import BOM, INTERNAL_PREFIX, Entry, to_json
from kvd1.errors import Kvd1Error, SqlError
from kvd1.mapping import sql
from kvd1.results import Check, Checklist
from kvd1.stores.base import Listed, Statement
from kvd1.stores.listing import pages

_DO_NOT_MIGRATE = "kvd1 relies on this, so do not move data here until it is fixed."
_SCRATCH = "_kvd1_doctor_"
_REPEATABLE = "ON CONFLICT DO NOTHING"  # after a lost reply, an insert is sent again
_ODD_KEYS = ("a/b%2F?c#d", "a\x1fb", "^...", "é 猫", "__proto__")
_ODD_VALUES = (bytes(range(256)), BOM + b"text", b"a\0b", b"")


def doctor(context: Context, write: bool) -> Checklist:
    checks = [
        _try("kv", "KV can be listed and read", partial(_reads_kv, context)),
        _try("d1", "D1 can be queried, and has the SQL that kvd1 uses", partial(_has_sql, context)),
    ]
    if checks[1].passed:
        checks.append(
            _try("spec", "The spec compiles against D1's tables", lambda: bool(context.layout))
        )
        checks.append(
            _try(
                "guards",
                "A guard's message comes back in D1's error",
                partial(_guards_speak, context),
            )
        )
    result = Checklist("doctor", checks=checks)
    if write and result.ok:
        checks += [*_kv_checks(context), *_d1_checks(context)]
    failed = [check for check in checks if not check.passed]
    result.summary = (
        f"{len(failed)} of {len(checks)} checks failed."
        if failed
        else f"All {len(checks)} checks passed."
    )
    result.next = failed[0].remedy if failed else "`kvd1 plan`"
    if not failed and not write:
        result.next = (
            "`kvd1 doctor --write` also checks permission to write, and kvd1's assumptions."
        )
    return result


def _try(name: str, claim: str, holds: Callable[[], bool], remedy: str = _DO_NOT_MIGRATE) -> Check:
    try:
        return (
            Check(name, True, claim) if holds() else Check(name, False, f"Not so: {claim}", remedy)
        )
    except Kvd1Error as error:
        return Check(
            name, False, f"Not so: {claim}. {error.message.rstrip('.')}", error.hint or remedy
        )


def _reads_kv(context: Context) -> bool:
    keys = context.kv.list("", None).keys[:1] or [Listed(f"{INTERNAL_PREFIX}doctor")]
    return len(list(context.kv.get(keys, lambda _: False))) == 1


def _has_sql(context: Context) -> bool:
    rows = context.database.rows(
        "SELECT hex(unhex('00ff')), json_group_array(value ->> 0 ORDER BY key DESC),"
        " json_set('{}', NULL, 1), unixepoch('subsec') > 0, CAST(?2 ->> '$' AS TEXT)"
        " FROM json_each(?1)",
        "[[1],[2]]",
        "9007199254740993",
    )
    return [list(row) for row in rows] == [["00FF", "[2,1]", "{}", 1, "9007199254740993"]]


def _guards_speak(context: Context) -> bool:
    numbers = ",".join(map(str, range(limits.BATCH_ENTRIES)))
    try:
        context.database.rows(sql.abort("?1"), f"doctor:{numbers}")
    except SqlError as error:
        return sql.aborted(error.message) == ["doctor", numbers]
    return False


def _kv_checks(context: Context) -> Iterator[Check]:
    prefix = f"{INTERNAL_PREFIX}doctor:{context.clock.token()}:"
    soon = int(context.clock.now()) + 3600  # in case this process dies before removing them
    keys = [Entry(prefix + key, b"v", None, soon) for key in _ODD_KEYS]
    values = [
        Entry(f"{prefix}{n}", value, to_json({"n": n}), soon) for n, value in enumerate(_ODD_VALUES)
    ]
    writer = KeyWriter(context, lambda: None, live=False)

    def written() -> bool:
        writer.write({entry.key: entry for entry in keys + values})
        return True

    def return_exactly(entries: list[Entry]) -> bool:
        wanted = [Listed(entry.key, entry.metadata, entry.expiration) for entry in entries]
        return _eventually(context, lambda: list(context.kv.get(wanted, lambda _: True)) == entries)

    def listed() -> bool:
        wanted = sorted(
            Listed(entry.key, entry.metadata, entry.expiration) for entry in keys + values
        )
        return _eventually(context, lambda: _listing(context, prefix) == wanted)

    def removed() -> bool:
        writer.write(dict.fromkeys(entry.key for entry in keys + values))
        return True

    writes = _try("kv write", "KV can be written", written)
    yield writes
    if writes.passed:
        yield _try("listing", "Listings give metadata and expiration, in byte order", listed)
        yield _try(
            "binary", "Binary values and a BOM read back exactly", partial(return_exactly, values)
        )
        remedy = "kvd1 reports such keys as rejected. --gateway reads them through a binding."
        yield _try(
            "odd keys",
            "Keys with odd characters can be read",
            partial(return_exactly, keys),
            remedy,
        )
        context.clock.sleep(1 if context.kv.remote else 0)  # KV takes one write to a key a second
        yield _try("kv delete", "The scratch keys were removed", removed, "They expire in an hour.")


def _listing(context: Context, prefix: str) -> list[Listed]:
    return [key for _, keys in pages(context.kv, prefix, internal=True) for key in keys]


def _eventually(context: Context, holds: Callable[[], bool]) -> bool:
    if holds():
        return True
    context.wait("Waiting for KV to show the scratch keys", context.spec.timing.kv_staleness)
    return holds()


@contextmanager
def _scratch_table(context: Context) -> Iterator[str]:
    table = _SCRATCH + context.clock.token()
    context.database.rows(
        f"CREATE TABLE IF NOT EXISTS {table}"
        f" (id TEXT PRIMARY KEY, parent TEXT REFERENCES {table} (id))"
    )
    try:
        yield table
    finally:
        context.database.rows(f"DROP TABLE IF EXISTS {table}")


def _drop_leftovers(context: Context) -> None:
    """The scratch tables of a run that was cut off."""
    for item in context.catalog.objects:
        if item.type == "table" and item.name.startswith(_SCRATCH):
            context.database.rows(f"DROP TABLE IF EXISTS {sql.name(item.name)}")


def _d1_checks(context: Context) -> Iterator[Check]:
    database = context.database

    def fails(*statements: str) -> bool:
        try:
            database.batch([Statement(text) for text in statements])
        except SqlError:
            return True
        return False

    def atomic() -> bool:
        _drop_leftovers(context)
        with _scratch_table(context) as table:
            insert = f"INSERT INTO {table} VALUES ('a', NULL)"
            return fails(insert, insert) and not database.rows(f"SELECT 1 FROM {table}")

    def triggers() -> bool:
        with _scratch_table(context) as table:
            database.rows(
                f"CREATE TRIGGER IF NOT EXISTS {table}_t AFTER INSERT ON {table} WHEN 1 BEGIN"
                f" SELECT RAISE(ABORT, 'no') WHERE iif(NEW.id = 'b', 1, 0); SELECT 1; END"
            )
            return fails(f"INSERT INTO {table} VALUES ('b', NULL)") and not fails(
                f"INSERT INTO {table} VALUES ('a', NULL) {_REPEATABLE}"
            )

    def deferred() -> bool:
        with _scratch_table(context) as table:
            rows = ("('a', 'b')", "('b', NULL)")
            inserts = (f"INSERT INTO {table} VALUES {row} {_REPEATABLE}" for row in rows)
            return not fails("PRAGMA defer_foreign_keys = ON", *inserts)

    def large() -> bool:
        text = "é\0" + "x" * (limits.ENTRY_BYTES - 3)
        results = database.batch([Statement("SELECT octet_length(?1)", (text,))] * 8)
        return {rows[0][0] for rows in results} == {limits.ENTRY_BYTES}

    yield _try("atomic", "A batch that fails leaves nothing behind", atomic)
    yield _try(
        "triggers",
        "Triggers can be created, and fire",
        triggers,
        "`kvd1 copy` needs none; `kvd1 start` will refuse.",
    )
    yield _try("foreign keys", "Foreign keys can be deferred within a batch", deferred)
    yield _try("large", "A batch of the largest size arrives whole", large)
