"""Suggests the word that a user probably meant."""

from collections.abc import Iterable
from difflib import get_close_matches


def suggest(word: str, choices: Iterable[str]) -> str:
    choices = list(choices)
    lowered = {choice.lower(): choice for choice in choices}
    if close := get_close_matches(word.lower(), lowered, n=1):
        return f'Did you mean "{lowered[close[0]]}"?'
    return f"The choices are: {', '.join(choices)}." if choices else "There is none to choose."
