"""Some of an export's images as a collection of their own, to search.

Search holds arrays with a row for every id. An excerpt numbers its images from 1, in the order of their real
ids, so those arrays are as small as it is, and ties fall as they do in the whole.
"""

from pathlib import Path

import numpy as np
import pyarrow as pa

from cbirdb.arrays import Ids
from cbirdb.parquet.manifest import Manifest, pivots_file
from cbirdb.parquet.opening import mark_as_folder, open_files, scan, stand_in
from cbirdb.parquet.tables import CATALOG, is_searched, own_tables
from cbirdb.search.snapshot import Snapshot
from cbirdb.sqltext import identifier, script
from cbirdb.store import images, terms
from cbirdb.store.database import Database
from cbirdb.store.matrices import read_ids


class Excerpt:
    def __init__(self, whole: Database, schema: str) -> None:
        con = whole.con.cursor()
        con.execute(f"CREATE SCHEMA {schema}; USE {schema}; {script('schema')}")
        self._db = db = Database(con)
        self.ids: Ids = np.zeros(1, np.int64)  # the real id for each number
        db.rows("CREATE TABLE cbir_numbers (number BIGINT, cbir_id BIGINT)")
        for table in own_tables(whole):
            rows = f"{whole.namespace}.{identifier(table)}"
            if table in CATALOG and table != "cbir_pivots":
                db.rows(f"INSERT INTO {table} FROM {rows}")
            elif table == "cbir_arrays":
                stand_in(db, table, f"FROM {rows}")
            elif is_searched(table):
                numbered = f"FROM {rows} t JOIN {schema}.cbir_numbers USING (cbir_id)"
                stand_in(db, table, f"SELECT t.* REPLACE (number AS cbir_id) {numbered}")

    def numbers(self, ids: Ids) -> Ids:
        return np.searchsorted(self.ids, ids)

    def choose(self, ids: Ids) -> None:
        self.ids = np.union1d([0], ids).astype(np.int64)
        self._db.rows("DELETE FROM cbir_numbers; UPDATE cbir_state SET next_id = ?", [len(self.ids)])
        numbers = {"number": np.arange(1, len(self.ids)), "cbir_id": self.ids[1:]}
        self._db.insert("cbir_numbers", pa.table(numbers))

    def snapshot(self) -> Snapshot:
        return Snapshot(self._db.cursor(), self._db.version())


class Shard(Excerpt):
    """With the pivots as guests, so that it is searched by its index. Its cache lies beside the folder."""

    def __init__(self, folder: Path, manifest: Manifest, number: int) -> None:
        def own(table: str) -> str:
            return scan(manifest.files(folder, table, number))

        def with_guests(table: str) -> str:
            if len(manifest.shards) == 1 or not is_searched(table):
                return own(table)
            foreign = f"cbir_id NOT IN (SELECT cbir_id FROM {own('cbir_items')})"
            guests = scan([pivots_file(folder / manifest.generation, table)])
            return f"(SELECT * FROM {own(table)} UNION ALL SELECT * FROM {guests} WHERE {foreign})"

        whole = self._whole = Database(open_files(folder, with_guests))
        # The schema names the cache's subfolder, and another export would number the images otherwise.
        super().__init__(whole, f"shard_{number}_{manifest.generation[-16:]}")
        self.choose(images.all_ids(whole))
        self.own_ids = read_ids(whole, f"SELECT cbir_id FROM {own('cbir_items')}")
        for term, pivots in terms.stored_pivots(whole).items():
            row = [*term, self.numbers(pivots.ids).tolist(), pivots.chosen_from]
            self._db.rows("INSERT INTO cbir_pivots VALUES (?, ?, ?, ?)", row)
        mark_as_folder(self._db, folder)
