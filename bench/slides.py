"""The time and memory of ingesting one large slide, a mosaic of kather-2016 tiles with glass round it.

python bench/slides.py 20000
"""

import io
import sys
import tempfile
from functools import cache
from pathlib import Path

import duckdb
import numpy as np
import tifffile
from common import DATA, WORK, cbirdb_process, print_table
from PIL import Image

TILE, MPP = 256, 0.5
DOWNSAMPLES = (1, 4, 16)
KINDS = 200  # of tile in the mosaic


@cache
def kinds():
    """Pieces of tissue, and last of all glass."""
    paths = sorted((DATA / "kather-2016" / "images").glob("0[1-6]*/*.jpg"))
    chosen = [paths[place] for place in np.random.default_rng(0).choice(len(paths), KINDS, replace=False)]
    tissue = [Image.open(path).convert("RGB").resize((TILE, TILE)) for path in chosen]
    return [*tissue, Image.new("RGB", (TILE, TILE), (242, 242, 242))]


def layout(side):
    """The kind in each place: tissue within a disc."""
    across = np.linspace(-1, 1, -(-side // TILE))
    disc = np.hypot(*np.meshgrid(across, across)) < 0.95
    return np.where(disc, np.random.default_rng(0).integers(KINDS, size=disc.shape), KINDS)


def level_tiles(places, factor):
    small = [kind.reduce(factor) for kind in kinds()]
    for top in range(0, len(places), factor):
        for left in range(0, len(places), factor):
            tile, encoded = kinds()[-1].copy(), io.BytesIO()
            for (y, x), kind in np.ndenumerate(places[top : top + factor, left : left + factor]):
                tile.paste(small[kind], (x * TILE // factor, y * TILE // factor))
            tile.save(encoded, "JPEG", quality=85, subsampling=2)
            yield encoded.getvalue()


def write_slide(side, downsamples):
    path = WORK / f"slide-{side}-{len(downsamples)}.tif"
    if not path.exists():
        with tifffile.TiffWriter(path, bigtiff=True) as tiff:
            for factor in downsamples:
                tiff.write(
                    level_tiles(layout(side), factor),
                    shape=(side // factor, side // factor, 3),
                    dtype=np.uint8,
                    tile=(TILE, TILE),
                    compression="jpeg",
                    photometric="ycbcr",
                    subsampling=(2, 2),
                    subfiletype=int(factor > 1),
                    resolution=(1e4 / MPP / factor,) * 2,
                    resolutionunit="CENTIMETER",
                    metadata=None,
                )
    return path


def measure(side, downsamples):
    slide, whole = write_slide(side, downsamples), side // TILE
    with tempfile.TemporaryDirectory(dir=WORK) as folder:
        database = Path(folder) / "slide.duckdb"
        seconds, megabytes = cbirdb_process("ingest", database, slide)
        with duckdb.connect(database) as con:
            [(tiles,)] = con.execute("SELECT count(*) FROM cbir_tiles").fetchall()
    drawn = int((layout(side)[:whole, :whole] < KINDS).sum())
    return side, len(downsamples), drawn, tiles, seconds, round(megabytes)


if __name__ == "__main__":
    header = ["Side", "Levels", "Tiles of tissue", "Ingested", "Seconds", "Peak MB"]
    print_table(header, (measure(int(sys.argv[1]), levels) for levels in (DOWNSAMPLES, [1])))
