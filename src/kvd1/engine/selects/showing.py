"""Selected rows as they may be shown. A secret follows its value, from a key into a row."""

import re

from kvd1.engine.selects.rows import KEYS_OF_A_ROW, Row, Shown
from kvd1.engine.selects.staging import Staging
from kvd1.entry import to_json
from kvd1.mapping.check.diff import Difference
from kvd1.mapping.secrets.masking import LIKELY_SECRET, MASK, Masking, cut, without_tokens
from kvd1.schema.layout import Layout
from kvd1.state.selected import Value

_SHOWN_FIELDS = 5
_SCANNED_CHARACTERS = 10_000
_NAME = re.compile(r"[\w.:/-]{1,100}( \w+){0,3}")


def show_row(layout: Layout, staging: Staging, row: Row) -> Shown:
    mapping, maskings, keys = layout.mapping, [], []
    for key in row.keys:
        family, entry = mapping.family_of(key), staging.entry(key)
        maskings += [Masking(family, key, entry)] if family else []
        keys.append(mapping.show_key_of(entry) if entry else mapping.show_key(key))
    steps = [step for step in layout.steps if step.table.name == row.table]
    secret = {column for step in steps for column in step.secret}
    # Nothing says any more what went into a column that no select gives now.
    secret |= row.values.keys() - {column for step in layout.steps for column in step.results}
    read = [f for f in mapping.staged_families if any(f.name in step.families for step in steps)]
    has_secrets = any(map(staging.holds_a_secret, read))
    if has_secrets and not 0 < len(row.keys) < KEYS_OF_A_ROW:  # so not all can be looked for
        secret |= {*row.match, *row.values}
    if any(map(_names_a_secret, (row.match | row.values).values())):
        secret |= {c for c, value in row.values.items() if c not in row.match}

    def shown(column: str, value: Value) -> str:
        if value is not None and (column in secret or LIKELY_SECRET.search(column)):
            return to_json(MASK)
        if isinstance(value, bytes):
            return f"{len(value):,} bytes"
        text = plain = str(value)[:_SCANNED_CHARACTERS]
        if LIKELY_SECRET.search(text) and any(mark in text for mark in ":="):  # JSON, or a header
            return f"{len(str(value)):,} characters"
        for masking in maskings:
            text = masking.text(text)
        text = without_tokens(text)
        return cut(to_json(text if isinstance(value, str) or text != plain else value))

    def difference(column: str) -> Difference:
        new, old = shown(column, row.values[column]), shown(column, (row.stored or {}).get(column))
        # The entry that gave the old value is gone, so nothing shows that it was no secret.
        is_hidden = MASK in new or column in secret or (has_secrets and new == "null")
        return Difference(column, new, to_json(MASK) if is_hidden and old != "null" else old)

    match = ", ".join(f"{column} = {shown(column, value)}" for column, value in row.match.items())
    # A digest still tells two rows apart.
    label = f"{row.table}({match})" + (f" {row.key[:6]}" if MASK in match else "")
    values = {c: shown(c, value) for c, value in row.values.items() if c not in row.match}
    changed = row.changed[:_SHOWN_FIELDS] if row.stored else []
    problem = row.problem
    for masking in maskings:  # a trigger's message may quote a value
        problem = problem and problem._replace(cause=masking.text(problem.cause))
    return Shown(label, keys, values, list(map(difference, changed)), problem)


def _names_a_secret(value: Value) -> bool:
    """Whether it is the name in a row of a name and a value, such as ("password", …)."""
    return isinstance(value, str) and bool(_NAME.fullmatch(value) and LIKELY_SECRET.search(value))
