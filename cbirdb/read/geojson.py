"""The classified regions in a GeoJSON file that QuPath wrote, and how much of a tile they cover."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from cbirdb.arrays import Array, Mask
from cbirdb.errors import CbirError

Polygon = list[Array]  # its outline and its holes, each as rows of x and y

SAMPLES = 32  # along a tile's side
MOST_SAMPLES = 12_000  # along a slide's side


def read_regions(path: Path) -> dict[str, list[Polygon]]:
    """The polygons of each class. Cells, points, lines and the classes that QuPath ignores are left out."""
    regions: dict[str, list[Polygon]] = {}
    try:
        found = json.loads(path.read_bytes())
        if isinstance(found, dict):
            found = [found] if found["type"] == "Feature" else found["features"]
        for feature in found:
            about = feature.get("properties") or {}
            name = _class_name(about.get("classification") or "")
            if name and not name.endswith("*") and about.get("objectType") not in ("cell", "detection"):
                for polygon in _polygons(feature["geometry"]):
                    regions.setdefault(name, []).append(polygon)
    except OSError as error:
        raise CbirError(f"it cannot be read: {error.strerror}") from error
    except (ValueError, KeyError, TypeError, AttributeError, IndexError, RecursionError) as error:
        raise CbirError("it is not GeoJSON: in QuPath, use File > Export objects as GeoJSON") from error
    return regions


def _class_name(classification: Any) -> str:
    if not isinstance(classification, str):
        classification = classification.get("name") or ": ".join(classification.get("names", ()))
    return str(classification.strip())


def _polygons(geometry: Any) -> Iterator[Polygon]:
    kind = geometry and geometry["type"]
    if kind == "GeometryCollection":
        for part in geometry["geometries"]:
            yield from _polygons(part)
    elif kind in ("Polygon", "MultiPolygon"):
        for rings in filter(
            None, [geometry["coordinates"]] if kind == "Polygon" else geometry["coordinates"]
        ):
            yield [np.asarray_chkfinite(ring, float)[:, [0, 1]] for ring in rings]


def covered_shares(polygons: Sequence[Polygon], rects: Array) -> Array:
    """For each row of x, y, width and height, the share of it that lies in any of the polygons."""
    corner = rects[:, :2].min(axis=0)
    extent = (rects[:, :2] + rects[:, 2:]).max(axis=0) - corner
    step = max(rects[:, 2:].min() / SAMPLES, extent.max() / MOST_SAMPLES)
    starts = ((rects[:, :2] - corner) / step).round().astype(int)
    ends = np.maximum(((rects[:, :2] + rects[:, 2:] - corner) / step).round().astype(int), starts + 1)
    covered = np.zeros(ends.max(axis=0)[::-1], bool)
    for polygon in polygons:
        _fill(covered, [(ring - corner) / step - 0.5 for ring in polygon])
    return np.array([covered[a[1] : b[1], a[0] : b[0]].mean() for a, b in zip(starts, ends, strict=True)])


def _fill(covered: Mask, rings: Polygon) -> None:
    """By the even-odd rule at whole coordinates. Pillow would fill the outline too."""
    a, b = np.concatenate(rings), np.concatenate([np.roll(ring, -1, axis=0) for ring in rings])
    first, last = np.ceil(np.sort([a[:, 1], b[:, 1]], axis=0)).clip(0, len(covered)).astype(int)
    counts = last - first  # the rows that each edge crosses
    edge = np.repeat(np.arange(len(a)), counts)
    rows = np.arange(len(edge)) + (first - counts.cumsum() + counts)[edge]
    (x, y), (across, down) = a[edge].T, (b - a)[edge].T
    columns = np.ceil(x + (rows - y) * across / down).clip(0, covered.shape[1]).astype(int)
    order = np.lexsort((columns, rows))
    for row, (left, right) in zip(
        rows[order][::2].tolist(), columns[order].reshape(-1, 2).tolist(), strict=True
    ):
        covered[row, left:right] = True
