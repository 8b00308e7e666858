"""A small collection that needs no download: tiles of the real images inside the scikit-image wheel."""

import csv
from collections.abc import Iterator
from importlib.resources import files
from itertools import product
from pathlib import Path
from typing import NamedTuple

from PIL import Image, ImageStat

import cbirdb
from cbirdb.errors import CbirError
from cbirdb.output.sheet import draw_sheet, search_block
from cbirdb.progress import Progress, silent
from cbirdb.sqltext import literal

TILE = 112
RESULTS = 8
_MARKER = ".cbirdb-demo"


class Source(NamedTuple):
    file: str
    subject: str
    modality: str
    query: tuple[int, int] | None = None  # the row and column of a tile that is left out, to search by


SOURCES = (
    Source("ihc.png", "colon", "immunohistochemistry", query=(1, 1)),
    Source("retina.jpg", "retina", "fundus photograph", query=(3, 3)),
    Source("cell.png", "cell", "phase microscopy"),
    Source("phantom.png", "head phantom", "synthetic CT"),
    Source("gravel.png", "gravel", "photograph", query=(1, 1)),
    Source("grass.png", "grass", "photograph"),
    Source("brick.png", "brick", "photograph"),
)


class Demo:
    """The demo's files in one folder. Building twice gives the same collection."""

    def __init__(self, folder: Path) -> None:
        if folder.exists() and not (folder / _MARKER).exists() and any(folder.iterdir()):
            raise CbirError(f"{folder} holds other files, which the demo might overwrite: name a new folder.")
        self.folder = folder
        self.database = folder / "demo.duckdb"
        self.sheet = folder / "sheet.png"
        self.queries = [self._query_path(source) for source in SOURCES if source.query]
        self.statement = (
            "SELECT rank, distance, tile, subject, modality\n"
            f"FROM cbir_search({literal(str(self.queries[0]))}, k := {RESULTS})\n"
            "JOIN cbir_metadata USING (cbir_id)\n"
            "ORDER BY rank;"
        )

    def build(self, progress: Progress = silent) -> str:
        """Write the tiles and their table, ingest them, and say what was added."""
        tiles, table = self.folder / "tiles", self.folder / "metadata.csv"
        self.folder.mkdir(parents=True, exist_ok=True)
        (self.folder / _MARKER).touch()
        tiles.mkdir(exist_ok=True)
        self.queries[0].parent.mkdir(exist_ok=True)
        with table.open("w", newline="", encoding="utf-8") as file:
            writer = csv.writer(file)
            writer.writerow(["tile", "subject", "modality", "x", "y"])
            for source in SOURCES:
                for row, column, tile in _tiles(source):
                    if (row, column) == source.query:
                        tile.save(self._query_path(source))
                        continue
                    name = f"{Path(source.file).stem}-{row:02}-{column:02}"
                    tile.save(tiles / f"{name}.png")
                    writer.writerow([name, source.subject, source.modality, column * TILE, row * TILE])
        with cbirdb.connect(self.database) as con:
            images = cbirdb.Collection(con)
            return str(images.ingest([tiles], metadata=table, key="tile", label="subject", progress=progress))

    def draw(self) -> None:
        """Search by each tile that was left out, and write the sheet."""
        with cbirdb.connect(self.database, read_only=True) as con:
            images = cbirdb.Collection(con)
            blocks = [search_block(query.name, images.search(query, RESULTS)) for query in self.queries]
        draw_sheet(blocks).save(self.sheet)

    def _query_path(self, source: Source) -> Path:
        return self.folder / "queries" / f"{source.subject}.png"


def _tiles(source: Source) -> Iterator[tuple[int, int, Image.Image]]:
    """Row, column and pixels of each tile that is not black background."""
    # skimage.data's loaders may download; its files cannot.
    with (files("skimage") / "data" / source.file).open("rb") as file:
        image = Image.open(file).convert("RGB")
    for row, column in product(range(image.height // TILE), range(image.width // TILE)):
        tile = image.crop((column * TILE, row * TILE, (column + 1) * TILE, (row + 1) * TILE))
        if max(ImageStat.Stat(tile).mean) > 16:
            yield row, column, tile
