import duckdb
import numpy as np
import pyarrow as pa
import pytest
from data_sets import data_set
from PIL import Image
from reference_texture import plain, reference_texture, tuned
from scipy import ndimage
from skimage.feature import graycomatrix, graycoprops

from cbirdb.errors import ImageError
from cbirdb.features.catalog import FEATURES, PRESETS
from cbirdb.features.texture_names import candidate_names, candidates
from cbirdb.picture import Picture
from cbirdb.read.photos import read_picture
from cbirdb.sqltext import script

texture = FEATURES["texture"].extract


def noise(shape, seed=0):
    return np.random.default_rng(seed).integers(0, 256, (*shape, 3), np.uint8)


def blobs(shape, seed):
    return ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), 4) > 0


def named(picture):
    return dict(zip(candidate_names(), candidates(texture(picture)), strict=True))


def assert_equals_reference(*parts, statistics=tuned):
    expected = reference_texture(*parts, statistics=statistics)
    np.testing.assert_allclose(texture(Picture(*parts)), expected, rtol=2e-5, atol=1e-7)


@pytest.mark.parametrize("shape", [(1, 1), (1, 40), (40, 1), (6, 6), (31, 47), (70, 33)])
def test_texture_of_any_shape_equals_the_reference(shape):
    assert_equals_reference(noise(shape))


@pytest.mark.parametrize("statistics", [plain, tuned])
def test_only_visible_pixels_of_each_region_count(statistics):
    visible, lesion = blobs((60, 80), 1), blobs((60, 80), 2)
    assert_equals_reference(noise((60, 80)), visible, lesion, ~lesion, statistics=statistics)


def test_greys_and_the_corners_of_the_colour_cube_equal_the_reference():
    assert_equals_reference(noise((40, 40))[..., [0, 0, 0]])
    assert_equals_reference(noise((40, 40)) // 128 * 255)


def test_a_large_flat_picture_overflows_no_count():
    pixels = np.full((400, 400, 3), 200, np.uint8)
    pixels[::50, ::50] = 7
    assert_equals_reference(pixels)


def test_real_lesions_equal_the_reference():
    folder = data_set("ham10000")
    for path in sorted((folder / "images").iterdir())[::500]:
        pixels = read_picture(path, 256).pixels
        mask = Image.open(folder / "masks" / f"{path.stem}_segmentation.png").convert("L")
        lesion = np.asarray(mask.resize(pixels.shape[1::-1])) > 127
        assert_equals_reference(pixels, None, lesion, ~lesion)


@pytest.mark.parametrize(("distance", "levels"), [(5, 256), (15, 128), (30, 64)])
def test_one_channel_without_a_mask_equals_graycomatrix(distance, levels):
    pixels = ndimage.uniform_filter(noise((64, 80)), (9, 9, 1))
    green = pixels[..., 1] // (256 // levels)
    straight = graycomatrix(green, [distance], [0, np.pi / 2], levels, symmetric=True)
    diagonal = graycomatrix(green, [distance * 2**0.5], [np.pi / 4, 3 * np.pi / 4], levels, symmetric=True)
    matrix, ours = (straight + diagonal).sum(axis=3, keepdims=True), named(Picture(pixels))
    theirs = {"energy": "ASM", "inverse_difference_moment": "homogeneity"}
    for name in ("contrast", "correlation", "entropy", "dissimilarity", "variance", *theirs):
        expected = graycoprops(matrix, theirs.get(name, name)).item()
        assert ours[f"lesion_rgb_22_d{distance}_l{levels}_{name}"] == pytest.approx(expected, rel=2e-5)


def test_names_point_at_values_worked_out_by_hand():
    pixels, lesion = np.full((40, 80, 3), (200, 100, 40), np.uint8), np.zeros((40, 80), bool)
    pixels[:, :40], lesion[:, :40] = (80, 60, 20), True
    values = named(Picture(pixels, None, lesion, ~lesion))
    assert len(values) == 15_552
    assert values["lesion_rgb_12_d5_l256_contrast"] == 20**2
    assert values["skin_rgb_13_d30_l64_autocorrelation"] == 50 * 10
    assert values["difference_rgb_23_d10_l128_dissimilarity"] == 20 - 30
    assert values["ratio_hsv_33_d5_l256_autocorrelation"] == pytest.approx((80 / 200) ** 2)
    assert values["lesion_lab_11_d5_l64_correlation"] == 1
    assert values["skin_lab_11_d5_l64_variance"] == 0
    assert values["ratio_lab_11_d5_l64_variance"] == 1


def test_a_region_too_small_for_a_distance_gives_zeros():
    values = texture(Picture(noise((12, 12)))).reshape(2, 3, 6, 6, 3, 12)
    assert values[:, :, :, :2, :, 0].all()
    assert not values[:, :, :, 2:].any()


def test_missing_or_empty_skin_repeats_the_lesion():
    pixels, lesion = noise((40, 40)), blobs((40, 40), 1)
    for skin in (None, np.zeros((40, 40), bool)):
        _, _, difference, ratio = np.split(candidates(texture(Picture(pixels, None, lesion, skin))), 4)
        assert not difference.any()
        assert (ratio == 1).all()


def test_an_empty_lesion_is_refused():
    with pytest.raises(ImageError, match="no visible pixel"):
        texture(Picture(noise((9, 9)), None, np.zeros((9, 9), bool)))


def test_skin_adds_texture_to_tissue_and_regional_features_are_those_that_read_masks():
    assert set(PRESETS["skin"]) >= {*PRESETS["tissue"], "texture"}
    pixels, lesion = noise((160, 160)), np.pad(blobs((80, 80), 1), 40)
    for feature in FEATURES.values():
        whole, masked = (
            feature.extract(Picture(pixels)),
            feature.extract(Picture(pixels, None, lesion, ~lesion)),
        )
        assert feature.regional == (whole != masked).any()


@pytest.fixture(scope="module")
def vectors():
    lesion, speck = blobs((50, 50), 1), np.pad(np.ones((8, 8), bool), 21)
    pictures = [Picture(noise((50, 50)), None, lesion, skin) for skin in (~lesion, speck)]
    return np.array([texture(picture) for picture in (*pictures, Picture(np.zeros((9, 9, 3), np.uint8)))])


def test_chosen_candidates_are_columns_of_all_and_finite(vectors):
    which, everything = np.random.default_rng(0).integers(0, 15_552, 200), candidates(vectors)
    assert np.isfinite(everything).all()
    assert everything.dtype == candidates(vectors, which).dtype == np.float32
    np.testing.assert_array_equal(candidates(vectors, which), everything[:, which])
    assert candidates(vectors, which[:0]).shape == (3, 0)


def test_sql_gives_the_same_names_and_values(vectors):
    con = duckdb.connect()
    con.register("given", pa.table({"cbir_id": [0, 1, 2], "vector": list(vectors)}))
    con.execute(
        "CREATE TABLE cbir_feature_texture AS SELECT cbir_id, vector::FLOAT[7776] AS vector FROM given"
    )
    con.execute(script("texture"))
    names = con.execute("SELECT position, name FROM cbir_texture_names ORDER BY 1").fetchall()
    assert names == list(enumerate(candidate_names()))
    sql = "SELECT value FROM cbir_texture JOIN cbir_texture_names USING (name) ORDER BY cbir_id, position"
    np.testing.assert_array_equal(con.execute(sql).fetchnumpy()["value"], candidates(vectors).ravel())
