"""QuPath's GeoJSON as the labels of tiles."""

import json

import numpy as np
import pyarrow as pa
import pytest
from drawn_slides import drawn_slide
from skimage.measure import points_in_poly
from test_cli_support import run

from cbirdb import CbirError
from cbirdb.read.geojson import covered_shares, read_regions


def ring(left, top, right, bottom):
    """In tiles of 64 pixels."""
    return (64 * np.array([[left, top], [right, top], [right, bottom], [left, bottom], [left, top]])).tolist()


def feature(name, coordinates, kind="Polygon", **about):
    classified = {"classification": {"name": name, "color": [200, 0, 0]}} if name else {}
    return {
        "type": "Feature",
        "geometry": {"type": kind, "coordinates": coordinates},
        "properties": {"objectType": "annotation", **classified, **about},
    }


def write(path, *features):
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    return path


def labels(images):
    found = images.con.execute(
        "SELECT label, x // 64, y // 64 FROM cbir_labels JOIN cbir_tiles USING (cbir_id)"
    )
    return sorted(found.fetchall())


@pytest.fixture
def slide(tmp_path):
    pytest.importorskip("openslide")
    return drawn_slide(tmp_path / "a.tif", ["pppb", "pppb", "pppb"])


def test_covered_shares_are_those_of_counting_points():
    rng = np.random.default_rng(0)

    def star(centre, least, most):
        angles = np.linspace(0, 2 * np.pi, 30, endpoint=False)
        return centre + rng.uniform(least, most, (30, 1)) * np.column_stack([np.cos(angles), np.sin(angles)])

    outline, hole, other = star([1200, 650], 100, 260), star([1200, 650], 30, 90), star([1330, 750], 50, 120)
    rects = np.array([(x, y, 100, 100) for x in range(1000, 1400, 100) for y in range(500, 800, 100)])
    grid = np.mgrid[:100, :100].reshape(2, -1).T + 0.5
    expected = [
        (
            points_in_poly(points, outline) & ~points_in_poly(points, hole) | points_in_poly(points, other)
        ).mean()
        for points in grid + rects[:, None, :2]
    ]
    assert covered_shares([[outline, hole], [other]], rects) == pytest.approx(expected, abs=0.01)


def test_only_classified_regions_count_in_any_of_qupath_s_layouts(tmp_path):
    square, path = [ring(0, 0, 1, 1)], tmp_path / "a.geojson"
    kept = feature(None, square, classification={"names": ["Tumor", "Positive"]})
    others = [
        feature(None, square),
        feature("Ignore*", square),
        feature("Cell", square, objectType="cell"),
        feature("Dot", [1, 2], "Point"),
    ]
    for layout in kept, [kept, *others], {"type": "FeatureCollection", "features": [*others, kept]}:
        path.write_text(json.dumps(layout))
        assert list(read_regions(path)) == ["Tumor: Positive"]


@pytest.mark.parametrize(
    "text",
    [
        "",
        "3",
        "{}",
        "[1]",
        json.dumps(feature("a", [[1, 2]])),
        json.dumps(feature("a", [[[float("nan"), 1]]])),
    ],
)
def test_what_is_not_geojson_is_refused(tmp_path, text):
    (tmp_path / "a.json").write_text(text)
    with pytest.raises(CbirError, match="not GeoJSON"):
        read_regions(tmp_path / "a.json")


def test_annotations_label_covered_tiles_outlast_metadata_and_are_replaced(empty, slide, tmp_path):
    empty.ingest(slide, tile_size=64)
    path = write(
        tmp_path / "A.geojson",
        feature("Tumor", [ring(0, 0, 3.4, 3), ring(0.9, 0.9, 2, 3)]),
        feature("Stroma", [[ring(3, 0, 4, 0.6)], [ring(3, 2, 4, 2.3)], [ring(3, 2.7, 9, 9)]], "MultiPolygon"),
    )
    tumor = [("Tumor", x, y) for x in range(3) for y in range(3) if x != 1 or y == 0]
    expected = [("Stroma", 3, 0), ("Stroma", 3, 2), *tumor]
    assert empty.ingest(annotations=tmp_path).annotations.tiles == 9
    assert labels(empty) == expected
    empty.add_metadata(pa.table({"slide": ["a"], "patient": ["p"]}), key="slide", case="patient")
    assert labels(empty) == expected
    version = empty.con.execute("FROM cbir_state").fetchall()
    empty.ingest(slide, annotations=path)
    assert empty.con.execute("FROM cbir_state").fetchall() == version
    empty.ingest(annotations=write(path, feature("Fat", [ring(1, 1, 2, 2)])))
    assert labels(empty) == [("Fat", 1, 1)]
    path.write_text("{")
    assert empty.ingest(annotations=path).annotations.problems and labels(empty) == [("Fat", 1, 1)]
    empty.remove("true")
    assert empty.con.execute("FROM cbir_annotations").fetchall() == []


def test_annotations_count_from_the_corner_of_the_scanned_part(empty, slide, tmp_path):
    empty.ingest(slide, tile_size=64)
    empty.con.execute("UPDATE cbir_slides SET origin_x = 128, origin_y = 64")
    empty.ingest(annotations=write(tmp_path / "a.tif.geojson", feature("Fat", [ring(0, 0, 1, 1)])))
    assert labels(empty) == [("Fat", 2, 1)]


def test_a_file_that_names_no_slide_or_two_labels_nothing_and_is_reported(slide, tmp_path):
    drawn_slide(tmp_path / "more" / "a.tif", ["p"])
    for name in "ab":
        write(tmp_path / f"{name}.geojson", feature("Fat", [ring(0, 0, 1, 1)]))
    outcome = run("ingest", tmp_path / "db", tmp_path, "--tile-size", "64", "--annotations", tmp_path)
    assert (
        outcome.status == 1 and "2 slides are named a" in outcome.err and "no slide is named b" in outcome.err
    )
