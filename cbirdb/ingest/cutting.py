"""Files that hold many images, slides and films, as a stream of parts that can be taken up at any point."""

from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NamedTuple

from cbirdb.describing import Describer
from cbirdb.errors import ImageError
from cbirdb.ingest.examining import Job, New, Outcome
from cbirdb.picture import Picture
from cbirdb.progress import Progress, counted
from cbirdb.read.contents import hash_file, read_file
from cbirdb.read.dicom import read_tags
from cbirdb.read.photos import read_frames
from cbirdb.read.slides import Slide, is_slide
from cbirdb.read.thumbnails import thumbnail
from cbirdb.read.tiling import Rect, Tiling
from cbirdb.store.images import Item
from cbirdb.store.slides import OVERVIEW_SIDE, StoredSlide, as_jpeg


class Part(NamedTuple):
    """One image to describe. Without an item, the end of a file."""

    outcome: Outcome
    item: Item | None = None
    picture: Picture | Callable[[], Picture] | None = None
    mask: Path | None = None


def examine_part(describer: Describer, part: Part) -> Outcome:
    if part.item is None or part.picture is None:
        return part.outcome
    try:
        picture = part.picture if isinstance(part.picture, Picture) else part.picture()
        description = describer.describe(picture, describer.names, part.mask)
        return part.outcome._replace(new=New(part.item, thumbnail(picture), description))
    except ImageError as error:
        tile = part.item.tile
        where = f"the tile at {tile[0]}, {tile[1]}" if tile else f"frame {part.item.frame}"
        return Outcome(part.outcome.file, cause=f"{error} ({where})")


def for_sending(describer: Describer, part: Part) -> Part:
    """A frame's picture holds its whole file, so another machine reads it for itself."""
    if part.item and isinstance(part.picture, Picture):
        return part._replace(picture=partial(describer.read_item, part.item))
    return part


@dataclass
class _SlideFile:
    """Sent to another process, it opens there when it is first read."""

    path: Path
    slide: Slide | None = None

    def __reduce__(self) -> tuple[type["_SlideFile"], tuple[Path]]:
        return _SlideFile, (self.path,)

    def read(self, rect: Rect, tiling: Tiling, side: int) -> Picture:
        self.slide = self.slide or Slide(self.path)
        return self.slide.read(rect, tiling, side)


@dataclass
class Cutter:
    describer: Describer
    dicom_tags: Sequence[str]
    passed: Container[str]  # the hashes of the files that need no reading
    stored_items: Callable[[str], list[Item]]  # by hash
    progress: Progress
    _begun: set[str] = field(default_factory=set)

    def parts(self, jobs: Sequence[Job]) -> Iterator[Part]:
        """In an order that depends on the files alone, so that an interrupted run gives the same ids."""
        for job in counted(jobs, self.progress, "cutting", len(jobs)):
            try:
                yield from self._tiles(job) if is_slide(job.path) else self._frames(job)
            except ImageError as error:
                yield Part(Outcome(job.file, cause=str(error)))

    def _is_passed(self, content_hash: str) -> bool:
        return content_hash in self.passed or content_hash in self._begun

    def _tiles(self, job: Job) -> Iterator[Part]:
        tiling = self.describer.tiling
        slide = Slide(job.path)  # it closes when its last part is done with
        span = tiling.span(slide.mpp)
        content_hash = hash_file(job.path)
        if not self._is_passed(content_hash):
            stored = {item.tile for item in self.stored_items(content_hash) if item.tile}
            # A slide that was begun keeps its grid, whatever scale is assumed now.
            rects = slide.tiles_of_span(next(iter(stored))[2] if stored else span)
            if not rects:
                raise ImageError(f"the slide has no tile of {span:,} pixels a side with tissue in it")
            about = StoredSlide(*slide.size, *slide.origin, as_jpeg(slide.overview(OVERVIEW_SIDE)))
            outcome = Outcome(job.file, content_hash, slide=about, unfinished=True)
            self._begun.add(content_hash)
            file = _SlideFile(job.path, slide)
            for rect in counted(rects, self.progress, "tiling", len(rects)):
                if rect not in stored:
                    read = partial(file.read, rect, tiling, self.describer.side)
                    yield Part(outcome, Item(job.file.path, content_hash, tile=rect), read)
        yield Part(Outcome(job.file, content_hash))

    def _frames(self, job: Job) -> Iterator[Part]:
        content, content_hash = read_file(job.path)
        if not self._is_passed(content_hash):
            stored = {item.frame for item in self.stored_items(content_hash)}
            outcome = Outcome(
                job.file, content_hash, tags=read_tags(content, self.dicom_tags), unfinished=True
            )
            self._begun.add(content_hash)
            for frame, picture in enumerate(read_frames(content, self.describer.side)):
                if frame not in stored:
                    yield Part(outcome, Item(job.file.path, content_hash, frame), picture, job.mask)
        yield Part(Outcome(job.file, content_hash))
