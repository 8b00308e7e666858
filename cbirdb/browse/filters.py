"""Filters on the metadata, as an SQL condition in which every name and value is quoted."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date

from cbirdb.browse.columns import Kind
from cbirdb.errors import CbirError
from cbirdb.sqltext import identifier, literal


@dataclass(frozen=True)
class Filter:
    column: str
    values: Sequence[str | None] | None = None  # any of them; None stands for an empty cell
    min: float | str | None = None  # a number or an ISO date; both ends are included
    max: float | str | None = None


def condition(filters: Sequence[Filter], kinds: Mapping[str, Kind]) -> str | None:
    """On cbir_metadata, whose columns are `kinds`. None if nothing is ruled out."""
    return " AND ".join(part for each in filters for part in _parts(each, kinds)) or None


def _parts(given: Filter, kinds: Mapping[str, Kind]) -> Iterator[str]:
    if given.column not in kinds:
        raise CbirError(f"the metadata has no column '{given.column}': it has {', '.join(kinds) or 'none'}.")
    column, kind = identifier(given.column), kinds[given.column]
    if given.values is not None:
        listed = ", ".join(literal(value) for value in given.values if value is not None)
        either = [f"{column}::VARCHAR IN ({listed})"] if listed else []
        either += [f"{column} IS NULL"] if None in given.values else []
        yield f"({' OR '.join(either)})" if len(either) > 1 else either[0] if either else "false"
    for sign, end in (">=", given.min), ("<=", given.max):
        if end is not None:
            yield f"{column}{'::DATE' * (kind == 'date')} {sign} {_constant(end, kind, given.column)}"


def _constant(end: float | str, kind: Kind, column: str) -> str:
    if kind == "text":
        raise CbirError(f"the column '{column}' holds text, which has no range: list the values to keep.")
    try:
        if kind == "date":
            return f"DATE '{date.fromisoformat(str(end))}'"
        if math.isfinite(number := float(end)):
            # With an exponent it is a DOUBLE. As a DECIMAL, a long one could round to its neighbour.
            text = repr(number).removesuffix(".0")
            return f"{text}e0" if len(text) > 15 and "e" not in text else text
    except ValueError:
        pass
    wanted = "a date such as 2024-01-31" if kind == "date" else "a number"
    raise CbirError(f"the range of '{column}' cannot end at '{end}': give {wanted}.")
