"""One timed run in a process of its own, so that its peak memory is its own.

Usage: python -m benchmarks.contenders NAME [ARGUMENT ...], in the project's folder. The clock
starts after imports.
"""

import io
import json
import re
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import redirect_stderr, redirect_stdout, suppress
from functools import partial
from pathlib import Path
from urllib.parse import quote

from benchmarks.peers import dlt, sqlite3_script, sqlite_utils


def kvd1(command, access="{}"):
    from kvd1 import Access, Migration

    def run():
        result = getattr(Migration(access=Access(**json.loads(access))), command)()
        return _measured(result.counts, result.details["usage"])

    return run


def kvd1_command(*words):
    """Through the command line, which imports most of kvd1 after the clock has started."""
    from kvd1.cli import app

    def run():
        with (
            redirect_stdout(io.StringIO()) as output,
            redirect_stderr(io.StringIO()),
            suppress(SystemExit),
        ):
            app([*words, "--json"])
        result = json.loads(output.getvalue())
        return _measured(result["counts"], result["usage"])

    return run


def _measured(counts, usage):
    return {
        "entries": counts["added"] + counts["same"] + counts["rejected"],
        "requests": usage.get("requests"),
        "rows": usage.get("d1_rows_written"),
    }


def _client(base, token):
    """Makes the client later, so that the import is outside the timed work."""
    import httpx

    headers = {"Authorization": f"Bearer {token}"}
    # Plain HTTP needs no certificates. kvd1 does not load them either.
    return partial(
        httpx.Client, base_url=base, headers=headers, trust_env=False, timeout=60, verify=False
    )


def script(base, token, kv, d1, count):
    """The usual one: a GET and an INSERT for each key."""
    connect = _client(base, token)

    def run():
        with connect() as client:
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
    connect = _client(base, token)

    def run():
        path, cursor, entries, requests = f"/storage/kv/namespaces/{kv}", "", 0, 0
        with connect() as client, ThreadPoolExecutor(10) as pool:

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


CONTENDERS = {
    contender.__name__: contender
    for contender in (kvd1, kvd1_command, script, read_loop, dlt, sqlite_utils, sqlite3_script)
}

if __name__ == "__main__":
    work = CONTENDERS[sys.argv[1]](*sys.argv[2:])
    began = time.perf_counter()
    measured = work() | {"seconds": time.perf_counter() - began}
    # Not getrusage, whose peak includes the parent's before the exec.
    peak = int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])
    print(json.dumps(measured | {"megabytes": peak * 1024 / 1e6}))
