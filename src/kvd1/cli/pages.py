"""`--html` and `--markdown`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from kvd1.cli.app import Common
from kvd1.errors import UsageError

if TYPE_CHECKING:
    from kvd1.reports.results import Checklist, Report, Result

Html = Annotated[
    Path | None, Option(metavar="FILE", help="Also write the report as one HTML page.")
]
Markdown = Annotated[Path | None, Option(metavar="FILE", help="Also write the report as Markdown.")]


def with_pages(
    common: Common, result: "Report | Checklist", html: Path | None, markdown: Path | None
) -> "Result":
    files = {kind: path for kind, path in (("html", html), ("md", markdown)) if path}
    if not files:
        return result
    from kvd1.reports.pages import write_pages

    migration = common.migration
    paths = [path.resolve() for path in (migration.path, *files.values())]
    if len(set(paths)) < len(paths):
        raise UsageError(
            "A report would replace the spec, or the other report.", "Name another file."
        )
    if "problems" not in result.details:  # a page is read by people who will not run `status`
        result.details["problems"] = migration.status().details["problems"]
    write_pages(result, migration.spec.name, migration.mapping, files, common.again())
    return result
