"""Erase what is known of removed images, and keep it from being stored again."""

import re
from dataclasses import asdict, dataclass

import pyarrow as pa
import pyarrow.compute as pc

from cbirdb.arrays import Ids
from cbirdb.metadata import sources as stored
from cbirdb.metadata.keys import decide_key, is_unique
from cbirdb.metadata.links import EXTENSION, links, reachable
from cbirdb.metadata.merge import CASE_SETTING, column_type
from cbirdb.metadata.own import joined_column
from cbirdb.metadata.sources import COLUMN, IMAGE, Source, as_text
from cbirdb.metadata.table import UNTITLED, find_column
from cbirdb.sqltext import identifier, literal, script
from cbirdb.store.database import Database

PERSONAL = re.compile(r"(?i)(patient|subject)|(patient|subject|lesion|case)[ _]?(id|no|number)|mrn|.*uid")


@dataclass
class _Offered(Source):
    """A table that is still in memory."""

    lent: str = ""

    @property
    def table(self) -> str:
        return self.lent


def erase(db: Database, ids: Ids) -> None:
    """Delete the rows of these images, and note their names. The links must be up to date."""
    sources = stored.load(db)
    with db.write(), db.lend(pa.table({"cbir_id": pa.array(ids, pa.int64())})) as gone:
        going = {
            source.table: script("metadata_forget").format(source=source.number, gone=gone)
            for source in sources
        }
        _note_files(db, gone)
        _note_patients(db, sources, gone, going)
        for source in sources:
            rows = f"FROM {source.table} WHERE cbir_row IN ({going[source.table]})"
            if source.matches == IMAGE:  # a namesake that is already here must not get the row
                _note(db, f"SELECT {_name(source.key_text)} {rows}", "(SELECT next_id FROM cbir_state)")
            db.rows(f"DELETE {rows}")
        for table in ("cbir_metadata_links", "cbir_metadata_merged", "cbir_labels", "cbir_cases"):
            db.rows(f"DELETE FROM {table} WHERE cbir_id IN (FROM {gone})")
        for source in sources:
            mine = f"FROM cbir_metadata_links WHERE source = {source.number}"
            unwanted = _withdrawn_rows(db, source, sources, mine)
            db.rows(
                f"DELETE FROM {source.table} WHERE cbir_row IN ({unwanted} EXCEPT SELECT cbir_row {mine})"
            )
            db.rows(f"DELETE {mine} AND cbir_row NOT IN (SELECT cbir_row FROM {source.table})")
            if not db.value(f"SELECT count(*) FROM {source.table}"):
                source.title = UNTITLED  # a file about one patient may be named after them
        stored.save(db, sources)


def admitted(db: Database, source: Source, rows: pa.Table, sources: list[Source]) -> pa.Table:
    """The numbered `rows` that may be stored. One that was written and then deleted would leave bytes."""
    if not db.value("SELECT 1 FROM cbir_metadata_withdrawn LIMIT 1"):
        return rows
    others = [other for other in sources if other is not source and other.matches]
    with db.lend(rows) as lent:
        offered = _Offered(**asdict(source), lent=lent)
        if not offered.matches:
            decide_key(db, offered, others)
        fits = (
            links(db, offered, others)
            if reachable(db, offered, others)
            else "FROM cbir_metadata_links LIMIT 0"
        )
        unwanted = db.arrow(_withdrawn_rows(db, offered, sources, fits))["cbir_row"]
    source.key, source.matches = offered.key, offered.matches
    return rows.filter(pc.invert(pc.is_in(rows["cbir_row"], unwanted)))


def _withdrawn_rows(db: Database, source: Source, sources: list[Source], fits: str) -> str:
    """A query for the rows that name something removed, and that no image among `fits` brings back."""
    names = ["NULL", *(_id(column) for column in _id_columns(db, sources, source.columns))]
    keys = (
        [source.key]
        if source.key
        else [column for column in source.columns if _could_be_key(db, source, column)]
    )
    for key in keys:
        names.append(_id(key))
        if source.matches != COLUMN:
            name = _name(as_text(identifier(key)))
            names += [name, _stem(name)]
    named = f"SELECT cbir_row, unnest([{', '.join(names)}]::VARCHAR[]) AS cbir_name FROM {source.table}"
    return (
        f"SELECT DISTINCT cbir_row FROM ({named}) "
        f"JOIN cbir_metadata_withdrawn ON digest = {_digest(db, 'cbir_name')} "
        f"LEFT JOIN (SELECT cbir_row, max(cbir_id) AS newest FROM ({fits}) GROUP BY ALL) "
        "USING (cbir_row) WHERE newest IS NULL OR newest < since"
    )


def _could_be_key(db: Database, source: Source, column: str) -> bool:
    return column_type(db, source.table, column) == "VARCHAR" or is_unique(db, source, column)


def _note_files(db: Database, gone: str) -> None:
    """Every ending of the paths of the files that go whole, since any of them could be a key."""
    paths = (
        "(SELECT path, content_hash FROM cbir_paths UNION ALL SELECT path, content_hash FROM cbir_items) "
        f"SEMI JOIN (SELECT content_hash FROM cbir_items GROUP BY ALL "
        f"HAVING bool_and(cbir_id IN (FROM {gone}))) "
        "USING (content_hash)"
    )
    parts = f"SELECT string_split({_stem(_name('path'))}, '/') AS parts FROM {paths}"
    _note(
        db,
        f"SELECT unnest([array_to_string(parts[n:], '/') "
        f"FOR n IN generate_series(1, len(parts))]) FROM ({parts})",
    )


def _note_patients(db: Database, sources: list[Source], gone: str, going: dict[str, str]) -> None:
    """The ids that only the going images have, those that a later table corrected included."""
    columns = db.columns("cbir_metadata_merged")
    for column in _id_columns(db, sources, columns):
        value = f"SELECT {_id(column)} FROM"
        theirs = [f"{value} cbir_metadata_merged WHERE cbir_id IN (FROM {gone})"] + [
            f"{value} {source.table} WHERE cbir_row IN ({going[source.table]})"
            for source in sources
            if find_column(column, source.columns)
        ]
        _note(
            db,
            f"({' UNION '.join(theirs)}) "
            f"EXCEPT {value} cbir_metadata_merged ANTI JOIN {gone} USING (cbir_id)",
        )


def _id_columns(db: Database, sources: list[Source], columns: list[str]) -> list[str]:
    named = [
        db.setting(CASE_SETTING, ""),
        *(source.key or "" for source in sources if source.matches == COLUMN),
    ]
    return [column for column in columns if find_column(column, named) or PERSONAL.fullmatch(column)]


def _note(db: Database, names: str, since: str = "0") -> None:
    db.rows(
        f"INSERT INTO cbir_metadata_withdrawn SELECT {_digest(db, 'name')}, {since} "
        f"FROM ({names}) names(name) WHERE name NOTNULL EXCEPT FROM cbir_metadata_withdrawn ORDER BY ALL"
    )


def _digest(db: Database, text: str) -> str:
    return f"sha256({literal(str(db.value('SELECT collection_id FROM cbir_state')))} || {text})"


def _name(text: str) -> str:
    return rf"regexp_replace(replace(lower(nfc_normalize({text})), '\', '/'), '^(\.*/)+', '')"


def _stem(name: str) -> str:
    return f"regexp_replace({name}, '{EXTENSION}', '')"


def _id(column: str) -> str:
    """SQL for an id, set apart from file names. A bare number means something only with its column."""
    text, scope = as_text(identifier(column)), literal(joined_column(column).lower())
    return f"'/' || if(regexp_full_match({text}, '[0-9]+'), {scope}, '') || '/' || lower({text})"
