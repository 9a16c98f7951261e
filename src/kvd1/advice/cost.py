"""What a move would cost, from what its rehearsal did."""

import math
from collections import Counter
from dataclasses import dataclass
from typing import Any

import apsw

from kvd1 import limits
from kvd1.context import Context
from kvd1.control import triggers
from kvd1.mapping import sql
from kvd1.outcomes import Outcome
from kvd1.results import Report
from kvd1.stores.gateway import GatewayKV

_FIXED_REQUESTS = 12  # the schema, the control tables, the claim and the ending
_FIXED_ROWS = 40
_SLOW_SECONDS = 600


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
        context = self.context
        counts = Counter({outcome: n * scale for outcome, n in report.counts.items()})
        keys = counts.total()
        moving = keys - counts[Outcome.KEPT] - counts[Outcome.UNMATCHED]
        written = counts[Outcome.ADDED] + counts[Outcome.CHANGED] + counts[Outcome.UPDATED]
        pages = math.ceil(keys / limits.BATCH_ENTRIES)
        measured = (context.usage.counts["requests"] - self._requests) * scale
        copy: Counter[str] = Counter()
        size, per_put = None, 0
        if context.spec.to == "d1":
            added = {t: (n - self._rows[t]) * scale for t, n in self._row_counts().items()}
            rows = sum(max(n, 0) * self._weight(table) for table, n in added.items())
            rows += (counts[Outcome.UPDATED] + counts[Outcome.PRUNED]) * 2 + counts[
                Outcome.REJECTED
            ]
            reads = (
                measured if context.kv.remote and scale == 1 else self._reads(report, scale, pages)
            )
            copy.update(kv_reads=moving, kv_lists=pages, d1_rows_written=rows + pages + _FIXED_ROWS)
            copy.update(requests=reads + pages * (1 if fresh else 2), d1_rows_read=4 * rows)
            pragmas = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
            size = int(self.local.execute(pragmas).get) * scale
            indexes = len(triggers.wrapper_indexes(context.layout)) / max(
                len(context.mapping.mapped), 1
            )
            per_put = math.ceil(rows / max(written, 1) + indexes) + 3  # the flag twice, the journal
            extra_rows = round(indexes * written)
            again = Counter(
                kv_reads=moving, kv_lists=pages, requests=reads + pages, d1_rows_read=4 * rows
            )
        else:
            existing = moving - counts[Outcome.ADDED]
            copy.update(
                kv_reads=existing, kv_lists=math.ceil((keys - counts[Outcome.ADDED]) / 1000) or 1
            )
            copy.update(
                kv_writes=written,
                kv_deletes=counts[Outcome.PRUNED],
                d1_rows_written=pages + _FIXED_ROWS,
            )
            rows_read = context.usage.counts["d1_rows_read"] * scale or 4 * moving
            copy.update(
                requests=(measured or pages) + 2 * math.ceil(written / 1000), d1_rows_read=rows_read
            )
            extra_rows = 0
            again = Counter(kv_reads=moving, kv_lists=pages, d1_rows_read=rows_read)
            again["requests"] = self._reads(report, scale, pages) + pages
        copy["requests"] += _FIXED_REQUESTS
        # A live migration is the copy, a verify, and one more comparison at the gate.
        live = copy + again + again + Counter(d1_rows_written=extra_rows, kv_writes=5, requests=60)
        return Cost(
            copy,
            live,
            per_put,
            size,
            metered=context.kv.remote and not isinstance(context.kv, GatewayKV),
        )

    def _reads(self, report: Report, scale: int, pages: int) -> int:
        """REST requests that reading KV takes: blobs singly, the rest by the hundred."""
        requests = pages
        for family in self.context.mapping.mapped:
            count = sum(report.families.get(family.name, {}).values()) * scale
            single = family.whole == "blob" or (family.whole and self.context.exact)
            requests += count if single else math.ceil(count / limits.KV_BULK_GET_KEYS)
        return requests
