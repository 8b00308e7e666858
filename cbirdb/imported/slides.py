"""The HDF5 files of CLAM and TRIDENT: a slide's tiles in `coords`, and their vectors in `features`."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from cbirdb.arrays import Array
from cbirdb.errors import CbirError
from cbirdb.extras import needing
from cbirdb.imported.vector_file import Tiles, VectorFile, is_matrix, row_batches


@contextmanager
def open_slide(path: Path, column: str | None, tile_size: int | None) -> Iterator[VectorFile]:
    with needing("hdf5", f"reading {path}"):
        import h5py

    with h5py.File(path, "r") as file:
        names = column or "features", "coords"
        for name in names:
            if not isinstance(file.get(name), h5py.Dataset):
                raise CbirError(
                    f"{path} has no dataset '{name}': give the features that CLAM or TRIDENT wrote."
                )
        features, coords = (file[name] for name in names)
        if not (is_matrix(features) and is_matrix(coords) and coords.shape == (len(features), 2)):
            raise CbirError(
                f"{path} has features of shape {features.shape} and coords of shape {coords.shape}: "
                "it needs a vector and an x and y for each tile."
            )
        if not np.isfinite(corners := coords[:]).all():
            raise CbirError(f"{path} has coords that are NaN or infinite: correct them.")
        corners = np.rint(corners).astype(np.int64)
        known = tile_size or _recorded_side({**file.attrs, **coords.attrs})
        side = known or _usual_step(corners)
        if side < 1 and len(corners):
            raise CbirError(f"{path} does not say how large its tiles are: give --tile-size.")
        yield VectorFile(path, Tiles(path.stem, corners, side, not known), lambda: row_batches(features))


def _recorded_side(attributes: Mapping[str, Any]) -> int:
    """In level-0 pixels, or 0. `patch_size` itself counts the pixels of the level that was read."""

    def number(name: str) -> float:
        return float(np.ravel(attributes.get(name, 0))[0])

    if "patch_size_level0" in attributes:  # TRIDENT
        return round(number("patch_size_level0"))
    if "downsample" in attributes:  # CLAM
        return round(number("patch_size") * number("downsample"))
    return 0 if number("patch_level") or "target_magnification" in attributes else round(number("patch_size"))


def _usual_step(corners: Array) -> int:
    """The commonest gap between neighbours in a row or a column, or 0."""
    gaps = []
    for along, across in (corners.T, corners.T[::-1]):
        order = np.lexsort((along, across))
        steps = np.diff(along[order])
        gaps.append(steps[(np.diff(across[order]) == 0) & (steps > 0)])
    steps, counts = np.unique(np.concatenate(gaps), return_counts=True)
    return int(steps[counts.argmax()]) if len(steps) else 0
