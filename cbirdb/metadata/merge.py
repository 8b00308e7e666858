"""One row for each image from all the attached tables, and the labels and cases in it."""

from cbirdb.errors import CbirError
from cbirdb.metadata.sources import COLUMN, Source, as_text
from cbirdb.metadata.table import find_column
from cbirdb.sqltext import identifier
from cbirdb.store.database import Database
from cbirdb.store.fileless import slides_as_cases

LABEL_SETTING, CASE_SETTING = "label_column", "case_column"
LABEL_SEPARATOR = "|"
NUMBERS = ("TINYINT", "SMALLINT", "INTEGER", "BIGINT", "HUGEINT", "FLOAT", "DOUBLE", "DECIMAL")


def all_columns(sources: list[Source]) -> list[str]:
    columns: list[str] = []
    for source in sources:
        columns += [column for column in source.columns if not find_column(column, columns)]
    return columns


def merged(db: Database, sources: list[Source], columns: list[str]) -> str:
    """A query for `cbir_id` and `columns`. Where tables disagree the later wins, unless its cell is empty."""
    values = "".join(f", {_latest(db, sources, column)} AS {identifier(column)}" for column in columns)
    joins = "".join(
        f" LEFT JOIN (FROM (SELECT cbir_id, min(cbir_row) AS cbir_row FROM cbir_metadata_links "
        f"WHERE source = {source.number} AND clash IS NULL GROUP BY cbir_id) "
        f"JOIN {source.table} USING (cbir_row)) s{source.number} "
        f"ON s{source.number}.cbir_id = i.cbir_id"
        for source in sources
    )
    return f"SELECT i.cbir_id{values} FROM cbir_items i{joins}"


def rebuild(db: Database, sources: list[Source]) -> None:
    """Refill `cbir_metadata`, `cbir_labels` and `cbir_cases` from the links."""
    columns = all_columns(sources)
    shown = ", ".join(f"m.{identifier(column)}" for column in columns)
    # Stored, so that a search pays for one join however many tables there are.
    db.rows(f"CREATE OR REPLACE TABLE cbir_metadata_merged AS {merged(db, sources, columns)} ORDER BY 1")
    db.rows(
        f"CREATE OR REPLACE VIEW cbir_metadata AS SELECT i.cbir_id, {shown} "
        "FROM cbir_items i LEFT JOIN cbir_metadata_merged m ON m.cbir_id = i.cbir_id"
    )
    if label := db.setting(LABEL_SETTING):
        _refill(db, "cbir_labels", label_rows(db, label))
    if case := db.setting(CASE_SETTING):
        _refill(db, "cbir_cases", _text_rows(identifier(case)))
        slides_as_cases(db)


def label_column(db: Database, given: str) -> str:
    """The stored name of the column that --label names."""
    columns = [row[0] for row in db.rows("DESCRIBE cbir_metadata")][1:]
    if not (column := find_column(given, columns)):
        raise CbirError(
            f"the metadata has no column '{given}' for --label: it has {', '.join(columns) or 'none'}."
        )
    return column


def label_rows(db: Database, column: str) -> str:
    """A query for each cbir_id and each label that this column gives it."""
    cell = identifier(column)
    if not column_type(db, "cbir_metadata_merged", column).endswith("]"):
        cell = f"string_split({as_text(cell)}, '{LABEL_SEPARATOR}')"
    return _text_rows(f"unnest({cell})")


def column_type(db: Database, table: str, column: str) -> str:
    return str(db.rows(f"DESCRIBE SELECT {identifier(column)} FROM {table}")[0][1])


def _text_rows(value: str) -> str:
    return (
        f"SELECT DISTINCT cbir_id, {as_text('cbir_value')} AS cbir_text "
        f"FROM (SELECT cbir_id, {value} AS cbir_value FROM cbir_metadata_merged) "
        "WHERE cbir_text IS NOT NULL ORDER BY ALL"
    )


def _refill(db: Database, table: str, rows: str) -> None:
    db.rows(f"DELETE FROM {table}")
    db.rows(f"INSERT INTO {table} {rows}")


def _latest(db: Database, sources: list[Source], column: str) -> str:
    name = identifier(column)
    holders = [source for source in reversed(sources) if find_column(column, source.columns)]
    # A column that a table is joined by keeps its own spelling, and an empty one has no say in the type.
    givers = [
        source
        for source in holders
        if not (source.matches == COLUMN and find_column(column, [source.key or ""]))
        and db.value(f"SELECT 1 FROM {source.table} WHERE {name} IS NOT NULL LIMIT 1")
    ] or holders
    values = [f"s{source.number}.{name}" for source in givers]
    types = {column_type(db, source.table, column) for source in givers}
    if len(types) > 1 and not all(kind.removeprefix("U").split("(")[0] in NUMBERS for kind in types):
        values = list(map(as_text, values))
    return f"coalesce({', '.join(values)})"
