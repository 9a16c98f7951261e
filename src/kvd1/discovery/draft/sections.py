"""Chooses a draft's sections: which families move, onto which tables, and which stay in KV."""

import hashlib
import re
from collections.abc import Collection

from kvd1.discovery import names
from kvd1.discovery.draft.column_matches import WHICH_FORM
from kvd1.discovery.draft.from_keys import Drafter, kept
from kvd1.discovery.draft.from_tables import draft_tables
from kvd1.discovery.draft.homes import holds_any_value, homes_of
from kvd1.discovery.draft.indexes import as_a_query
from kvd1.discovery.draft.onto_tables import draft_onto_tables, into_a_key_value_table
from kvd1.discovery.draft.toml import Draft, DraftSection
from kvd1.discovery.sample.namespace import Found, as_single_keys, families_of
from kvd1.discovery.sample.sampling import Sample
from kvd1.discovery.sample.tables import TableProfile
from kvd1.discovery.source.access import place_calls, templates_for
from kvd1.discovery.source.code import Code
from kvd1.discovery.verdicts import SETTINGS, Advice, judge_families, judge_family
from kvd1.errors import StoreError, UsageError
from kvd1.words import counted, suggest

_FEW_KEYS = 5


def from_keys(
    sample: Sample,
    code: Code | None,
    profiles: list[TableProfile],
    only: Collection[str],
    notes: list[str],
    now: float,
) -> Draft:
    families = families_of(sample, templates_for(code, sample.names) if code else ())
    if not families:
        raise StoreError(
            "The namespace is empty, so there is nothing to draft from.",
            "Check --kv, --env and --local.",
        )
    _check_chosen(only, [family.name for family in families])
    if not sample.complete or len(sample.entries) < len(sample.keys):
        notes.append(sample.describe())
    families = families if only else _with_single_keys(families, profiles)
    chosen = [family for family in families if not only or family.name in only]
    drafted = draft_onto_tables(chosen, profiles)
    drafter = Drafter(families, sample.complete, notes, [p.table.name for p in profiles])
    left = [family for family in chosen if family.name not in drafted]
    if not only and (table := _table_for_all_else(profiles, drafted)):
        sections = [drafted[family.name] for family in families if family.name in drafted]
        return _finished([*sections, into_a_key_value_table(table, sample)], profiles, [])

    homeless, odd = left, dict[str, list[DraftSection]]()
    if only or not drafted:
        access = place_calls(code, {f.name: f.key for f in families})[0] if code else {}
        advice = judge_families(families, now, access)
        to_move = [f for f in left if only or advice[f.name].pattern != "fine"] or left
        for family in sorted(to_move, key=lambda family: family.index is not None):
            section = _as_an_index(family, drafted)
            *odd[family.name], drafted[family.name] = (
                [section] if section else drafter.sections(family, advice[family.name])
            )
        moved = [] if only else [family.name for family in to_move]
        staying = {f.name: kept(f, _why_it_stays(f, advice[f.name], moved)) for f in families}
    else:  # whoever made those tables made none for the other keys
        drafted |= {f.name: section for f in left if (section := _as_an_index(f, drafted))}
        staying = {family.name: _without_a_table(family, now) for family in left}
        homeless = [f for f in left if f.name not in drafted and staying[f.name].doubts]
    sections = [
        section
        for name in (family.name for family in families)
        for section in (*odd.get(name, ()), drafted.get(name) or staying[name])
    ]
    if not sample.complete and families[-1].key.match("\0") is None:
        rest = drafter.catch_all()
        moves_all = not any(section.keys.get("keep") for section in sections)
        sections.append(
            rest if moves_all else DraftSection(rest.name, {"key": "{key}", "keep": True})
        )
    return _finished(sections, profiles, [] if only else homeless)


def _with_single_keys(families: list[Found], profiles: list[TableProfile]) -> list[Found]:
    """Takes a few unlike keys for fixed keys, if the tables have a place only for those."""
    homes, found = homes_of(families, profiles), []
    for family in families:
        home, is_few = homes.get(family.name), len(family.entries) == len(family.keys) <= _FEW_KEYS
        fields = family.documents.fields.values()
        is_few &= all(seen.types.total() * 2 <= max(2, len(family.keys)) for seen in fields)
        has_a_place = home and set(home.key) <= home.profile.types.keys()
        singles = as_single_keys(family) if is_few and family.key.parts and not has_a_place else []
        is_guessed = not family.is_the_codes and not {s.name for s in singles} & {
            f.name for f in families
        }
        found += singles if is_guessed and homes_of(singles, profiles) else [family]
    return found


def _table_for_all_else(
    profiles: list[TableProfile], drafted: dict[str, DraftSection]
) -> TableProfile | None:
    """Finds a key and value table that is meant for any key, and not only for settings."""
    tables = (p for p in profiles if holds_any_value(p) and not SETTINGS.search(p.table.name))
    used = {one.table for section in drafted.values() for one in section.everything()}
    return next((p for p in tables if p.table.name not in used and not p.rows), None)


def _as_an_index(family: Found, drafted: dict[str, DraftSection]) -> DraftSection | None:
    target = drafted.get(family.index.target.name) if family.index else None
    return target and as_a_query(family, target)


def _why_it_stays(family: Found, advice: Advice, moved: list[str]) -> str:
    """`moved` are the families that the advice moves; none if the user has chosen."""
    flags = f"--force --only {','.join([*moved, family.name])}"
    why = f"{advice.advice} ({advice.evidence}). To move it too, repeat `kvd1 init` with `{flags}`."
    return why if moved else ""


def _without_a_table(family: Found, now: float) -> DraftSection:
    advice = judge_family(family, now)
    expires = all(listed.expiration for listed in family.keys)
    if expires or (advice.pattern == "fine" and not SETTINGS.search(family.key.prefix)):
        return kept(family, "These keys have no table, and are fine in KV.")
    section = kept(family)
    section.doubts.append(
        f"No table was found for {counted(len(family.keys), 'key')}. Should they stay in KV? If "
        "not, replace `keep` with a `table` and its columns."
    )
    return section


def _finished(
    sections: list[DraftSection], profiles: list[TableProfile], homeless: list[Found]
) -> Draft:
    """Asks only once about the form of times, and asks about the tables that stay empty."""
    everything = [one for section in sections for one in section.everything()]
    timed = [(s, c) for s in everything for c, text in s.questions.items() if WHICH_FORM in text]
    for section, column in timed[1:]:
        section.questions[column] = section.questions[column].partition(WHICH_FORM)[0].strip()
        section.questions = {name: text for name, text in section.questions.items() if text}
    if others := ", ".join(f"{section.table}.{column}" for section, column in timed[1:]):
        timed[0][0].questions[timed[0][1]] += f" The same goes for {others}."
    used = {
        (s.select or {}).get("table", s.table).lower() for s in everything if "keep" not in s.keys
    }
    empty = [p.table.name for p in profiles if not p.rows and p.table.name.lower() not in used]
    has_leftovers = any("`rest` adds" in doubt for s in everything for doubt in s.doubts)
    if not (empty and (homeless or has_leftovers)):
        return Draft(sections)
    return Draft(sections, f"No key goes into {', '.join(empty)}. Is that meant to stay empty?")


def from_tables(
    profiles: list[TableProfile],
    only: Collection[str],
    notes: list[str],
    key_columns: dict[str, str],
    for_a_cache: bool,
) -> Draft:
    sections = draft_tables(profiles, notes, key_columns, for_a_cache)
    if not sections:
        raise StoreError(
            "The database has no table with a primary key to draft from.",
            "Check --d1, --env and --local.",
        )
    _check_chosen(only, [section.name for section in sections])
    return Draft([section for section in sections if not only or section.name in only])


def name_with_choice(name: str, only: Collection[str]) -> str:
    """Adds the chosen families to the migration's name.

    Specs that move different families of one namespace must not share a record.
    """
    if not only:
        return name
    chosen = " ".join(sorted(set(only)))
    whole = f"{name}-{names.snake(chosen).replace('_', '-')}"
    if re.fullmatch(r"[a-z0-9-]{1,64}", whole):
        return whole
    return f"{name[:55]}-{hashlib.sha256(chosen.encode()).hexdigest()[:8]}"


def _check_chosen(only: Collection[str], known: list[str]) -> None:
    for name in only:
        if name not in known:
            raise UsageError(f'--only names "{name}", which was not found.', suggest(name, known))
