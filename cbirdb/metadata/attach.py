"""Attach a clinical table to a collection, and keep it matched as images come and go."""

import pyarrow as pa

from cbirdb.arrays import Ids
from cbirdb.errors import CbirError
from cbirdb.metadata import sources as stored
from cbirdb.metadata.keys import decide_key
from cbirdb.metadata.links import link, reachable
from cbirdb.metadata.merge import CASE_SETTING, LABEL_SETTING, all_columns, rebuild
from cbirdb.metadata.notes import (
    decimal_label_notes,
    label_notes,
    serial_date_notes,
    text_notes,
    withheld_notes,
)
from cbirdb.metadata.own import FOLDER_COLUMN, FOLDERS_SETTING, USUAL_TAGS
from cbirdb.metadata.report import (
    SEVERAL_IMAGES,
    SEVERAL_ROWS,
    MetadataReport,
    clash,
    summarise,
    without_table,
)
from cbirdb.metadata.sources import Source
from cbirdb.metadata.table import TableSource, copy_table, find_column, read_table, title, with_types
from cbirdb.metadata.withdrawn import admitted, erase
from cbirdb.sqltext import script
from cbirdb.store.database import Database

__all__ = ["MetadataReport", "TableSource", "attach", "check_columns", "forget", "read_table", "relink"]

MATCHED_SETTING = "metadata_matched"


def check_columns(
    db: Database,
    table: pa.Table | None,
    *,
    key: str | None = None,
    label: str | None = None,
    case: str | None = None,
    label_folders: bool = False,
) -> tuple[str | None, str | None, str | None]:
    """The stored names of the three columns. The label and the case may also be columns that images have."""
    if label and label_folders:
        raise CbirError("--label and --label-folders both say where the labels are: give one of them.")
    own = [] if table is None else table.column_names
    known = list(dict.fromkeys(own + all_columns(db, stored.load(db))))

    def resolve(option: str, wanted: str | None, columns: list[str]) -> str | None:
        if wanted is None:
            return None
        if found := find_column(wanted, columns if option == "--key" else columns + USUAL_TAGS):
            return found
        if table is None:
            raise CbirError(
                f"there is no column {wanted!r} for {option}: name a table that has it "
                "(on ingest, give it with --metadata)"
                + (f", or choose from {', '.join(columns)}." if columns else ".")
            )
        raise CbirError(
            f"{title(table)} has no column {wanted!r} for {option}: choose from {', '.join(columns)}."
        )

    label = FOLDER_COLUMN if label_folders else resolve("--label", label, known)
    return resolve("--key", key, own), label, resolve("--case", case, known)


def attach(
    db: Database,
    source: TableSource | None = None,
    *,
    table: str | None = None,
    worksheet: str | None = None,
    key: str | None = None,
    label: str | None = None,
    case: str | None = None,
    label_folders: bool = False,
) -> MetadataReport:
    """Store `source`, or the database's own `table`, and match it to the images, all or nothing.

    The report is about this table alone. With neither, only the label and the case are chosen.
    """
    if table is not None:
        if source is not None:
            raise CbirError("a file and --table both name the table to attach: give one of them.")
        source = copy_table(db, table)
    if source is None and not (label or case or label_folders):
        raise CbirError(
            "there is nothing to attach: give a file, --table, --label, --case or --label-folders."
        )
    rows = None if source is None else read_table(source, worksheet)
    key, label, case = check_columns(db, rows, key=key, label=label, case=case, label_folders=label_folders)
    with db.write():
        db.rows(script("metadata_schema"))
        for setting, value in (
            (LABEL_SETTING, label),
            (CASE_SETTING, case),
            (FOLDERS_SETTING, label_folders),
        ):
            if value:
                db.remember(setting, value)
        if rows is not None:
            return _attach_table(db, with_types(rows, db.setting(LABEL_SETTING, "")), key)
        return without_table(
            db, _match(db, stored.load(db)) + label_notes(db) + decimal_label_notes(db, label)
        )


def is_matched(db: Database) -> bool:
    """Not after an ingest that was cut short."""
    return bool(db.setting(MATCHED_SETTING) == _images_digest(db))


def relink(db: Database, force: bool = False) -> MetadataReport | None:
    """Bring the metadata, labels and cases up to date with the images, if those have changed.

    Clashes are left unmatched, and reported.
    """
    if not force and is_matched(db):
        return None
    sources = stored.load(db)
    with db.write():
        db.rows(script("metadata_schema"))
        problems = _match(db, sources)
        return summarise(db, sources, problems) if sources else None


def forget(db: Database, ids: Ids) -> None:
    """Delete what is known of these images, before they go. A row stays if another image needs it."""
    with db.write():
        relink(db)  # an ingest that was cut short leaves images unmatched
        erase(db, ids)


def _images_digest(db: Database) -> str:
    return str(db.value(script("metadata_inputs")))


def _attach_table(db: Database, table: pa.Table, key: str | None) -> MetadataReport:
    sources = stored.load(db)
    new = stored.describe(db, table, number=sources[-1].number + 1 if sources else 1)
    source = next((old for old in sources if old.fingerprint == new.fingerprint), new)
    if key and key != source.key:
        source.key, source.matches = key, None
        db.rows("DELETE FROM cbir_metadata_links WHERE source = ?", [source.number])
    rows = admitted(db, source, stored.numbered(table), sources)
    stored.store(db, source, rows)
    problems = _attach_new(db, new, sources) if source is new else _match(db, sources)
    problems += text_notes(db, source) + serial_date_notes(rows) + label_notes(db)
    return summarise(db, [source], problems + withheld_notes(len(table) - len(rows)))


def _attach_new(db: Database, new: Source, sources: list[Source]) -> list[str]:
    if not new.matches and (problem := decide_key(db, new, sources)):
        raise CbirError(problem)
    sources.append(new)
    stored.supersede(db, sources, new)
    problems = _match(db, sources)
    if problem := clash(db, new, SEVERAL_IMAGES) or clash(db, new, SEVERAL_ROWS):
        raise CbirError(problem)
    return problems


def _match(db: Database, sources: list[Source]) -> list[str]:
    """Rebuild everything that derives from the stored rows, and say which tables still lack a key."""
    # One table may reach the images only through another, whichever of them came first.
    linked: list[Source] = []
    while True:
        problems = [decide_key(db, source, sources) for source in sources if not source.matches]
        ready = [source for source in sources if source not in linked and reachable(db, source, linked)]
        if not ready:
            break
        for source in ready:
            link(db, source, [other for other in sources if other in linked])
        linked += ready
    stored.save(db, sources)
    rebuild(db, sources)
    db.remember(MATCHED_SETTING, _images_digest(db))
    return list(filter(None, problems))
