"""Arbitrary JSON, bytes, keys and metadata, with a spec that maps them every way."""

import json
import random
import struct

from tests.support.project import as_json, record

FAMILIES = r"""
[families.loose]
key = "loose:{a}:{b}"
rest = "extra"
metadata = "meta"
expiration = "expires_at"
[families.loose.columns]
t = "text"
i = "integer"
r = "real"
flag = "boolean"
hex = "blob"
other = "any"
j = "json"
at = { type = "timestamp", store = "milliseconds" }
deep = { from = "$.o.o.t", type = "text" }
odd = { from = '$."q\"\\.é"', type = "json" }
m = { from = "metadata.t", type = "text" }
[families.loose.children.list]
rest = "extra"
columns = { t = "text", j = "json", n = { from = "$.o.i", type = "integer" } }
[families.loose.children.scalars]
from = "$.o.scalars"
value = { column = "item", type = "json" }

[families.tight]
key = "tight:{a+}:{b:integer}"
children.rows = { from = "$.list", columns = { t = "text", j = "json" } }
[families.tight.columns]
t = "text"
r = "real"
j = "json"
n = { from = "$.o.i", type = "integer" }
m = { from = "metadata.t", type = "text" }

[families.array]
key = "array:{a}"
children.texts = { from = "$", value = { column = "item", type = "text" } }

[families.text]
key = "text:{a}"
value = { column = "body", type = "text" }
metadata = "meta"

[families.integer]
key = "integer:{a}"
value = { column = "body", type = "integer" }

[families.json]
key = "json:{a}"
value = { column = "body", type = "json" }

[families.blob]
key = "{a}"
value = { column = "body", type = "blob" }
metadata = "meta"
expiration = { column = "expires_at", store = "iso" }
"""

WHOLE = ("text:", "integer:", "json:", "blob:")

PIECES = [
    "a",
    "007",
    " ",
    "'",
    '"',
    "\\",
    "\\u0041",
    "é",
    "猫",
    "🐈",
    "\0",
    "\n",
    "%",
    ":",
    "\ufeff",
    "\ufffd",
    "{}",
    "null",
]

NUMBERS = [
    "0",
    "-0",
    "1",
    "1.0",
    "1e3",
    "-7",
    "0.30000000000000004",
    "1e-7",
    "1e+21",
    "1e999",
    "1e-999",
    "9007199254740993",
    "-9223372036854775808",
    "9223372036854775808",
    "0.1234567890123456789012",
]

NAMES = [
    "t",
    "i",
    "r",
    "flag",
    "hex",
    "j",
    "at",
    "o",
    "list",
    "scalars",
    'q"\\.é',
    "t\0x",
    "",
    "other",
]

NOT_JSON = [
    "{t:1}",
    "{'t':1}",
    '{"t":1,}',
    "+1",
    "",
    "{}\0x",
    "\ufeff{}",
    "NaN",
    "0x10",
    "[" * 201 + "]" * 201,
]


class Inputs(random.Random):
    """JSON is made as text, so that it can hold what json.dumps would never write."""

    def text(self, surrogates=True):
        pieces = PIECES + ["\ud83d", "\ude00"] * (surrogates and self.random() < 0.2)
        return "".join(self.choices(pieces, k=self.randint(0, 4)))

    def quoted(self, text):
        plain = json.dumps(text, ensure_ascii=False)
        unsafe = any("\ud800" <= c <= "\udfff" for c in text)
        return json.dumps(text) if unsafe or self.random() < 0.3 else plain

    def number(self):
        double = struct.unpack("d", self.randbytes(8))[0]
        usual = [
            repr(self.random()),
            str(self.randint(-999, 999)),
            repr(double).replace("nan", "1"),
        ]
        return self.choice(NUMBERS + usual * 5)

    def array(self, element, depth):
        return f"[{','.join(element(depth + 1) for _ in range(self.randint(0, 3)))}]"

    def anything(self, depth):
        scalars = [self.number(), self.quoted(self.text()), "true", "false", "null"]
        if depth > 3 or self.random() < 0.7:
            return self.choice(scalars)
        return self.array(self.anything, depth) if self.random() < 0.5 else self.object(depth)

    def field(self, name, depth):
        if depth > 3 or self.random() < 0.06:
            return self.anything(depth)
        usual = {
            "t": lambda: self.quoted(self.text()),
            "i": lambda: str(self.randint(-(2**63), 2**63 - 1)),
            "r": self.number,
            "other": lambda: self.choice([self.number(), self.quoted(self.text())]),
            "hex": lambda: self.quoted(self.choice([self.randbytes(2).hex(), "", "", "FF", "f"])),
            "flag": lambda: self.choice(["true", "false", "null"]),
            "at": lambda: self.choice(
                ['"2025-08-11T09:30:00.123Z"'] * 5 + ['"2025-02-30T09:30:00.000Z"', '"2025-08-11"']
            ),
            "o": lambda: self.object(depth + 1),
            "list": lambda: self.array(self.object, depth),
            "scalars": lambda: self.array(self.anything, depth),
        }
        return usual[name]() if name in usual else self.anything(depth)

    def object(self, depth, names=None):
        chosen = self.sample(names or NAMES, self.randint(0, 3))
        chosen = [name for name in chosen if name != "t\0x" or self.random() < 0.2]
        chosen += chosen[:1] * (self.random() < 0.03)
        return "{" + ", ".join(f"{self.quoted(n)}: {self.field(n, depth)}" for n in chosen) + "}"

    def record(self, number):
        kind = self.choice(
            ["loose"] * 6 + ["tight"] * 3 + ["array", "text", "integer", "json", "blob"]
        )
        value = {
            "loose": lambda: self.object(0),
            "tight": lambda: self.object(0, ["t", "r", "j", "o", "list"]),
            "array": lambda: self.array(lambda depth: self.field("t", depth), 0),
            "text": lambda: self.text(surrogates=False),
            "integer": self.number,
            "json": lambda: self.anything(0),
            "blob": lambda: self.randbytes(self.randint(0, 9)),
        }[kind]()
        if self.random() < 0.04:
            value = self.choice([*NOT_JSON, self.randbytes(3)])
        more = {}
        if self.random() < 0.2:
            more["metadata"] = self.choice(
                [{}, {"t": self.text(False)}, {"t": None, "x": [1.5]}, "text", 0]
            )
        if self.random() < 0.1:
            more["expiration"] = self.randint(2_000_000_000, 2**31 - 1)
        part = self.text(surrogates=False).replace("\0", "")
        return record(f"{kind}:{part}:{number}", value, **more)


def check(original, rejected, returned):
    assert returned.keys() == original.keys() - rejected.keys()
    assert len(returned) > len(original) / 2, "rejecting everything would pass too"
    for key, entry in returned.items():
        if key.startswith(WHOLE):
            assert entry == original[key]
        else:
            assert as_json({key: entry}) == as_json({key: original[key]})
