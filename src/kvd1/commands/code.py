"""`code`: writes the SQL layer that takes the wrapper's place, and lists the calls to rewrite."""

from collections.abc import Iterator
from pathlib import Path

from kvd1.converge.next_step import sql_safety, unseen_by_sql
from kvd1.converge.wave import Wave
from kvd1.discovery.source.access import Access, place_calls
from kvd1.discovery.source.code import Code
from kvd1.discovery.source.shapes import Hole
from kvd1.errors import UsageError
from kvd1.files import write_text
from kvd1.mapping.model.families import Family, QueryFamily, TableFamily
from kvd1.render.results import Block, Result
from kvd1.session import Session
from kvd1.spec.questions import refuse_open_questions
from kvd1.sql_layer.module import sql_layer
from kvd1.sql_layer.refusals import check_the_spec
from kvd1.sql_layer.typescript import member
from kvd1.state import misfits
from kvd1.words import counted

_METHODS = {"read": "get", "write": "put", "delete": "delete", "list": "list"}


def code(session: Session, out: Path, force: bool, source: Code | None) -> Result:
    if out.suffix != ".ts":
        raise UsageError(f"{out} must be a .ts file.", "JavaScript can import it as it is.")
    if out.exists() and not force:
        raise UsageError(
            f"{out} already exists, and may have your edits.", "Pass --force to replace it."
        )
    refuse_open_questions(session.whole.spec)
    check_the_spec(session.whole.spec)
    waves = session.waves()
    for wave in waves:  # a running migration may have settings that its spec does not show
        check_the_spec(wave.spec)
    layout = session.whole.with_spec(session.whole.spec).tables.layout()
    mapping = layout.mapping
    families = [f for f in mapping.families if isinstance(f, TableFamily | QueryFamily)]
    staged = ", ".join(family.name for family in mapping.staged_families)
    if not families:
        cause = f"{staged}: a select has no way back" if staged else "every family stays in KV"
        raise UsageError(f"There is no SQL to write: {cause}.", "Query those tables yourself.")
    write_text(out, sql_layer(layout))

    result = Result("code", f"Wrote {out}, for {counted(len(families), 'family')}.", _next(waves))
    keys = {family.name: family.key for family in mapping.routed}
    access, others = place_calls(source, keys) if source else ({}, [])
    calls = {name: {op: found.places(op) for op in _METHODS} for name, found in access.items()}
    unplaced = list(dict.fromkeys(call.place for call in others))
    result.details = {"file": str(out), "calls": calls, "unplaced": unplaced}
    for family in (family for family in families if family.name in access):
        if lines := list(dict.fromkeys(_to_rewrite(family, access[family.name]))):
            result.blocks.append(Block(f"Calls to rewrite for {family.key.text}", lines))
    result.blocks += [Block("Calls that match no family", unplaced)] if unplaced else []
    result.notes = unseen_by_sql(sum(misfits.count_unexpired(wave.ledger) for wave in waves))
    result.notes += [f"It has nothing for {staged}: a select has no way back."] * bool(staged)
    result.notes += source.notes if source else []
    return result


def _to_rewrite(family: Family, access: Access) -> Iterator[str]:
    calls = (call for of_one_kind in access.calls.values() for call in of_one_kind)
    for call in sorted(calls, key=lambda call: (call.path, call.line)):
        parts = family.key.names
        if call.operation == "list":  # by as many parts as its prefix has
            parts = parts[: sum(isinstance(piece, Hole) for piece in call.keys[0])]
        arguments = [f"{{ {', '.join(parts)} }}"] if parts else []
        arguments += ["value"] if call.operation == "write" else []
        method = "getWithMetadata" if call.reads_metadata else _METHODS[call.operation]
        new = f"{member('db', family.name)}.{method}({', '.join(arguments)})"
        if call.operation in ("write", "delete") and isinstance(family, QueryFamily):
            new = "remove it: the query keeps this index"
        if family.key.parts or call.operation != "list":
            yield f"{call.place}  {new}"


def _next(waves: list[Wave]) -> str:
    use = "Import `open` from it, and use `open(env.DB)` in place of KV"
    if any(wave.state.record and not sql_safety(wave.mode).writes for wave in waves):
        return f"{use}, but only after `kvd1 cutover`: until then, its writes are refused."
    if all(wave.state.record for wave in waves):
        return f"{use}, one call at a time if you like."
    return f"{use}. Deploy that once D1 has the data: after `kvd1 verify`, or `kvd1 cutover`."
