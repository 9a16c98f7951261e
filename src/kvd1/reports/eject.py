"""Words for `eject`."""

from kvd1.commands.eject import Ejected
from kvd1.reports.results import Block, Result
from kvd1.reports.text import ddl_blocks
from kvd1.spec.model import Spec
from kvd1.words import counted


def ejected(spec: Spec, found: Ejected) -> Result:
    result = Result("eject", "Nothing of kvd1's is in D1.", "Nothing: the spec can be deleted.")
    file = found.file and str(found.file)
    result.details = {
        "ddl": found.statements,
        "applied": found.applied,
        "file": file,
        "query_templates": found.queries,
        "saved_files": list(map(str, found.saved_files)),
    }
    if found.saved:
        values, files = (
            counted(found.saved, "saved value"),
            ", ".join(result.details["saved_files"]),
        )
        result.notes.append(
            f"Moved {values} to {files}." if files else f"{values} would go to a file."
        )
    if found.queries:
        result.blocks.append(Block("Only a query answers these keys", found.queries))
        result.notes.append("Without the wrapper, the application must run those queries itself.")
    if found.leaves_old_keys:
        result.notes.append(
            "KV still has the old keys. `cleanup --delete-old` works only before an eject."
        )
    if found.shares_the_database:
        result.notes.append("Another migration uses the control tables, so they stay.")
    if found.applied:
        result.summary = "Ejected: all that this migration added to D1 is gone."
    elif file:
        result.summary = f"{file} removes all that this migration added to D1."
        result.next = f"`wrangler d1 migrations apply {spec.d1.binding or 'DATABASE'}`"
    elif found.statements:
        result.blocks += ddl_blocks("It would run", found.statements)
        result.summary, result.next = "Ready to eject.", "`kvd1 eject`"
    return result
