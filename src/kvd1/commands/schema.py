"""`schema`: prints, applies or writes down the DDL that the database lacks."""

from pathlib import Path

from kvd1.context import Context
from kvd1.results import Result, plural
from kvd1.schema.changes import write_wrangler_migration


def schema(context: Context, apply: bool, migrations: Path | None) -> Result:
    ddl = context.layout.ddl
    result = Result("schema", details={"ddl": list(ddl), "applied": False, "file": None})
    count = plural(len(ddl), "statement")
    result.next = "`kvd1 plan` rehearses the move."
    if not ddl:
        result.summary = "The database already has everything that the spec needs."
    elif apply:
        context.apply_ddl()
        result.summary, result.details["applied"] = f"Applied {count}.", True
    elif migrations:
        path = write_wrangler_migration(migrations, context.spec.name, ddl)
        result.summary, result.details["file"] = f"{path} holds {count}.", str(path)
        result.next = f"`wrangler d1 migrations apply {context.spec.d1.binding or 'DATABASE'}`"
    else:
        result.summary = f"The database needs {count}."
        result.next = "`kvd1 schema --apply` runs them; `--wrangler` writes a migration file."
    return result
