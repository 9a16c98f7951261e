"""Words for `shadow`, and for what shadow reads have found."""

from typing import Any

from kvd1 import limits
from kvd1.commands.shadow import Shadowing
from kvd1.commands.shadow_results import Latency, ShadowResults
from kvd1.reports.hints import SEE_STATUS
from kvd1.reports.results import Block, Result

_TITLE = "Shadow reads"
_COUNTS = ("compared", "same", "stale", "undecided", "mismatched", "failed")


def shadowing(found: Shadowing) -> Result:
    result = Result("shadow", "Shadow reads are off.", SEE_STATUS)
    result.details["percent"] = found.percent
    if found.percent:
        result.summary = f"The wrappers will repeat {found.percent:g}% of reads on the other store."
        result.next = "Once there has been some traffic, `kvd1 status` shows the results."
    if found.counts_afresh:
        result.notes.append("The counts begin again from zero.")
    return result


def add_to(result: Result, found: ShadowResults | None) -> None:
    result.details["shadow"] = _details(found) if found else None
    if found:
        result.blocks += _blocks(found)


def _details(found: ShadowResults) -> dict[str, Any]:
    families = {name: reads.model_dump() for name, reads in found.families.items()}
    return {"percent": found.percent, "families": families}


def _blocks(found: ShadowResults) -> list[Block]:
    lines = [f"On, for {found.percent:g}% of reads." if found.percent else "Off."]
    if not found.families:
        why = " They need traffic, and a wrapper that is given ctx: wrap(env, ctx)."
        return [Block(_TITLE, [*lines, "None has been made." + (why if found.percent else "")])]
    for name, reads in found.families.items():
        if not reads.compared:
            lines.append(f"No read of {name} could be compared, since a store failed each time.")
        if reads.examples:
            since = f"{reads.keys_since_verify or 'none'} since the last verify"
            lines.append(f"Mismatching keys of {name} ({since}): {', '.join(reads.examples)}")
        if reads.daily_limit_reached and found.percent:
            lines.append(f"{name} has had today's {limits.SHADOW_READS_A_DAY:,} shadow reads.")
    families = found.families.items()
    counts = [[name, *(f"{getattr(reads, n):,}" for n in _COUNTS)] for name, reads in families]
    times = [[name, *_times(reads.kv), *_times(reads.d1)] for name, reads in families]
    return [
        Block(_TITLE, lines, (["family", *_COUNTS], counts)),
        Block(
            "A read by key in the Worker, in ms",
            grid=(["family", "KV p50", "KV p95", "D1 p50", "D1 p95"], times),
        ),
    ]


def _times(latency: Latency | None) -> list[str]:
    return [f"{latency.p50_ms:,.0f}", f"{latency.p95_ms:,.0f}"] if latency else ["", ""]
