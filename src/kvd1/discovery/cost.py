"""What a move would cost, from what its rehearsal did."""

import math
from collections import Counter
from dataclasses import dataclass
from typing import Any

import apsw

from kvd1 import limits
from kvd1.context import Context
from kvd1.mapping import sql
from kvd1.outcomes import Outcome
from kvd1.results import Report
from kvd1.state import triggers
from kvd1.stores.gateway import GatewayKV

_FIXED_REQUESTS = 12  # the schema, the control tables, the claim and the ending
_FIXED_ROWS = 40
_LIVE_REQUESTS = 60  # the triggers, the checks and the changes of mode
_MODES_PUBLISHED = 5
_JOURNAL_ROWS = 3  # a put sets and clears its flag, and writes its journal row
_READS_PER_ROW = 4  # D1 also counts the rows of json_each and of each subquery
_SLOW_SECONDS = 600
_DATABASE_BYTES = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"


@dataclass(frozen=True)
class Cost:
    copy: Counter[str]  # "requests", and the names in `limits.PRICES`
    live: Counter[str]  # start and cutover together
    live_write_rows: int  # D1 rows that one wrapper put writes, journal included
    database_bytes: int | None
    metered: bool  # whether the API's rate limit applies

    @property
    def warnings(self) -> list[str]:
        found = []
        for name, price in limits.PRICES.items():
            for path, counts in (("A copy", self.copy), ("A live migration", self.live)):
                if counts[name] > price.free_per_day * 0.8:
                    found.append(
                        f"{path} needs about {counts[name]:,} {price.label}, and the free plan "
                        f"allows {price.free_per_day:,} a day. Once they are spent, your "
                        "Worker's calls fail too."
                    )
                    break
        size = self.database_bytes or 0
        for plan, most in (
            ("any", limits.D1_DATABASE_BYTES),
            ("the free", limits.D1_FREE_DATABASE_BYTES),
        ):
            if size > most:
                found.append(
                    f"The database would be over {most / 1e6:,.0f} MB, the limit on {plan} plan."
                )
                break
        if self.metered and seconds(self.copy) > _SLOW_SECONDS:
            found.append(
                f"The API's rate limit makes each pass take about {seconds(self.copy) / 60:,.0f} "
                "minutes. `kvd1 gateway` generates a Worker that has no such limit."
            )
        return found

    def to_json(self) -> dict[str, Any]:
        def priced(counts: Counter[str]) -> dict[str, float]:
            dollars = sum(
                counts[name] * price.per_million / 1e6 for name, price in limits.PRICES.items()
            )
            named = {name: counts[name] for name in ("requests", *limits.PRICES)}
            return named | {"seconds": seconds(counts), "dollars": round(dollars, 4)}

        return {
            "copy": priced(self.copy),
            "live": priced(self.live),
            "live_write_rows": self.live_write_rows,
            "database_bytes": self.database_bytes,
            "prices_as_of": limits.AS_OF,
        }


def seconds(counts: Counter[str]) -> int:
    """Spent waiting for the rate limit, whose first window is free."""
    allowed = limits.API_REQUESTS - limits.API_HEADROOM
    return (max(counts["requests"], 1) - 1) // allowed * limits.API_WINDOW_SECONDS


class Meter:
    """Watches a rehearsal."""

    def __init__(self, context: Context, local: apsw.Connection) -> None:
        self.context, self.local = context, local
        self._requests = context.usage.counts["requests"]
        self._rows = self._row_counts()

    def _row_counts(self) -> dict[str, int]:
        """Rows in each table that the mapping can write."""
        tables = self.context.layout.involved if self.context.spec.to == "d1" else ()
        return {t: self.local.execute(f"SELECT count(*) FROM {sql.name(t)}").get for t in tables}

    def _weight(self, table: str) -> int:
        """D1 bills a row once, and once more for each index that takes it."""
        query = "SELECT count(*) FROM pragma_index_list(?)"
        indexes = int(self.local.execute(query, (table,)).get)
        return indexes + self.context.layout.table(table).has_rowid

    def estimate(self, report: Report, scale: int, fresh: bool) -> Cost:
        """`scale` is the number of keys that each sampled one stands for."""
        context = self.context
        counts = Counter({outcome: n * scale for outcome, n in report.counts.items()})
        pages = math.ceil(counts.total() / limits.BATCH_ENTRIES)
        written = counts[Outcome.ADDED] + counts[Outcome.CHANGED] + counts[Outcome.UPDATED]
        moving = counts.total() - counts[Outcome.KEPT] - counts[Outcome.UNMATCHED]
        measured = (context.usage.counts["requests"] - self._requests) * scale
        reads = self._read_requests(report, scale) + pages
        live = Counter(kv_writes=_MODES_PUBLISHED, requests=_LIVE_REQUESTS)
        size, per_put = None, 0
        if context.spec.to == "d1":
            rows = self._rows_written(counts, scale)
            reads = measured if measured and scale == 1 else reads
            comparison = Counter(kv_reads=moving, kv_lists=pages, requests=reads + pages)
            comparison["d1_rows_read"] = _READS_PER_ROW * rows
            copy = comparison + Counter(d1_rows_written=rows, requests=0 if fresh else pages)
            indexes = len(triggers.wrapper_indexes(context.layout))
            per_entry = indexes / max(len(context.mapping.mapped), 1)
            live["d1_rows_written"] = round(per_entry * written)
            per_put = math.ceil(rows / max(written, 1) + per_entry) + _JOURNAL_ROWS
            size = int(self.local.execute(_DATABASE_BYTES).get) * scale
        else:
            comparison = Counter(kv_reads=moving, kv_lists=pages, requests=reads + pages)
            rows_read = context.usage.counts["d1_rows_read"] * scale
            comparison["d1_rows_read"] = rows_read or _READS_PER_ROW * moving
            copy = Counter(
                requests=(measured or pages) + 2 * math.ceil(written / limits.BATCH_ENTRIES),
                kv_reads=moving - counts[Outcome.ADDED],
                kv_lists=1 + (counts.total() - counts[Outcome.ADDED]) // limits.KV_LIST_KEYS,
                kv_writes=written,
                kv_deletes=counts[Outcome.PRUNED],
                d1_rows_read=comparison["d1_rows_read"],
            )
        copy += Counter(requests=_FIXED_REQUESTS, d1_rows_written=pages + _FIXED_ROWS)
        live += copy + comparison + comparison  # the backfill, the verify and the gate
        metered = context.kv.remote and not isinstance(context.kv, GatewayKV)
        return Cost(copy, live, per_put, size, metered)

    def _rows_written(self, counts: Counter[str], scale: int) -> int:
        grown = {t: max(n - self._rows[t], 0) for t, n in self._row_counts().items()}
        added = scale * sum(n * self._weight(table) for table, n in grown.items())
        replaced = counts[Outcome.UPDATED] + counts[Outcome.PRUNED]
        return added + 2 * replaced + counts[Outcome.REJECTED]

    def _read_requests(self, report: Report, scale: int) -> int:
        """Over REST: blobs singly, and the rest by the hundred."""
        requests = 0
        for family in self.context.mapping.mapped:
            count = sum(report.families.get(family.name, {}).values()) * scale
            single = family.whole == "blob" or (family.whole and self.context.exact)
            requests += count if single else math.ceil(count / limits.KV_BULK_GET_KEYS)
        return requests
