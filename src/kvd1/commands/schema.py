"""`schema`: finds the DDL that the database lacks, and applies it or writes it down."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from kvd1.errors import GateError
from kvd1.files import write_text
from kvd1.schema.tables import Tables
from kvd1.stores.wrangler import MigrationFiles


@dataclass(frozen=True)
class Lacking:
    ddl: tuple[str, ...]
    applied: bool = False
    file: Path | None = None


def schema(name: str, tables: Tables, apply: bool, migrations: MigrationFiles | None) -> Lacking:
    ddl = tables.layout().ddl
    if ddl and apply and not tables.may_alter:
        raise GateError(
            "The spec has alter = false, so kvd1 does not run DDL on your tables.",
            "`kvd1 schema` prints it, and `kvd1 schema --wrangler` writes it as a migration.",
        )
    if ddl and apply:
        tables.add_missing()
        return Lacking(ddl, applied=True)
    if ddl and migrations:
        return Lacking(ddl, file=write_wrangler_migration(migrations, name, ddl))
    return Lacking(ddl)


def write_wrangler_migration(files: MigrationFiles, name: str, ddl: Iterable[str]) -> Path:
    """Returns the file, which is an earlier one if that already holds this DDL."""
    text = "".join(f"{statement};\n" for statement in ddl)
    numbers = [0]
    for path in sorted(files.folder.glob(files.pattern)):
        if path.read_bytes() == text.encode():
            return path
        numbers += map(int, re.findall(r"^\d+", path.relative_to(files.folder).parts[0]))
    path = files.path_for(f"{max(numbers) + 1:04}_kvd1_{name}")
    write_text(path, text)
    return path
