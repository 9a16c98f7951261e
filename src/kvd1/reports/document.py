"""Words for `probe`, and the README section in which `document` records its figures."""

from kvd1.commands.document import Documented, Placement, ShadowFigures
from kvd1.commands.probe import BY_KEY, LIST_KEYS, LIST_ROWS, Figures, PathFigures, Probed
from kvd1.direction import Store
from kvd1.mapping.families import Family, KeptFamily, TableFamily
from kvd1.protocol.ladder import COURSES, mode_of
from kvd1.protocol.modes import Mode
from kvd1.reports.markdown import code, escape, table
from kvd1.reports.moves import sql_safety
from kvd1.reports.results import Block, Grid, Result
from kvd1.spec.model import Spec


def probed(found: Probed) -> Result:
    figures, first = found.figures, " first" if found.keys_listed == LIST_KEYS else ""
    note = (
        "KV cannot filter, so its list reads every value: "
        f"here the family's{first} {found.keys_listed:,}. D1's stops at {LIST_ROWS} matches."
    )
    return Result(
        "probe",
        f"Measured {figures.family} from {figures.measured_from}.",
        f"`kvd1 document` puts these figures, saved in {found.saved}, in your README.",
        notes=[note],
        details=figures.model_dump(mode="json"),
        blocks=[Block(grid=_figures_grid(figures.paths), text_columns=2)],
    )


def documented(found: Documented) -> Result:
    readme = found.readme
    result = Result("document", details={"file": str(readme), "changed": not found.was_current})
    if found.was_current:
        result.summary, result.next = f"{readme} is up to date.", "Nothing."
    elif found.written:
        result.summary = f"Updated {readme}."
        result.next = "Commit it; `kvd1 document --check` in CI keeps it true."
    else:
        result.summary, result.next = f"{readme} is out of date.", "`kvd1 document` updates it."
        result.failed = True
    return result


def section(
    spec: Spec, waves: list[Placement], figures: Figures | None, shadow: ShadowFigures | None
) -> str:
    homes = {
        family.name: _home(wave, family)
        for wave in waves
        for family in wave.mapping.families
        if not isinstance(family, KeptFamily)
    }
    rows = [
        [code(family.key), homes.get(name, "KV"), escape(family.why or "")]
        for name, family in spec.families.items()
    ]
    parts = [
        "## Where the state lives",
        table((["Keys", "Served from", "Why"], rows), escaped=True),
        *(f"**Migration {code(wave.spec.name)}:** {_standing(wave)}" for wave in waves),
    ]
    if shadow:
        subject = f"A read by key on {shadow.date}, as the Worker saw it under its own traffic:"
        parts += [subject, table(_shadow_grid(shadow))]
    if figures:
        is_timed_better = shadow and figures.family in shadow.families
        paths = [path for path in figures.paths if not (is_timed_better and path.path == BY_KEY)]
        subject = f"Measured for {code(figures.family)} on {figures.date}"
        parts += [f"{subject}, from {figures.measured_from}:", table(_figures_grid(paths))]
    return "\n\n".join(parts)


def _shadow_grid(shadow: ShadowFigures) -> Grid:
    rows = [
        [name, store.value, f"{seen.p50_ms:,.0f}", f"{seen.p95_ms:,.0f}", f"{seen.reads:,}"]
        for name, times in shadow.families.items()
        for store, seen in times.items()
    ]
    return ["family", "store", "p50 ms", "p95 ms", "reads"], rows


def _figures_grid(paths: list[PathFigures]) -> Grid:
    rows = [
        [
            measured.path,
            measured.store.value,
            f"{measured.p50_ms:,.1f}",
            f"{measured.p95_ms:,.1f}",
            f"{measured.operations:,}",
            "" if measured.rows_read is None else f"{measured.rows_read:,}",
        ]
        for measured in paths
    ]
    return ["path", "store", "p50 ms", "p95 ms", "operations", "rows read"], rows


def _home(found: Placement, family: Family) -> str:
    state, mode = found.state, mode_of(found.state, found.spec.to)
    in_d1 = "a query on D1"
    if isinstance(family, TableFamily):
        in_d1 = f"D1: {', '.join(map(code, family.tables))}"
    if mode is Mode.CACHE:
        return f"KV, fed from {in_d1}"
    now, later = (in_d1, "KV") if mode.reads is Store.D1 else ("KV", in_d1)
    if state.record is None and state.move and state.move.finished:
        return f"{now}, copied to {later}"
    return now if mode.reads is found.spec.direction.target else f"{now}, moving to {later}"


def _standing(found: Placement) -> str:
    state, mode = found.state, mode_of(found.state, found.spec.to)
    if state.live:
        return f"in mode {mode.label}. {sql_safety(mode).sentence}"
    if state.record:
        return "finished." if mode == COURSES[found.spec.to].finish else "rolled back."
    if state.move:
        return "copied, with no dual writes." if state.move.finished else "a copy is under way."
    return "not started."
