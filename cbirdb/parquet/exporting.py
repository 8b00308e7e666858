"""Writing an export beside the earlier one, and putting it in that one's place in a single step."""

import re
import secrets
import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from cbirdb.errors import CbirError
from cbirdb.parquet.manifest import GENERATION, MANIFEST, is_export
from cbirdb.parquet.sharing import Selection, selected
from cbirdb.parquet.writing import synced, write_tables
from cbirdb.progress import Progress
from cbirdb.search.query import is_whole
from cbirdb.store.database import Database
from cbirdb.store.images import count_images
from cbirdb.upkeep.removal import is_pending

_DRAFT = re.compile(r"\.cbir-draft-[0-9a-f]{16}")


@dataclass(frozen=True)
class ExportReport:
    folder: Path
    images: int
    shards: int
    notes: Sequence[str]

    def __str__(self) -> str:
        shards = f" in {self.shards:,} shards" if self.shards > 1 else ""
        return "\n".join([f"Exported {self.images:,} images{shards} to {self.folder}.", *self.notes])


def export(db: Database, folder: Path, selection: Selection, shards: int, progress: Progress) -> ExportReport:
    if not is_whole(shards) or shards < 1:
        raise CbirError(f"shards must be a whole number from 1 up, but it is {shards}.")
    if is_pending(db):
        raise CbirError("the erasure of removed images is not finished: run `cbirdb check`, then export.")
    place, token = folder.expanduser().resolve(), secrets.token_hex(8)
    is_new, earlier = not place.exists(), _earlier_exports(place)
    draft = place / f".cbir-draft-{token}"
    generation = draft / f"cbir-export-{token}"
    generation.mkdir(parents=True)
    try:
        with db.transaction(), selected(db, selection, draft / "selection", progress) as (chosen, notes):
            manifest, count = write_tables(chosen, generation, shards, progress), count_images(chosen)
        (draft / MANIFEST).write_text(manifest.text(), encoding="utf-8")
        synced(draft / MANIFEST)
        generation.rename(place / generation.name)
        (draft / MANIFEST).replace(place / MANIFEST)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
        if is_new and not any(place.iterdir()):
            place.rmdir()
    # They may hold what this export leaves out.
    for old in [*earlier, place.with_name(f"{place.name}.cbir-cache")]:
        with suppress(FileNotFoundError):
            shutil.rmtree(old)
    return ExportReport(folder, count, len(manifest.shards), notes)


def _earlier_exports(folder: Path) -> list[Path]:
    """With what a crash left of one. Nothing else in the folder is ever touched."""
    if not folder.exists():
        return []
    if folder.is_dir():
        entries = list(folder.iterdir())
        ours = [
            entry for entry in entries if GENERATION.fullmatch(entry.name) or _DRAFT.fullmatch(entry.name)
        ]
        if ours == entries or is_export(folder):
            return ours
    raise CbirError(f"{folder} exists and is not an export: name a new or empty folder.")
