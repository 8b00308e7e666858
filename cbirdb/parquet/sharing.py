"""The part of a collection that may be shared. Built up in a new database, it gets nothing by default."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path, PurePath

import duckdb
import pyarrow as pa

from cbirdb.errors import CbirError
from cbirdb.ingest.outlining import LEARNED_FROM
from cbirdb.metadata import sources
from cbirdb.metadata.attach import relink
from cbirdb.metadata.links import EXTENSION
from cbirdb.metadata.merge import CASE_SETTING, LABEL_SETTING, label_rows
from cbirdb.metadata.own import FOLDER_COLUMN
from cbirdb.metadata.table import find_column
from cbirdb.parquet.flattening import ANNOTATION, attach_flattened, metadata_columns, plain_values
from cbirdb.parquet.tables import create_feature, pour, trained_images
from cbirdb.progress import Progress
from cbirdb.sqltext import identifier, literal
from cbirdb.store import images, metrics, vectors
from cbirdb.store.database import Database
from cbirdb.store.fileless import FILELESS, placeholder
from cbirdb.store.frugal import frugal
from cbirdb.store.masks import SEGMENTER
from cbirdb.upkeep.indexing import update_index

_SETTINGS = ("preset", "working_side", "tiling", "default_metric")


@dataclass(frozen=True)
class Selection:
    where: str | None = None
    columns: Sequence[str] | None = None
    paths: bool = True
    thumbnails: bool = True


@contextmanager
def selected(
    db: Database, selection: Selection, scratch: Path, progress: Progress
) -> Iterator[tuple[Database, list[str]]]:
    """A collection of what is selected, and a sentence for each thing that had to go with the rest."""
    if selection == Selection():
        yield db, []
        return
    ids = images.all_ids(db) if selection.where is None else images.matching_ids(db, selection.where)
    if not len(ids):
        raise CbirError("there is no image to export: widen the condition, or ingest images first.")
    with duckdb.connect(scratch) as con, db.lend(pa.table({"cbir_id": ids})) as chosen:
        new = Database(con)
        new.prepare()
        with frugal(new):
            share = _Share(db, new, selection, chosen)
            share.copy_images()
            share.copy_metadata()
            share.copy_metrics()
            share.copy_segmenter()
            update_index(new, progress)  # anew: the distances to a pivot give its vector away
            yield new, share.notes


class _Share:
    def __init__(self, db: Database, new: Database, selection: Selection, chosen: str) -> None:
        self.db, self.new, self.selection = db, new, selection
        self.notes: list[str] = []
        self._chosen, self._of_chosen = chosen, f"SEMI JOIN {chosen} USING (cbir_id)"
        self._salt = literal(str(db.value("SELECT collection_id FROM cbir_state")))  # it is not exported
        self._hash, self._path = "content_hash", "path"
        if not selection.paths:  # an imported slide has its name where others have a hash
            fileless = f"starts_with(content_hash, '{FILELESS}')"
            self._path = f"if({fileless}, {self._pseudonym('content_hash')}, content_hash[:16])"
            self._hash = f"if({fileless}, '{FILELESS}' || {self._path}, content_hash)"
        self._columns = self._wanted_columns()

    def _pseudonym(self, text: str) -> str:
        return f"sha256({self._salt} || {text})[:16]"

    def _pour(self, table: str, query: str) -> None:
        pour(self.db, query, self.new, table)

    def _wanted_columns(self) -> list[str]:
        known, wanted = metadata_columns(self.db), self.selection.columns
        if wanted is None:
            return known
        found = {name: find_column(name, known) for name in ([wanted] if isinstance(wanted, str) else wanted)}
        if unknown := [name for name, column in found.items() if not column]:
            raise CbirError(
                f"the metadata has no column {unknown[0]!r} to export: it has {', '.join(known) or 'none'}."
            )
        return [name for name in known if name in found.values()]

    def copy_images(self) -> None:
        db, new, items = self.db, self.new, f"cbir_items {self._of_chosen}"
        renamed = f"{self._hash} AS content_hash, {self._path} AS path"
        new.rows("UPDATE cbir_state SET next_id = ?", [db.next_id()])
        self._pour("cbir_settings", f"FROM cbir_settings WHERE name IN {_SETTINGS}")
        self._pour("cbir_items", f"SELECT * REPLACE ({renamed}) FROM {items}")
        time = "modified_ns" if self.selection.paths else "least(0, modified_ns)"
        # Ingest takes an image that has no path for one that was replaced. Other copies' paths stay behind.
        self._pour(
            "cbir_paths",
            f"SELECT {renamed}, size, {time} AS modified_ns FROM cbir_paths "
            f"SEMI JOIN (FROM {items}) USING (content_hash) "
            "QUALIFY row_number() OVER (PARTITION BY content_hash "
            f"ORDER BY path IN (SELECT path FROM {items}) DESC, path) = 1",
        )
        self._pour("cbir_removed", f"FROM cbir_removed SEMI JOIN (FROM {items}) USING (content_hash)")
        self._copy_pictures(items)
        for name, feature in vectors.stored_features(db).items():
            if not self.selection.paths and str(feature.settings.get("revision")).startswith("sha256:"):
                folder = PurePath(feature.settings["encoder"]).name
                feature = replace(feature, settings={**feature.settings, "encoder": folder})
            create_feature(new, feature)
            table = vectors.feature_table(name)
            self._pour(table, f"FROM {identifier(table)} {self._of_chosen}")

    def _copy_pictures(self, items: str) -> None:
        grey, shown = f"unhex('{placeholder().hex()}')", self.selection.thumbnails
        self._pour(
            "cbir_thumbnails",
            f"SELECT cbir_id, {'jpeg' if shown else grey} AS jpeg FROM cbir_thumbnails {self._of_chosen}",
        )
        # As automatic masks, or a segmenter would be learned from them and the grey squares.
        self._pour(
            "cbir_masks",
            f"SELECT * REPLACE (if({shown}, file_hash, NULL) AS file_hash) FROM cbir_masks {self._of_chosen}",
        )
        # An overview shows the tiles that are left out too.
        thinned = f"SELECT content_hash FROM cbir_items ANTI JOIN {self._chosen} USING (cbir_id)"
        self._pour(
            "cbir_slides",
            f"SELECT * REPLACE ({self._hash} AS content_hash, "
            f"if({shown} AND content_hash NOT IN ({thinned}), overview, {grey}) AS overview) "
            f"FROM cbir_slides SEMI JOIN (FROM {items}) USING (content_hash)",
        )

    def copy_metadata(self) -> None:
        db, new = self.db, self.new
        if find_column(ANNOTATION, self._columns):
            self._pour("cbir_annotations", f"FROM cbir_annotations {self._of_chosen}")
        values = plain_values(db, self._columns)
        if not self.selection.paths:
            self._hide_file_names(values)
        for setting, lost in (LABEL_SETTING, "labels"), (CASE_SETTING, "cases"):
            if find_column(column := db.setting(setting, ""), values):
                new.remember(setting, column)
            elif column and not find_column(column, [ANNOTATION]):
                self.notes.append(f"Without the column {column}, the export has none of its {lost}.")
        files = f"SELECT cbir_id, {self._path} AS cbir_file FROM cbir_items {self._of_chosen}"
        attach_flattened(db, files, values, new)
        relink(new, force=True)

    def _hide_file_names(self, values: dict[str, str]) -> None:
        keys = [source.key or "" for source in sources.load(self.db) if source.matches == sources.IMAGE]
        for column, value in list(values.items()):
            if not find_column(column, keys) and not self._names_files(value):
                continue
            if find_column(column, [self.db.setting(CASE_SETTING, "")]):
                values[column] = self._pseudonym(sources.as_text(value))
                self.notes.append(f"The cases in {column} are file names, so they have pseudonyms.")
            else:
                del values[column]
                self.notes.append(f"The column {column} names the files, and is left out.")
        if FOLDER_COLUMN in values:
            self.notes.append(f"The column {FOLDER_COLUMN} still holds the names of the images' folders.")

    def _names_files(self, value: str) -> bool:
        """Whether most of a column's cells end in the name of their image's file."""

        def stem(text: str) -> str:
            return rf"lower(regexp_replace(regexp_extract({text}, '[^/\\]*$'), '{EXTENSION}', ''))"

        same = f"{stem(sources.as_text('m.' + value))} = {stem('i.path')}"
        rows = f"cbir_metadata m JOIN cbir_items i USING (cbir_id) {self._of_chosen}"
        return bool(self.db.value(f"SELECT avg(({same})::INTEGER) >= 0.5 FROM {rows}"))

    def copy_metrics(self) -> None:
        """A trained metric holds averages of its examples, or even a projection of each, and their labels."""
        db, new = self.db, self.new
        for table in "cbir_metrics", "cbir_trainings", "cbir_trained_on", "cbir_arrays":
            self._pour(table, f"FROM {table}")
        before = metrics.Metrics(db)
        for name, training in before.trainings.items():
            if name in metrics.Metrics(new) and not self._shows_all_of(training):
                metrics.drop_metric(new, name)
            new.rows(
                "UPDATE cbir_trainings SET condition = ? WHERE metric = ? AND condition NOTNULL",
                [trained_images(training.training_id), name],
            )
        after = metrics.Metrics(new)
        for name, calibration in metrics.read_calibrations(db).items():
            if name in after.trainings:
                metrics.save_calibration(new, name, *calibration)
        if dropped := sorted(before.keys() - after.keys()):
            self.notes.append(
                f"These metrics learned from what is left out, so they are left out too: "
                f"{', '.join(dropped)}. Import the export and train it to have them anew."
            )

    def _shows_all_of(self, training: metrics.Training) -> bool:
        if training.label is not None and not find_column(training.label, metadata_columns(self.new)):
            return False
        labels = "FROM cbir_labels" if training.label is None else label_rows(self.new, training.label)
        seen = "SELECT cbir_id, label FROM cbir_trained_on WHERE training_id = ?"
        return not self.new.value(
            f"SELECT 1 FROM ({seen} EXCEPT FROM ({labels})) LIMIT 1", [training.training_id]
        )

    def copy_segmenter(self) -> None:
        teachers = self.db.setting(LEARNED_FROM, [])
        if not set(teachers) <= set(images.all_ids(self.new).tolist()):
            self.new.rows("DELETE FROM cbir_arrays WHERE owner = ?", [SEGMENTER])
            self.notes.append("The segmenter learned from what is left out, so rules will outline a query.")
        elif teachers and self.selection.thumbnails:
            self.new.remember(LEARNED_FROM, teachers)
