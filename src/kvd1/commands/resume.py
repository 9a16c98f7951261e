"""`resume`: finds the command that has not finished. Run again, that picks up its checkpoint."""

from dataclasses import dataclass

from kvd1.commands.identity import checked_state, with_an_unfinished_run
from kvd1.commands.next_step import NextStep, next_step
from kvd1.commands.problems import Kind, ProblemError
from kvd1.engine.engine import Engine
from kvd1.errors import GateError
from kvd1.spec.model import Spec
from kvd1.state.ledger import Ledger
from kvd1.state.options import (
    CleanupOptions,
    CopyOptions,
    EjectOptions,
    Options,
    StartOptions,
    VerifyOptions,
)


@dataclass(frozen=True)
class NothingInterrupted:
    next: NextStep


def interrupted(spec: Spec, ledger: Ledger, engine: Engine) -> Options | NothingInterrupted:
    # The command that is carried on knows which of these it can allow.
    state = checked_state(ledger, engine, allowed=[Kind.OTHER_OWNER, Kind.SHORTER_TIMING])
    mapping = engine.mapping
    run = state.unfinished
    if run is None:
        checked_state(ledger, engine, allowed=[Kind.SHORTER_TIMING])  # is the name mistyped?
        return NothingInterrupted(next_step(spec, mapping, ledger, state))
    for problem in with_an_unfinished_run(ledger.scope, state):
        raise ProblemError(problem)
    options = run.options
    if isinstance(options, EjectOptions):
        raise GateError("An eject has not finished.", "Run `kvd1 eject`.")
    if isinstance(options, CleanupOptions) and options.export:
        raise GateError(
            "The cleanup stopped while it was deleting the old data. What it has deleted is in "
            f"{options.export}.",
            "Keep that file, and run `kvd1 cleanup --delete-old --export FILE` with a new one.",
        )
    # The others check the mapping themselves, or work with any.
    needs_its_mapping = isinstance(options, CopyOptions | StartOptions | VerifyOptions)
    if needs_its_mapping and run.fingerprint != mapping.fingerprint:
        again = "copy --overwrite" if isinstance(options, CopyOptions) else options.command
        raise GateError(
            f"The spec's mapping has changed since the {options.command} began "
            f"({run.fingerprint}, now {mapping.fingerprint}), so its checkpoint does not apply.",
            f"Restore the spec and run `kvd1 resume`, or begin again with `kvd1 {again}`.",
        )
    return options
