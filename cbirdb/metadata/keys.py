"""Find the column that says which image, or which patient, a row is about."""

import re
from dataclasses import replace
from difflib import SequenceMatcher
from pathlib import PurePath

from cbirdb.metadata.links import links, name_fits
from cbirdb.metadata.merge import CASE_SETTING, all_columns, column_type
from cbirdb.metadata.own import joined_column
from cbirdb.metadata.sources import COLUMN, IMAGE, Source, as_text
from cbirdb.metadata.table import find_column
from cbirdb.sqltext import identifier
from cbirdb.store.database import Database

ID_NAME = re.compile(r"(?i:patient|lesion|case|subject|slide|study|(\b|_)id\b|uid\b)|[a-z]I[dD]\b")


def decide_key(db: Database, source: Source, sources: list[Source]) -> str | None:
    """Set `source.key` and `source.matches` if the images at hand settle them, or return why they do not."""
    others = [other for other in sources if other is not source and other.matches]
    image_keys = [other.key for other in others if other.key and other.matches == IMAGE]
    shared = [column for column in all_columns(db, others) if not find_column(column, image_keys)]
    candidates = [source.key] if source.key else source.columns
    # Ages and patient numbers fit files such as 42.jpg by chance.
    namers = [
        column
        for column in candidates
        if column_type(db, source.table, column) == "VARCHAR"
        or (not find_column(column, shared) and (source.key or is_unique(db, source, column)))
    ]
    counts = _matching_values(db, source, namers)
    best = [column for column in namers if counts.get(column) == max(counts.values(), default=0)]
    if len(best) > 1 and not _agree(db, source, best):
        return (
            f"{source.title} has several columns that match the image names: {', '.join(best)}.\n"
            "  Name the right one with --key."
        )
    if best := best or [column for column in candidates if find_column(column, image_keys)]:
        source.key, source.matches = best[0], IMAGE
        return None
    for column in candidates:
        if find_column(joined_column(column), shared) and (source.key or _identifies(db, source, column)):
            source.key, source.matches = column, COLUMN
            return None
    return None if source.key else _no_match(db, source)


def is_unique(db: Database, source: Source, column: str) -> bool:
    name = identifier(column)
    return bool(
        db.value(f"SELECT count(DISTINCT {name}) = count({name}) AND count({name}) > 0 FROM {source.table}")
    )


def _identifies(db: Database, source: Source, column: str) -> bool:
    """Whether the table has one row for each patient, lesion or the like, named in this column."""
    named_so = ID_NAME.search(column) or find_column(column, [db.setting(CASE_SETTING) or ""])
    return bool(named_so) and is_unique(db, source, column)


def _matching_values(db: Database, source: Source, columns: list[str]) -> dict[str, int]:
    """How many different values of each column name an image. Columns with none are left out."""
    if not columns:
        return {}
    keys = " UNION ALL ".join(
        f"SELECT DISTINCT {position} AS cbir_row, {as_text('r.' + identifier(column))} AS given "
        f"FROM {source.table} r"
        for position, column in enumerate(columns)
    )
    found = db.rows(f"SELECT cbir_row, count(DISTINCT given) FROM ({name_fits(keys)}) GROUP BY ALL")
    return {columns[position]: count for position, count in found}


def _agree(db: Database, source: Source, columns: list[str]) -> bool:
    """Whether the columns all tie the same rows to the same images, as a name and its stem do."""
    queries = (links(db, replace(source, key=column, matches=IMAGE), []) for column in columns)
    digest = "bit_xor(md5_number(cbir_row || ' ' || cbir_id))"
    return len({db.value(f"SELECT {digest} FROM ({query})") for query in queries}) == 1


def _no_match(db: Database, source: Source) -> str | None:
    path = db.value("SELECT min(path) FROM cbir_items")
    if path is None:
        return None
    stem = PurePath(path).stem
    firsts = ", ".join(f"min({as_text(identifier(column))})" for column in source.columns)
    [(rows, *values)] = db.rows(f"SELECT count(*), {firsts} FROM {source.table}")
    examples = dict(zip(source.columns, values, strict=True))
    closest = max(examples, key=lambda column: _likeness(column, examples[column] or "", stem))
    matching = _matching_values(db, source, [closest]).get(closest, 0)
    return (
        f"{source.title} has no column that matches the image names.\n"
        f"  Columns: {', '.join(source.columns)}. Closest: {closest} "
        f"({matching:,} of {rows:,} match; {examples[closest]!r} against {stem!r}).\n"
        "  Name the column with --key."
    )


def _likeness(column: str, value: str, stem: str) -> float:
    named_like_a_key = bool(re.search("(?i)image|img|file|path|photo", column))
    return SequenceMatcher(None, value.lower(), stem.lower()).ratio() + named_like_a_key / 2
