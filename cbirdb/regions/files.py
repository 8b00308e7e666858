"""Segmenting image files into a folder of masks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from cbirdb.arrays import Array
from cbirdb.errors import CbirError, ImageError
from cbirdb.progress import Progress, silent
from cbirdb.read.masks import mask_file
from cbirdb.read.photos import read_picture
from cbirdb.read.scale import WORKING_SIDE
from cbirdb.read.walk import MASK_SUFFIXES, image_files
from cbirdb.regions.lesion import with_regions
from cbirdb.threads import streamed


@dataclass
class SegmentReport:
    written: int = 0
    doubtful: list[Path] = field(default_factory=list)  # the masks
    errors: dict[Path, str] = field(default_factory=dict)  # the cause for each image

    def __str__(self) -> str:
        lines = [
            f"Wrote {self.written:,} masks, {len(self.doubtful):,} of them doubtful, "
            f"and failed on {len(self.errors):,}."
        ]
        lines += [f"  doubtful: {mask}" for mask in self.doubtful]
        return "\n".join(lines + [f"  {image}: {cause}" for image, cause in self.errors.items()])


def segment_files(
    paths: Sequence[Path],
    out: Path,
    segmenter: Mapping[str, Array] | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
) -> SegmentReport:
    targets = _targets(paths, out)
    if not overwrite and (taken := next(filter(Path.exists, targets.values()), None)):
        raise CbirError(f"{taken} is already there: choose another folder, or allow it with --overwrite.")

    def segment(image: Path) -> bool | ImageError:
        try:
            picture, doubtful = with_regions(read_picture(image, WORKING_SIDE), None, segmenter)
        except ImageError as error:
            return error
        assert picture.lesion is not None
        targets[image].parent.mkdir(parents=True, exist_ok=True)
        targets[image].write_bytes(mask_file(picture.lesion, picture))
        return doubtful

    report = SegmentReport()
    for done, (image, outcome) in enumerate(zip(targets, streamed(segment, targets), strict=True), 1):
        if isinstance(outcome, ImageError):
            report.errors[image] = str(outcome)
        else:
            report.written += 1
            report.doubtful += [targets[image]] if outcome else []
        progress("segmenting", done, len(targets))
    return report


def _targets(paths: Sequence[Path], out: Path) -> dict[Path, Path]:
    """Each image's mask, in the subfolders that the image has below the folder that was named."""
    paths = [path.resolve() for path in paths]
    folders = [path for path in paths if path.is_dir()]
    targets: dict[Path, Path] = {}
    owners: dict[str, Path] = {}
    for image in image_files(paths, exclude=out):
        root = next((folder for folder in folders if image.is_relative_to(folder)), image.parent)
        stem = image.name if image.suffix[1:].isdigit() else image.stem  # a DICOM UID has no extension
        targets[image] = out / image.parent.relative_to(root) / f"{stem}{MASK_SUFFIXES[0]}.png"
        # Many file systems ignore case.
        if (other := owners.setdefault(str(targets[image]).casefold(), image)) != image:
            raise CbirError(
                f"{other} and {image} would both have the mask {targets[image]}: "
                "rename one, or segment them into different folders."
            )
    if not targets:
        raise CbirError(f"there are no image files in {', '.join(map(str, paths))}.")
    return targets
