"""The documents that every contender moves: a session with three messages, about 300 bytes."""

import json

from tests.support.project import record

SPEC = """
[families.sessions]
key = "session:{user_id}:{id}"
rest = "extra"
columns.status = "text"
columns.started_at = "integer"
columns.model = { from = "$.config.model", type = "text" }

[families.sessions.children.messages]
rest = "extra"
columns = { role = "text", content = "text" }
"""
BLOB_SPEC = '[families.files]\nkey = "file:{name}"\nvalue = { column = "body", type = "blob" }\n'


def documents(count):
    for n in range(count):
        roles = ("user", "assistant", "user")
        messages = [
            {"role": role, "content": f"Message {m} of session {n}"} for m, role in enumerate(roles)
        ]
        value = {
            "status": "done",
            "started_at": 1_790_000_000 + n,
            "config": {"model": "small"},
            "messages": messages,
        }
        yield record(f"session:u{n % 1000}:s{n}", value)


def blobs(count, size):
    return (record(f"file:{n}", b"\xff" + n.to_bytes(4) + bytes(size - 5)) for n in range(count))


def write_dump(path, records):
    with path.open("w") as file:
        file.writelines(f"{json.dumps(item)}\n" for item in records)
