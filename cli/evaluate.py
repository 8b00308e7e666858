"""`cbirdb evaluate`: how often each metric finds images of the query's class."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from cbirdb.errors import CbirError

from .messages import progress_bars, say
from .opening import existing
from .options import Database, RowFormat
from .rows import Format, print_arrow


class Protocol(StrEnum):
    unseen = "unseen"
    paper = "paper"


def evaluate(
    database: Database,
    metric: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="May be repeated. All metrics if left out.")
    ] = None,
    report: Annotated[
        Path | None, typer.Option(metavar="OUT.html", help="Write a page with charts and result sheets.")
    ] = None,
    protocol: Annotated[
        Protocol, typer.Option(help="paper trains and scores on the same images, which flatters.")
    ] = Protocol.unseen,
    folds: Annotated[int, typer.Option(metavar="N", help="Query the cases in N parts.")] = 5,
    queries: Annotated[
        str | None, typer.Option(metavar="SQL", help="Query only the images that meet this condition.")
    ] = None,
    among: Annotated[
        str | None, typer.Option(metavar="SQL", help="Search and train on only those that meet this one.")
    ] = None,
    by: Annotated[str | None, typer.Option(metavar="COL", help="Split the figures by this column.")] = None,
    auto_masks: Annotated[
        bool, typer.Option("--auto-masks", help="Segment the queries, as if they came without masks.")
    ] = False,
    per_class: Annotated[bool, typer.Option("--per-class", help="Print the figures of each class.")] = False,
    form: RowFormat = Format.table,
) -> None:
    """Measure how often each metric finds the query's class."""
    if report:
        _check_report(report)
    with existing(database) as images, progress_bars() as progress:
        found = images.evaluate(
            metric,
            protocol=protocol.value,
            folds=folds,
            queries=queries,
            among=among,
            by=by,
            auto_masks=auto_masks,
            progress=progress,
        )
    if form is Format.table:
        print_arrow(found.summary(per_class), form)
    else:
        print_arrow(found.per_class() if per_class else found.to_arrow(), form)
    say("\n".join(found.notes))
    if report:
        found.write_report(report)
        say(f"Wrote {report}.")


def _check_report(report: Path) -> None:
    """Before the work, which may take minutes."""
    if report.suffix.lower() not in (".html", ".htm") or report.is_dir():
        raise CbirError(f"--report cannot write {report}: name a file that ends in .html.")
    if not report.parent.is_dir():
        raise CbirError(f"--report cannot write {report}: create the folder {report.parent} first.")
