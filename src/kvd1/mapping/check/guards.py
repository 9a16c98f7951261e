"""Statements that abort a batch, rather than let it store an entry that would read back changed."""

from kvd1 import sql
from kvd1.entry import Reason, ReasonKind
from kvd1.mapping.model.families import TableFamily
from kvd1.mapping.model.tree import Child, Node
from kvd1.mapping.sql import links, read, wire
from kvd1.mapping.sql.edit import stored
from kvd1.mapping.sql.wanted import WantedRows, wanted_rows

# The words with which they abort. All but the first go on `:<node>:<check>:<entries>`.
UNFIT = "unfit"
ALTERED = "altered"
DISAGREES = "disagrees"
CANNOT_KEEP = "unkept"
NO_AGREEING_ROW = "has no one row that agrees with the entry"
LOSES_A_ROW = (
    "cannot keep an element's row: the element left a parent that was removed, or would come"
    " before older rows in an unmapped `order`"
)


def fit_guard(fit_query: str) -> str:
    """Aborts with `unfit:<the reason, in hex>` unless the one entry fits."""
    return sql.abort(f"SELECT '{UNFIT}:' || hex(_why) FROM ({fit_query})")


def reads_the_same_guard(family: TableFamily, other: TableFamily) -> str:
    """Aborts as `fit_guard` does, if another mapping of the same keys reads the entry otherwise."""
    ours, theirs = (sql.computed_once(read.read_query(f)) for f in (family, other))
    differs = "_a._v IS NOT _b._v"
    if not (family.whole or other.whole):  # each mapping has its own order of a document's fields
        differs = _differs_as_json("_a._v", "_b._v")
    changed = sql.either([differs, _differs_as_json("_a._m", "_b._m"), "_a._x IS NOT _b._x"])
    why = sql.reason("value", "was put during a remap, and would have read differently")
    return fit_guard(
        f"SELECT {why} AS _why FROM {ours} AS _a LEFT JOIN {theirs} AS _b WHERE {changed}"
    )


def reads_as_given_guard(family: TableFamily) -> str:
    """Aborts with `altered` if an entry's rows no longer give the JSON that is given."""
    now = sql.computed_once(read.read_query(family))
    differs = [_differs_as_json("_a._m", "_e._m")]
    differs += [] if family.whole else [_differs_as_json("_a._v", "_e._v")]
    entries = f"FROM _e LEFT JOIN {now} AS _a USING (_k) WHERE {sql.either(differs)}"
    offenders = f"SELECT '{ALTERED}:0:-1:' || group_concat(_i) {entries}"
    return f"{wire.entries_table(family)} {sql.abort(offenders)}"


def _differs_as_json(a: str, b: str) -> str:
    leaves = "SELECT fullkey, replace(type, 'real', 'integer'), atom FROM json_tree"
    first, second = f"{leaves}({a})", f"{leaves}({b})"
    some_leaf = f"EXISTS ({first} EXCEPT {second}) OR EXISTS ({second} EXCEPT {first})"
    return f"({a} IS NOT {b} AND ({some_leaf}))"


def unchanged_guard(family: TableFamily, word: str) -> str:
    """Aborts with `<word>:<entries>` if any of the entries no longer reads as it is given."""
    given = "SELECT value ->> 1, value ->> 3, value ->> 4, value ->> 5 FROM json_each(?1)"
    # `wire.pack_entries` has lowercase hex, and SQLite's is uppercase.
    value = "lower(_v)" if family.whole == "blob" else "'' || _v"
    now = f"SELECT _k, {value}, '' || _m, _x FROM ({read.read_query(family)})"
    return sql.abort(
        f"WITH _changed (_key, _v, _m, _x) AS ({given} EXCEPT {now})"
        f" SELECT '{word}:' || group_concat(value ->> 0) FROM json_each(?1)"
        " WHERE value ->> 1 IN (SELECT _key FROM _changed)"
    )


def deleted_guard(family: TableFamily) -> str:
    """Aborts with `altered` if a key still has an entry."""
    has_rows = f"SELECT _k FROM ({read.read_query(family)})"
    offenders = f"SELECT '{ALTERED}:0:-1:' || group_concat(_i) FROM _e WHERE _k IN ({has_rows})"
    return f"{wire.keys_table(family)} {sql.abort(offenders)}"


def pointer_guards(family: TableFamily, node: Node, wanted: WantedRows, is_new: str) -> list[str]:
    """Gives guards that abort if an entry refers to a row that is not there.

    Before the write, which a NOT NULL pointer would fail without saying why.
    """
    if not wanted.unfound:
        return []
    cases = sql.first((unfound, str(check)) for unfound, check in wanted.unfound)
    return [_naming(family, node, wanted, f"SELECT _i, {cases} AS _check FROM _w WHERE {is_new}")]


def cannot_keep_guard(family: TableFamily, child: Child, entries: str) -> str:
    """Aborts if the query `entries` gives any `_i`."""
    number = list(family.root.walk()).index(child)
    return sql.abort(
        f"SELECT '{CANNOT_KEEP}:{number}:0:' || group_concat(DISTINCT _i) FROM ({entries})"
    )


def stored_guards(family: TableFamily) -> list[str]:
    """Gives guards that abort unless the tables have kept what was written.

    After the write. A user's table can keep something else through a column's type, a collation, a
    trigger or ON CONFLICT, and a row that is referred to can disagree.
    """
    guards = [stored_guard(family, node) for node in family.root.walk()]
    if may_outgrow_its_entry(family):  # D1 refuses this, if it would refuse to read the entry
        guards.append(f"SELECT max(octet_length(_v)) FROM ({read.read_query(family)})")
    return guards


def stored_guard(family: TableFamily, node: Node) -> str:
    wanted = wanted_rows(family, node)
    checked = _of_elements(family, node, wanted) if isinstance(node, Child) else None
    return _naming(family, node, wanted, checked or _of_entries(family, wanted))


def holds_guards(family: TableFamily, fit_query: str) -> list[str]:
    """Gives guards that abort unless writing the one entry would leave its rows as they are."""
    guards = [fit_guard(fit_query), *stored_guards(family)]
    for child in family.children:
        counts = f"(SELECT count(*) {stored.of_the_entries(family, child)}) != count(*)"
        has_more = sql.abort(f"SELECT iif({counts}, '{ALTERED}', NULL) FROM _w")
        guards.append(f"{wanted_rows(family, child).prelude} {has_more}")
    return guards


def may_outgrow_its_entry(family: TableFamily) -> bool:
    """Whether the rows can hold more bytes than the entry that was put.

    A default is added to each element, which no check of the entry's own size sees.
    """
    return any(child.content.declares_change for child in family.children)


def blamed(family: TableFamily, node_number: int, check_number: int) -> Reason:
    """Words the check that a guard has named.

    With the check -1, the row is not there at all, or not once.
    """
    node = list(family.root.walk())[node_number]
    check = None if check_number == -1 else wanted_rows(family, node).checks[check_number]
    if check and check.lookup:
        remedy = "" if check.lookup.create else ": it differs, or is missing and has no `create`"
        return Reason(check.label, NO_AGREEING_ROW + remedy, ReasonKind.OTHER_ROWS)
    cause = "would be altered or hidden by a column's type, a collation, a trigger or `where`"
    if isinstance(node, Child) and not node.place:
        cause += ", or come back in another `order`"
    return Reason(check.label if check else node.table, cause)


def _of_entries(family: TableFamily, wanted: WantedRows) -> str:
    cases = sql.first((f"NOT {check.holds()}", str(n)) for n, check in enumerate(wanted.checks))
    found = sql.every([*wire.finds(family, "_w"), *links.is_entry(family)])
    rows = f"(SELECT {cases} AS _u FROM {wanted.table} WHERE {found})"
    return f"SELECT _i, (SELECT iif(count(*) = 1, min(_u), -1) FROM {rows}) AS _check FROM _w"


def _of_elements(family: TableFamily, child: Child, wanted: WantedRows) -> str:
    existing = stored.stored_rows(family, child, [check.stored for check in wanted.checks])
    # If a lookup gives the row its place, a row that refers to another is not found at all.
    placing = [n for n, check in enumerate(wanted.checks) if check.lookup and child.sorted_by]
    cases = [("_s._copies IS NOT 1", str(placing[0] if placing else -1))]
    cases += [(f"NOT {check.holds(f'_s._s{n}')}", str(n)) for n, check in enumerate(wanted.checks)]
    return f"SELECT _i, {sql.first(cases)} AS _check FROM _w LEFT JOIN {existing} AS _s USING (_id)"


def _naming(family: TableFamily, node: Node, wanted: WantedRows, checked: str) -> str:
    """Gives a guard that names the entries whose checks fail.

    `checked` gives `_i`, and in `_check` the number of a check that fails.
    """
    number = list(family.root.walk()).index(node)
    own = sum(check.lookup is None for check in wanted.checks)
    word = f"iif(_check < {own}, '{ALTERED}', '{DISAGREES}')"
    offenders = (
        f"SELECT {word} || ':{number}:' || _check || ':' || group_concat(DISTINCT _i)"
        f" FROM {sql.computed_once(checked)} WHERE _check IS NOT NULL GROUP BY _check"
    )
    return f"{wanted.prelude} {sql.abort(offenders)}"
