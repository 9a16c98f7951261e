"""A draft spec as commented TOML."""

import json
import re
import textwrap
from dataclasses import dataclass, field
from typing import Any

from kvd1.reports.text import plain
from kvd1.spec.model import StoreSpec


@dataclass
class Section:
    """A family, or one of its children."""

    name: str
    keys: dict[str, Any] = field(default_factory=dict)
    columns: dict[str, Any] = field(default_factory=dict)
    children: list["Section"] = field(default_factory=list)
    comments: list[str] = field(default_factory=list)
    remarks: dict[str, str] = field(default_factory=dict)  # on single columns


def render(
    name: str, to: str, kv: StoreSpec, d1: StoreSpec, families: list[Section], notes: list[str]
) -> str:
    blocks = [
        [*_comments(notes), *_pairs({"name": name, "to": to})],
        ["[kv]", *_pairs(kv.model_dump(exclude_none=True))],
        ["[d1]", *_pairs(d1.model_dump(exclude_none=True))],
    ]
    for family in families:
        blocks += _blocks("families", family)
    return "\n\n".join("\n".join(block) for block in blocks) + "\n"


def _blocks(parent: str, section: Section) -> list[list[str]]:
    place = f"{parent}.{_key(section.name)}"
    blocks = [[*_comments(section.comments), f"[{place}]", *_pairs(section.keys)]]
    if section.columns:
        remarks = (
            f"  # {section.remarks[c]}" if c in section.remarks else "" for c in section.columns
        )
        blocks.append([f"[{place}.columns]", *map(str.__add__, _pairs(section.columns), remarks)])
    for child in section.children:
        blocks += _blocks(f"{place}.children", child)
    return blocks


def _comments(texts: list[str]) -> list[str]:
    return [
        f"# {line}"
        for text in texts
        for line in textwrap.wrap(plain(text), 96, break_on_hyphens=False)
    ]


def _pairs(values: dict[str, Any]) -> list[str]:
    return [f"{_key(name)} = {_value(value)}" for name, value in values.items()]


def _key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else _value(name)


def _value(value: Any) -> str:
    if isinstance(value, dict):
        return f"{{ {', '.join(_pairs(value))} }}"
    if isinstance(value, list):
        return f"[{', '.join(map(_value, value))}]"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
