"""The checks that `cutover` makes before it moves anything."""

from collections.abc import Collection

from kvd1.commands.verify import backfills
from kvd1.context import Context
from kvd1.engine.tally import Checkpoint
from kvd1.errors import GateError
from kvd1.outcomes import DIFFERENCES, Outcome, totals
from kvd1.results import Check, listed, plural
from kvd1.state.ledger import ModeRecord, State
from kvd1.state.statements import NOW, wrapper_id

ACCEPTABLE = ("rejects", "unmatched", "bypass")


def check_same_migration(context: Context, record: ModeRecord, mapping: bool = True) -> None:
    if record.target != context.spec.to:
        raise GateError(
            f'The spec says to = "{context.spec.to}", '
            f'but a migration to "{record.target}" is under way.',
            "Restore `to`, and finish or roll back that migration first.",
        )
    if mapping and record.mapping != context.mapping.hash:
        raise GateError(
            f"The spec's mapping ({context.mapping.hash}) "
            f"is not the migration's ({record.mapping}).",
            "Restore the spec. Before cutover, you can instead deploy the new wrapper and run "
            "`kvd1 start` again.",
        )


def latest_verify(context: Context, state: State) -> Checkpoint | None:
    """The last verify, if it finished, and was of this mapping and the latest backfill."""
    run, record = state.verify, state.live
    if not (run and run.finished and run.checkpoint and record and record.backfill_seq is not None):
        return None
    current = run.mapping == record.mapping == context.mapping.hash
    vouches = current and run.options.get("backfill") == backfills(context)
    return Checkpoint.load(run.checkpoint) if vouches else None


def clean_verify(context: Context, state: State) -> Checkpoint | None:
    verified = latest_verify(context, state)
    return verified if verified and not listed(totals(verified.counts), DIFFERENCES) else None


def cutover_checks(context: Context, state: State, accepted: Collection[str]) -> list[Check]:
    record, verified = state.live, latest_verify(context, state)
    counts = totals(verified.counts if verified else {})
    backfilled = record is not None and record.backfill_seq is not None
    differences = listed(counts, DIFFERENCES)
    bypassed = verified.facts.get("bypassed", 0) if verified else 0
    toward_d1 = context.spec.to == "d1"
    rejects = max(counts[Outcome.REJECTED], context.ledger.misfits() if toward_d1 else 0)

    def acceptable(name: str, count: int, none: str, some: str, remedy: str) -> Check:
        detail = none if not count else f"{some} (accepted)" if name in accepted else some
        return Check(
            name, not count or name in accepted, detail, f"{remedy}, or pass --accept {name}."
        )

    return [
        Check(
            "backfill",
            backfilled,
            f"The backfill is {'' if backfilled else 'not '}complete",
            "Run `kvd1 start`.",
        ),
        Check(
            "verify",
            bool(verified) and not differences,
            f"The last verify found {differences or 'no differences'}"
            if verified
            else "No verify of this mapping has finished since the backfill",
            "Run `kvd1 start` to repair and verify." if verified else "Run `kvd1 verify`.",
        ),
        wrapper_check(context),
        acceptable(
            "bypass",
            bypassed,
            "No writer is known to bypass the wrapper",
            f"{plural(bypassed, 'key')} changed without the journal: a writer bypasses the wrapper",
            "Wrap every writer and run `kvd1 start` again",
        ),
        acceptable(
            "rejects",
            rejects,
            "No entry is rejected",
            f"{plural(rejects, 'rejected key')} would be "
            + ("served by key but invisible to SQL" if toward_d1 else "missing from KV"),
            "See `kvd1 rejects` and fix them",
        ),
        acceptable(
            "unmatched",
            counts[Outcome.UNMATCHED],
            "Every key matches a family",
            f"{plural(counts[Outcome.UNMATCHED], 'unmatched key')} would stay in KV",
            "Give them a family (keep = true leaves them in KV)",
        ),
    ]


def wrapper_check(context: Context) -> Check:
    query = f"SELECT mapping, {NOW} - seen_at FROM _kvd1_wrappers WHERE {context.sql.mine}"
    rows = context.database.rows(query) if context.ledger.exists else []
    ages = {mapping: age / 1000 for mapping, age in rows}
    ours = ages.pop(wrapper_id(context.mapping, context.spec.timing), None)
    remedy = (
        "Run `kvd1 worker`, deploy it in every Worker that uses the namespace, and send a request."
    )
    if ours is None:
        built = "only a wrapper of another mapping or timing has" if ages else "none has"
        return Check("wrapper", False, f"A wrapper of this spec must check in, and {built}", remedy)
    if any(age < max(ours, context.spec.timing.settle) for age in ages.values()):
        return Check(
            "wrapper", False, "A wrapper of another mapping or timing is still running", remedy
        )
    return Check("wrapper", True, f"A wrapper of this spec checked in {ours:,.0f} s ago", remedy)
