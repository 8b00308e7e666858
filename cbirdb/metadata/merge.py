"""One row for each image from all its metadata, and the labels and cases in it."""

from cbirdb.errors import CbirError
from cbirdb.metadata.own import own_columns
from cbirdb.metadata.sources import COLUMN, Source, as_text
from cbirdb.metadata.table import find_column
from cbirdb.sqltext import identifier, script
from cbirdb.store.database import Database
from cbirdb.store.fileless import slides_as_cases

LABEL_SETTING, CASE_SETTING = "label_column", "case_column"
NUMBERS = ("TINYINT", "SMALLINT", "INTEGER", "BIGINT", "HUGEINT", "FLOAT", "DOUBLE", "DECIMAL")


def all_columns(db: Database, sources: list[Source]) -> list[str]:
    columns: list[str] = []
    for names in [*(source.columns for source in sources), list(own_columns(db))]:
        columns += [column for column in names if not find_column(column, columns)]
    return columns


def merged(db: Database, sources: list[Source], columns: list[str]) -> str:
    """A query for `cbir_id` and `columns`. Where tables disagree the later wins, unless its cell is empty."""
    own = own_columns(db)
    values = own_joins = ""
    for place, column in enumerate(columns):
        fallback = None
        if name := find_column(column, own):
            own_joins += f" LEFT JOIN ({own[name]}) o{place} ON o{place}.cbir_id = i.cbir_id"
            fallback = f"o{place}.value"
        values += f", {_latest(db, sources, column, fallback)} AS {identifier(column)}"
    joins = "".join(
        f" LEFT JOIN (FROM (SELECT cbir_id, min(cbir_row) AS cbir_row FROM cbir_metadata_links "
        f"WHERE source = {source.number} AND clash IS NULL GROUP BY cbir_id) "
        f"JOIN {source.table} USING (cbir_row)) s{source.number} "
        f"ON s{source.number}.cbir_id = i.cbir_id"
        for source in sources
    )
    return f"SELECT i.cbir_id{values} FROM cbir_items i{joins}{own_joins}"


def rebuild(db: Database, sources: list[Source]) -> None:
    """Refill `cbir_metadata`, `cbir_labels` and `cbir_cases` from the links."""
    columns = all_columns(db, sources)
    db.rows(f"CREATE OR REPLACE TABLE cbir_metadata_merged AS {merged(db, sources, columns)} ORDER BY 1")
    # Images that arrive later have higher ids, so the view is complete without a join.
    db.rows(
        "CREATE OR REPLACE VIEW cbir_metadata AS FROM cbir_metadata_merged UNION ALL BY NAME "
        f"SELECT cbir_id FROM cbir_items WHERE cbir_id >= {db.next_id()}"
    )
    label, case = (find_column(db.setting(name, ""), columns) for name in (LABEL_SETTING, CASE_SETTING))
    cells = "SELECT cbir_id, label, false FROM cbir_annotations SEMI JOIN cbir_items USING (cbir_id)"
    if label:
        cells += f" UNION ALL FROM ({_label_cells(db, label)}) ANTI JOIN cbir_annotations USING (cbir_id)"
    # Read first, because the query keeps the spellings of the labels that it replaces.
    labels = db.arrow(script("metadata_labels").format(cells=cells))
    db.rows("DELETE FROM cbir_labels; DELETE FROM cbir_cases")
    db.insert("cbir_labels", labels)
    if case:
        text = as_text(identifier(case))
        db.rows(
            f"INSERT INTO cbir_cases SELECT cbir_id, {text} FROM cbir_metadata_merged WHERE {text} NOTNULL"
        )
    slides_as_cases(db)


def label_column(db: Database, given: str) -> str:
    """The stored name of the column that --label names."""
    columns = db.columns("cbir_metadata")[1:]
    if not (column := find_column(given, columns)):
        raise CbirError(
            f"the metadata has no column '{given}' for --label: it has {', '.join(columns) or 'none'}."
        )
    return column


def label_rows(db: Database, column: str) -> str:
    """A query for each cbir_id and each label that this column gives it."""
    return script("metadata_labels").format(cells=_label_cells(db, column))


def _label_cells(db: Database, column: str) -> str:
    """A query for cbir_id, a cell's text, and whether that may hold several labels."""
    is_list = column_type(db, "cbir_metadata_merged", column).endswith("]")
    cell = f"unnest({identifier(column)})" if is_list else identifier(column)
    return (
        f"SELECT cbir_id, {as_text('cbir_cell')}, {not is_list} "
        f"FROM (SELECT cbir_id, {cell} AS cbir_cell FROM cbir_metadata_merged)"
    )


def column_type(db: Database, table: str, column: str) -> str:
    return str(db.rows(f"DESCRIBE SELECT {identifier(column)} FROM {table}")[0][1])


def _latest(db: Database, sources: list[Source], column: str, fallback: str | None) -> str:
    name = identifier(column)
    holders = [source for source in reversed(sources) if find_column(column, source.columns)]
    # A column that a table is joined by keeps its own spelling, and an empty one has no say in the type.
    givers = [
        source
        for source in holders
        if not (source.matches == COLUMN and find_column(column, [source.key or ""]))
        and db.value(f"SELECT 1 FROM {source.table} WHERE {name} IS NOT NULL LIMIT 1")
    ] or ([] if fallback else holders)
    values = [f"s{source.number}.{name}" for source in givers]
    types = {column_type(db, source.table, column) for source in givers}
    if fallback:
        values.append(fallback)
        types.add("VARCHAR")
    if len(types) > 1 and not all(kind.removeprefix("U").split("(")[0] in NUMBERS for kind in types):
        values = list(map(as_text, values))
    return f"coalesce({', '.join(values)})"
