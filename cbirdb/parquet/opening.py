"""Opening an export as a database in memory, with views over its files. What they hold is not trusted."""

import glob
from collections.abc import Callable, Sequence
from pathlib import Path

import duckdb

from cbirdb.errors import CbirError, explain
from cbirdb.metadata import sources
from cbirdb.parquet.manifest import TABLE, Manifest, damaged, read_manifest
from cbirdb.parquet.tables import CATALOG, MERGED, Columns, fixed_tables, own_tables, trained_images, typed
from cbirdb.sqltext import identifier, literal, script
from cbirdb.store.database import Connection, Database
from cbirdb.store.vectors import stored_features


def open_folder(folder: Path, manifest: Manifest | None = None) -> Connection:
    found, folder = manifest or read_manifest(folder), folder.resolve()
    return open_files(folder, lambda table: scan(found.files(folder, table)))


def open_files(folder: Path, rows_of: Callable[[str], str]) -> Connection:
    """`rows_of` gives what follows FROM, for each table."""
    # The vectors are read once, into cbirdb's own cache.
    con = duckdb.connect(config={"enable_external_file_cache": False})
    try:
        db = Database(con)
        db.rows("SET GLOBAL parquet_metadata_cache = true")
        _mount(db, rows_of)
        mark_as_folder(db, folder)
    except (duckdb.Error, ValueError, TypeError) as error:
        con.close()
        raise damaged(folder, f"its tables are not a collection's ({explain(error).rstrip('.')})") from error
    except CbirError:
        con.close()
        raise
    return con


def scan(files: Sequence[Path]) -> str:
    names = ", ".join(literal(glob.escape(str(file))) for file in files)
    return f"read_parquet([{names}], hive_partitioning = false)"


def mark_as_folder(db: Database, folder: Path) -> None:
    """From now on a Database takes it as read-only, and its cache lies beside the folder."""
    db.rows(f"COMMENT ON TABLE cbir_state IS {literal(str(folder))}")


def stand_in(db: Database, table: str, query: str) -> None:
    """A view in the table's place. Its comment makes it count as one."""
    name = identifier(table)
    if table in fixed_tables():
        db.rows(f"DROP TABLE {name}")
    db.rows(f"CREATE VIEW {name} AS {query}; COMMENT ON VIEW {name} IS 'Parquet'")


def _mount(db: Database, rows_of: Callable[[str], str]) -> None:
    with db.transaction():
        db.rows(script("schema") + script("metadata_schema"))
        for table in CATALOG:
            db.rows(f"INSERT INTO {table} BY NAME FROM {rows_of(table)}")
        for table, columns in _vetted_tables(db).items():
            if table not in CATALOG:
                stand_in(db, table, f"SELECT {typed(columns)} FROM {rows_of(table)}")
        db.rows(f"CREATE OR REPLACE VIEW cbir_metadata AS FROM {MERGED}")
        if "texture" in stored_features(db):
            db.rows(script("texture"))
        _disarm_conditions(db)


def _vetted_tables(db: Database) -> dict[str, Columns]:
    """Other code puts the numbers of sources into SQL, and the names of features into file names."""
    if any(type(source.number) is not int for source in sources.load(db)):
        raise ValueError("an attached table has no number")
    tables = own_tables(db)
    if not all(map(TABLE.fullmatch, tables)):
        raise ValueError("a feature has a name that cbirdb never gives")
    if db.count("cbir_state") != 1:
        raise ValueError("cbir_state has not one row")
    return tables


def _disarm_conditions(db: Database) -> None:
    """A training's condition is SQL that later commands run, and with a subquery it could read any file."""
    for training_id, condition in db.rows(
        "SELECT training_id, condition FROM (SELECT *, json_serialize_sql('SELECT ' || condition) AS tree "
        "FROM cbir_trainings) WHERE (tree->>'error') = 'true' OR contains(tree, '\"SUBQUERY\"')"
    ):
        db.rows(
            "UPDATE cbir_trainings SET condition = ? WHERE training_id = ? AND condition = ?",
            [trained_images(training_id), training_id, condition],
        )
