"""Watches a rehearsal for times that are implausible in their unit. They come back equal, so
nothing else would notice.
"""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, Literal, NamedTuple

from kvd1.direction import Direction
from kvd1.engine.pairs import Verdict, in_d1, in_kv
from kvd1.mapping.compiled import Mapping
from kvd1.mapping.expected import expected, get
from kvd1.mapping.expected_fields import in_milliseconds
from kvd1.mapping.families import TableFamily
from kvd1.mapping.times import FEWEST_MILLISECONDS
from kvd1.mapping.tree import Document, Field, Node
from kvd1.outcomes import Outcome
from kvd1.spec.model import TimeUnit

_SECONDS_SINCE_2001 = 10**9  # a smaller number is more likely a duration or a placeholder


class OddTime(NamedTuple):
    family: str
    column: str
    unit: TimeUnit
    looks_like: Literal["seconds", "milliseconds"]


class OddTimes:
    def __init__(self, mapping: Mapping, direction: Direction) -> None:
        self._to_d1 = direction is Direction.TO_D1
        self._with_times = {
            family.name
            for family in mapping.table_families
            for node in family.nodes
            if any(field.type == "timestamp" for field in (*node.fields, *node.metadata.fields))
        }
        self.found: Counter[OddTime] = Counter()  # how many entries have each

    def add(self, verdicts: Iterable[Verdict]) -> None:
        for pair, outcome, *_ in verdicts:
            family, entry = pair.family, (in_kv if self._to_d1 else in_d1)(pair)
            if entry is None or not isinstance(family, TableFamily) or outcome is Outcome.REJECTED:
                continue
            root, times = family.root, []
            if root.expiration and not self._to_d1:
                times.append((root, root.expiration, entry.expiration))
            if family.name in self._with_times:
                with suppress(ValueError, RecursionError):
                    entry = expected(family, pair.parts, entry)
                    times += _times(root, root.metadata, json.loads(entry.metadata or "null"))
                    if isinstance(root.content, Document):
                        times += _times(root, root.content, json.loads(entry.value))
            self.found.update({odd for time in times if (odd := self._odd(family, *time))})

    def _odd(self, family: TableFamily, node: Node, field: Field, value: Any) -> OddTime | None:
        unit = field.format if self._to_d1 else field.store
        milliseconds = in_milliseconds(value, field.format) or 0
        column = f"{node.holder(field.via).table}.{field.column}"
        if unit == "milliseconds" and _SECONDS_SINCE_2001 <= milliseconds < FEWEST_MILLISECONDS:
            return OddTime(family.name, column, unit, "seconds")
        if unit == "seconds" and milliseconds >= 1000 * FEWEST_MILLISECONDS:
            return OddTime(family.name, column, unit, "milliseconds")
        return None


def _times(node: Node, document: Document, data: Any) -> Iterator[tuple[Node, Field, Any]]:
    for field in document.fields:
        if field.type == "timestamp":
            yield node, field, get(data, field.steps)
    for child in document.children:
        found = get(data, child.steps)
        if isinstance(child.content, Document) and isinstance(found, list | dict):
            for element in found.values() if isinstance(found, dict) else found:
                yield from _times(child, child.content, element)
