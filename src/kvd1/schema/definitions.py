"""Takes from a CREATE statement the parts that SQLite's pragmas do not give."""

import re
from collections.abc import Iterator

_TOKEN = re.compile(
    r"""'[^']*'|"[^"]*"|`[^`]*`|\[[^\]]*\]|--[^\n]*|/\*.*?(?:\*/|$)|\s+|\w+|.""", re.S
)


def index_parts(create: str) -> tuple[list[str], str | None]:
    """An index's terms, each without ASC or DESC, and its WHERE condition if it has one."""
    terms: list[str] = []
    after = ""
    for depth, token in _tokens(create):
        if terms and (depth == 0 or after):
            after += token
        elif (depth, token) in ((0, "("), (1, ",")):
            terms.append("")
        elif terms and not (depth == 1 and token.upper() in ("ASC", "DESC")):
            terms[-1] += token
    return [term.strip() for term in terms], after[1:].strip()[len("WHERE") :] or None


def view_query(create: str) -> str:
    tokens = list(_tokens(create))
    start = next(
        n for n, (depth, token) in enumerate(tokens) if (depth, token.upper()) == (0, "AS")
    )
    return "".join(token for _, token in tokens[start + 1 :])


def _tokens(text: str) -> Iterator[tuple[int, str]]:
    """Each with the number of brackets around it. A comment or a line's end becomes a space."""
    depth = 0
    for token in _TOKEN.findall(text):
        depth -= token == ")"
        yield depth, " " if token.isspace() or token[:2] in ("--", "/*") else token
        depth += token == "("
