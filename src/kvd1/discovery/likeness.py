"""How surely two names mean the same thing, whatever their case and style."""

from collections.abc import Collection
from difflib import SequenceMatcher
from functools import lru_cache

from kvd1.discovery import names

SURE = 0.8  # below this, a draft says that the match is doubtful
# These say what type a thing has, and not what it is.
_DECORATIONS = frozenset(
    [
        "is",
        "has",
        "at",
        "on",
        "json",
        "ms",
        "ts",
        "time",
        "timestamp",
        "date",
        "flag",
        "str",
        "text",
    ]
)


@lru_cache(maxsize=10_000)
def words(name: str) -> tuple[str, ...]:
    return tuple(names.singular(word) for word in names.snake(name).split("_") if word)


def likeness(a: str, b: str, implied: Collection[str] = ()) -> float:
    """From 0 to 1. Either may leave out a word that is `implied`, such as its table's name."""
    ours, theirs = words(a), words(b)
    if not (ours and theirs):
        return float(a == b)
    if "".join(ours) == "".join(theirs):
        return 1
    ours, theirs = (_essential(found, implied) for found in (ours, theirs))
    if sorted(ours) == sorted(theirs) or "".join(ours) == "".join(theirs):
        return 0.9
    fewer, more = sorted((ours, theirs), key=len)
    if all(any(_have_one_stem(word, other) for other in more) for word in fewer):
        return 0.7 if len(fewer) == len(more) else 0.6 - 0.05 * (len(more) - len(fewer) - 1)
    return 0.5 if SequenceMatcher(None, "".join(ours), "".join(theirs)).ratio() >= 0.85 else 0


def _essential(found: tuple[str, ...], implied: Collection[str]) -> tuple[str, ...]:
    return tuple(w for w in found if w not in _DECORATIONS and w not in implied) or found


def _have_one_stem(a: str, b: str) -> bool:
    """As in desc and description, or expires and expiration."""
    short, long = sorted((a, b), key=len)
    return a == b or (len(short) >= 3 and long.startswith(short[:5]))
