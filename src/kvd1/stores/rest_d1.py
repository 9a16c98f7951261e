"""D1 over REST: the account's API, or `wrangler dev`."""

from collections.abc import Sequence
from typing import Any

from kvd1.errors import StoreError, TransientError
from kvd1.stores.api import Api
from kvd1.stores.base import Row, Statement
from kvd1.stores.retry import Retry


class RestD1:
    def __init__(self, api: Api, path: str, label: str, time_travel: Retry | None = None) -> None:
        """`time_travel` is the way to ask for a bookmark, which only an account has."""
        self.api, self.path, self.label = api, path, label
        self._time_travel = time_travel

    def batch(self, statements: Sequence[Statement]) -> list[list[Row]]:
        body = {"batch": [{"sql": sql, "params": params} for sql, params in statements]}
        results: list[Any] = self.api.call("D1", "POST", f"{self.path}/raw", body)["result"]
        if len(results) != len(statements) or not all(r.get("success", True) for r in results):
            raise TransientError("D1 did not answer every statement of a batch.")
        usage, metas = self.api.usage, [result.get("meta") or {} for result in results]
        usage.counts["d1_rows_read"] += sum(meta.get("rows_read", 0) for meta in metas)
        usage.counts["d1_rows_written"] += sum(meta.get("rows_written", 0) for meta in metas)
        usage.last_duration = sum(meta.get("duration", 0) for meta in metas) / 1000
        return [(result.get("results") or {}).get("rows") or [] for result in results]

    def bookmark(self) -> str | None:
        retry, path = self._time_travel, f"{self.path}/time_travel/bookmark"
        if retry is None:
            return None
        try:
            found: str | None = retry(lambda: self.api.call("D1", "GET", path))["result"].get(
                "bookmark"
            )
        except StoreError as error:
            retry.observer.note(f"{error.message} Going on with no Time Travel bookmark.")
            return None
        return found

    def close(self) -> None:
        self.api.close()
