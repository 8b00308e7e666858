"""Labelling the tiles of stored slides by their GeoJSON annotations."""

import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePath

import numpy as np

from cbirdb.arrays import Array
from cbirdb.errors import CbirError
from cbirdb.progress import Progress, counted
from cbirdb.read.geojson import covered_shares, read_regions
from cbirdb.store import slides
from cbirdb.store.database import Database

EXTENSIONS = (".geojson", ".json")
COVERED = 0.5  # a class labels the tiles of which it covers more than this share
SHOWN_PROBLEMS = 5


@dataclass
class AnnotationReport:
    slides: int = 0
    tiles: int = 0  # that have a label
    problems: dict[str, str] = field(default_factory=dict)  # for each file that was not used, why

    def __str__(self) -> str:
        lines = [f"Annotations label {self.tiles:,} tiles of {self.slides:,} slides."]
        if self.problems:
            lines[0] += f" {len(self.problems):,} files were not used:"
        lines += [f"  {path}: {cause}" for path, cause in list(self.problems.items())[:SHOWN_PROBLEMS]]
        return "\n".join(lines)


def annotation_files(named: Path) -> list[Path]:
    if not (named := named.expanduser()).exists():
        raise CbirError(f"{named} does not exist: give --annotations a GeoJSON file, or a folder of them.")
    if not named.is_dir():
        return [named]
    found = [path for path in named.rglob("[!.]*") if path.suffix.lower() in EXTENSIONS]
    if not found:
        raise CbirError(f"there is no .geojson file in {named}: export one for each slide from QuPath.")
    return sorted(found)


def annotate(db: Database, paths: Sequence[Path], progress: Progress) -> AnnotationReport:
    """The files named after a slide replace what its annotations were."""
    report, files_of = AnnotationReport(), defaultdict[str, list[Path]](list)
    named = _slides_by_name(db)
    for path in paths:
        matches = named[_folded(path.stem)]
        if len(matches) == 1:
            files_of[next(iter(matches))].append(path)
        elif matches:
            report.problems[str(path)] = f"{len(matches)} slides are named {path.stem}: rename them"
        else:
            report.problems[str(path)] = f"no slide is named {path.stem}: ingest it, or rename this file"
    for content_hash, its in counted(files_of.items(), progress, "annotating", len(files_of)):
        tiles = np.array(slides.tiles_from_origin(db, content_hash))
        labels: set[tuple[int, str]] = set()
        for path in its:
            try:
                labels |= _labels(path, tiles)
            except CbirError as error:
                report.problems[str(path)] = str(error)
        if any(str(path) not in report.problems for path in its):
            if labels != slides.read_annotations(db, content_hash):
                with db.write():
                    slides.replace_annotations(db, content_hash, labels)
            report.slides += 1
            report.tiles += len({tile for tile, _ in labels})
    return report


def _labels(path: Path, tiles: Array) -> set[tuple[int, str]]:
    if not (regions := read_regions(path)):
        raise CbirError("it has no region with a class: set the annotations' classes in QuPath")
    return {
        (tile, name)
        for name, polygons in regions.items()
        for tile in tiles[covered_shares(polygons, tiles[:, 1:]) > COVERED, 0].tolist()
    }


def _slides_by_name(db: Database) -> defaultdict[str, set[str]]:
    """Content hashes, by the slide's name with and without its extension."""
    named = defaultdict[str, set[str]](set)
    for content_hash, path in slides.slide_paths(db):
        name, stem = _folded(PurePath(path).name), _folded(PurePath(path).stem)
        for spelling in name, stem, stem.removesuffix(".ome"):
            named[spelling].add(content_hash)
    return named


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
