"""`resume`: finds the command that has not finished. Run again, that picks up its checkpoint."""

from dataclasses import dataclass

from kvd1.commands.next_step import NextStep, next_step
from kvd1.errors import GateError
from kvd1.mapping.compiled import Mapping
from kvd1.spec.model import Spec
from kvd1.state.current import read_state
from kvd1.state.ledger import Ledger
from kvd1.state.options import CopyOptions, Options, StartOptions, VerifyOptions


@dataclass(frozen=True)
class NothingInterrupted:
    next: NextStep


def interrupted(spec: Spec, mapping: Mapping, ledger: Ledger) -> Options | NothingInterrupted:
    state = read_state(ledger)
    run = state.unfinished
    if run is None:
        return NothingInterrupted(next_step(spec, mapping, ledger, state))
    options = run.options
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
