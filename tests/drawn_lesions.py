"""Drawn lesions with masks, whose class shows in their colour and their grain."""

import numpy as np
import pyarrow as pa
from PIL import Image

CLASSES = {"a": (90, 4), "b": (95, 16), "c": (135, 4), "d": (140, 16)}  # shade, grain
SIDE = 64


def draw_lesion(rng, label):
    y, x = np.mgrid[:SIDE, :SIDE] - SIDE / 2 + rng.uniform(-3, 3, (2, 1, 1))
    mask = (y / rng.uniform(12, 18)) ** 2 + (x / rng.uniform(12, 18)) ** 2 < 1
    shade, grain = CLASSES[label]
    lesion = np.array([1, 0.7, 0.6]) * rng.normal(shade, 14) + rng.normal(
        0, grain * rng.uniform(0.4, 2), (SIDE, SIDE, 3)
    )
    skin = rng.normal((225, 185, 170), 3, (SIDE, SIDE, 3))
    return np.where(mask[..., None], lesion, skin).clip(0, 255).astype(np.uint8), mask


def draw_lesions(folder, count, seed=0):
    """Write images/ and masks/, two views to a lesion. Every eleventh has no label. Returns their table."""
    rng, rows = np.random.default_rng(seed), []
    for part in ("images", "masks"):
        (folder / part).mkdir(parents=True, exist_ok=True)
    for number in range(count):
        label, stem = "abcd"[number // 2 % 4], f"s{seed}-{number:03}"
        pixels, mask = draw_lesion(rng, label)
        Image.fromarray(pixels).save(folder / "images" / f"{stem}.png")
        Image.fromarray(mask).save(folder / "masks" / f"{stem}_segmentation.png")
        dx = None if number % 11 == 10 else label
        rows.append({"image": stem, "lesion": f"l{seed}-{number // 2}", "dx": dx, "age": number % 80})
    return pa.Table.from_pylist(rows)


def ingest_lesions(images, folder, table, **options):
    options = {"masks": folder / "masks"} | options
    return images.ingest(folder / "images", metadata=table, key="image", label="dx", case="lesion", **options)
