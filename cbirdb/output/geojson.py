"""Hits on slides as GeoJSON, which QuPath opens as annotations."""

import json
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path, PurePath
from typing import Any

from cbirdb.errors import CbirError
from cbirdb.store.database import Database

Hits = dict[str, list[dict[str, Any]]]  # for each slide's path, a feature for each hit on it


def hits_on_slides(db: Database, ids: Sequence[int], distances: Sequence[float]) -> Hits:
    places = db.rows(
        "SELECT cbir_id, path, tile_x - coalesce(origin_x, 0), tile_y - coalesce(origin_y, 0), tile_width, "
        "tile_height FROM cbir_items LEFT JOIN cbir_slides USING (content_hash) "
        "WHERE tile_x IS NOT NULL AND cbir_id IN (SELECT unnest(?::BIGINT[]))",
        [ids],
    )
    rank_of, hits = {image: rank for rank, image in enumerate(ids, 1)}, defaultdict(list)
    for image, path, x, y, width, height in sorted(places, key=lambda place: rank_of[place[0]]):
        ring = [[x, y], [x + width, y], [x + width, y + height], [x, y + height], [x, y]]
        rank = rank_of[image]
        measurements = {"rank": rank, "distance": distances[rank - 1], "cbir_id": image}
        properties = {"objectType": "annotation", "name": f"rank {rank}", "measurements": measurements}
        geometry = {"type": "Polygon", "coordinates": [ring]}
        hits[path].append({"type": "Feature", "geometry": geometry, "properties": properties})
    return hits


def write_hits(hits: Hits, folder: Path) -> list[Path]:
    """A file for each slide. Its name ends in .hits.geojson, so that it replaces none of the user's own."""
    if not hits:
        raise CbirError("no result is a tile of a slide, so there is no GeoJSON to write.")
    folder.mkdir(parents=True, exist_ok=True)
    written: list[Path] = []
    for slide, features in hits.items():
        file = folder / f"{PurePath(slide).stem}.hits.geojson"
        if file in written:  # a namesake in another folder
            file = file.with_suffix(f".{len(written)}.geojson")
        file.write_text(json.dumps({"type": "FeatureCollection", "features": features}), encoding="utf-8")
        written.append(file)
    return written
