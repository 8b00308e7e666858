"""What a 48-megapixel photo costs to ingest, against decoding it with its own library.

    python bench/formats.py [--repeats 3] [--preset skin]

Times are the least CPU seconds of the repeats. The photos are made once, in bench/work/formats.
"""

import argparse
import hashlib
import io
import time
from functools import partial
from pathlib import Path

import numpy as np
import pi_heif
import pillow_heif
from PIL import ExifTags, Image
from skimage import data

import cbirdb
from cbirdb.describing import Describer
from cbirdb.read.photos import read_frames
from cbirdb.read.thumbnails import thumbnail
from cbirdb.store.database import Database

WORK = Path(__file__).parent / "work" / "formats"
SIZE = (8000, 6000)
ORIENTATIONS = {"upright.jpg": 1, "turned.jpg": 6, "upright.png": 1, "turned.png": 6, "turned.heic": 6}


def photo():
    """Tissue under sensor noise, so that it compresses about as a real photo does."""
    pixels = np.array(Image.fromarray(data.immunohistochemistry()).resize(SIZE))
    np.minimum(pixels, 247, out=pixels)
    pixels += np.random.default_rng(0).integers(0, 8, (*pixels.shape[:2], 1), dtype=np.uint8)
    return Image.fromarray(pixels)


def write(image, path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = ORIENTATIONS[path.name]
    if path.suffix == ".heic":
        heif = pillow_heif.from_pillow(image)
        heif.save(path, quality=50, exif=exif.tobytes(), enc_params={"preset": "ultrafast"})
    else:
        image.save(path, exif=exif, quality=92, compress_level=1)


def decode(content, suffix):
    if suffix == ".heic":
        pi_heif.read_heif(content)
    else:
        Image.open(io.BytesIO(content)).load()


def describe(content, describer):
    """All that ingest does with a file but store the result."""
    hashlib.sha256(content).digest()
    for picture in read_frames(content, describer.side):
        describer.describe(picture, describer.names, None)
        thumbnail(picture)


def cpu_seconds(work):
    start = time.process_time()
    work()
    return time.process_time() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--preset", default="skin")
    options = parser.parse_args()
    WORK.mkdir(parents=True, exist_ok=True)
    if missing := [name for name in ORIENTATIONS if not (WORK / name).exists()]:
        image = photo()
        for name in missing:
            write(image, WORK / name)
    Image.fromarray(data.immunohistochemistry()).save(WORK / "small.jpg")
    with cbirdb.connect() as con:
        cbirdb.Collection(con).ingest(
            [WORK / "small.jpg"], preset=options.preset
        )  # compiles the features, too
        describer = Describer.of(Database(con))
    print("| File | MB | Decoding, s | Decoding, features and thumbnail, s | Ratio |\n|---|---|---|---|---|")
    for name in ORIENTATIONS:
        content = (WORK / name).read_bytes()
        works = partial(decode, content, Path(name).suffix), partial(describe, content, describer)
        own, ours = np.min([list(map(cpu_seconds, works)) for _ in range(options.repeats)], axis=0)
        print(
            f"| {name} | {len(content) / 1e6:.0f} | {own:.2f} | {ours:.2f} | {ours / own:.2f} |", flush=True
        )


if __name__ == "__main__":
    main()
