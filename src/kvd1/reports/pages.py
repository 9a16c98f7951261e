"""A report as one self-contained HTML page, or as Markdown for a pull request."""

from pathlib import Path
from typing import Any

import jinja2

from kvd1.files import write_text
from kvd1.mapping.compiled import Mapping
from kvd1.mapping.shape import Document, Family, Field
from kvd1.outcomes import Outcome
from kvd1.reports import markdown
from kvd1.reports.text import cost_grid, counts_grid, label, plain
from kvd1.results import EXAMPLE_KEYS, Grid, Report
from kvd1.spec.paths import show_path

_SHOWN_KEYS = 25


def write_pages(report: Report, mapping: Mapping, html: Path | None, md: Path | None) -> None:
    for path, template in ((html, "report.html"), (md, "report.md")):
        if path:
            write_text(
                path,
                _environment().get_template(template).render(_view(report, mapping)),
                secret=True,
            )
            report.notes.append(f"The report is in {path}.")


def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("kvd1.reports"),
        autoescape=jinja2.select_autoescape(["html"]),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "plain": plain,
        "md": markdown.escape,
        "code": markdown.code,
        "table": markdown.table,
        "block": markdown.block,
    }
    return environment


def _view(report: Report, mapping: Mapping) -> dict[str, Any]:
    details = report.details
    listed = (
        outcome for outcome in Outcome if outcome is not Outcome.REJECTED and report.found(outcome)
    )
    sizes = details["sizes"]
    return {
        "report": report,
        "name": mapping.name,
        "stores": details["stores"],
        "families": [(family, _mapping_grid(family)) for family in mapping.families],
        "counts": counts_grid(report),
        "examples": details["examples"],
        "findings": [
            (label(o, report.command), report.counts[o], report.found(o)[:_SHOWN_KEYS])
            for o in listed
        ],
        "rejects": report.reject_groups,
        "example_keys": EXAMPLE_KEYS,
        "sizes": sizes,
        "largest": max(bucket["entries"] for bucket in sizes),
        "ddl": "\n".join(f"{statement};" for statement in details.get("ddl", [])),
        "cost": cost_grid(details["cost"]) if "cost" in details else None,
        "prices_as_of": details.get("cost", {}).get("prices_as_of"),
    }


def _mapping_grid(family: Family) -> Grid:
    rows = [
        [f"{{{p.name}}} of the key", f"{family.table}.{p.name}", "integer" if p.integer else "text"]
        for p in family.key.parts
    ]
    holders: list[tuple[str, str, Document | Field]] = [
        ("$", family.table, family.value),
        ("metadata", family.table, family.metadata),
    ]
    holders += [(f"{show_path(c.steps)}[]", c.table, c.element) for c in family.children]
    holders += [("expiration", family.table, family.expiration)] if family.expiration else []
    for root, table, holder in holders:
        if isinstance(holder, Field):
            rows.append(
                [
                    "the whole value" if root == "$" else root,
                    f"{table}.{holder.column}",
                    holder.type,
                ]
            )
            continue
        rows += [[show_path(f.steps, root), f"{table}.{f.column}", f.type] for f in holder.fields]
        rows += [[f"the rest of {root}", f"{table}.{holder.rest}", "json"]] * bool(holder.rest)
        rows += [[show_path(steps, root), "dropped", ""] for steps in holder.drops]
    rows += [
        [derived.sql, f"{family.table}.{derived.column}", derived.type]
        for derived in family.derived
    ]
    rows += [[dropped, "dropped", ""] for dropped in family.drops]
    return ["in KV", "in D1", "type"], rows if family.kind == "table" else []
