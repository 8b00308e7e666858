"""Adding new files: on all cores, in bounded memory, and a batch at a time."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from functools import partial
from itertools import tee
from pathlib import Path

from cbirdb.describing import Describer
from cbirdb.ingest.cutting import Cutter, examine_part, for_sending
from cbirdb.ingest.examining import Job, Outcome, description_of, examine_all, failure_of, shares
from cbirdb.ingest.hashes import Hashes
from cbirdb.ingest.listing import Listing
from cbirdb.ingest.report import IngestReport
from cbirdb.ingest.saving import in_batches, save_descriptions
from cbirdb.ingest.spreading import Spread, Work, one_by_one
from cbirdb.progress import Progress, counted
from cbirdb.store import files, images
from cbirdb.store.database import Database
from cbirdb.store.files import UNFINISHED
from cbirdb.store.slides import save_slides
from cbirdb.store.tags import add_tags
from cbirdb.threads import batched


class Adder:
    def __init__(
        self,
        db: Database,
        report: IngestReport,
        dicom_tags: Sequence[str],
        restore: bool,
        progress: Progress,
        spread: Spread,
    ) -> None:
        self._spread = spread
        self._db, self._report, self._dicom_tags, self._progress = db, report, dicom_tags, progress
        gone, thinned = files.removed_contents(db)
        self._known = Hashes(files.known_contents(db)) | (() if restore else thinned)
        self._gone = set() if restore else gone
        self._returning = gone | thinned if restore else set()
        self._cut: set[str] = set()  # the paths that have given tiles or frames
        self._recorded: set[str] = set()  # the paths that may come again, and have a row

    def add(self, listed: Listing, masks: Mapping[str, Path]) -> None:
        """Single images first, then the slides and films."""
        describer = Describer.of(self._db)
        self._recorded = files.recorded_paths(self._db, listed.table)
        sent, jobs = tee(Job(file, path, masks.get(file.path)) for file, path in listed)
        examine = partial(examine_all, describer, self._dicom_tags, self._known | self._gone)
        ahead = 2 if describer.has_encoders else 32  # an encoder's input is far larger than a description
        uncut: list[Job] = []

        def singles(outcomes: Iterable[Outcome]) -> Iterator[Outcome]:
            for job, outcome in zip(jobs, outcomes, strict=True):
                if outcome.unfinished:
                    uncut.append(job)
                else:
                    yield outcome

        # Closing drops the work that is queued, which an interrupted process would otherwise wait for.
        work = Work(describer, examine, description_of, failure_of)
        with closing(self._spread(work, shares(sent), ahead)) as outcomes:
            self._save(singles(counted(outcomes, self._progress, "describing", len(listed))))
        if uncut:
            self._add_parts(describer, uncut)

    def _add_parts(self, describer: Describer, jobs: Sequence[Job]) -> None:
        stored = partial(images.items_of_content, self._db)
        cutter = Cutter(describer, self._dicom_tags, self._known | self._gone, stored, self._progress)
        examine = partial(one_by_one, partial(examine_part, describer))
        work = Work(describer, examine, description_of, failure_of, partial(for_sending, describer))
        with closing(self._spread(work, batched(cutter.parts(jobs), 1), 8)) as outcomes:
            self._save(_until_failure(outcomes))

    def _save(self, outcomes: Iterable[Outcome]) -> None:
        for batch in in_batches(outcomes):
            self._commit(batch)

    def _commit(self, batch: Sequence[Outcome]) -> None:
        db, report = self._db, self._report
        causes = {outcome.file.path: outcome.cause for outcome in batch if outcome.cause is not None}
        gone = [outcome.file.path for outcome in batch if outcome.content_hash in self._gone]
        read = [
            outcome for outcome in batch if outcome.cause is None and outcome.content_hash not in self._gone
        ]
        fresh, skipped = [], 0
        for outcome in read:
            if outcome.new and outcome.content_hash not in self._known:
                fresh.append(outcome)
            elif not outcome.unfinished and outcome.file.path not in self._cut:
                skipped += 1
            if outcome.unfinished:
                self._cut.add(outcome.file.path)
            else:
                self._known.add(outcome.content_hash)
        with db.transaction():
            if read:
                with db.write():
                    _save_new(db, fresh)
                    files.unremove(db, self._returning & {each.content_hash for each in fresh})
                    latest = {outcome.file.path: outcome for outcome in read}.values()
                    contents = {_as_recorded(each): each.content_hash for each in latest}
                    files.record_files(db, contents, self._recorded)
            files.forget_paths(db, gone)
            files.record_errors(db, causes)
        self._recorded.update(outcome.file.path for outcome in read if outcome.unfinished)
        report.added += len(fresh)
        report.skipped += skipped
        report.removed += len(gone)
        report.errors |= causes


def _until_failure(outcomes: Iterable[Outcome]) -> Iterator[Outcome]:
    """A file keeps the parts before its first failure and stays unfinished, as do its copies."""
    hashes: dict[str, str] = {}  # of the paths
    causes: dict[str, str] = {}  # by path and by content hash
    for outcome in outcomes:
        if (path := outcome.file.path) in causes:
            continue
        if cause := outcome.cause or causes.get(outcome.content_hash):
            causes[path] = causes[hashes.get(path, path)] = cause
            yield Outcome(outcome.file, cause=cause)
        else:
            hashes[path] = outcome.content_hash
            yield outcome


def _as_recorded(outcome: Outcome) -> files.File:
    return outcome.file._replace(modified_ns=UNFINISHED) if outcome.unfinished else outcome.file


def _save_new(db: Database, outcomes: Sequence[Outcome]) -> None:
    if not outcomes:
        return
    items, thumbnails, descriptions = zip(*(each.new for each in outcomes if each.new), strict=True)
    ids = images.add_items(db, items, thumbnails)
    save_descriptions(db, ids, descriptions)
    add_tags(db, {each.content_hash: each.tags for each in outcomes if each.tags})
    save_slides(db, {each.content_hash: each.slide for each in outcomes if each.slide})
    # A tile's or a frame's case is its file, until the metadata gives it another.
    parts = zip(ids.tolist(), outcomes, strict=True)
    images.add_cases(db, {image: each.file.path for image, each in parts if each.unfinished})
