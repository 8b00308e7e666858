"""The metadata's columns: what kind each is, and which values it holds."""

import math
from typing import Any, Literal

from cbirdb.metadata.merge import NUMBERS
from cbirdb.sqltext import identifier
from cbirdb.store.database import Database

Kind = Literal["number", "date", "text"]

MOST_CATEGORIES = 60  # a column with more values is free text, unless it holds the labels
MOST_LABELS = 1000


def column_types(db: Database) -> dict[str, str]:
    return {name: kind for name, kind in db.types("cbir_metadata").items() if name != "cbir_id"}


def kind_of(sql_type: str) -> Kind:
    if sql_type.endswith("]"):
        return "text"
    if sql_type.removeprefix("U").split("(")[0] in NUMBERS:
        return "number"
    return "date" if sql_type.startswith(("DATE", "TIMESTAMP")) else "text"


def plain_value(value: object) -> object:
    """As a reader of JSON can hold it: no NaN, and no integer that a double would round."""
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return str(value) if isinstance(value, int) and abs(value) > 2**53 else value


def facet(db: Database, name: str, kind: Kind, holds_labels: bool) -> dict[str, Any]:
    """What a filter on this column can choose from: its values, or its range."""
    column = identifier(name)
    if kind != "text" and not holds_labels:
        cast = "DOUBLE" if kind == "number" else "DATE::VARCHAR"
        [(low, high)] = db.rows(
            f"SELECT min({column})::{cast}, max({column})::{cast} FROM cbir_metadata WHERE isfinite({column})"
        )
        if low is not None:
            return {"name": name, "kind": kind, "min": low, "max": high}
    most = MOST_LABELS if holds_labels else MOST_CATEGORIES
    counted = db.rows(
        f"SELECT {column}::VARCHAR, count(*) FROM cbir_metadata WHERE {column} IS NOT NULL "
        f"GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT {most + 1}"
    )
    if not 0 < len(counted) <= most:
        return {"name": name, "kind": "text"}
    values = [{"value": value, "count": count} for value, count in counted]
    return {"name": name, "kind": "category", "values": values}
