"""`saved`: lists, exports or drops the values that commands have replaced or deleted."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path

from kvd1.entry import Entry
from kvd1.errors import StoreError
from kvd1.files import refuse_to_replace
from kvd1.mapping.compiled import Mapping
from kvd1.mapping.secrets import key_without_tokens, masked_key
from kvd1.state import history, saved
from kvd1.state.ledger import Ledger
from kvd1.state.saved import SavedValue
from kvd1.stores.dump import Dump, write_dump

_MOST_LISTED = 1000


@dataclass(frozen=True)
class Saved:
    count: int
    newest: list[SavedValue]  # with their keys as they may be shown
    files: list[Path]
    dropped: bool


def saved_values(mapping: Mapping, ledger: Ledger, export: Path | None, drop: bool) -> Saved:
    """It asks nothing of KV or the record, so it works whatever has become of those."""
    values = saved.listing(ledger)
    newest = values[:_MOST_LISTED]
    keys = (_shown_key(mapping, entry) for entry in saved.entries(ledger, newest))
    shown = [value._replace(key=key) for value, key in zip(newest, keys, strict=True)]
    files = export_saved(ledger, values, export) if export else []
    if drop and values:
        saved.drop(ledger, values)
        if ledger.exists:
            ledger.database.batch([history.add(ledger.name, "saved dropped", values=len(values))])
    return Saved(len(values), shown, files, dropped=drop)


def _shown_key(mapping: Mapping, entry: Entry) -> str:
    """A family that has left the spec may have had secret keys."""
    if mapping.family_of(entry.key):
        return mapping.show_key_of(entry)
    first_word, colon, _ = entry.key.partition(":")
    return masked_key(entry.key, key_without_tokens(first_word) + colon if colon else "")


def export_saved(ledger: Ledger, values: list[SavedValue], path: Path) -> list[Path]:
    """Writes each key's newest value to `path`, the one before to `path`-2, and so on."""
    generations: dict[int, list[SavedValue]] = defaultdict(list)
    seen: Counter[str] = Counter()
    for value in values:
        seen[value.key] += 1
        generations[seen[value.key]].append(value)
    files = {n: path.with_stem(f"{path.stem}-{n}") if n > 1 else path for n in generations}
    for file in files.values():
        refuse_to_replace(file)
    for number, file in files.items():
        write_dump(file, saved.entries(ledger, generations[number]))
        if sum(1 for _ in Dump(file, 0)) != len(generations[number]):
            raise StoreError(f"{file} does not read back whole.", "Check the disk.")
    return list(files.values())
