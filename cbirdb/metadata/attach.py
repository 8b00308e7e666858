"""Attach a clinical table to a collection, and keep it matched as images come and go."""

import pyarrow as pa

from cbirdb.arrays import Ids
from cbirdb.errors import CbirError
from cbirdb.metadata import sources as stored
from cbirdb.metadata.keys import decide_key
from cbirdb.metadata.links import link
from cbirdb.metadata.merge import CASE_SETTING, LABEL_SETTING, all_columns, rebuild
from cbirdb.metadata.report import SEVERAL_IMAGES, SEVERAL_ROWS, MetadataReport, clash, summarise, text_notes
from cbirdb.metadata.sources import COLUMN, IMAGE, Source
from cbirdb.metadata.table import TableSource, find_column, read_table, title
from cbirdb.sqltext import script
from cbirdb.store.database import Database

__all__ = ["MetadataReport", "TableSource", "attach", "check_columns", "forget", "read_table", "relink"]


def check_columns(
    db: Database,
    table: pa.Table,
    *,
    key: str | None = None,
    label: str | None = None,
    case: str | None = None,
) -> tuple[str | None, str | None, str | None]:
    """The stored names of the three columns. The label and the case may be in a table attached earlier."""
    own = table.column_names
    known = own + [column for column in all_columns(stored.load(db)) if not find_column(column, own)]

    def resolve(option: str, wanted: str | None, columns: list[str]) -> str | None:
        if wanted is None:
            return None
        if found := find_column(wanted, columns):
            return found
        raise CbirError(
            f"{title(table)} has no column {wanted!r} for {option}: choose from {', '.join(columns)}."
        )

    return resolve("--key", key, own), resolve("--label", label, known), resolve("--case", case, known)


def attach(
    db: Database,
    source: TableSource,
    *,
    key: str | None = None,
    label: str | None = None,
    case: str | None = None,
) -> MetadataReport:
    """Store a table and match it to the images, all or nothing. The report is about this table alone."""
    table = read_table(source)
    key, label, case = check_columns(db, table, key=key, label=label, case=case)
    with db.write():
        for setting, column in ((LABEL_SETTING, label), (CASE_SETTING, case)):
            if column:
                db.remember(setting, column)
        sources = stored.load(db)
        new = stored.describe(db, table, number=sources[-1].number + 1 if sources else 1)
        same = next((old for old in sources if old.fingerprint == new.fingerprint), None)
        if same:
            problems = _attach_again(db, table, same, sources, key)
        else:
            new.key = key
            problems = _attach_new(db, table, new, sources)
        return summarise(db, [same or new], problems + text_notes(db, same or new))


def relink(db: Database) -> MetadataReport | None:
    """Match the stored rows to the images now present. Clashes are left unmatched, and reported."""
    sources = stored.load(db)
    if not sources:
        return None
    with db.write():
        return summarise(db, sources, _match(db, sources))


def forget(db: Database, ids: Ids) -> None:
    """Delete what is known of these images. A row stays if it also belongs to another image."""
    sources = stored.load(db)
    with db.write(), db.lend(pa.table({"cbir_id": pa.array(ids, pa.int64())})) as gone:
        for source in sources:
            db.rows(script("metadata_forget").format(table=source.table, source=source.number, gone=gone))
        derived = ["cbir_metadata_links", "cbir_metadata_merged"] if sources else []
        for table in [*derived, "cbir_labels", "cbir_cases"]:
            db.rows(f"DELETE FROM {table} WHERE cbir_id IN (FROM {gone})")


def _attach_new(db: Database, table: pa.Table, new: Source, sources: list[Source]) -> list[str]:
    stored.store(db, new, table)
    if problem := decide_key(db, new, sources):
        raise CbirError(problem)
    sources.append(new)
    stored.supersede(db, sources, new)
    problems = _match(db, sources)
    if problem := clash(db, new, SEVERAL_IMAGES) or clash(db, new, SEVERAL_ROWS):
        raise CbirError(problem)
    return problems


def _attach_again(
    db: Database, table: pa.Table, same: Source, sources: list[Source], key: str | None
) -> list[str]:
    """Rows that went with removed images come back only if their images have."""
    if key and key != same.key:
        same.key, same.matches = key, None
        db.rows("DELETE FROM cbir_metadata_links WHERE source = ?", [same.number])
    kept = db.arrow(f"SELECT cbir_row FROM {same.table}")
    stored.store(db, same, table)
    problems = _match(db, sources)
    with db.lend(kept) as rows:
        db.rows(
            f"DELETE FROM {same.table} WHERE cbir_row NOT IN "
            f"(FROM {rows} UNION SELECT cbir_row FROM cbir_metadata_links WHERE source = {same.number})"
        )
    return problems


def _match(db: Database, sources: list[Source]) -> list[str]:
    """Rebuild everything that derives from the stored rows, and say which tables still lack a key."""
    # One table may reach the images only through another, whichever of them came first.
    linked: list[Source] = []
    while True:
        problems = [decide_key(db, source, sources) for source in sources if not source.matches]
        known = all_columns(linked)
        ready = [
            source
            for source in sources
            if source not in linked
            and (
                source.matches == IMAGE or (source.matches == COLUMN and find_column(source.key or "", known))
            )
        ]
        if not ready:
            break
        for source in ready:
            link(db, source, [other for other in sources if other in linked])
        linked += ready
    stored.save(db, sources)
    rebuild(db, sources)
    return list(filter(None, problems))
