"""Invented sessions of an AI agent, the same on every run."""

import random
import time
from typing import Any

from kvd1.entry import Entry, to_json

SESSIONS = 2400
_QUESTIONS = ("Summarise this thread", "Why did the build fail?", "Draft a reply", "Book a room")


def session(chance: random.Random) -> dict[str, Any]:
    messages: list[dict[str, Any]] = []
    for _ in range(chance.randint(1, 3)):
        messages.append({"role": "user", "content": chance.choice(_QUESTIONS)})
        messages.append(
            {
                "role": "assistant",
                "content": [{"type": "text", "text": "Done."}],
                "tokens": chance.randint(20, 900),
            }
        )
    return {
        "status": chance.choices(["done", "active", "failed"], [80, 15, 5])[0],
        "startedAt": 1_790_000_000 + chance.randrange(5_000_000),
        "config": {"model": chance.choice(["small", "medium", "large"]), "temperature": 0.7},
        "messages": messages,
    }


def sample_entries() -> list[Entry]:
    chance, in_a_month = random.Random(1), int(time.time()) + 30 * 86400
    sessions = [
        Entry(
            f"session:u{n % 200:03}:s{n:04}",
            to_json(session(chance)).encode(),
            to_json({"region": chance.choice(["eu", "us"])}),
            in_a_month if n % 3 == 0 else None,
        )
        for n in range(SESSIONS)
    ]
    return [Entry("flag:streaming", b"on"), *sessions]
