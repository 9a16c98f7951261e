"""`cutover`, `rollback` and `finish`: each picks a goal on the ladder and walks there."""

from collections.abc import Collection

from kvd1.commands.gates import ACCEPTABLE, check_same_migration, cutover_checks
from kvd1.commands.status import next_step, sql_safety
from kvd1.context import Context
from kvd1.errors import GateError, UsageError
from kvd1.protocol.install import uninstall
from kvd1.protocol.ladder import GATES, ROUTES, Mode, mode_of, steps
from kvd1.protocol.relay import relay_once
from kvd1.protocol.walk import Walk, record_bookmark
from kvd1.results import Checklist, Result
from kvd1.spec.words import suggest
from kvd1.state.ledger import State
from kvd1.stores.base import Statement

_GATE_STEPS = {
    "sweep": "sweep: compare every key, and copy to D1 what differs",
    "drain": "drain: compare every key, and push to KV what differs",
    "fill": "fill: compare every key, and push to KV what differs",
}


def cutover_plan(context: Context, accepted: Collection[str]) -> Checklist:
    """The checks and steps of a cutover, without acting."""
    _check_accepted(accepted)
    state, route = context.ledger.state(), ROUTES[context.spec.to]
    if state.live:
        check_same_migration(context, state.live)
    mode = mode_of(state, context.spec.to)
    plan = Checklist("cutover", checks=cutover_checks(context, state, accepted))
    for step in steps(mode, route.cutover) if mode != route.finish else []:
        plan.steps += [_GATE_STEPS[GATES[step]]] if step in GATES else []
        plan.steps.append(f"mode {step[1].label}, then settle for {context.spec.timing.settle:g} s")
    failed = [check for check in plan.checks if not check.passed]
    plan.summary = "Cutover would refuse." if failed else "Ready for cutover."
    plan.next = failed[0].remedy if failed else "`kvd1 cutover`"
    return plan


def cutover(context: Context, accepted: Collection[str]) -> Result:
    _check_accepted(accepted)
    state, route = context.ledger.state(), ROUTES[context.spec.to]
    mode = mode_of(state, context.spec.to)
    if state.record and (
        mode == route.finish != route.cutover or (mode == route.cutover and state.record.settled)
    ):
        return _result(context, "cutover", "Already cut over")
    if state.live:
        check_same_migration(context, state.live)
    if mode in (route.origin, route.start):
        failed = [check for check in cutover_checks(context, state, accepted) if not check.passed]
        if failed:
            reasons = "\n".join(f"{check.detail}. {check.remedy}" for check in failed)
            raise GateError(
                f"Cutover refused.\n{reasons}", "`kvd1 cutover --dry-run` lists every check."
            )
    elif not _interrupted(state, "cutover"):
        accepted = [*accepted, "bypass"]  # halfway back; the sweep repairs whatever it finds
    run = context.claim("move", "cutover", accept=sorted(accepted))
    run.require(state)
    walk = Walk(context, run)
    walk.to(route.cutover, accepted, retreat=route.start)
    walk.finish()
    if route.cutover is Mode.CACHE:
        relay_once(context)
    return _result(context, "cutover", "Cut over")


def rollback(context: Context, accepted: Collection[str]) -> Result:
    _check_accepted(accepted)
    state, route = context.ledger.state(), ROUTES[context.spec.to]
    mode = mode_of(state, context.spec.to)
    if state.live is None:
        if mode == route.origin:
            return _result(context, "rollback", "Nothing to roll back")
        raise GateError(
            "The migration is finished, and the old store has not been written since.",
            "To move back, reverse `to` in the spec and run `kvd1 start --overwrite --prune`.",
        )
    # Only the drain moves data, so only it needs the mapping that wrote the rows.
    leaves = mode in (route.origin, route.start) and not _interrupted(state, "cutover")
    if state.move and _interrupted(state, "rollback"):
        leaves = state.move.options["leaves"]
    check_same_migration(context, state.live, mapping=not leaves and context.spec.to != "cache")
    run = context.claim("move", "rollback", accept=sorted(accepted), leaves=leaves)
    run.require(state)
    walk = Walk(context, run)
    goal = route.origin if leaves else route.start
    # Whatever a sweep finds on the way back, repairing it is the safe course.
    walk.to(goal, [*accepted, "bypass"], retreat=route.cutover)
    if leaves:
        # First, so that if this run dies no cutover can go ahead without the triggers.
        forget = f"UPDATE _kvd1_modes SET backfill_seq = NULL WHERE {context.sql.mine}"
        run.commit([Statement(forget)])
        uninstall(context, run, keep=lambda item: _serves_d1(item.name, goal))
    walk.finish(*[_deactivate(context)] * leaves)
    return _result(context, "rollback", "Rolled back")


def finish(context: Context) -> Result:
    state, route = context.ledger.state(), ROUTES[context.spec.to]
    mode = mode_of(state, context.spec.to)
    if mode is Mode.CACHE and context.spec.to == "cache":
        return _result(context, "finish", "Cache mode is permanent, so there is nothing to finish")
    if state.record and not state.live and mode == route.finish:
        return _result(context, "finish", "Already finished")
    if state.live is None:
        raise GateError(
            "No live migration is under way.", "Only one that `kvd1 start` began needs finishing."
        )
    if mode not in (route.cutover, route.finish):
        raise GateError(
            f"The migration is in mode {mode.label}, and has not been cut over.",
            next_step(context, state),
        )
    check_same_migration(context, state.live)
    run = context.claim("move", "finish")
    run.require(state)
    record_bookmark(context, run, "the finish")
    walk = Walk(context, run)
    walk.to(route.finish)
    walk.finish(_deactivate(context))
    return _result(context, "finish", "Finished")


def _serves_d1(name: str, mode: Mode) -> bool:
    """Whether a wrapper that stays in `mode` still needs this trigger or index."""
    return mode is Mode.D1 and "/journal_" not in name


def _deactivate(context: Context) -> Statement:
    return Statement(
        f"UPDATE _kvd1_modes SET active = 0, backfill_seq = NULL WHERE {context.sql.mine}"
    )


def _interrupted(state: State, command: str) -> bool:
    return state.move is not None and state.move.command == command and not state.move.finished


def _check_accepted(accepted: Collection[str]) -> None:
    for word in set(accepted) - set(ACCEPTABLE):
        raise UsageError(f'"{word}" is not something to accept.', suggest(word, ACCEPTABLE))


def _result(context: Context, command: str, verb: str) -> Result:
    state = context.ledger.state()
    mode = mode_of(state, context.spec.to)
    result = Result(command, f"{verb}: mode {mode.label}, and {mode.reads} serves reads.")
    result.next, result.details = next_step(context, state), {"mode": mode.label}
    result.notes.append(sql_safety(mode)[2])
    return result
