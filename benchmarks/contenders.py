"""One timed run in a process of its own, so that its peak memory is its own.

Usage: python -m benchmarks.contenders NAME [ARGUMENT ...], in the project's folder. The clock
starts after imports.
"""

import json
import re
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import quote

import httpx


def kvd1(command, access="{}"):
    from kvd1 import Access, Migration

    def run():
        result = getattr(Migration(access=Access(**json.loads(access))), command)()
        usage = result.details["usage"]
        done = result.counts["added"] + result.counts["same"] + result.counts["rejected"]
        return {
            "entries": done,
            "requests": usage.get("requests"),
            "rows": usage.get("d1_rows_written"),
        }

    return run


def _client(base, token):
    return httpx.Client(
        base_url=base, headers={"Authorization": f"Bearer {token}"}, trust_env=False, timeout=60
    )


def script(base, token, kv, d1, count):
    """The usual one: a GET and an INSERT for each key."""

    def run():
        with _client(base, token) as client:
            create = {"sql": "CREATE TABLE blobs (key TEXT PRIMARY KEY, value TEXT)"}
            client.post(f"/d1/database/{d1}/raw", json=create).raise_for_status()
            keys = client.get(f"/storage/kv/namespaces/{kv}/keys").json()["result"][: int(count)]
            rows = 0
            for key in (item["name"] for item in keys):
                value = client.get(f"/storage/kv/namespaces/{kv}/values/{quote(key, safe='')}").text
                insert = {"sql": "INSERT INTO blobs VALUES (?, ?)", "params": [key, value]}
                rows += client.post(f"/d1/database/{d1}/raw", json=insert).json()["result"][0][
                    "meta"
                ]["rows_written"]
        return {"entries": len(keys), "requests": 2 + 2 * len(keys), "rows": rows}

    return run


def read_loop(base, token, kv):
    """The limit: list a page, read it in ten concurrent bulk calls, and keep nothing."""

    def run():
        path, cursor, entries, requests = f"/storage/kv/namespaces/{kv}", "", 0, 0
        with _client(base, token) as client, ThreadPoolExecutor(10) as pool:

            def read(keys):
                return len(
                    client.post(f"{path}/bulk/get", json={"keys": keys}).json()["result"]["values"]
                )

            while True:
                page = client.get(
                    f"{path}/keys", params={"cursor": cursor} if cursor else None
                ).json()
                keys = [item["name"] for item in page["result"]]
                chunks = [keys[at : at + 100] for at in range(0, len(keys), 100)]
                entries, requests = (
                    entries + sum(pool.map(read, chunks)),
                    requests + 1 + len(chunks),
                )
                if not (cursor := page["result_info"]["cursor"]):
                    return {"entries": entries, "requests": requests}

    return run


def dlt():
    """Loads the same dump into SQLite, as a parent table and a child table."""
    import sqlite3

    import dlt

    def documents():
        with Path("kv.json").open() as file:
            for record in map(json.loads, file):
                yield {"key": record["key"], **json.loads(record["value"])}

    def run():
        destination = dlt.destinations.sqlalchemy("sqlite:///dlt.sqlite")
        pipeline = dlt.pipeline(
            "bench", pipelines_dir="dlt", destination=destination, dataset_name="main"
        )
        pipeline.run(documents(), table_name="sessions")
        return {
            "entries": sqlite3.connect("dlt.sqlite")
            .execute("SELECT count(*) FROM sessions")
            .fetchone()[0]
        }

    return run


if __name__ == "__main__":
    work = {"kvd1": kvd1, "script": script, "read_loop": read_loop, "dlt": dlt}[sys.argv[1]](
        *sys.argv[2:]
    )
    began = time.perf_counter()
    measured = work() | {"seconds": time.perf_counter() - began}
    # Not getrusage, whose peak includes the parent's before the exec.
    peak = int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])
    print(json.dumps(measured | {"megabytes": peak * 1024 / 1e6}))
