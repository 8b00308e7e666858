"""The files that ingest has seen: where each content was found, and what could not be read."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from cbirdb.store.database import Database


class File(NamedTuple):
    path: str
    size: int
    modified_ns: int


def _as_table(files: Sequence[File]) -> pa.Table:
    return pa.table(dict(zip(File._fields, zip(*files, strict=True), strict=True)))


def unseen(db: Database, files: Sequence[File]) -> list[File]:
    """Those that are new, or whose size or time has changed."""
    if not files:
        return []
    with db.lend(_as_table(files).append_column("place", pa.arange(0, len(files)))) as listed:
        new = db.arrow(f"SELECT place FROM {listed} ANTI JOIN cbir_paths USING (path, size, modified_ns)")
    return [files[place] for place in sorted(new["place"].to_pylist())]


def known_contents(db: Database) -> set[str]:
    return set(db.arrow("SELECT DISTINCT content_hash FROM cbir_paths")["content_hash"].to_pylist())


def record_files(db: Database, contents: Mapping[File, str]) -> None:
    """Note the content hash that each file has now."""
    rows = _as_table(list(contents)).append_column("content_hash", pa.array(contents.values()))
    with db.lend(rows) as read:
        for table in ("cbir_paths", "cbir_errors"):
            db.rows(f"DELETE FROM {table} WHERE path IN (SELECT path FROM {read})")
    db.insert("cbir_paths", rows)


def record_errors(db: Database, causes: Mapping[str, str], cleared: Sequence[str] = ()) -> None:
    db.rows("DELETE FROM cbir_errors WHERE path IN (SELECT unnest(?::VARCHAR[]))", [[*causes, *cleared]])
    if causes:
        db.insert("cbir_errors", pa.table({"path": list(causes), "cause": list(causes.values())}))


def follow_moves(db: Database) -> None:
    """Where an image's shown path is gone or holds something else, show another of its paths."""
    choices = db.rows(
        "SELECT content_hash, shown, list(path ORDER BY path) "
        "FROM (SELECT DISTINCT content_hash, path AS shown FROM cbir_items) "
        "JOIN cbir_paths USING (content_hash) GROUP BY ALL HAVING bool_or(path <> shown)"
    )
    moves = {
        content: next((path for path in paths if Path(path).exists()), shown)
        for content, shown, paths in choices
        if shown not in paths or not Path(shown).exists()
    }
    if moves:
        with db.lend(pa.table({"content_hash": list(moves), "path": list(moves.values())})) as moved:
            db.rows(
                f"UPDATE cbir_items i SET path = m.path FROM {moved} m WHERE i.content_hash = m.content_hash"
            )
