"""Large collections of real tissue: random 96-pixel crops of kather-2016, each with its tile as its case.

python bench/crops.py 100000
"""

import csv
import json
import sys

import numpy as np
from common import DATA, WORK, cbirdb_process
from PIL import Image

SIDE = 96


def write_crops(count):
    """The folder and the metadata file of `count` crops. They are made once."""
    folder, table = WORK / f"crops-{count}", WORK / f"crops-{count}.csv"
    if not table.exists():
        rng, rows = np.random.default_rng(count), []
        with (DATA / "kather-2016" / "metadata.csv").open() as file:
            tiles = list(csv.DictReader(file))
        if count < len(tiles):
            tiles = rng.choice(tiles, count, replace=False)  # the table is sorted by class
        for number, tile in enumerate(tiles):
            image = Image.open(DATA / "kather-2016" / tile["file"]).convert("RGB")
            room = image.width - SIDE + 1
            places = rng.choice(room * room, len(range(number, count, len(tiles))), replace=False)
            (folder / str(number // 50)).mkdir(parents=True, exist_ok=True)
            for x, y in (divmod(place, room) for place in places.tolist()):
                name = f"t{number}_{x}_{y}.jpg"
                crop = image.crop((x, y, x + SIDE, y + SIDE))
                crop.save(folder / str(number // 50) / name, quality=90, subsampling=0)
                rows.append((name, number, tile["label"], tile["patient"], rng.random()))
        with table.open("w", newline="") as file:
            csv.writer(file).writerows([("file", "tile", "label", "patient", "draw"), *rows])
    return folder, table


def crop_database(count):
    """The path of a collection of `count` crops. What its ingest cost is kept beside it."""
    path, cost = WORK / f"crops-{count}.duckdb", WORK / f"crops-{count}.json"
    if not cost.exists():
        folder, table = write_crops(count)
        path.unlink(missing_ok=True)
        options = ("--metadata", table, "--label", "label", "--case", "tile")
        seconds, megabytes = cbirdb_process("ingest", path, folder, *options)
        cost.write_text(json.dumps({"seconds": seconds, "megabytes": megabytes}))
    return path


def ingest_cost(count):
    return json.loads(crop_database(count).with_suffix(".json").read_text())


if __name__ == "__main__":
    print(ingest_cost(int(sys.argv[1])))
