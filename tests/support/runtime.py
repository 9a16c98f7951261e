"""`wrangler dev`, and a way to read and write its stores that shares no code with kvd1."""

import json
import re
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

import httpx

from kvd1.demo.dev_server import dev_server
from tests.support.toolchain import WRANGLER, environment

API = "/cdn-cgi/local/explorer/api"
IDLE_WORKER = "export default { fetch: () => new Response('ok') };"


def wrangler_config(kv, d1, main="worker.js"):
    """`kv` and `d1` map bindings to ids."""
    return {
        "name": "test",
        "main": main,
        "compatibility_date": "2026-09-01",
        "kv_namespaces": [{"binding": name, "id": found} for name, found in kv.items()],
        "d1_databases": [
            {"binding": name, "database_name": found, "database_id": found}
            for name, found in d1.items()
        ],
    }


@contextmanager
def serve(folder, direct=False):
    """Runs the project in `folder`.

    Wrangler puts a proxy before the runtime, to hold requests during a reload. It doubles the cost
    of a request, so a server that never reloads can be reached `direct`.
    """
    log = folder / "debug.log"
    env = environment() | ({"WRANGLER_LOG_PATH": str(log)} if direct else {})
    with dev_server(folder, [str(WRANGLER)], env) as proxy:
        url = _behind_the_proxy(log) if direct else proxy
        with httpx.Client(base_url=url, trust_env=False, timeout=120) as client:
            yield Runtime(url, client, folder)


def _behind_the_proxy(log):
    for _ in range(600):  # Wrangler writes its log in the background
        if ports := re.findall(r'"userWorkerUrl":{[^}]*"port":"(\d+)"', log.read_text()):
            return f"http://127.0.0.1:{ports[-1]}"
        time.sleep(0.1)
    raise AssertionError(f"{log} does not give the runtime's port")


@dataclass
class Runtime:
    url: str
    client: httpx.Client
    folder: Path

    def kv(self, namespace):
        return Namespace(self.client, namespace)

    def d1(self, database):
        return Database(self.client, database)


@dataclass
class Namespace:
    client: httpx.Client
    id: str

    @property
    def _path(self):
        return f"{API}/storage/kv/namespaces/{self.id}"

    def put(self, records):
        """Records in the `wrangler kv bulk put` format."""
        for start in range(0, len(records), 500):
            body = json.dumps(records[start : start + 500])
            headers = {"Content-Type": "application/json"}
            reply = self.client.put(f"{self._path}/bulk", content=body, headers=headers)
            assert reply.json()["result"]["unsuccessful_keys"] == [], reply.text

    def delete(self, keys):
        self.client.post(f"{self._path}/bulk/delete", json=keys).raise_for_status()

    def keys(self):
        """Each listed key, kvd1's own excepted, to its item in the listing."""
        found, cursor = {}, ""
        while True:
            page = self.client.get(
                f"{self._path}/keys", params={"cursor": cursor} if cursor else None
            ).json()
            found |= {item["name"]: item for item in page["result"]}
            if not (cursor := page["result_info"].get("cursor")):
                return {key: item for key, item in found.items() if not key.startswith("_kvd1:")}

    def get(self, key):
        reply = self.client.get(f"{self._path}/values/{quote(key, safe='')}")
        return None if reply.status_code == 404 else reply.raise_for_status().content

    def entries(self):
        """Key to (bytes, metadata, expiration)."""
        return {
            key: (self.get(key), item.get("metadata"), item.get("expiration"))
            for key, item in self.keys().items()
        }


class SqlFailedError(Exception):
    pass


@dataclass
class Database:
    client: httpx.Client
    id: str

    def sql(self, *statements):
        """Runs one batch, and gives the last statement's rows as tuples."""
        batch = [{"sql": text, "params": []} for text in statements]
        reply = self.client.post(f"{API}/d1/database/{self.id}/raw", json={"batch": batch}).json()
        if not reply["success"]:
            raise SqlFailedError(reply["errors"][0]["message"])
        return [tuple(row) for row in reply["result"][-1]["results"]["rows"]]

    def one(self, query):
        return self.sql(query)[0][0]
