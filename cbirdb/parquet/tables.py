"""Which tables make up a collection, and moving their rows from one database to another."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import duckdb
import pyarrow as pa

from cbirdb.metadata import sources
from cbirdb.sqltext import identifier, literal, script
from cbirdb.store import terms, vectors
from cbirdb.store.database import Database

# They describe the others, and are small.
CATALOG = ("cbir_state", "cbir_settings", "cbir_features", "cbir_metrics", "cbir_trainings", "cbir_pivots")
MERGED = "cbir_metadata_merged"
Columns = dict[str, str]  # each name's SQL type. Empty where the user's metadata decides them.
_BATCH = 2048  # rows


@cache
def fixed_tables() -> dict[str, Columns]:
    tables: dict[str, Columns] = {}
    with duckdb.connect() as con:
        blank = Database(con)
        blank.rows(script("schema") + script("metadata_schema"))
        for table in blank.tables():
            tables[table] = blank.types(table)
    tables[MERGED] = {}
    return tables


def own_tables(db: Database) -> dict[str, Columns]:
    """From the catalog, so a user's table is none of them, whatever its name."""
    tables: dict[str, Columns] = fixed_tables() | {source.table: {} for source in sources.load(db)}
    for name, feature in vectors.stored_features(db).items():
        columns = {"cbir_id": "BIGINT", "vector": f"FLOAT[{feature.size}]", "stamp": "BIGINT"}
        tables[vectors.feature_table(name)] = columns
    for term, pivots in terms.stored_pivots(db).items():
        tables[terms.term_table(term)] = {"cbir_id": "BIGINT", "distances": f"FLOAT[{len(pivots.ids)}]"}
    return tables


def is_searched(table: str) -> bool:
    return table in ("cbir_items", "cbir_cases") or table.startswith(("cbir_feature_", "cbir_term_"))


def typed(columns: Columns) -> str:
    """A select list. Parquet knows no arrays of a fixed length."""
    return (
        ", ".join(f"{identifier(name)}::{kind} AS {identifier(name)}" for name, kind in columns.items())
        or "*"
    )


def create_feature(db: Database, feature: vectors.StoredFeature) -> None:
    vectors.create_feature(db, feature)
    if feature.name == "texture":
        db.rows(script("texture"))


def trained_images(training_id: str) -> str:
    """What stands in for a training's condition where that cannot be passed on."""
    return f"cbir_id IN (SELECT cbir_id FROM cbir_trained_on WHERE training_id = {literal(training_id)})"


@contextmanager
def piped(source: Database, query: str, target: Database) -> Iterator[str]:
    """The rows of a query on `source`, which `target` can read once under the name that this yields."""
    reader: pa.RecordBatchReader = source.con.sql(query).to_arrow_reader(_BATCH)
    with target.lend(reader) as lent:
        yield lent


def pour(source: Database, query: str, target: Database, table: str) -> None:
    with piped(source, query, target) as rows:
        target.rows(f"INSERT INTO {identifier(table)} BY NAME FROM {rows}")
