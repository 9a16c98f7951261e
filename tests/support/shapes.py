"""Invented namespaces in the shapes of more real applications."""

import random
import time
import uuid

from tests.support.project import stringified as record

FAR = 2_120_000_000


def _ids(chance, count):
    return [str(uuid.UUID(int=chance.getrandbits(128))) for _ in range(count)]


def image_host(chance):
    """The record is the metadata; beside it are settings, a joined list and binary parts."""
    paths = [
        f"{chance.choice(['', 'img/', 'img/2025/'])}17{chance.getrandbits(32)}_shot {n}.png"
        for n in range(30)
    ]
    described = [
        {"FileName": path[-10:], "FileSize": n / 8, "TimeStamp": 1_750_000_000_000 + n}
        for n, path in enumerate(paths)
    ]
    return [
        *(
            record(path, "", metadata=metadata)
            for path, metadata in zip(paths, described, strict=True)
        ),
        record("manage@sysConfig@security", {"auth": {"admin": {"adminPassword": "x"}}}),
        record("manage@sysConfig@upload", {"telegram": {"channels": []}}),
        record("manage@blockipList", "192.0.2.1,192.0.2.2"),
        *(
            record(f"chunk_{upload}_{n:03}", b"\xff" + chance.randbytes(40), expiration=FAR)
            for upload in _ids(chance, 2)
            for n in range(2)
        ),
    ]


def feed_manager(chance):
    """Fixed keys that each hold a whole array, with counters and a cache."""
    feeds = [
        {"id": found, "name": f"feed {n}", "enabled": n % 2 == 0, "nodeCount": n}
        for n, found in enumerate(_ids(chance, 25))
    ]
    del feeds[3]["id"]
    return [
        record("feeds_subscriptions_v1", feeds),
        record("feeds_profiles_v1", []),
        record("worker_settings_v1", {"FileName": "f", "mytoken": "auto", "order": 1}),
        *(
            record(f"feeds_download_count_{feed['name'][5:]}", str(n * 7))
            for n, feed in enumerate(feeds[:6])
        ),
        *(
            record(f"node_cache_{found}", "ss://a\nss://b", expiration=FAR)
            for found in _ids(chance, 3)
        ),
    ]


def word_game(chance):
    """Bare words with plain text, their history under `word:time`, and an image."""
    words = [
        "apple",
        "banana",
        "cherry",
        "damson",
        "elder",
        "fig",
        "grape",
        "hazel",
        "ilex",
        "jujube",
        "kiwi",
        "lemon",
        "mango",
        "nut",
    ]
    return [
        *(
            record(word, f"a {word} defined", metadata={"user": "u1", "time": 1_700_000_000_000})
            for word in words
        ),
        *(
            record(f"{word}:{1_700_000_000_000 + n}", "older", metadata={"time": n})
            for word in words[:9]
            for n in range(2)
        ),
        record("status.png", b"\x89PNG" + chance.randbytes(20)),
    ]


def oauth(chance):
    """Nested JSON under keys of several parts, some of them secrets."""
    clients, grants = _ids(chance, 4), _ids(chance, 12)
    return [
        *(
            record(
                f"client:{c}",
                {"clientId": c, "redirectUris": ["https://example.com"], "clientSecret": "s"},
            )
            for c in clients
        ),
        *(
            record(
                f"grant:user{n % 5}:{g}",
                {
                    "id": g,
                    "userId": f"user{n % 5}",
                    "clientId": clients[n % 4],
                    "scope": ["read"],
                    "metadata": {},
                },
            )
            for n, g in enumerate(grants)
        ),
        *(
            record(
                f"token:user{n % 5}:{g}:{chance.getrandbits(64):x}",
                {"grantId": g, "expiresAt": FAR, "grant": {"clientId": "c", "scope": []}},
                expiration=FAR,
            )
            for n, g in enumerate(grants)
        ),
    ]


def agent_registry(chance):
    """Counters, free text in keys, sub-keys of an id, casing that changed, and a giant blob."""
    soon = int(time.time()) + 3600
    return [
        *(
            record(f"traffic:{kind}:2026-03-{day:02}", str(day), expiration=FAR)
            for kind in ("bot", "human")
            for day in range(1, 6)
        ),
        *(
            record(f"gap:{text}", {"count": 2})
            for text in ("why: no {logs}?", "a/b", "Ünïcode 猫", "x")
        ),
        *(
            record(
                f"repo:metadata:{name}", {"defaultBranch": "main"} if n else {"default_branch": "m"}
            )
            for n, name in enumerate(["Acme/Web", "acme/web", "o/r"])
        ),
        *(
            record(f"node:{n}", {"id": n, "name": f"n{n}", "score": chance.random()})
            for n in range(1, 12)
        ),
        *(record(f"node:{n}:prefs", {"theme": "dark", "beta": True}) for n in range(1, 5)),
        *(record(f"login:{found}", "1", expiration=soon) for found in _ids(chance, 3)),
        record(
            "state",
            {"latency": {f"m{m}": [{"ping": n, "time": n} for n in range(900)] for m in range(8)}},
        ),
    ]


SHAPES = {
    make.__name__: make for make in (image_host, feed_manager, word_game, oauth, agent_registry)
}


def shape(name):
    return SHAPES[name](random.Random(name))
