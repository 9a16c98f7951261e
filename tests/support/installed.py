"""A copy and a live migration on `wrangler dev`, by an installed command, outside the checkout.

Usage: python -m tests.support.installed KVD1
"""

import json
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from threading import Event

from tests.support.project import SESSIONS, Project, sessions
from tests.support.runtime import serve

WORKER = """
import { wrap } from "./kvd1.js";

export default {
  async fetch(request, env, ctx) {
    const state = wrap(env, ctx);
    const key = new URL(request.url).searchParams.get("key");
    if (request.method === "PUT") await state.put(key, await request.text());
    if (request.method === "DELETE") await state.delete(key);
    return Response.json(request.method === "GET" ? await state.get(key, "json") : null);
  },
};
"""
TIMING = "[timing]\nkv_staleness = 0\nmode_cache = 0.2\ncall_deadline = 3\n"
BUSY_KEYS = 30


class Client:
    """The only writer, so its record of what was acknowledged says what every read must give."""

    def __init__(self, http, records):
        self.http, self.requests = http, 0
        self.known = {record["key"]: json.loads(record["value"]) for record in records}

    def call(self, method, key, value=None):
        reply = self.http.request(method, "/", params={"key": key}, json=value).raise_for_status()
        self.requests += 1
        if method == "GET":
            assert reply.json() == self.known.get(key), (key, reply.text, self.known.get(key))
        elif method == "PUT":
            self.known[key] = value
        else:
            self.known.pop(key, None)

    @contextmanager
    def busy(self):
        stop = Event()
        with ThreadPoolExecutor(1) as pool:
            traffic = pool.submit(self._send_until, stop)
            try:
                yield
            finally:
                stop.set()
                traffic.result()

    def _send_until(self, stop):
        """A key that is used once keeps a lost write from being mended by the next."""
        chance, old = Random(1), list(self.known)
        for n in count():
            value = {"status": "live", "n": n, "messages": [{"role": "user", "content": [n]}]}
            self.call("PUT", f"session:live:s{n}", value)
            key, method = chance.choice(old[:BUSY_KEYS]), chance.choice(["PUT", "DELETE"])
            self.call("GET", key)
            self.call(method, key, value if method == "PUT" else None)
            self.call("GET", chance.choice(list(self.known)))
            if stop.wait(0.2):
                return


@contextmanager
def installed_project(kvd1):
    """Gives the runtime, which serves the generated wrapper, and a way to run `kvd1` on it."""
    with TemporaryDirectory() as folder:

        def run(*words):
            done = subprocess.run([kvd1, *words], cwd=folder, capture_output=True, text=True)
            assert done.returncode == 0, f"kvd1 {words[0]}\n{done.stdout}{done.stderr}"

        project = Project(Path(folder))
        project.bind("state", "db")
        project.spec(SESSIONS + TIMING)
        (project.folder / "worker.js").write_text(WORKER)
        run("worker")
        with serve(project.folder) as runtime:
            yield runtime, lambda *words: run(*words, "--local-url", runtime.url)


def copy(runtime, run):
    runtime.kv("state").put(sessions(1500))
    run("plan", "--html", "plan.html")
    run("copy")
    run("verify")
    assert runtime.d1("db").sql("SELECT count(*), sum(n) FROM sessions") == [(1500, 1499 * 750)]
    return "1,500 entries"


def live_migration(runtime, run):
    kv, d1, records = runtime.kv("state"), runtime.d1("db"), sessions(100)
    kv.put(records)
    client = Client(runtime.client, records)
    with client.busy():
        for words in (["start"], ["cutover", "--yes"], ["verify"], ["finish", "--yes"]):
            run(*words)

    client.call("PUT", "session:last:s0", {"status": "done", "n": 0, "messages": []})
    assert kv.get("session:last:s0") is None, "KV is still written"
    for key in client.known.keys() | {record["key"] for record in records}:
        client.call("GET", key)
    rows = d1.sql(
        "SELECT 'session:' || user_id || ':' || id, status, n, count(position)"
        " FROM sessions LEFT JOIN messages USING (user_id, id) GROUP BY user_id, id"
    )
    assert set(rows) == {
        (key, value["status"], value["n"], len(value["messages"]))
        for key, value in client.known.items()
    }
    return f"{client.requests:,} requests, {len(rows):,} entries"


if __name__ == "__main__":
    for check in (copy, live_migration):
        began = time.monotonic()
        with installed_project(sys.argv[1]) as opened:
            judged = check(*opened)
        print(f"{check.__name__}: {judged}, {time.monotonic() - began:.0f} s")
