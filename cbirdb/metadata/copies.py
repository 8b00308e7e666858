"""What the tables say of each of several identical files, where that differs and so is not attached."""

import pyarrow as pa

from cbirdb.metadata.links import name_fits
from cbirdb.metadata.merge import CASE_SETTING, LABEL_SETTING
from cbirdb.metadata.sources import IMAGE, Source, as_text, load
from cbirdb.metadata.table import find_column
from cbirdb.sqltext import identifier
from cbirdb.store.database import Database


def records_of_copies(db: Database) -> pa.Table:
    """`path`, `label` and `cbir_case` of the files whose rows clash as copies. The later table wins."""
    parts = ["SELECT 0, '', '', '' WHERE false"]
    parts += [_records(db, source) for source in load(db) if source.matches == IMAGE]
    return db.arrow(
        "SELECT path, arg_max(label, source) AS label, arg_max(cbir_case, source) AS cbir_case "
        f"FROM (({') UNION ALL ('.join(parts)})) records(source, path, label, cbir_case) GROUP BY path"
    )


def _records(db: Database, source: Source) -> str:
    clashing = (
        "SELECT cbir_row, content_hash FROM cbir_metadata_links JOIN cbir_items USING (cbir_id) "
        f"WHERE source = {source.number} AND clash = 'copies'"
    )
    keys = f"SELECT cbir_row, {source.key_text} AS given FROM {source.table}"
    label, case = (_cell(source, db.setting(name)) for name in (LABEL_SETTING, CASE_SETTING))
    return (
        f"SELECT {source.number}, f.path, {label}, {case} FROM ({name_fits(keys)}) f "
        f"SEMI JOIN ({clashing}) USING (cbir_row, content_hash) JOIN {source.table} t USING (cbir_row) "
        "QUALIFY f.looseness = min(f.looseness) OVER (PARTITION BY f.path)"
    )


def _cell(source: Source, column: str | None) -> str:
    held = column and find_column(column, source.columns)
    return as_text(f"t.{identifier(held)}") if held else "NULL"
