"""`cbirdb search`: the stored images most like a query."""

from pathlib import Path
from typing import Annotated

import typer

from cbirdb.errors import CbirError

from .messages import say
from .opening import searched
from .options import Database, RowFormat
from .rows import Format, arrow_rows, print_arrow, print_rows
from .sheets import check_sheet, write_sheet


def search(
    database: Database,
    queries: Annotated[list[str], typer.Argument(metavar="QUERY", help="An image file, or a cbir_id.")],
    k: Annotated[
        int | None, typer.Option("-k", metavar="N", help="How many results: 10, or all within --radius.")
    ] = None,
    metric: Annotated[str | None, typer.Option(metavar="NAME", help="See `cbirdb metric`.")] = None,
    weights: Annotated[
        str | None, typer.Option(metavar="LIST", help="Other weights: 2,1,0 or color=2,lbp=0.")
    ] = None,
    radius: Annotated[float | None, typer.Option(metavar="R", help="No result farther than this.")] = None,
    where: Annotated[
        str | None, typer.Option(metavar="SQL", help="Search only the images that meet this condition.")
    ] = None,
    same_case: Annotated[
        bool, typer.Option("--same-case", help="Let a cbir_id find images of its own case.")
    ] = False,
    per_case: Annotated[int | None, typer.Option(metavar="N", help="At most N results a case.")] = None,
    mask: Annotated[Path | None, typer.Option(metavar="FILE", help="The query's lesion.")] = None,
    shortlist: Annotated[int | None, typer.Option(metavar="K", help="How many a hierarchy reranks.")] = None,
    box: Annotated[
        str | None, typer.Option(metavar="X,Y,W,H", help="Search by this part of the query.")
    ] = None,
    more_like: Annotated[str | None, typer.Option(metavar="IDS", help="Move towards these: 12,40.")] = None,
    less_like: Annotated[str | None, typer.Option(metavar="IDS", help="Move away from these.")] = None,
    whole_slide: Annotated[
        bool, typer.Option("--whole-slide", help="A cbir_id stands for its slide.")
    ] = False,
    slides: Annotated[bool, typer.Option("--slides", help="Find slides instead of tiles.")] = False,
    geojson: Annotated[Path | None, typer.Option(metavar="DIR", help="Write the hits for QuPath.")] = None,
    why: Annotated[bool, typer.Option("--why", help="Show each term's share of the distance.")] = False,
    diagnoses: Annotated[
        bool, typer.Option("--diagnoses", help="Show each diagnosis's share, and its nearest cases.")
    ] = False,
    scan: Annotated[bool, typer.Option("--scan", help="Compare every image. Same results.")] = False,
    stats: Annotated[bool, typer.Option("--stats", help="Count the rows pruned and compared.")] = False,
    sheet: Annotated[Path | None, typer.Option(metavar="OUT.png", help="Draw the results.")] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Search an export's shards on this Dask cluster.")
    ] = None,
    form: RowFormat = Format.table,
) -> None:
    """Find the stored images most like each query."""
    parsed_weights = None if weights is None else _weights(weights)
    if sheet:
        check_sheet(sheet, [database, *map(Path, queries), *filter(None, [mask])])
    if geojson and len(queries) > 1:
        raise CbirError("--geojson writes the hits of one query: search by each in turn.")
    with searched(database, scheduler) as images:
        found = images.search_each(
            list(map(_query, queries)),
            k,
            metric=metric,
            weights=parsed_weights,
            radius=radius,
            where=where,
            same_case=same_case,
            per_case=per_case,
            scan=scan,
            mask=mask,
            shortlist=shortlist,
            box=_numbers("--box", box),
            more_like=_numbers("--more-like", more_like),
            less_like=_numbers("--less-like", less_like),
            whole_slide=whole_slide,
            slides=slides,
        )
        answers = list(zip(queries, found, strict=True))
        shown = [results.by_diagnosis(k) if diagnoses else results for results in found]
        if sheet:
            write_sheet(
                sheet, [b for text, s in zip(queries, shown, strict=True) for b in s.blocks(_title(text))]
            )
        written = [*filter(None, [sheet]), *(found[0].write_geojson(geojson) if geojson else ())]
        tables = [each.to_arrow(why=why) for each in shown]
        learned_from = [text for text, results in answers if diagnoses and results.seen_in_training()]
        if form is Format.table:
            order = _telling_first(tables[0].column_names, images.telling_columns())
            tables = [table.select(order) for table in tables]

    if form is Format.table and len(queries) == 1:
        print_arrow(tables[0], form)
    else:
        rows = (
            (text, *row) for text, table in zip(queries, tables, strict=True) for row in arrow_rows(table)
        )
        print_rows(["query", *tables[0].column_names], rows, form)
    for text, results in answers:
        if not results and isinstance(_query(text), int) and not (same_case or where or radius is not None):
            say(f"Nothing was found for {_title(text)}. Its own case or slide counts only with --same-case.")
        if results.doubtful:
            say(f"The outline of the lesion in {_title(text)} is doubtful: give one with --mask.")
    for text, each in zip(queries, shown, strict=True):
        for diagnosis in each.plausible() if isinstance(each, list) else ():
            if not diagnosis.cases:  # so it has no row
                say(f"{diagnosis.heading} for {_title(text)}, but no case of it meets the options.")
    for text in learned_from:
        say(f"Training saw {_title(text)} with its label, so the shares repeat that label and prove nothing.")
    if diagnoses:
        say("The shares are an aid to research and teaching, not a diagnosis.")
    if stats:
        for text, results in answers:
            say(f"{text}: {results.stats}" if len(queries) > 1 else results.stats)
    for path in written:
        say(f"Wrote {path}.")


def _telling_first(names: list[str], telling: list[str]) -> list[str]:
    """A screen holds few columns, so the diagnosis and the case lead the metadata."""
    leading = [
        "cbir_diagnosis",
        "cbir_share",
        "rank",
        "cbir_id",
        "distance",
        "cbir_why",
        "path",
        *telling,
    ]
    return sorted(names, key=lambda name: leading.index(name) if name in leading else len(leading))


def _query(text: str) -> int | str:
    return int(text) if text.isdecimal() and not Path(text).is_file() else text


def _title(text: str) -> str:
    return f"cbir_id {text}" if isinstance(_query(text), int) else Path(text).name


def _numbers(option: str, text: str | None) -> list[int] | None:
    try:
        return None if text is None else [int(part) for part in text.split(",")]
    except ValueError:
        raise CbirError(f"{option} cannot read {text!r}: give whole numbers with commas between.") from None


def _weights(text: str) -> list[float] | dict[str, float]:
    try:
        if "=" not in text:
            return [float(part) for part in text.split(",")]
        pairs = (part.split("=") for part in text.split(","))
        return {name.strip(): float(weight) for name, weight in pairs}
    except ValueError:
        raise CbirError(
            f"--weights cannot read {text!r}: give a number for each term (2,1,0), or names (color=2)."
        ) from None
