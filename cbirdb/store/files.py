"""The files that ingest has seen: where each content was found, and what could not be read."""

import os
from collections.abc import Collection, Container, Iterator, Mapping, Sequence
from typing import NamedTuple

import pyarrow as pa

from cbirdb.store.database import Database
from cbirdb.store.matrices import BATCH, read_ids

UNFINISHED = -1  # recorded as the time of a file that has tiles or frames still to come
_AMONG_PATHS = "path IN (SELECT unnest(?::VARCHAR[]))"


class File(NamedTuple):
    path: str
    size: int
    modified_ns: int


def _as_table(files: Sequence[File]) -> pa.Table:
    return pa.table(dict(zip(File._fields, zip(*files, strict=True), strict=True)))


def unseen(db: Database, listed: pa.Table, restore: bool = False) -> pa.Table:
    """The files that are new, or have another size or time. To `restore`, also those that lost images."""
    with db.lend(listed.append_column("place", pa.arange(0, len(listed)))) as lent:
        seen = "(FROM cbir_paths ANTI JOIN cbir_removed USING (content_hash))" if restore else "cbir_paths"
        new = read_ids(db, f"SELECT place FROM {lent} ANTI JOIN {seen} USING (path, size, modified_ns)")
    return listed if len(new) == len(listed) else listed.take(new)


def recorded_paths(db: Database, listed: pa.Table) -> set[str]:
    """Those of these files that an earlier ingest has read, or begun to."""
    with db.lend(listed) as lent:
        return set(db.arrow(f"SELECT path FROM cbir_paths SEMI JOIN {lent} USING (path)")["path"].to_pylist())


def known_contents(db: Database) -> Iterator[str]:
    """The hashes of the files that were read to their end, and have lost no image."""
    found = db.arrow(
        "SELECT content_hash FROM cbir_paths ANTI JOIN cbir_removed USING (content_hash) "
        f"WHERE modified_ns <> {UNFINISHED}"
    )
    for chunk in found.to_batches(BATCH):
        yield from chunk["content_hash"].to_pylist()


def removed_contents(db: Database) -> tuple[set[str], set[str]]:
    """The hashes of the files that lost all their images to `remove`, and of those that lost only some."""
    thinned = _hashes(db, "cbir_removed SEMI JOIN cbir_items USING (content_hash)")
    return _hashes(db, "cbir_removed") - thinned, thinned


def _hashes(db: Database, rows: str) -> set[str]:
    return set(db.arrow(f"SELECT DISTINCT content_hash FROM {rows}")["content_hash"].to_pylist())


def unremove(db: Database, hashes: Collection[str]) -> None:
    """These files are getting images back. Until they have them all, none of their paths counts as read."""
    if back := list(hashes):
        among = "content_hash IN (SELECT unnest(?::VARCHAR[]))"
        db.rows(f"UPDATE cbir_paths SET modified_ns = {UNFINISHED} WHERE {among}", [back])
        db.rows(f"DELETE FROM cbir_removed WHERE {among}", [back])


def record_files(db: Database, contents: Mapping[File, str], recorded: Container[str]) -> None:
    """Note the content hash that each file has now. Only the `recorded` paths have a row to replace."""
    paths = [file.path for file in contents]
    if again := [path for path in paths if path in recorded]:  # this reads the whole table
        db.rows(f"DELETE FROM cbir_paths WHERE {_AMONG_PATHS}", [again])
    rows = _as_table(list(contents)).append_column("content_hash", pa.array(contents.values()))
    with db.lend(rows) as read:
        db.rows(f"DELETE FROM cbir_errors WHERE path IN (SELECT path FROM {read})")
        db.rows(f"INSERT INTO cbir_paths BY NAME FROM {read}")


def record_errors(db: Database, causes: Mapping[str, str], cleared: Collection[str] = ()) -> None:
    """Writes only if that changes something."""
    if not causes and not cleared:
        return
    paths = [[*causes, *cleared]]
    if dict(db.rows(f"SELECT path, cause FROM cbir_errors WHERE {_AMONG_PATHS}", paths)) != causes:
        with db.write():
            db.rows(f"DELETE FROM cbir_errors WHERE {_AMONG_PATHS}", paths)
            if causes:
                db.insert("cbir_errors", pa.table({"path": list(causes), "cause": list(causes.values())}))


def forget_paths(db: Database, paths: Sequence[str]) -> None:
    """Writes only if one of them was known."""
    record_errors(db, {}, paths)
    if paths and db.value(f"SELECT 1 FROM cbir_paths WHERE {_AMONG_PATHS} LIMIT 1", [paths]):
        with db.write():
            db.rows(f"DELETE FROM cbir_paths WHERE {_AMONG_PATHS}", [paths])


def find_moves(db: Database) -> dict[str, str]:
    """For each content whose shown path is gone or holds something else, another of its paths."""
    choices = db.rows(  # lists cannot spill to disk, so they are made only for the contents with another path
        "WITH others AS (SELECT DISTINCT content_hash, i.path AS shown "
        "FROM cbir_items i JOIN cbir_paths p USING (content_hash) WHERE i.path <> p.path) "
        "SELECT content_hash, shown, list(path) FROM others JOIN cbir_paths USING (content_hash) GROUP BY ALL"
    )
    exists = os.path.exists  # Path.exists raises where a folder may not be entered
    return {
        content: moved
        for content, shown, paths in choices
        if (shown not in paths or not exists(shown)) and (moved := min(filter(exists, paths), default=None))
    }


def follow_moves(db: Database, moves: Mapping[str, str]) -> None:
    with db.lend(pa.table({"content_hash": list(moves), "path": list(moves.values())})) as moved:
        db.rows(  # where the case is the file itself
            "UPDATE cbir_cases c SET cbir_case = m.path "
            f"FROM cbir_items i JOIN {moved} m USING (content_hash) "
            "WHERE c.cbir_id = i.cbir_id AND c.cbir_case = i.path"
        )
        db.rows(f"UPDATE cbir_items i SET path = m.path FROM {moved} m WHERE i.content_hash = m.content_hash")
