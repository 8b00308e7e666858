"""The DICOM tags that are kept of each file."""

from collections.abc import Mapping, Sequence

import pyarrow as pa

from cbirdb.store.database import Database


def add_tags(db: Database, tags: Mapping[str, Mapping[str, str]]) -> None:
    """By content hash and name. Those that a file has already stay."""
    rows = [
        {"content_hash": content_hash, "name": name, "value": value}
        for content_hash, its in tags.items()
        for name, value in its.items()
    ]
    if rows:
        with db.lend(pa.Table.from_pylist(rows)) as new:
            db.rows(f"INSERT INTO cbir_tags FROM {new} ANTI JOIN cbir_tags USING (content_hash, name)")


def lacking_tags(db: Database, names: Sequence[str]) -> list[tuple[str, str, list[str]]]:
    """The content hash, path and tag names of each DICOM file that lacks one of these."""
    return db.rows(
        "SELECT content_hash, path, list(name) FROM cbir_tags "
        "JOIN (SELECT DISTINCT content_hash, path FROM cbir_items) USING (content_hash) "
        "GROUP BY ALL HAVING NOT list_has_all(list(name), ?::VARCHAR[]) ORDER BY path",
        [list(names)],
    )
