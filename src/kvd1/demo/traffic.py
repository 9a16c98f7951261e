"""Clients that keep the demo's Worker busy, and remember what it acknowledged."""

import random
import threading
from typing import Any, Self

import httpx

from kvd1.demo.sample import session

_CLIENTS = 2
_KEYS_EACH = 15


class Traffic:
    """Each client owns its keys, so it knows what every read must return."""

    def __init__(self, url: str) -> None:
        self.url = url
        self.outcomes: list[bool] = []
        self._stop = threading.Event()
        self._threads = [threading.Thread(target=self._client, args=(n,)) for n in range(_CLIENTS)]

    def __enter__(self) -> Self:
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        for thread in self._threads:
            thread.join()

    def _client(self, number: int) -> None:
        chance = random.Random(number)
        known: dict[str, Any] = {f"session:live{number}:s{n}": None for n in range(_KEYS_EACH)}
        with httpx.Client(base_url=self.url, trust_env=False, timeout=30) as client:
            while not self._stop.wait(0.05):
                key, method = (
                    chance.choice(list(known)),
                    chance.choice(["GET", "GET", "PUT", "PUT", "DELETE"]),
                )
                if method != "GET":
                    known[key] = session(chance) if method == "PUT" else None
                self._call(client, method, key, known[key])
            for key, value in known.items():
                self._call(client, "GET", key, value)

    def _call(self, client: httpx.Client, method: str, key: str, value: Any) -> None:
        try:
            reply = client.request(
                method, "/", params={"key": key}, json=value if method == "PUT" else None
            )
            self.outcomes.append(reply.is_success and (method != "GET" or reply.json() == value))
        except httpx.HTTPError:
            self.outcomes.append(False)
