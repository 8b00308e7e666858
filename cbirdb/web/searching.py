"""A search from the page: its options, and its answer as JSON or CSV."""

import time
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field

from cbirdb.browse.cards import Card
from cbirdb.browse.filters import Filter, condition
from cbirdb.browse.pictures import upright_mask
from cbirdb.browse.statement import search_statement
from cbirdb.browse.visits import Visit
from cbirdb.errors import CbirError
from cbirdb.output.rowtext import csv_lines
from cbirdb.results import Results
from cbirdb.search.query import DEFAULT_K
from cbirdb.web.forms import Form

MOST_RESULTS, MOST_FILTERS, HIGHEST_ID = 500, 100, 2**32
MASK_NAME = "outline.png"

Id = Annotated[int, Field(ge=1, lt=HIGHEST_ID, strict=True)]
Count = Annotated[int, Field(ge=1, le=MOST_RESULTS)]


class Options(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True)

    cbir_id: Id | None = None
    k: Count = DEFAULT_K
    metric: str | None = None
    filters: list[Filter] = Field(default=[], max_length=MOST_FILTERS)
    same_case: bool = False
    per_case: Count | None = None
    box: tuple[float, float, float, float] | None = None
    more_like: list[Id] = Field(default=[], max_length=MOST_RESULTS)
    less_like: list[Id] = Field(default=[], max_length=MOST_RESULTS)
    slides: bool = False
    by_diagnosis: bool = False
    shares: bool = True


def answer(visit: Visit, options: Options, form: Form) -> dict[str, Any]:
    started = time.perf_counter()
    asked = options.model_dump(exclude={"cbir_id", "filters", "by_diagnosis", "shares"})
    asked = {name: value for name, value in asked.items() if value}
    asked["where"] = condition(options.filters, visit.catalog.kinds)
    query: int | bytes
    named: int | str
    if form.image and options.cbir_id is None:
        query, named = form.image.content, form.image.name or "picture.jpg"
    elif options.cbir_id and not form.image:
        query = named = options.cbir_id
        visit.catalog.cards.places([query])
    else:
        raise CbirError("a search starts from one image: send either a cbir_id or an image file.")

    found = visit.images.search(query, mask=upright_mask(form.mask.content) if form.mask else None, **asked)
    shares, calibrated = None, found.stats.metric in visit.catalog.calibrated and not options.slides
    if options.by_diagnosis or (options.shares and calibrated):
        shares = _shares(visit, found, options.k if options.by_diagnosis else 0)
    asked |= {"metric": found.stats.metric, "mask": form.mask and MASK_NAME}
    return {
        "results": _ranked(visit, found),
        "shares": shares,
        "seen_in_training": found.seen_in_training(),
        "doubtful": found.doubtful,
        "metric": found.stats.metric,
        "training": found.stats.training,
        "sql": search_statement(named, asked, options.by_diagnosis),
        "milliseconds": round((time.perf_counter() - started) * 1000, 1),
    }


def _ranked(visit: Visit, found: Results) -> list[Card]:
    rows = zip(visit.catalog.cards.of(found.ids), found.distances, found.why(), strict=True)
    return [
        card | {"rank": rank, "distance": distance, "why": why}
        for rank, (card, distance, why) in enumerate(rows, 1)
    ]


def _shares(visit: Visit, found: Results, count: int) -> list[dict[str, Any]]:
    diagnoses = found.by_diagnosis(count)
    plausible = {diagnosis.label for diagnosis in diagnoses.plausible()}
    return [
        {"label": label, "share": share, "plausible": label in plausible}
        | ({"cases": _ranked(visit, cases)} if count else {})
        for label, share, cases in diagnoses
    ]


def as_csv(answered: dict[str, Any], columns: list[str]) -> str:
    """The rows of its `sql`, with each file's name for its path."""
    names = ["rank", "cbir_id", "distance", "cbir_name", *columns]
    groups: list[tuple[tuple[object, ...], list[Card]]] = [((), answered["results"])]
    if grouped := [share for share in answered["shares"] or () if share["plausible"] and "cases" in share]:
        names = ["cbir_diagnosis", "cbir_share", *names]
        groups = [((share["label"], share["share"]), share["cases"]) for share in grouped]
    rows = (
        (*lead, card["rank"], card["cbir_id"], card["distance"], card["name"], *card["metadata"].values())
        for lead, cards in groups
        for card in cards
    )
    return "".join(csv_lines(names, rows))
