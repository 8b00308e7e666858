"""The Python face of a collection. The command line and the page go through it too."""

import operator
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from cbirdb.cluster.spreading import spreading
from cbirdb.errors import CbirError, plain_errors
from cbirdb.extension import extension_of
from cbirdb.ingest.annotating import annotate, annotation_files
from cbirdb.ingest.presets import set_tiling, set_up
from cbirdb.ingest.steps import IngestReport, ingest_files, list_files
from cbirdb.metadata.attach import MetadataReport, TableSource, attach, check_columns, read_table, relink
from cbirdb.metric import Metric, Term, Weights
from cbirdb.neighbors import NeighborsReport, store_neighbors
from cbirdb.progress import Progress, silent
from cbirdb.read.dicom import check_tags
from cbirdb.results import Results
from cbirdb.search.query import DEFAULT_K, Query, Source, narrowed, pack
from cbirdb.store import images
from cbirdb.store.database import Connection, Database
from cbirdb.store.frugal import frugal, reading_once
from cbirdb.store.metrics import drop_unused, save_metric
from cbirdb.summary import describe_collection, list_metrics, telling_columns
from cbirdb.threads import streamed
from cbirdb.training.advice import retraining_advice
from cbirdb.upkeep.indexing import update_index
from cbirdb.upkeep.removal import RemovalReport, finish_removal, remove_images

if TYPE_CHECKING:
    from cbirdb.cleaning.audit import Audit
    from cbirdb.cleaning.duplicates import Duplicates
    from cbirdb.imported.importing import ImportReport
    from cbirdb.parquet.exporting import ExportReport
    from cbirdb.parquet.importing import FolderReport
    from cbirdb.training.evaluate import Evaluation
    from cbirdb.training.train import TrainingReport
    from cbirdb.upkeep.check import CheckReport

PathLike = str | os.PathLike[str]


def _several(given: Any) -> list[Any]:
    """One name or file may stand for a list of one."""
    return [given] if isinstance(given, str | bytes | os.PathLike) else list(given)


class Collection:
    """The images in a connection's current schema. Any number of threads may search it at once."""

    def __init__(self, con: Connection) -> None:
        self.con = con
        self._extension = extension_of(con)
        self._db = Database(con)

    @contextmanager
    def _using(self) -> Iterator[Database]:
        with self._extension.lock, plain_errors():
            self._db.check_in_use()
            yield self._db

    @contextmanager
    def _changing(self, progress: Progress = silent) -> Iterator[Database]:
        """A change, and then the upkeep of the index and the cache."""
        with self._using() as db, frugal(db):
            db.refuse_folder()
            yield db
            finish_removal(db, progress)
            update_index(db, progress)
            if not db.in_transaction():
                snapshot = self._extension.searcher.snapshot(db.version())
                with reading_once(db):
                    snapshot.fill_cache()

    def __len__(self) -> int:
        with self._using() as db:
            return images.count_images(db)

    def ingest(
        self,
        paths: PathLike | Iterable[PathLike] = (),
        *,
        preset: str | None = None,
        features: str | Sequence[str] = (),
        encoder: PathLike | None = None,
        masks: PathLike | None = None,
        metadata: TableSource | None = None,
        key: str | None = None,
        label: str | None = None,
        case: str | None = None,
        worksheet: str | None = None,
        label_folders: bool = False,
        mpp: float | None = None,
        tile_size: int | None = None,
        assume_mpp: float | None = None,
        annotations: PathLike | None = None,
        dicom_tags: str | Sequence[str] = (),
        restore: bool = False,
        scheduler: str | None = None,
        progress: Progress = silent,
    ) -> IngestReport:
        """Add the images in these files and folders, and skip those already there.

        Every image gets what it lacks of the preset, the `features` and the `encoder` (a name or folder).
        Slides are cut into tiles of `tile_size` pixels at `mpp` microns per pixel.
        With a `scheduler`'s address, its Dask workers describe the images.
        """
        folder = None if masks is None else Path(masks).expanduser().resolve()
        tags, extra = _several(dicom_tags), _several(features)
        check_tags(tags)
        regions = None if annotations is None else annotation_files(Path(annotations))
        listed = list_files(list(map(Path, _several(paths))), folder)
        table = None if metadata is None else read_table(metadata, worksheet)
        with spreading(scheduler) as spread, self._changing(progress) as db:
            check_columns(db, table, key=key, label=label, case=case, label_folders=label_folders)
            if not listed and (folder or restore or not (regions or db.setting("preset"))):
                raise CbirError("there are no images to work on: name their files or folders.")
            set_tiling(db, mpp, tile_size, assume_mpp)
            set_up(db, preset or ("skin" if folder else None), extra, os.fspath(encoder) if encoder else None)
            report = ingest_files(db, listed, folder, progress, tags, restore, spread)
            if regions:
                report.annotations = annotate(db, regions, progress)
            report.metadata = relink(db)
            if table is not None or label or case or label_folders:
                report.metadata = attach(
                    db, table, key=key, label=label, case=case, label_folders=label_folders
                )
        return report

    def add_metadata(
        self,
        source: TableSource | None = None,
        *,
        table: str | None = None,
        worksheet: str | None = None,
        key: str | None = None,
        label: str | None = None,
        case: str | None = None,
        label_folders: bool = False,
    ) -> MetadataReport:
        """Attach a clinical table, or the database's own `table`. `label` and `case` name its columns."""
        with self._changing() as db:
            return attach(
                db,
                source,
                table=table,
                worksheet=worksheet,
                key=key,
                label=label,
                case=case,
                label_folders=label_folders,
            )

    def add_vectors(
        self,
        files: PathLike | Iterable[PathLike],
        name: str,
        *,
        key: str | None = None,
        keys: PathLike | None = None,
        column: str | None = None,
        tile_size: int | None = None,
        progress: Progress = silent,
    ) -> "ImportReport":
        """Import vectors from Parquet, NumPy or HDF5 files, as a feature and a cosine metric of this name."""
        from cbirdb.imported.formats import Options
        from cbirdb.imported.importing import import_vectors

        options = Options(key, None if keys is None else Path(keys), column, tile_size)
        with self._changing(progress) as db:
            return import_vectors(db, list(map(Path, _several(files))), name, options, progress)

    def search(
        self,
        query: Source,
        k: int | None = None,
        *,
        metric: str | None = None,
        weights: Weights | None = None,
        radius: float | None = None,
        where: str | None = None,
        among: Iterable[int] | None = None,
        same_case: bool = False,
        per_case: int | None = None,
        scan: bool = False,
        mask: "Source | None" = None,
        shortlist: int | None = None,
        box: Sequence[float] | None = None,
        more_like: Sequence[int] | None = None,
        less_like: Sequence[int] | None = None,
        whole_slide: bool = False,
        slides: bool = False,
    ) -> Results:
        """The k images nearest to a file, its bytes, an array, a PIL image or a cbir_id.

        k is 10 unless there is a radius; then it is everything within the radius.
        """
        asked = Query(
            query,
            k="auto" if k is None else k,
            radius=radius,
            metric=metric,
            weights=weights,
            same_case=same_case,
            per_case=per_case,
            scan=scan,
            mask=mask,
            shortlist=shortlist,
            box=box,
            more_like=more_like,
            less_like=less_like,
            whole_slide=whole_slide,
            slides=slides,
            among=self._filter(where, among),
        )
        return self._answer(asked)

    def search_each(self, queries: Sequence[Source], k: int | None = None, **options: Any) -> list[Results]:
        """`search` for several queries, on all cores, with the filter worked out once."""
        queries = _several(queries)
        first = [self.search(query, k, **options) for query in queries[:1]]
        return first + list(streamed(self._answer, (replace(first[0].query, image=q) for q in queries[1:])))

    def _filter(self, where: str | None, among: Iterable[int] | None = None) -> bytes | None:
        packed = None if among is None else pack(among)
        if where is None:
            return packed
        with self._extension.lock, plain_errors():
            bitmap = self._extension.searcher.snapshot(self._db.version()).filters.steady(where)
        if bitmap is None:
            with self._using() as db:  # on the caller's connection, whose own tables it may read
                ids = images.matching_ids(db, where, ordered=False)
            bitmap = np.frombuffer(pack(ids), np.uint8)
        return narrowed(packed, bitmap)

    def _answer(self, query: Query) -> Results:
        with self._extension.lock, plain_errors():
            version = self._db.version()
        return Results(query, self._extension.searcher.search(query, version), self._using)

    def neighbors(
        self,
        k: int = DEFAULT_K,
        *,
        metric: str | None = None,
        where: str | None = None,
        same_case: bool = False,
        per_case: int | None = None,
        progress: Progress = silent,
    ) -> NeighborsReport:
        """Store every image's k nearest in the table cbir_neighbors."""
        query = Query(0, k, metric=metric, same_case=same_case, per_case=per_case, among=self._filter(where))
        with self._changing(progress) as db:
            return store_neighbors(db, self._extension.searcher.snapshot(db.version()), query, progress)

    def define_metric(self, name: str, terms: str | Sequence[str], progress: Progress = silent) -> None:
        """Name a weighted sum of terms, each FEATURE:DISTANCE[:WEIGHT], and index it."""
        with self._changing(progress) as db, db.write():
            save_metric(db, name, Metric(tuple(map(Term.parse, _several(terms)))))
            drop_unused(db)

    def train(
        self,
        *,
        groups: Any = None,
        nodes: str = "selected",
        where: str | None = None,
        label: str | None = None,
        name: str | None = None,
        progress: Progress = silent,
    ) -> "TrainingReport":
        """Learn metrics from the labels. The best on unseen cases becomes the default, or `name`."""
        from cbirdb.training.train import train  # a search need not wait for the learners to load

        with self._changing(progress) as db:
            return train(db, groups, nodes, where, label, name, progress)

    def advice(self) -> list[str]:
        """A sentence for each training that the collection has outgrown."""
        with self._using() as db:
            return retraining_advice(db)

    def evaluate(
        self,
        metrics: Sequence[str] | None = None,
        *,
        protocol: str = "unseen",
        folds: int = 5,
        queries: str | None = None,
        among: str | None = None,
        by: str | None = None,
        auto_masks: bool = False,
        progress: Progress = silent,
    ) -> "Evaluation":
        """How often each metric finds the query's class. `queries` and `among` are SQL conditions."""
        from cbirdb.training.evaluate import evaluate

        with self._using() as db:
            return evaluate(
                db,
                metrics,
                protocol=protocol,
                folds=folds,
                queries=queries,
                among=among,
                by=by,
                auto_masks=auto_masks,
                progress=progress,
            )

    def duplicates(self, *, progress: Progress = silent) -> "Duplicates":
        """The groups of files that show one picture, first those whose labels or cases disagree."""
        from cbirdb.cleaning.duplicates import find_duplicates

        with self._using() as db:
            return find_duplicates(db, self._extension.searcher, progress)

    def audit(
        self,
        *,
        where: str | None = None,
        label: str | None = None,
        limit: int | None = None,
        progress: Progress = silent,
    ) -> "Audit":
        """The labelled images, the most doubtful first, by classifiers that never saw their cases."""
        from cbirdb.cleaning.audit import audit

        with self._using() as db:
            return audit(db, where, label, limit, progress)

    def thumbnails(self, ids: Sequence[int]) -> list[bytes]:
        """A JPEG for each image."""
        with self._using() as db:
            return images.read_thumbnails(db, list(map(operator.index, ids)))

    def metrics(self) -> pa.Table:
        with self._using() as db:
            return list_metrics(db)

    def telling_columns(self) -> list[str]:
        """The metadata's label and case columns, where they are set."""
        with self._using() as db:
            return telling_columns(db)

    def info(self) -> dict[str, object]:
        with self._using() as db:
            return describe_collection(db)

    def remove(self, where: str, *, dry_run: bool = False, progress: Progress = silent) -> RemovalReport:
        """Erase the images for which an SQL condition holds."""
        with self._using() if dry_run else self._changing(progress) as db:
            return remove_images(db, where, dry_run, progress)

    def check(self, *, dry_run: bool = False, progress: Progress = silent) -> "CheckReport":
        """Verify the tables, the index and the cache against one another, and repair what is derived."""
        from cbirdb.upkeep.check import check

        with self._using() as db, frugal(db):
            db.refuse_folder()
            return check(db, self._extension.searcher, dry_run, progress)

    def export(
        self,
        folder: PathLike,
        *,
        where: str | None = None,
        columns: Sequence[str] | None = None,
        paths: bool = True,
        thumbnails: bool = True,
        shards: int = 1,
        progress: Progress = silent,
    ) -> "ExportReport":
        """Write the collection, or the part that may be shared, as a folder of Parquet."""
        from cbirdb.parquet.exporting import export
        from cbirdb.parquet.sharing import Selection

        with self._using() as db, frugal(db):
            return export(db, Path(folder), Selection(where, columns, paths, thumbnails), shards, progress)

    def import_folder(self, folder: PathLike, *, progress: Progress = silent) -> "FolderReport":
        """Restore an export into an empty collection, or add its new images to this one."""
        from cbirdb.parquet.importing import import_folder

        with self._changing(progress) as db:
            return import_folder(db, Path(folder), progress)
