"""Claims a run for a command, and first upgrades whatever an earlier release stored.

An upgrade stops that release's wrappers. So nothing is changed until they have been replaced.
"""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress

from kvd1.commands.recorded_plan import recorded_spec, store_plan
from kvd1.errors import GateError, UsageError
from kvd1.protocol.install import install, lacking_objects
from kvd1.protocol.ladder import uses_the_tables
from kvd1.protocol.waits import settle_seconds
from kvd1.schema.tables import Tables
from kvd1.schema.traits import mapping_for
from kvd1.spec.model import Spec
from kvd1.state import check_ins, history, record
from kvd1.state.check_ins import CheckIn
from kvd1.state.current import State
from kvd1.state.ledger import Ledger
from kvd1.state.options import Lane, Options
from kvd1.state.run import Run, claim
from kvd1.state.scope import first_wave
from kvd1.stores.base import Statement

DEPLOY = "Run `kvd1 worker`, deploy it in every Worker that uses the namespace, and send a request."
_OR_EJECT = "If no Worker uses a wrapper any more, run `kvd1 eject`."


def upgrade_and_claim(
    spec: Spec,
    tables: Tables,
    ledger: Ledger,
    options: Options,
    state: State,
    writes: Sequence[Statement] = (),
) -> Run:
    """As `claim`. `state` is what the command has checked."""
    is_a_move = options.lane is Lane.MOVE
    if is_a_move or ledger.pending_revisions or (state.record and state.record.needs_upgrade):
        require_upgradable(spec, tables, ledger, state)
    run = claim(ledger, options, tables.mapping.fingerprint, state if is_a_move else None, writes)
    if state.record and state.record.needs_upgrade:
        _upgrade_the_record(spec, tables, run)
    return run


def require_upgradable(
    spec: Spec, tables: Tables, ledger: Ledger, state: State, begins: bool = False
) -> None:
    """Refuses if a change could stop a deployed wrapper. A `start` `begins` to use D1."""
    seen: dict[str, list[CheckIn]] = defaultdict(list)
    for check_in in check_ins.read_all(ledger):
        seen[first_wave(check_in.migration)].append(check_in)
    own, found = first_wave(spec.name), state.record
    # The control tables are shared, so their upgrade reaches every migration's wrappers.
    for name in {own, *seen} if ledger.pending_revisions else {own}:
        if check_ins.an_old_one_is_running(seen[name], settle_seconds(spec.timing)):
            raise GateError(
                f'A wrapper from an earlier kvd1 is still serving "{name}", and this command '
                "would stop it. Nothing was changed.",
                f"{DEPLOY} After {settle_seconds(spec.timing):g} s, repeat this command. "
                + _OR_EJECT,
            )
    is_in_use = found is not None and uses_the_tables(found)
    if (found and not found.needs_upgrade) or not (begins or is_in_use):
        return
    # An old wrapper does not always check in. No Worker can bind a file.
    if not (spec.d1.file or any(check_in.is_current for check_in in seen[own])):
        raise GateError(
            "No wrapper from this version of kvd1 has checked in yet, so nothing was changed.",
            f"{DEPLOY} Then repeat this command." + (f" {_OR_EJECT}" if is_in_use else ""),
        )
    if found and is_in_use and recorded_spec(spec, tables, ledger, found) is None:
        raise GateError(
            "An earlier kvd1 began this migration, and the spec has been edited since.",
            "Restore the spec and run `kvd1 repair`. Then make the edit again.",
        )


def _upgrade_the_record(spec: Spec, tables: Tables, run: Run) -> None:
    """The plan comes last, since it marks the record as upgraded."""
    found = record.read(run.ledger)
    recorded = recorded_spec(spec, tables, run.ledger, found)
    if recorded is None or not found.needs_upgrade:
        return
    own_tables = tables.for_mapping(mapping_for(recorded, tables.catalog()), recorded.direction)
    # Tables that have lost columns or triggers are left for `repair`, which must see that.
    with suppress(UsageError):
        is_sound = not (
            own_tables.layout().lacking or lacking_objects(found, own_tables, run.ledger)
        )
        if is_sound and uses_the_tables(found):
            install(run, own_tables.layout())
    tables.read_again()
    run.commit([*store_plan(recorded, own_tables.mapping), history.add(run.name, "upgraded")])
