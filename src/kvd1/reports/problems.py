"""Words for what can be wrong with a migration, and for what puts it right."""

from typing import NamedTuple

from kvd1.commands.problems import Kind, Problem
from kvd1.direction import Store
from kvd1.reports.results import Block, Result


class Worded(NamedTuple):
    message: str
    remedy: str


TITLE = "Problems"
_CHECK_THE_STORES = "Check --env, and [kv] and [d1] in the spec."
_REPAIR = "Run `kvd1 repair`."
_WORDS = {
    Kind.EJECTED: Worded(
        "This migration has been ejected.",
        "Nothing; or, if it was cut short, `kvd1 eject`. A new migration needs another `name`.",
    ),
    Kind.LOST_TABLES: Worded("D1 {d1} has lost some of kvd1's tables: {found}.", _REPAIR),
    Kind.WRONG_NAMESPACE: Worded(
        "The migration in D1 {d1} belongs to the KV namespace {expected}, not to {kv}.",
        _CHECK_THE_STORES,
    ),
    Kind.WRONG_DATABASE: Worded(
        "The migration in KV {kv} belongs to the D1 database {expected}, not to {d1}.",
        _CHECK_THE_STORES,
    ),
    Kind.MOVED_STORE: Worded(
        "The migration was made for {expected}, and {found} holds a copy of it.",
        f"{_CHECK_THE_STORES} If the application has moved there, run `kvd1 repair`.",
    ),
    Kind.NO_RECORD: Worded(
        "KV {kv} is in mode {found}, but D1 {d1} has no record of the migration: it was restored, "
        "or kvd1's tables were dropped.",
        "If these are the right stores, run `kvd1 repair`.",
    ),
    Kind.RECORD_BEHIND: Worded(
        "KV {kv} is in mode {found}, which is newer than the record in D1 {d1}: D1 was restored.",
        "If these are the right stores, run `kvd1 repair`.",
    ),
    Kind.NO_COPY: Worded(
        "D1 {d1} has a record of the migration, but KV {kv} has no copy of it.",
        f"{_CHECK_THE_STORES} If they are right, run `kvd1 repair`.",
    ),
    Kind.OTHER_DIRECTION: Worded(
        'The spec says to = "{found}", but a migration to "{expected}" is under way.',
        "Restore `to`, and end that migration first.",
    ),
    Kind.NOTHING_TO_MOVE: Worded(
        'The spec says to = "{found}", but that move\'s source is no longer the store of record, '
        "so it would bring back old data.",
        'Restore to = "{expected}".',
    ),
    Kind.SHORTER_TIMING: Worded(
        "The spec says {found}, but the migration was started with {expected}.",
        "Restore {expected}, or adopt the shorter one with `kvd1 remap`.",
    ),
    Kind.OTHER_OWNER: Worded(
        'The spec\'s tables in D1 {d1} belong to the migration "{expected}".',
        'Restore name = "{expected}" in the spec.',
    ),
    Kind.OWNED_KEYS: Worded(
        'The spec\'s keys in KV {kv} belong to the migration "{expected}".',
        'Restore name = "{expected}" in the spec.',
    ),
    Kind.OTHER_RUN: Worded(
        "An unfinished run was made for {expected}, and this command has {found}.",
        "Go back to {expected} and run `kvd1 resume`, or abandon that run with `kvd1 cleanup`.",
    ),
    Kind.KV_UNREADABLE: Worded(
        "KV's copy of the mode was not checked. {found}", "Run `kvd1 doctor`."
    ),
    Kind.STRICT_MODE: Worded(
        "The migration is in mode {found}, where a write needs both stores.",
        "Unless a command is still running, `kvd1 resume` carries on and `kvd1 repair` steps out.",
    ),
    Kind.COPY_BEHIND: Worded(
        "KV's copy says mode {found}, but the record says {expected}.", _REPAIR
    ),
    Kind.UNFINISHED_REPAIR: Worded("A repair has not finished.", _REPAIR),
    Kind.OTHER_MAPPING: Worded(
        "The spec's mapping ({found}) is not the migration's ({expected}).",
        "`kvd1 remap --dry-run` shows what the edit would do, and `kvd1 remap` adopts it. "
        "Or restore the spec.",
    ),
    Kind.OTHER_SETTINGS: Worded(
        "The spec's `timing`, `cache`, `misfits`, `readonly` or `purge` is not the one that the "
        "wrappers follow.",
        "`kvd1 remap` adopts the edit.",
    ),
    Kind.OUTDATED_ROWS: Worded(
        "An earlier mapping wrote some rows, so a column may be unfilled.", "Run `kvd1 remap`."
    ),
    Kind.UNFINISHED_REMAP: Worded("A remap has not finished.", "Run `kvd1 resume`."),
    Kind.UNSUITED_TABLES: Worded("{found}", "{expected}"),
    Kind.MISSING_COLUMNS: Worded(
        "D1 {d1} lacks tables or columns that the spec maps.",
        "If you renamed or dropped them on purpose, edit the spec to match and run `kvd1 remap`. "
        "If they were dropped by mistake, run `kvd1 repair`.",
    ),
    Kind.MISSING_TRIGGERS: Worded(
        "kvd1's triggers or indexes are missing from {found}, as after a rebuild of the table.",
        _REPAIR,
    ),
    Kind.CONFLICTS: Worded(
        "The stores differ in {found} that the journal does not explain, so either may hold the "
        "only copy of a value.",
        "`kvd1 verify` shows them. If D1 has lost data, or a writer bypassed the wrapper (stop it "
        "first), run `kvd1 repair --keep kv`. If D1 is right, run `kvd1 repair --keep d1`. Each "
        "exports what it replaces. With --accept bypass, a move lets the store that serves win.",
    ),
    Kind.RELAY_LAG: Worded(
        "A change has waited {found} s for the relay, which is over {expected} s.",
        "Run `kvd1 sync`, and check that the cron trigger calls `relay`.",
    ),
    Kind.STUCK_KEYS: Worded(
        "KV cannot take {found}, so the cache lacks them.",
        "`kvd1 verify` says why. Fix those rows, and the relay sends them.",
    ),
    Kind.SHADOW_MISMATCH: Worded(
        "Since the last verify, shadow reads have found the stores to differ in {found}.",
        "`kvd1 verify` shows whether they still do, and how.",
    ),
    Kind.WRITTEN_SINCE_FINISH: Worded(
        "The last verify found {found} written to the old store since the finish, where nothing "
        "reads them.",
        "Give that writer the wrapper. `kvd1 verify` names the keys, and `kvd1 cleanup` then "
        "clears this.",
    ),
    Kind.MISFITS: Worded(
        "SQL cannot see {found} that D1 holds as misfits.",
        "`kvd1 rejects` says why; once the cause has gone, `kvd1 repair` turns them into rows.",
    ),
    Kind.KEEPS_NOTHING: Worded(
        "{found} holds nothing of families.{expected}, so keeping it would empty the other store.",
        "Keep the other store. If that family should be empty, delete its entries yourself.",
    ),
}


def worded(problem: Problem, labels: dict[Store, str]) -> Worded:
    facts = problem._asdict() | {"kv": labels[Store.KV], "d1": labels[Store.D1]}
    return Worded(*(text.format_map(facts) for text in _WORDS[problem.kind]))


def add_to(result: Result, problems: list[Problem], labels: dict[Store, str]) -> None:
    """Lists them, and makes the first one's remedy the next step."""
    said = [worded(problem, labels) for problem in problems]
    result.details["problems"] = [
        {"kind": problem.kind.value, "message": words.message, "next": words.remedy}
        for problem, words in zip(problems, said, strict=True)
    ]
    if not problems:
        return
    result.blocks.append(Block(TITLE, [words.message for words in said]))
    # A migration can go on with misfits.
    otherwise = f" Otherwise: {result.next}" if problems[0].kind is Kind.MISFITS else ""
    result.next = said[0].remedy + otherwise
