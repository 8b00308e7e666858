"""Feedback, boxes and the terms' shares."""

import numpy as np
import pytest
from PIL import Image
from reference_search import distances

from cbirdb import CbirError
from cbirdb.features.catalog import HISTOGRAMS
from cbirdb.feedback import moved


def test_feedback_searches_exactly_from_rocchio_s_point(lesions, brute, pruning):
    more, less, point = [100, 200], [2, 300], {}
    for feature in HISTOGRAMS:
        rows = brute.vectors(feature)
        pulled = 0.25 * rows[0] + 0.75 * rows[[99, 199]].mean(axis=0)
        pushed = np.maximum(1.25 * pulled - 0.25 * rows[[1, 299]].mean(axis=0), 0)
        point[feature] = pushed / pushed.sum()
    among = [image for image in brute.ids if image not in (1, *less)]
    found = lesions.search(1, more_like=more, less_like=less, same_case=True)
    assert found.ids == brute.search(point, among=among) != lesions.search(1, same_case=True).ids
    sql = "SELECT list(cbir_id) FROM cbir_search(1, more_like := ?, less_like := ?, same_case := true)"
    assert lesions.con.execute(sql, [more, less]).fetchone() == (found.ids,)


def test_rejecting_a_class_turns_the_query_to_its_second_guess():
    query, rejected = np.array([0.7, 0.2, 0.1]), np.array([[0.95, 0.03, 0.02]])
    point = moved("scores", query, rejected[:0], rejected)
    assert point.argsort().tolist() == [0, 2, 1] and point.sum() == pytest.approx(1)


@pytest.mark.parametrize("metric", ["mixed", "gaussians", "cosine"])
def test_feedback_keeps_every_distance_finite(lesions, metric):
    found = lesions.search(1, 900, metric=metric, more_like=[], less_like=[1, 700])
    assert len(found) == 893 and np.isfinite(found.distances).all()


@pytest.mark.parametrize("marked", [[5000], [-1], [0]])
def test_feedback_names_an_unknown_image(lesions, marked):
    with pytest.raises(CbirError, match=f"no image with cbir_id {marked[0]}"):
        lesions.search(1, less_like=marked)


def test_a_box_finds_what_its_crop_finds_even_in_a_large_turned_photo(lesions, drawn, tmp_path):
    tile = Image.open(drawn.parent / "images" / "s0-0040.png")
    photo, exif = Image.new("RGB", (900, 600), "white"), Image.Exif()
    photo.paste(tile, (700, 100))
    exif[0x0112] = 6
    photo.transpose(Image.Transpose.ROTATE_90).save(tmp_path / "photo.png", exif=exif)
    expected = lesions.search(tile)
    assert lesions.search(tmp_path / "photo.png", box=(700, 100, 20, 20)).distances == expected.distances
    sql = "SELECT list(cbir_id) FROM cbir_search(?, box := [700, 100, 20, 20])"
    assert lesions.con.execute(sql, [str(tmp_path / "photo.png")]).fetchone() == (expected.ids,)


def test_a_box_in_a_stored_image_reads_its_file(lesions, drawn):
    crop = Image.open(drawn.parent / "images" / "s0-0000.png").crop((2, 3, 14, 19))
    assert (
        lesions.search(1, box=[2, 3, 12, 16]).ids
        == lesions.search(crop, where="patient <> 'p0-0' OR patient IS NULL").ids
    )


@pytest.mark.parametrize(
    "box", [(0, 0, 21, 5), (-1, 0, 5, 5), (0, 0, 0, 5), (1, 2, 3), "wide", (0, 0, np.nan, 1)]
)
def test_a_bad_box_is_refused(lesions, box):
    with pytest.raises(CbirError, match="box"):
        lesions.search(1, box=box)


def test_why_gives_each_term_s_share(lesions, brute):
    found = lesions.search(1, 3, weights={"color": 3})
    for image, total, why in zip(found.ids, found.distances, found.why(), strict=True):
        for feature in HISTOGRAMS:
            rows = brute.vectors(feature)
            part = distances("jensen_shannon", rows[0], rows[image - 1]) * (3 if feature == "color" else 1)
            assert why[f"{feature}:jensen_shannon"] == pytest.approx(part / total)
    sql = "SELECT list(why) FROM cbir_explain(1, k := 3, weights := {color: 3})"
    assert lesions.con.execute(sql).fetchone() == (found.why(),)
