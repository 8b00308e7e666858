"""Small pyramidal slides, drawn cell by cell."""

import numpy as np
import tifffile

GLASS = (243, 242, 244)
STAINS = {"p": (225, 130, 180), "b": (95, 70, 165), "r": (190, 50, 70), "t": (150, 105, 60)}


def drawn_pixels(rows, cell=64, seed=0):
    """A cell for each letter of these strings: a speckled stain of STAINS, or glass for a dot."""
    colors = np.array([[STAINS.get(letter, GLASS) for letter in row] for row in rows], float)
    flat = colors.repeat(cell, 0).repeat(cell, 1)
    grain = np.where((flat == GLASS).all(axis=2, keepdims=True), 1, 18)
    noise = np.random.default_rng(seed).normal(size=(*flat.shape[:2], 1))
    return np.clip(flat + grain * noise, 0, 255).astype(np.uint8)


def write_slide(path, pixels, mpp=0.5, downsamples=(1, 4), **options):
    """A lossless tiled TIFF. With `mpp=None` it records no scale."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tifffile.TiffWriter(path) as tiff:
        for factor in downsamples:
            high, wide = (side // factor for side in pixels.shape[:2])
            blocks = pixels[: high * factor, : wide * factor].reshape(high, factor, wide, factor, -1)
            scale = {"resolution": (1e4 / mpp / factor,) * 2, "resolutionunit": "CENTIMETER"} if mpp else {}
            tiff.write(
                blocks.mean(axis=(1, 3)).round().astype(np.uint8),
                tile=(64, 64),
                photometric="rgb",
                subfiletype=int(factor > 1),
                metadata=None,
                **scale,
                **options,
            )
    return path


def drawn_slide(path, rows, cell=64, seed=0, mpp=0.5):
    """With `tile_size=cell` at this `mpp`, each letter of `rows` is a tile, and each dot is skipped."""
    return write_slide(path, drawn_pixels(rows, cell, seed), mpp)
