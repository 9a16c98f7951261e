"""`document`: keeps a marked section of the service's README true."""

import re
from dataclasses import dataclass
from pathlib import Path

from kvd1.commands.probe import Figures, load_figures
from kvd1.errors import UsageError
from kvd1.files import write_text
from kvd1.mapping.compiled import Mapping
from kvd1.spec.model import Spec
from kvd1.state.current import State, read_state
from kvd1.state.ledger import Ledger


@dataclass(frozen=True)
class Placement:
    """What the section describes, for one wave."""

    spec: Spec
    mapping: Mapping
    state: State
    figures: Figures | None


@dataclass(frozen=True)
class Documented:
    readme: Path
    was_current: bool
    written: bool


def placement(spec: Spec, mapping: Mapping, ledger: Ledger, figures: Path) -> Placement:
    return Placement(spec, mapping, read_state(ledger), load_figures(figures))


def document(readme: Path, name: str, section: str, check: bool) -> Documented:
    """With `check`, it writes nothing."""
    begin, end = (f"<!-- kvd1 {name}: {mark} -->" for mark in ("begin", "end"))
    try:
        old = readme.read_bytes().decode() if readme.exists() else ""
    except UnicodeDecodeError as error:
        raise UsageError(f"{readme} is not UTF-8.", "Save it as UTF-8.") from error
    newline = "\r\n" if "\r\n" in old else "\n"
    marked = f"{begin}\n{section}\n{end}".replace("\n", newline)
    found = re.search(f"{re.escape(begin)}.*?{re.escape(end)}", old, re.S)
    pairs = 1 if found else 0
    if old.count(begin) != pairs or old.count(end) != pairs:
        raise UsageError(
            f"{readme} does not have one pair of kvd1's markers.",
            f"Leave one {begin} and one {end}.",
        )
    if found:
        new = old[: found.start()] + marked + old[found.end() :]
    else:
        new = f"{old.rstrip()}{2 * newline if old.strip() else ''}{marked}{newline}"
    written = new != old and not check
    if written:
        write_text(readme, new)
    return Documented(readme, was_current=new == old, written=written)
