"""Words for what can be wrong with a migration, and for what puts it right."""

from typing import NamedTuple

from kvd1.commands.problems import Kind, Problem
from kvd1.direction import Store


class Worded(NamedTuple):
    message: str
    remedy: str


_CHECK_THE_STORES = "Check --env, and [kv] and [d1] in the spec."
_WORDS = {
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
        "Restore `to`, and finish or roll back that migration first.",
    ),
    Kind.NOTHING_TO_MOVE: Worded(
        'The spec says to = "{found}", but that move\'s source is no longer the store of record, '
        "so it would bring back old data.",
        'Restore to = "{expected}".',
    ),
    Kind.SHORTER_TIMING: Worded(
        "The spec says {found}, but the migration was started with {expected}.",
        "Restore {expected}. Before cutover, you can instead deploy the new wrapper and run "
        "`kvd1 start` again.",
    ),
    Kind.OTHER_OWNER: Worded(
        'The spec\'s tables in D1 {d1} belong to the migration "{expected}".',
        'Restore name = "{expected}" in the spec.',
    ),
    Kind.OTHER_RUN: Worded(
        "An unfinished run was made for {expected}, and this command has {found}.",
        "Go back to {expected} and run `kvd1 resume`, or abandon that run with `kvd1 cleanup`.",
    ),
}


def worded(problem: Problem, labels: dict[Store, str]) -> Worded:
    facts = problem._asdict() | {"kv": labels[Store.KV], "d1": labels[Store.D1]}
    return Worded(*(text.format_map(facts) for text in _WORDS[problem.kind]))
