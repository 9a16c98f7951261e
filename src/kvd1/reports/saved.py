"""Words for `saved`, and for a command that has saved values."""

from kvd1.commands.saved import Saved
from kvd1.reports.hints import SEE_STATUS
from kvd1.reports.results import Block, Result
from kvd1.reports.text import when
from kvd1.words import counted

_SHOWN = 50


def saved_values(found: Saved) -> Result:
    count, files = counted(found.count, "saved value"), ", ".join(map(str, found.files))
    result = Result("saved", "No value is saved.", SEE_STATUS)
    result.details = {
        "count": found.count,
        "values": [
            {"key": v.key, "store": v.store.value, "saved_at": v.saved_at, "command": v.command}
            for v in found.newest
        ],
        "files": list(map(str, found.files)),
        "dropped": found.dropped,
    }
    if not found.count:
        return result
    if found.dropped:
        exported = f"Exported {count} to {files}, and dropped them."
        result.summary = exported if files else f"Dropped {count}."
    elif files:
        result.summary = f"Exported {count} to {files}."
        result.next = (
            "To bring one back, put it through the wrapper. `kvd1 saved --drop` deletes them "
            "from D1."
        )
    else:
        rows = [[v.key, v.store.value, when(v.saved_at), v.command] for v in found.newest[:_SHOWN]]
        result.blocks.append(Block(grid=(["key", "store", "saved", "by"], rows), text_columns=4))
        result.summary = (
            f"{count}." if len(rows) == found.count else f"{count}; these are the newest."
        )
        result.next = "`kvd1 saved --export FILE` writes them to a file."
    return result


def just_saved(count: int) -> str:
    said = f"Saved {counted(count, 'value')} before replacing or deleting"
    return f"{said} {'it' if count == 1 else 'them'}; see `kvd1 saved`."
