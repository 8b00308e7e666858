"""Metadata as one table with a row for each file: the values that count, and nothing of their origin."""

import secrets
from collections.abc import Mapping

from cbirdb.metadata import sources
from cbirdb.metadata.table import find_column
from cbirdb.parquet.tables import piped
from cbirdb.sqltext import identifier, script
from cbirdb.store.database import Database

ANNOTATION = "annotation"
_KEY = "cbir_file"  # it is not among the source's columns, so cbir_metadata does not show it


def metadata_columns(db: Database) -> list[str]:
    return db.columns("cbir_metadata")[1:]


def plain_values(db: Database, columns: list[str]) -> dict[str, str]:
    """SQL for each column, but for the annotations, which go with their tiles."""
    annotated = db.value("SELECT 1 FROM cbir_annotations LIMIT 1")
    return {name: identifier(name) for name in columns if not (annotated and find_column(ANNOTATION, [name]))}


def attach_flattened(source: Database, files: str, values: Mapping[str, str], target: Database) -> None:
    """Attach `values`, each SQL on the source's metadata, to images that the target has already.

    `files` is a query on the source for their `cbir_id`, and as `cbir_file` their path in the target.
    """
    target.rows(script("metadata_schema"))
    if not values:
        return
    attached = sources.load(target)
    number = max((other.number for other in attached), default=0) + 1
    new = sources.Source(number, "The export", list(values), secrets.token_hex(8), _KEY, sources.IMAGE)
    # A value on which a file's tiles differ would be wrong for some of them.
    agreed = ", ".join(
        f"if(min({value}) = max({value}) AND count({value}) = count(*), min({value}), NULL) "
        f"AS {identifier(name)}"
        for name, value in values.items()
    )
    query = f"SELECT {_KEY}, {agreed} FROM cbir_metadata JOIN ({files}) USING (cbir_id) GROUP BY {_KEY}"
    with piped(source, query, target) as rows:
        target.rows(
            f"CREATE TABLE {new.table} AS "
            f"SELECT row_number() OVER (ORDER BY {_KEY}) AS cbir_row, * FROM {rows}"
        )
    # Settled now, so that a longer path with the same ending cannot take a row away.
    target.rows(
        f"INSERT INTO cbir_metadata_links SELECT {number}, cbir_row, cbir_id, NULL "
        f"FROM {new.table} JOIN cbir_items i ON i.path = {_KEY}"
    )
    sources.save(target, [*attached, new])
