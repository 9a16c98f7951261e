"""Names for families, tables and columns, as a person would choose them."""

import re
from collections.abc import Collection

import apsw


def snake(text: str) -> str:
    spaced = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", text)
    name = re.sub(r"[^a-z0-9]+", "_", spaced.lower()).strip("_")[:48]
    return f"n_{name}" if name[:1].isdigit() else name


def plural(word: str) -> str:
    if word.endswith(
        ("s", "data", "config", "cache", "state", "traffic", "info", "meta")
    ) and not word.endswith("ss"):
        return word
    if word[-1:].isdigit() or word == "sess":
        return word
    if re.search("[^aeiou]y$", word):
        return f"{word[:-1]}ies"
    return f"{word}es" if word.endswith(("ss", "x", "ch", "sh")) else f"{word}s"


def singular(word: str) -> str:
    if word.endswith("ies"):
        return f"{word[:-3]}y"
    return (
        word[:-2]
        if word.endswith(("sses", "xes", "ches", "shes"))
        else re.sub("(?<![su])s$", "", word)
    )


def unused(name: str, taken: Collection[str], qualifier: str = "") -> str:
    """`name`, changed as little as needed to be free and to need no quotes in SQL."""
    reserved = name.upper() in _RESERVED or name.startswith(("sqlite_", "kvd1"))
    first = [] if reserved or not name else [name]
    qualified = f"{qualifier}_{name}".strip("_") if qualifier else f"{name}_" if reserved else name
    choices = (
        *first,
        qualified or "field",
        *(f"{qualified or 'field'}_{n}" for n in range(2, len(taken) + 3)),
    )
    return next(choice for choice in choices if choice not in taken)


# SQLite takes its other keywords as names.
_RESERVED = apsw.keywords - {
    "ACTION",
    "KEY",
    "PLAN",
    "QUERY",
    "ROW",
    "ROWS",
    "VIEW",
    "END",
    "FIRST",
    "LAST",
    "DESC",
    "GROUPS",
    "TEMP",
    "MATCH",
    "RANGE",
    "FILTER",
    "OFFSET",
}
