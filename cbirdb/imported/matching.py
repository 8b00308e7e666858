"""Which image each of a file's vectors belongs to."""

from pathlib import Path

import numpy as np
import pyarrow as pa

from cbirdb.arrays import Ids
from cbirdb.errors import CbirError
from cbirdb.imported.vector_file import Tiles
from cbirdb.metadata.links import name_fits
from cbirdb.metadata.sources import as_text
from cbirdb.sqltext import script
from cbirdb.store import images
from cbirdb.store.database import Database
from cbirdb.store.fileless import FILELESS

NOBODY = 0  # no image has this cbir_id


def tile_ids(db: Database, tiles: Tiles) -> Ids:
    """Tiles that the collection lacks are added, with no file."""
    content = FILELESS + tiles.slide
    sql = "SELECT tile_x, tile_y, cbir_id FROM cbir_items WHERE content_hash = ? AND tile_width = ?"
    stored = {(x, y): image for x, y, image in db.rows(sql, [content, tiles.side])}
    corners = list(map(tuple, tiles.corners.tolist()))
    if new := [corner for corner in dict.fromkeys(corners) if corner not in stored]:
        items = [images.Item(tiles.slide, content, tile=(x, y, tiles.side, tiles.side)) for x, y in new]
        stored.update(zip(new, images.add_items(db, items).tolist(), strict=True))
    return np.array([stored[corner] for corner in corners], np.int64)


def keyed_ids(db: Database, path: Path, table: pa.Table, key: str | None) -> Ids:
    """By `key`, else by cbir_id, else by the text column that names the most images. NOBODY for no match."""
    columns = table.column_names
    if not columns:
        raise CbirError(f"{path} does not name its images: add a column of file names, or of cbir_id.")
    if key is not None and key not in columns:
        raise CbirError(f"{path} has no column '{key}' for --key: choose from {', '.join(columns)}.")
    if key or "cbir_id" in columns:
        columns = [key or "cbir_id"]
    else:  # ages and counts fit files such as 42.jpg by chance
        columns = [name for name in columns if not pa.types.is_integer(table[name].type)] or columns
    matches = {name: _match(db, table[name], name == "cbir_id") for name in columns}
    counts = {name: len(np.setdiff1d(ids, NOBODY)) for name, (ids, _) in matches.items()}
    best = [name for name in columns if counts[name] == max(counts.values())]
    ids, unclear = matches[best[0]]
    if not counts[best[0]]:
        raise CbirError(
            f"no value of {', '.join(columns)} in {path} names a stored image: "
            "ingest the images first, or name the column with --key."
        )
    if any(not np.array_equal(ids, matches[name][0]) for name in best):
        raise CbirError(f"several columns of {path} name the images ({', '.join(best)}): choose with --key.")
    if unclear:
        raise CbirError(f"in {path}, {unclear}: use each image's path or its cbir_id, once.")
    return ids


def _match(db: Database, keys: pa.ChunkedArray, by_id: bool) -> tuple[Ids, str | None]:
    """The image of each key, and the first thing that leaves a vector's image in doubt."""
    with db.lend(pa.table({"cbir_row": np.arange(len(keys)), "value": keys})) as lent:
        given = f"SELECT cbir_row, {as_text('value')} AS given FROM {lent}"
        if by_id:
            fits = (
                f"SELECT cbir_row, given, cbir_id FROM ({given}) JOIN cbir_items ON given = cbir_id::VARCHAR"
            )
        else:
            fits = script("vectors_by_name").format(fits=name_fits(given))
        found = db.arrow(fits)
    ids = np.full(len(keys), NOBODY, np.int64)
    ids[found["cbir_row"].to_numpy()] = found["cbir_id"].to_numpy()
    with db.lend(found) as lent:
        unclear = db.value(
            "SELECT format('''{}'' {}', given, "
            "if(min(cbir_id) <> max(cbir_id), 'names several images', 'has several vectors')) "
            f"FROM {lent} GROUP BY given HAVING count(*) > 1 ORDER BY given LIMIT 1"
        )
    return ids, unclear
