"""Writes the kept database of format 1, and the results that it gave. Once that format is released, the
files stay as they are: they stand for the databases that users have."""

import json
import lzma
import sys
import tempfile
from pathlib import Path

import duckdb

import cbirdb
from cbirdb.store.opening import PORTABLE
from cbirdb.upkeep import indexing

HERE = Path(__file__).parent
KEPT, RESULTS, QUERY = HERE / "format_1.db.xz", HERE / "results.json", HERE / "query.png"
IMAGES = 66  # enough for a term's pivots


def results(con):
    """What a user would ask, as plain data."""
    images = cbirdb.Collection(con)
    searches = {
        f"{metric} {getattr(query, 'name', query)}": images.search(query, 5, metric=metric)
        for metric in ("default", "histograms", "learned", "weighted", "selected", "hierarchy")
        for query in (7, QUERY)
    }
    listing = (
        "SELECT cbir_id, parse_filename(path), cbir_case, age, label FROM cbir_images "
        "JOIN cbir_metadata USING (cbir_id) JOIN cbir_labels USING (cbir_id) ORDER BY ALL"
    )
    return {
        "ids": {name: found.ids for name, found in searches.items()},
        "distances": {name: found.distances for name, found in searches.items()},
        "images": [" ".join(map(str, row)) for row in con.execute(listing).fetchall()],
    }


def make(folder):
    from conftest import draw_images

    indexing.SMALLEST_INDEXED = IMAGES
    table = draw_images(folder / "images", IMAGES + 1, side=10)
    QUERY.write_bytes((last := max((folder / "images").iterdir())).read_bytes())
    last.unlink()
    with cbirdb.connect() as con:
        images = cbirdb.Collection(con)
        images.ingest(folder / "images", metadata=table, key="image", label="dx", case="patient")
        images.train(where="cbir_id <= 36")
        for paths in ("cbir_items", "cbir_paths"):
            con.execute(f"UPDATE {paths} SET path = '/images/' || parse_filename(path)")
        con.execute(f"ATTACH '{folder}/kept.db' ({PORTABLE}); COPY FROM DATABASE memory TO kept")
    KEPT.write_bytes(lzma.compress((folder / "kept.db").read_bytes(), preset=9))
    with cbirdb.load(duckdb.connect(folder / "kept.db")) as con:
        RESULTS.write_text(json.dumps(results(con)) + "\n")


if __name__ == "__main__":
    sys.path.insert(0, str(HERE.parent))
    with tempfile.TemporaryDirectory() as scratch:
        make(Path(scratch))
