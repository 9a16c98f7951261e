"""Reads D1's rows by two mappings, to find the entries that a remap would change."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import NamedTuple

from kvd1.clock import Clock, Observer
from kvd1.engine.d1_side import D1Side
from kvd1.engine.fit import FitCheck
from kvd1.engine.pairs import Pair, batches
from kvd1.engine.summary import Summary, summarize_findings
from kvd1.engine.tally import FINDINGS_OF_EACH_OUTCOME
from kvd1.entry import Entry
from kvd1.mapping.compiled import Mapping
from kvd1.mapping.diff import Difference, differences
from kvd1.mapping.expected import expected
from kvd1.mapping.families import QueryFamily, TableFamily, whole_type
from kvd1.mapping.secrets import Masking
from kvd1.outcomes import Counts, Finding, Outcome, count_one


class Reading(NamedTuple):
    mapping: Mapping
    side: D1Side

    def of(self, keys: Sequence[str]) -> list[Pair]:
        pairs = [Pair(key, *self.mapping.route(key)) for key in keys]
        return self.side.look_up(pairs, lambda pair: isinstance(pair.family, TableFamily))

    def keys(self, family: TableFamily | None) -> Iterator[Pair]:
        """With None, those of the misfits."""
        found = self.side.scan(family, None, True) if family else self.side.scan_misfits(None)
        return (pair for pair in found if pair.key_problem is None)

    def answers(self, families: Sequence[QueryFamily]) -> dict[str, Pair]:
        return {pair.key: pair for family in families for pair in self.side.scan_answers(family)}


@dataclass(frozen=True)
class TwoMappings:
    """In its findings the old mapping is the source, and the new one the target."""

    old: Reading
    new: Reading
    clock: Clock
    observer: Observer
    is_refilled: bool  # the rows will be written again from KV, so only their fit matters

    def compare(self) -> Summary:
        counts: Counts = {}
        found: list[Finding] = []
        others = () if self.is_refilled else chain(self._gained(), self._answers())
        for done, finding in enumerate(chain(self._entries(), others)):
            count_one(counts, finding.family, finding.outcome)
            if finding.outcome is not Outcome.SAME and len(found) < FINDINGS_OF_EACH_OUTCOME:
                found.append(
                    finding._replace(key=self.old.mapping.show_key(finding.key, finding.secret_key))
                )
            if done % 1000 == 0:
                self.observer.progress("Reading by both mappings", done, None)
        return replace(summarize_findings(self.new.mapping, found), families=counts)

    def _entries(self) -> Iterator[Finding]:
        fit = FitCheck(self.new.mapping)
        for family in [*self.old.mapping.table_families, None]:
            for batch in batches(self.old.keys(family)):
                keys = [pair.key for pair in batch]
                olds, news = self.old.of(keys), self.new.of(keys)
                carried = [new._replace(d1=old.d1) for old, new in zip(olds, news, strict=True)]
                unfit = fit.of_d1_entries([(n, pair) for n, pair in enumerate(carried) if pair.d1])
                judged = []
                for number, (old, new) in enumerate(zip(olds, news, strict=True)):
                    # A misfit is judged with the misfits, and not with the row that it hides.
                    if bool(old.misfit) == (family is None) and (one := self._judge(old, new)):
                        why = unfit.get(number) if family and one.outcome is Outcome.SAME else None
                        rejected = why and Finding(one.key, Outcome.REJECTED, one.family, *why[:2])
                        judged.append((old, rejected or one))
                yield from self._unless_just_written(judged)

    def _gained(self) -> Iterator[Finding]:
        """The keys that only the new mapping has rows for."""
        selections = [_selection(family) for family in self.old.mapping.table_families]
        for family in self.new.mapping.table_families:
            for batch in batches(() if _selection(family) in selections else self.new.keys(family)):
                keys = [pair.key for pair in batch]
                news, olds = self.new.of(keys), self.old.of(keys)
                both = (pairs for pairs in zip(olds, news, strict=True) if pairs[0].d1 is None)
                yield from filter(None, (self._judge(old, new) for old, new in both))

    def _answers(self) -> Iterator[Finding]:
        olds, news = self.old.mapping.query_families, self.new.mapping.query_families
        before = self.old.answers([family for family in olds if family not in news])
        after = self.new.answers([family for family in news if family not in olds])
        for key in sorted(before.keys() | after.keys()):
            absent = Pair(key, None)
            if finding := self._judge(before.get(key, absent), after.get(key, absent)):
                yield finding

    def _unless_just_written(self, judged: list[tuple[Pair, Finding]]) -> Iterator[Finding]:
        """The two readings are separate requests, so a write can fall between them."""
        suspects = {old.key: old for old, finding in judged if finding.outcome is not Outcome.SAME}
        written = {p.key for p in self.old.of(list(suspects)) if p.d1 != suspects[p.key].d1}
        for _, finding in judged:
            is_written = finding.key in written
            yield Finding(finding.key, Outcome.IN_FLIGHT, finding.family) if is_written else finding

    def _judge(self, old: Pair, new: Pair) -> Finding | None:
        before, after = self._alive(old), self._alive(new)
        family = new.family if after else old.family
        if family is None or not (before or after):
            return None
        if self.is_refilled:
            return Finding(old.key, Outcome.SAME, family.name) if before else None
        # A field may be secret in only one of the two specs.
        secrets = (*family.secrets, *(old.family.secrets if old.family else ()))
        masked = replace(family, secrets=secrets)
        # A value that was kept whole has been promised its bytes.
        compared = (
            replace(old.family, secrets=secrets)
            if old.family and whole_type(old.family)
            else masked
        )
        is_secret = Masking(masked, old.key, before, after).key_repeats_a_secret
        if not (before and after):
            outcome = Outcome.MISSING if before else Outcome.EXTRA
            return Finding(old.key, outcome, family.name, secret_key=is_secret)
        found: list[Difference] = differences(compared, before, after)
        if not (found or new.misfit):
            found = differences(masked, before, expected(family, new.parts, after))
        outcome = Outcome.DIFFERS if found else Outcome.SAME
        return Finding(old.key, outcome, family.name, differences=found, secret_key=is_secret)

    def _alive(self, pair: Pair) -> Entry | None:
        return pair.d1 if pair.d1 and not pair.d1.expired(self.clock.now()) else None


def _selection(family: TableFamily) -> tuple[object, ...]:
    """What decides which rows are a family's entries, and under which keys."""
    return family.key, family.root.table, family.where, family.constants, family.root.expiration
