"""Giving the stored DICOM files the tags that are asked for after their ingest."""

from collections.abc import Sequence
from pathlib import Path

from cbirdb.errors import ImageError
from cbirdb.ingest.saving import in_batches
from cbirdb.progress import Progress, counted
from cbirdb.read.contents import stored_content
from cbirdb.read.dicom import read_tags
from cbirdb.store import files
from cbirdb.store.database import Database
from cbirdb.store.tags import add_tags, lacking_tags


def tag_stored(db: Database, keywords: Sequence[str], progress: Progress) -> tuple[int, dict[str, str]]:
    """Returns how many files gained a tag, and for each path that failed, the cause."""
    lacking, tagged = lacking_tags(db, keywords), 0
    causes: dict[str, str] = {}

    def gained(content_hash: str, path: str, names: list[str]) -> tuple[str, dict[str, str]]:
        try:
            tags = read_tags(stored_content(Path(path), content_hash), keywords)
        except ImageError as error:
            causes[path], tags = f"its tags cannot be read again: {error}", {}
        return content_hash, {name: value for name, value in tags.items() if name not in names}

    for batch in in_batches(gained(*file) for file in counted(lacking, progress, "tagging", len(lacking))):
        if new := {content_hash: tags for content_hash, tags in batch if tags}:
            with db.write():
                add_tags(db, new)
            tagged += len(new)
    files.record_errors(db, causes)
    return tagged, causes
