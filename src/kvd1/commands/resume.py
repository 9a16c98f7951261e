"""`resume`: runs again whichever command has not finished, which picks up its checkpoint."""

from collections.abc import Callable

from kvd1.commands import cleanup, copy, moves, start, status, verify
from kvd1.commands.copy import CopyOptions
from kvd1.context import Context
from kvd1.errors import GateError
from kvd1.results import Result


def resume(context: Context) -> Result:
    state = context.ledger.state()
    run = status.unfinished(state)
    if run is None:
        return Result("resume", "Nothing was interrupted.", status.next_step(context, state))
    if run.mapping != context.mapping.hash and run.command in ("copy", "start", "verify"):
        again = "copy --overwrite" if run.command == "copy" else run.command
        raise GateError(
            f"The spec's mapping has changed since the {run.command} began "
            f"({run.mapping}, now {context.mapping.hash}), so its checkpoint does not apply.",
            f"Restore the spec and run `kvd1 resume`, or begin again with `kvd1 {again}`.",
        )
    options = run.options
    tasks: dict[str, Callable[[], Result]] = {
        "copy": lambda: copy.copy(context, CopyOptions(**options)),
        "retry": lambda: copy.retry_rejects(context),
        "verify": lambda: verify.verify(context, options["allow_empty"]),
        "start": lambda: start.start(context, CopyOptions(**options)),
        "cutover": lambda: moves.cutover(context, options["accept"]),
        "rollback": lambda: moves.rollback(context, options["accept"]),
        "finish": lambda: moves.finish(context),
        "cleanup": lambda: cleanup.cleanup(context),
    }
    return tasks[run.command]()
