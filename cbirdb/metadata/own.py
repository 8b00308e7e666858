"""The columns that images bring with them: DICOM tags, tile annotations and the names of their folders."""

from cbirdb.metadata.table import stored_name
from cbirdb.sqltext import literal
from cbirdb.store.database import Database

FOLDERS_SETTING = "label_folders"
FOLDER_COLUMN = "folder_label"
USUAL_TAGS = ["study_uid", "series_uid", "instance_uid", "modality", "body_part"]
DICOM_KEYWORDS = {
    "studyinstanceuid": "study_uid",
    "seriesinstanceuid": "series_uid",
    "sopinstanceuid": "instance_uid",
}
FOLDER = r"nullif(regexp_extract(path, '([^/\\]+)[/\\][^/\\]+$', 1), '')"


def own_columns(db: Database) -> dict[str, str]:
    """Each column's name, and a query for its `cbir_id` and `value`."""
    columns = {}
    if db.setting(FOLDERS_SETTING):
        columns[FOLDER_COLUMN] = f"SELECT cbir_id, {FOLDER} AS value FROM cbir_items"
    if db.value("SELECT 1 FROM cbir_annotations LIMIT 1"):
        columns["annotation"] = (
            "SELECT cbir_id, string_agg(DISTINCT label, '|' ORDER BY label) AS value "
            "FROM cbir_annotations GROUP BY cbir_id"
        )
    for (name,) in db.rows(
        "SELECT DISTINCT name FROM cbir_tags ORDER BY list_position(?, name), 1", [USUAL_TAGS]
    ):
        columns[stored_name(name)] = (
            f"SELECT cbir_id, value FROM cbir_items JOIN cbir_tags USING (content_hash) "
            f"WHERE name = {literal(name)}"
        )
    return columns


def joined_column(key: str) -> str:
    """The column that a table with this key is matched through. Exports name DICOM ids by their keywords."""
    return DICOM_KEYWORDS.get("".join(filter(str.isalnum, key.lower())), key)
