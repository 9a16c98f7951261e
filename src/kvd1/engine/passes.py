"""Takes a job through its stages from its checkpoint on: scan, compare, apply, batch by batch."""

import gc
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass

from kvd1 import limits
from kvd1.engine.compare import Comparer
from kvd1.engine.job import ExistingRows, Job
from kvd1.engine.pairs import Verdict
from kvd1.engine.scan import Batches, Scanner
from kvd1.engine.stages import (
    Answered,
    ByBothMappings,
    FromD1,
    FromKV,
    InPlace,
    OnlyByTheNewMapping,
    OnlyInD1,
    Other,
    Stage,
    stages_of,
)
from kvd1.engine.tally import Apply, Tally
from kvd1.entry import ReasonKind
from kvd1.errors import StoreError
from kvd1.outcomes import LEFT_BEHIND, Outcome
from kvd1.schema.layout import Layout
from kvd1.state.checkpoint import Position, Task
from kvd1.stores.ahead import one_ahead


class EmptySourceError(StoreError):
    def __init__(self, label: str, what: str = "that the spec moves") -> None:
        super().__init__(
            f"The source, {label}, holds nothing {what}.",
            "Check the spec's keys, --env and --local. If that is expected, pass --allow-empty.",
        )


@dataclass(frozen=True)
class Pass:
    job: Job
    layout: Layout
    scanner: Scanner
    comparer: Comparer
    apply: Apply
    tally: Tally
    source_label: str

    def run(self) -> Iterator[Sequence[Verdict]]:
        """Gives each batch once it is committed."""
        with closing(Freezer()) as freezer:
            for stage in stages_of(self.job, self.layout)[self.tally.checkpoint.stage :]:
                with closing(self._compared(stage)) as batches:
                    for verdicts in batches:
                        if _is_full(verdicts):
                            freezer.freeze()
                        yield self.apply(verdicts, self.tally)
                self.tally.next_stage()

    def _compared(self, stage: Stage) -> Generator[list[Verdict], None, None]:
        batches = map(self.comparer.compare, self._scan(stage, self.tally.checkpoint.position))
        for verdicts in batches:
            yield verdicts
            if _is_full(verdicts) and self._can_compare_ahead(stage):
                # SQLite lets go of the interpreter, so one batch is checked as another is written.
                yield from one_ahead(batches, wait=True)

    def _can_compare_ahead(self, stage: Stage) -> bool:
        """Whether the next batch may be compared while this one is written.

        A first copy never reads D1, so no verdict depends on the write before it.

        A remote KV is already read ahead, and is slower than the check.
        """
        job = self.job
        is_a_first_copy = job.rows is ExistingRows.NONE and bool(job.repairs) and not job.live
        return is_a_first_copy and isinstance(stage, FromKV) and not self.scanner.read_ahead

    def _scan(self, stage: Stage, position: Position | None) -> Batches:
        match stage:
            case FromKV():
                return self.scanner.from_kv(stage, position)
            case FromD1(family):
                return self.scanner.from_d1(family, position)
            case OnlyInD1(family):
                return self.scanner.only_in_d1(family, position)
            case InPlace(own):
                return self.scanner.in_place(own, position)
            case Answered(queried):
                return self.scanner.answered(queried, position)
            case ByBothMappings(family):
                return self.scanner.by_both_mappings(family, position)
            case OnlyByTheNewMapping(new):
                return self.scanner.only_by_the_new_mapping(new, position)
            case Other.EDITED_QUERIES:
                return self.scanner.edited_queries(position)
            case Other.ONLY_IN_KV:
                return self.scanner.only_in_kv(position)
            case Other.RETRY_LEFT_BEHIND:
                after = position.after if position else ""
                return self.scanner.again(self.tally.findings(*LEFT_BEHIND, after=after))
            case Other.RETRY_BLOCKED:
                return self._retry_blocked(position)
            case Other.SELECTS:
                return self._selects(position)
            case Other.REFUSE_EMPTY:
                self._refuse_an_empty_source()
                return iter(())

    def _refuse_an_empty_source(self) -> None:
        """Raises if the source had no entry.

        It is usually the wrong store, and pruning would empty the target to match it.
        """
        counts, mapping = self.tally.totals, self.layout.mapping
        moving = counts.total() - counts[Outcome.KEPT] - counts[Outcome.UNMATCHED]
        only_queries = mapping.query_families and not mapping.table_families
        # Unmatched keys make the result a failure anyway, and say more than this error would.
        reported = counts[Outcome.UNMATCHED] and Outcome.EXTRA not in self.job.repairs
        is_staged = self.scanner.selects and self.scanner.selects.has_keys()
        if not (moving or only_queries or reported or is_staged or self.job.allow_empty):
            raise EmptySourceError(self.source_label)

    def _selects(self, position: Position | None) -> Batches:
        """Gives the whole stage, even in a resumed pass: the keys may have changed meanwhile."""
        selects = self.scanner.selects
        assert selects
        prunes = Outcome.EXTRA in self.job.repairs and not self.job.allow_empty
        if prunes and (table := selects.emptied_table()):
            raise EmptySourceError(self.source_label, f'that gives a row of "{table}"')
        selects.refuse_repairs_whose_triggers_harm(self.job.repairs)
        if position:
            self.tally.forget_all_but_writes(selects.names)
        return selects.pairs()

    def _retry_blocked(self, position: Position | None) -> Batches:
        """Tries again the entries that other rows had kept out.

        A later write or delete may have freed a UNIQUE value, or made a foreign key valid.

        It goes round until a whole round has accepted no more.
        """
        counts = self.tally.totals
        rows_moved = counts[Outcome.UPDATED] or counts[Outcome.PRUNED]
        may_help = rows_moved or self.layout.has_no_safe_order or self.job.task is Task.RETRY
        if not (self.job.repairs and may_help):
            return
        after = position.after if position else ""
        while before := self.tally.totals[Outcome.REJECTED]:
            blocked = self.tally.findings(Outcome.REJECTED, kind=ReasonKind.OTHER_ROWS, after=after)
            yield from self.scanner.again(blocked)
            if not after and self.tally.totals[Outcome.REJECTED] >= before:
                return
            after = ""


def _is_full(verdicts: Sequence[Verdict]) -> bool:
    """Whether the batch has as many entries as one can.

    The sign of a long pass over small values, for which speed is worth some set-up.
    """
    return len(verdicts) == limits.BATCH_ENTRIES


class Freezer:
    """Hides the objects that exist, mostly modules, from the garbage collector until it is closed.

    Otherwise every few batches set off a search of them all. Collecting less often instead would
    cost memory, since a finished HTTP request is in a cycle with its body.
    """

    def __init__(self) -> None:
        self._has_frozen: bool | None = None

    def freeze(self) -> None:
        if self._has_frozen is None:  # only once, since counting walks every frozen object
            self._has_frozen = not gc.get_freeze_count()  # a host's own freeze must stand
            if self._has_frozen:
                gc.freeze()

    def close(self) -> None:
        if self._has_frozen:
            gc.unfreeze()
