"""Seeded random calls on the keys of the `mixed` spec."""

import json
import random

from tests.live.app import UNDEFINED, binary

# U+FFFD sorts before an emoji in UTF-8 and after it in UTF-16; "-" sorts before ":".
NAMES = ["a", "a-b", "a:b", "A", "é", "\ufffd", "😀", "%_", "a b/'\""]
KEYS = [
    *(f"doc:{owner}:{name}" for owner in ("a", "a-b", "flag") for name in NAMES[::2]),
    *(f"plan:{number}" for number in (0, 9, 10, -1, 2**53 + 1, "07", "x", 2**64)),
    *(f"file:{name}" for name in NAMES),
    *("count:a", "count:b", "doc:", "doc:a", "doc::", "file:", "other", "_x", "__proto__", "zz"),
]
PREFIXES = ["", "d", "doc:", "doc:a", "doc:a:", "doc:flag:", "plan:", "plan:1", "file:", "file:a"]
PREFIXES += ["file:%", "file:é", "count:", "_", "nothing"]
DOCUMENTS = [
    {},
    {"status": "open", "n": 3, "score": 0.1, "done": True},
    {"status": None, "messages": [], "more": {"deep": [1, None, "😀"]}},
    {"n": -(2**53) + 1, "score": 1e21, "messages": [{"role": "user", "content": {"a": 1}}, {}]},
    {"status": "a\0b", "score": 2, "messages": [{"content": None, "x": 1}, {"role": ""}]},
    {"messages": [{"role": "user", "content": "only"}], "done": False},
]
OTHER_TEXTS = ["", "12", "-0", "1.0", "null", "[1]", "plain é", "\ufeff{}", "a\0b", "\ud800"]
OTHER_TEXTS += ['{"n": "3"}', '{"n": 1, "n": 2}', '{"messages": [1]}', '{"status": "\\ud800"}']
BYTES = [b"", b"\xff\xfe\x00", b"7", bytes(range(256)), b"\xef\xbb\xbfmarked"]
METADATA = [{"v": 1}, {}, "text", "", 0, False, [1, None], {"é": {"b": 1.5}}, None]
TYPES = ["text", "json", "arrayBuffer", "stream"]
TTL = 1_000_000


def random_calls(seed, count):
    pick = random.Random(seed)
    makers = [_put] * 8 + [_get] * 7 + [_get_many] * 2 + [_delete] * 2 + [_list] * 2
    return [pick.choice(makers)(pick) for _ in range(count)]


def _put(pick):
    key = pick.choice(KEYS)
    fitting = {"doc": json.dumps(pick.choice(DOCUMENTS)), "count": str(pick.randrange(-9, 99))}
    value = fitting.get(key.partition(":")[0]) if pick.random() < 0.7 else None
    value = value or pick.choice([*OTHER_TEXTS, *BYTES])
    if isinstance(value, bytes) or pick.random() < 0.3:
        data = value if isinstance(value, bytes) else value.encode(errors="replace")
        value = binary(data, pick.choice(["buffer", "view", "dataview", "stream"]))
    options = {"metadata": pick.choice(METADATA)} if pick.random() < 0.4 else {}
    if pick.random() < 0.25:
        options["expiration"] = 2_100_000_000 + TTL * pick.randrange(9)
    if pick.random() < 0.2:
        options["expirationTtl"] = TTL * pick.randrange(1, 9)
    return ["put", key, value, options or UNDEFINED]


def _how(pick, types):
    kind = pick.choice(types)
    return pick.choice([kind, kind, {"type": kind}, {"type": kind, "cacheTtl": 60}, UNDEFINED])


def _get(pick):
    return [pick.choice(["get", "getWithMetadata"]), pick.choice(KEYS), _how(pick, TYPES)]


def _get_many(pick):
    keys = pick.choices(KEYS, k=pick.choice([1, 2, 3, 12]))
    return [pick.choice(["get", "getWithMetadata"]), keys, _how(pick, ["text", "text", "json"])]


def _delete(pick):
    return ["delete", pick.choice(KEYS)]


def _list(pick):
    return ["pages", {"prefix": pick.choice(PREFIXES), "limit": pick.choice([2, 3, 7, 1000])}]


def read_everything():
    return [
        *(["getWithMetadata", key, "arrayBuffer"] for key in KEYS),
        ["getWithMetadata", KEYS],
        *(["pages", {"prefix": prefix}] for prefix in PREFIXES),
        ["pages", {"limit": 4}],
    ]


def unusual_calls():
    """Calls that KV refuses, and some that it surprisingly takes."""
    key, long = "file:odd", "file:" + "é" * 254
    options = [
        *({"expirationTtl": ttl} for ttl in (0, -1, 59, 2**31, None, "x", str(TTL), TTL + 0.5)),
        *({"expiration": when} for when in (0, 1, 2**31, None, 2_100_000_000.5)),
        {"expiration": 1, "expirationTtl": TTL},
        *({"metadata": "é" * size} for size in (511, 512)),
        None,
        "text",
    ]
    calls = [["put", key, "before"]]
    for call in [
        *(["put", key, "x", given] for given in options),
        *(["put", key, value] for value in (5, None, True, {"a": 1}, [1], UNDEFINED)),
    ]:
        calls += [call, ["getWithMetadata", key]]
    for name in ("", ".", "..", long, long[:-1] + "e", "file:a\0b", "file:\n"):
        calls += [["put", name, "x"], ["get", name], ["get", [key, name]], ["delete", name]]
    calls += [[method, "file:\ud800", "text"] for method in ("put", "get", "delete")]
    for how in ("nonsense", {"type": "nonsense"}, {"cacheTtl": 29}, {"cacheTtl": 0}, {}, None):
        calls += [["get", key, how], ["get", "file:absent", how], ["get", [key], how]]
    return [
        *calls,
        *(["get", [key], kind] for kind in TYPES),
        *(["get", [f"file:{n}" for n in range(size)]] for size in (0, 100, 101)),
        *(["list", {"prefix": key, "limit": limit}] for limit in (0, -1, 1001, 1.5, None, "2")),
        ["list", {"prefix": long}],
        ["list", {"prefix": key, "cursor": None}],
        ["list", {"prefix": key, "cursor": ""}],
        ["pages", {"prefix": None}],
    ]
