"""How many planted copies `duplicates` finds, and how many planted wrong labels `audit` does.

python bench/cleaning.py [duplicates | audit]
"""

import sys
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import pyarrow as pa
from common import DATA, WORK, print_table
from PIL import Image, ImageEnhance, ImageOps
from pyarrow import csv

import cbirdb

SETS = {
    "ham10000": {"label": "dx", "case": "lesion_id"},
    "pad-ufes-20": {"label": "diagnostic", "case": "patient_id"},
    "kather-2016": {"label": "label", "case": "patient"},
}
COPIES = 25  # of each kind, in each set
COPY_SEED, LABEL_SEEDS = 100, range(100, 105)  # settings were chosen on seeds below 100
WRONG, READ = 0.05, 0.1


def cropped(image, rng, share):
    """Without this share of its width and of its height."""
    left, top = rng.uniform(0, share, 2)
    return image.crop(
        np.round(np.tile(image.size, 2) * [left, top, left + 1 - share, top + 1 - share]).tolist()
    )


def recoloured(image, rng):
    gains = rng.uniform(0.9, 1.1, 3) * rng.choice([0.9, 1.1])
    tinted = Image.fromarray((np.asarray(image) * gains).clip(0, 255).astype(np.uint8))
    return ImageEnhance.Contrast(tinted).enhance(rng.uniform(0.85, 1.15))


def turned(image, rng):
    return image.transpose(Image.Transpose(int(rng.integers(7))))


CHANGES = {
    "Saved as JPEG 50": lambda image, rng: image,
    "Half the size": lambda image, rng: image.resize((image.width // 2, image.height // 2)),
    "Turned or mirrored": turned,
    "Cropped by 10%": lambda image, rng: cropped(image, rng, 0.1),
    "Cropped by 20%": lambda image, rng: cropped(image, rng, 0.2),
    "Recoloured": recoloured,
    "Cropped by 10%, turned and recoloured": lambda image, rng: recoloured(
        turned(cropped(image, rng, 0.1), rng), rng
    ),
}


def plant(paths, folder, seed):
    """Write changed copies of some of the images. Gives each one's change, original and file."""
    rng, planted = np.random.default_rng(seed), []
    for number, path in enumerate(rng.choice(sorted(paths), COPIES * len(CHANGES), replace=False)):
        change, copy = list(CHANGES)[number % len(CHANGES)], Path(folder).resolve() / f"copy{number}.jpg"
        image = CHANGES[change](ImageOps.exif_transpose(Image.open(path)).convert("RGB"), rng)
        image.save(copy, quality=50 if "JPEG" in change else 90)
        planted.append((change, str(path), str(copy)))
    return planted


def found_copies(name):
    """The count of each change found, then what the set's own images give."""
    with tempfile.TemporaryDirectory() as folder, cbirdb.connect(WORK / f"{name}-copies.duckdb") as con:
        images = cbirdb.Collection(con)
        images.ingest(DATA / name / "images", metadata=DATA / name / "metadata.csv", **SETS[name])
        images.remove("cbir_case IS NULL")  # the copies of the last run
        paths = [path for (path,) in con.sql("SELECT path FROM cbir_images").fetchall()]
        planted = plant(paths, folder, COPY_SEED)
        images.ingest(folder, restore=True)  # they are the same files again
        started = time.process_time()
        report = images.duplicates()
        seconds = time.process_time() - started
    rows = report.to_arrow().to_pylist()
    group = {row["path"]: row["copy_group"] for row in rows}
    found = Counter(change for change, original, copy in planted if group.get(original, 0) == group.get(copy))
    own = defaultdict(list)
    for row in rows:
        if row["cbir_case"]:  # a planted copy has none
            own[row["copy_group"]].append(row["cbir_case"])
    return {f"{change}, of {COPIES}": found[change] for change in CHANGES} | {
        "Other groups, within one case": sum(len(c) > 1 and len(set(c)) == 1 for c in own.values()),
        "Other groups, across cases": sum(len(set(c)) > 1 for c in own.values()),
        "Images": f"{len(paths) + len(planted):,}",
        "Too blank": report.blank,
        "Processor seconds": round(seconds),
    }


def mislabelled(truth, rng, by_frequency):
    """The table with some lesions given another class: any other alike, or by how common each is."""
    lesions = dict(zip(truth["lesion_id"].to_pylist(), truth["dx"].to_pylist(), strict=True))
    classes, counts = np.unique(list(lesions.values()), return_counts=True)
    for lesion in rng.choice(sorted(lesions), round(WRONG * len(lesions)), replace=False):
        odds = (counts if by_frequency else 1) * (classes != lesions[lesion])
        lesions[lesion] = str(rng.choice(classes, p=odds / odds.sum()))
    return truth.append_column("given", pa.array(map(lesions.get, truth["lesion_id"].to_pylist())))


def found_wrong_labels():
    folder = DATA / "ham10000"
    truth = csv.read_csv(folder / "metadata.csv").select(["image_id", "lesion_id", "dx"])
    with cbirdb.connect(WORK / "ham10000-audit.duckdb") as con:
        images = cbirdb.Collection(con)
        images.ingest(folder / "images", masks=folder / "masks")
        for by_frequency in (False, True):
            shares = []
            for seed in LABEL_SEEDS:
                table = mislabelled(truth, np.random.default_rng(seed), by_frequency)
                images.add_metadata(table, key="image_id", label="given", case="lesion_id")
                wrong = dict(
                    con.sql("SELECT cbir_id, lesion_id FROM cbir_metadata WHERE dx <> given").fetchall()
                )
                first = images.audit(limit=int(READ * len(images))).to_arrow()["cbir_id"].to_pylist()
                caught = [wrong[image] for image in first if image in wrong]
                shares.append((len(set(caught)) / len(set(wrong.values())), len(caught) / len(wrong)))
            lesions, views = np.transpose(shares)
            yield (
                "By its frequency" if by_frequency else "Any other alike",
                f"{lesions.mean():.0%} ({lesions.min():.0%} to {lesions.max():.0%})",
                f"{views.mean():.0%} ({views.min():.0%} to {views.max():.0%})",
            )


if __name__ == "__main__":
    parts = sys.argv[1:] or ["duplicates", "audit"]
    if "duplicates" in parts:
        columns = [found_copies(name) for name in SETS]
        print_table(["", *SETS], ([fact, *(column[fact] for column in columns)] for fact in columns[0]))
    if "audit" in parts:
        print_table(["The wrong class", "Lesions in the first 10%", "Their images"], found_wrong_labels())
