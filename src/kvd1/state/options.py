"""What each command was asked to do, as `_kvd1_runs` stores it for `resume`.

A run inherits a checkpoint only if its options are the same text, so the order and the stored
names of the fields are a stored format.
"""

from collections.abc import Iterable
from enum import StrEnum
from typing import ClassVar

from pydantic import BaseModel, ConfigDict, Field

from kvd1.direction import Store
from kvd1.errors import UsageError
from kvd1.outcomes import Outcome
from kvd1.words import suggest


class Lane(StrEnum):
    """Each has an owner and a checkpoint of its own, so that a verify never stops a move."""

    MOVE = "move"
    VERIFY = "verify"


class Accept(StrEnum):
    """What a user can tell a check or a gate to let through."""

    REJECTS = "rejects"
    UNMATCHED = "unmatched"
    BYPASS = "bypass"
    STALE = "stale"


Accepted = tuple[Accept, ...]


def parse_accepted(words: Iterable[str]) -> Accepted:
    chosen = sorted(set(words))
    for word in chosen:
        if word not in list(Accept):
            raise UsageError(f'"{word}" is not something to accept.', suggest(word, Accept))
    return tuple(map(Accept, chosen))


class Options(BaseModel):
    model_config = ConfigDict(frozen=True, populate_by_name=True)

    command: ClassVar[str]
    lane: ClassVar[Lane] = Lane.MOVE

    def stored(self) -> str:
        return self.model_dump_json(by_alias=True, exclude_none=True)


class WriteOptions(Options):
    overwrite: bool = False
    prune: bool = False
    allow_empty: bool = False

    @property
    def repairs(self) -> frozenset[Outcome]:
        """The differences that the command may write away."""
        allowed = {
            Outcome.MISSING: True,
            Outcome.DIFFERS: self.overwrite,
            Outcome.EXTRA: self.prune,
        }
        return frozenset(outcome for outcome, given in allowed.items() if given)


class PlanOptions(WriteOptions):
    command = "plan"


class CopyOptions(WriteOptions):
    command = "copy"


class RetryOptions(WriteOptions):
    command = "retry"


class StartOptions(WriteOptions):
    command = "start"


class VerifyOptions(Options):
    command = "verify"
    lane = Lane.VERIFY

    allow_empty: bool
    toward_d1: bool  # stored only, so that a checkpoint never outlives its direction
    # In a live migration, so that a checkpoint never outlives its mode or its backfill.
    mode: int | None = None
    backfill: int | None = None


class CutoverOptions(Options):
    command = "cutover"

    accept: Accepted


class RollbackOptions(Options):
    command = "rollback"

    accept: Accepted
    undoes_start: bool = Field(validation_alias="leaves", serialization_alias="leaves")


class FinishOptions(Options):
    command = "finish"

    accept: Accepted | None = None  # the first release had none, and stored no field


class RepairOptions(Options):
    command = "repair"

    keep: Store | None = None
    export: str | None = None


class RemapOptions(Options):
    command = "remap"

    unchecked: bool = False  # adopt the mapping even if the old one cannot be run
    back_to_cache: bool = False
    # As in `fill.NewColumns`, since the old mapping has gone by the time of a resume.
    added: tuple[str, ...] | None = None
    recomputed: tuple[str, ...] | None = None


class ShadowOptions(Options):
    """For the history alone: the command is one batch, and takes no lane."""

    command = "shadow"

    percent: float


class EjectOptions(Options):
    command = "eject"


class CleanupOptions(Options):
    command = "cleanup"

    export: str | None = None  # with it, the old store's entries are being deleted
    accept: Accepted | None = None


_BY_COMMAND: dict[str, type[Options]] = {
    kind.command: kind
    for kind in (
        PlanOptions,
        CopyOptions,
        RetryOptions,
        StartOptions,
        VerifyOptions,
        CutoverOptions,
        RollbackOptions,
        FinishOptions,
        RepairOptions,
        RemapOptions,
        CleanupOptions,
        EjectOptions,
    )
}


def parse_options(command: str, stored: str) -> Options:
    return _BY_COMMAND[command].model_validate_json(stored)
