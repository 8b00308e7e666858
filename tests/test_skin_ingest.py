"""Masks and the skin preset, through ingest and search."""

import shutil

import numpy as np
import pytest
from drawn_lesions import SIDE, draw_lesions, ingest_lesions
from PIL import Image

import cbirdb
from cbirdb import CbirError
from cbirdb.read.masks import decode_mask


@pytest.fixture
def table(tmp_path):
    return draw_lesions(tmp_path, 8)


def vectors(images, feature):
    sql = f"SELECT vector FROM cbir_feature_{feature} JOIN cbir_images USING (cbir_id) ORDER BY path"
    return np.stack(images.con.execute(sql).fetchnumpy()["vector"])


def stored_masks(images):
    sql = "SELECT png, file_hash IS NOT NULL FROM cbir_masks JOIN cbir_images USING (cbir_id) ORDER BY path"
    return [(decode_mask(png), supplied) for png, supplied in images.con.execute(sql).fetchall()]


def test_a_supplied_mask_is_stored_and_the_others_are_outlined(empty, tmp_path, table):
    drawn = [np.asarray(Image.open(path)) for path in sorted((tmp_path / "masks").iterdir())]
    (tmp_path / "masks" / "s0-003_segmentation.png").unlink()
    report = ingest_lesions(empty, tmp_path, table)
    assert (report.added, report.unmasked) == (8, 1)
    for number, (mask, supplied) in enumerate(stored_masks(empty)):
        assert supplied == (number != 3)
        assert (mask != drawn[number]).mean() <= (0 if supplied else 0.1)


def test_turning_skin_on_later_gives_what_starting_with_it_gives(empty, tmp_path, table):
    ingest_lesions(empty, tmp_path, table, masks=None)
    whole = vectors(empty, "gaussian")
    report = ingest_lesions(empty, tmp_path, table, preset="skin")
    fresh = cbirdb.Collection(cbirdb.connect())
    ingest_lesions(fresh, tmp_path, table)
    assert (report.added, report.updated, len(empty)) == (0, 8, 8)
    for feature in ("gaussian", "gaussian_lab", "texture", "color"):
        np.testing.assert_array_equal(vectors(empty, feature), vectors(fresh, feature))
    assert not np.allclose(whole, vectors(empty, "gaussian"))


def test_an_image_whose_file_is_gone_is_reported_and_completed_when_it_returns(empty, tmp_path, table):
    ingest_lesions(empty, tmp_path, table, masks=None)
    shutil.move(tmp_path / "images" / "s0-002.png", tmp_path)
    report = empty.ingest(tmp_path / "images", preset="skin")
    assert (report.updated, report.failed, empty.info()["incomplete"]) == (7, 1, 1)
    assert empty.ingest(tmp_path / "s0-002.png").updated == 1
    assert empty.info()["incomplete"] == 0


def test_only_a_changed_mask_is_taken_again(empty, tmp_path, table):
    ingest_lesions(empty, tmp_path, table)
    before = vectors(empty, "texture")
    square = np.pad(np.ones((20, 20), bool), (SIDE - 20) // 2)
    Image.fromarray(square).save(tmp_path / "masks" / "s0-001_segmentation.png")
    assert ingest_lesions(empty, tmp_path, table).updated == 1
    assert (vectors(empty, "texture") != before).any(axis=1).tolist() == [n == 1 for n in range(8)]
    assert empty.ingest(tmp_path / "images").updated == 0
    np.testing.assert_array_equal(stored_masks(empty)[1][0], square)


def test_a_mask_of_one_pixel_gives_finite_distances_and_an_empty_one_a_reason(empty, tmp_path, table):
    mask = np.zeros((SIDE, SIDE), bool)
    Image.fromarray(mask).save(tmp_path / "masks" / "s0-000_segmentation.png")
    mask[30, 30] = True
    Image.fromarray(mask).save(tmp_path / "masks" / "s0-001_segmentation.png")
    [(path, cause)] = ingest_lesions(empty, tmp_path, table).errors.items()
    assert path.endswith("s0-000.png") and "s0-000_segmentation.png" in cause
    empty.define_metric("lesion", ["gaussian:bhattacharyya", "texture:euclidean"])
    distances = empty.search(1, metric="lesion").distances
    assert len(distances) == 6 and np.isfinite(distances).all()


def test_a_query_with_its_mask_is_at_no_distance_from_its_stored_self(empty, tmp_path, table):
    ingest_lesions(empty, tmp_path, table)
    empty.define_metric("lesion", ["gaussian:bhattacharyya", "texture:euclidean"])
    image, mask = tmp_path / "images" / "s0-004.png", tmp_path / "masks" / "s0-004_segmentation.png"
    sql = "SELECT cbir_id, distance FROM cbir_search(?, k := 1, metric := 'lesion', mask := ?)"
    for given in (str(mask), mask.read_bytes()):
        assert empty.con.execute(sql, [str(image), given]).fetchall() == [(5, pytest.approx(0, abs=1e-9))]
    assert empty.search(image, metric="lesion", mask=np.eye(SIDE, dtype=bool)).distances[0] > 0


def test_masks_that_fit_no_image_are_refused(empty, tmp_path, table):
    (tmp_path / "elsewhere").mkdir()
    with pytest.raises(CbirError, match="named after an image"):
        ingest_lesions(empty, tmp_path, table, masks=tmp_path / "elsewhere")
    assert len(empty) == 0


def test_a_mask_needs_the_skin_preset(empty, tmp_path, table):
    ingest_lesions(empty, tmp_path, table, masks=None)
    with pytest.raises(CbirError, match="--preset skin"):
        empty.search(1, mask=tmp_path / "masks" / "s0-000_segmentation.png")
