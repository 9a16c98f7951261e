"""`document`: keeps a marked section of the service's README true."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from pydantic import BaseModel, ValidationError

from kvd1.commands.shadow_results import Latency, shadow_results
from kvd1.direction import Store
from kvd1.engine.engine import Engine
from kvd1.errors import UsageError
from kvd1.files import read_config, write_text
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
    times: dict[str, dict[Store, Latency]]  # from shadow reads, by family


class ShadowFigures(BaseModel):
    """The times of a read by key, for each family and store."""

    date: str
    families: dict[str, dict[Store, Latency]]


@dataclass(frozen=True)
class Documented:
    readme: Path
    was_current: bool
    written: bool


def placement(spec: Spec, ledger: Ledger, engine: Engine) -> Placement:
    state = read_state(ledger)
    shadow = shadow_results(engine, ledger, state)
    times = {
        name: {Store.KV: reads.kv, Store.D1: reads.d1}
        for name, reads in (shadow.families if shadow else {}).items()
        if reads.kv and reads.d1
    }
    return Placement(spec, engine.mapping, state, times)


def shadow_figures(spec: Path, waves: list[Placement], check: bool) -> ShadowFigures | None:
    """They are saved beside the spec, so that traffic does not make a `check` fail."""
    path = spec.with_suffix(".shadow.json")
    try:
        saved = ShadowFigures.model_validate_json(read_config(path)) if path.exists() else None
    except ValidationError as error:
        raise UsageError(f"{path} is damaged.", "Delete it, and run `kvd1 document`.") from error
    earlier = saved.families if saved else {}
    latest = earlier | {name: times for wave in waves for name, times in wave.times.items()}
    if check or latest == earlier:
        return saved
    figures = ShadowFigures(date=f"{datetime.now(UTC):%Y-%m-%d}", families=latest)
    write_text(path, figures.model_dump_json(indent=2) + "\n")
    return figures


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
