"""Every kernel gives the values of the plain reference, and the values that its definition implies."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from data_sets import data_set
from PIL import Image
from reference_features import color_planes, reference_describe
from scipy import ndimage

from cbirdb.errors import ImageError
from cbirdb.features import color_spaces
from cbirdb.features.catalog import FEATURES, GAUSSIANS, HISTOGRAMS, describe
from cbirdb.picture import Picture
from cbirdb.read.photos import read_picture
from cbirdb.read.scale import WORKING_SIDE
from cbirdb.read.walk import image_files

TISSUE = [FEATURES[name] for name in (*HISTOGRAMS, *GAUSSIANS)]
SHAPES = [(1, 1), (3, 3), (1, 40), (40, 1), (17, 33), (64, 48), (150, 150), (97, 256)]


def textured(shape, seed):
    """Noise at a random grain and strength, so that the seeds between them fill the texture bins."""
    random = np.random.default_rng(seed)
    grain = random.choice([0, 1, 4])
    noise = ndimage.gaussian_filter(random.normal(size=(*shape, 3)), (grain, grain, 0))
    strength = np.linspace(2, random.uniform(20, 120), shape[1])[:, None]
    return np.clip(random.uniform(60, 200, 3) + strength * noise / noise.std(), 0, 255).astype(np.uint8)


def flat(color, shape=(20, 20)):
    return np.full((*shape, 3), color, np.uint8)


def random_mask(shape, seed):
    mask = np.random.default_rng(seed).random(shape) < 0.6
    mask[0, 0] = True
    return mask


def assert_matches_reference(picture):
    found = describe(picture, TISSUE)
    expected = reference_describe(picture.pixels, picture.visible, picture.lesion, picture.skin)
    assert found.keys() == expected.keys()
    count = picture.pixels[..., 0].size if picture.visible is None else picture.visible.sum()
    for name in HISTOGRAMS:
        moved = round(np.abs(found[name] - expected[name]).sum() * count / 2)
        # These two bin a rounded number, so a rare pixel on an edge may fall on either side.
        assert moved <= (count // 3000 if name in ("tamura", "invariant") else 0), name
    for name in GAUSSIANS:
        np.testing.assert_allclose(found[name][:3], expected[name][:3], rtol=1e-4, atol=2e-5, err_msg=name)
        covariance = expected[name][3:].reshape(3, 3)
        spread = np.sqrt(np.outer(covariance.diagonal(), covariance.diagonal()))
        assert np.abs((found[name][3:].reshape(3, 3) - covariance) / spread).max() < 1e-3, name


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("shape", SHAPES)
def test_random_images_match_the_reference(shape, seed):
    assert_matches_reference(Picture(textured(shape, seed)))


@pytest.mark.parametrize("regions", ["visible", "lesion", "skin", "lesion skin", "visible lesion skin"])
@pytest.mark.parametrize("shape", [(3, 3), (17, 33), (64, 48)])
def test_masked_images_match_the_reference(shape, regions):
    masks = {name: random_mask(shape, seed) for seed, name in enumerate(regions.split())}
    assert_matches_reference(Picture(textured(shape, 7), **masks))


@pytest.mark.parametrize("name", ["kather-2016", "ham10000", "pad-ufes-20"])
def test_real_images_match_the_reference(name):
    paths = list(image_files([data_set(name) / "images"]))
    for path in paths[:: len(paths) // 8]:
        picture = read_picture(path, WORKING_SIDE)
        centre = np.zeros(picture.pixels.shape[:2], bool)
        centre[40:110, 40:110] = True
        assert_matches_reference(picture)
        assert_matches_reference(replace(picture, lesion=centre, skin=~centre))


@pytest.mark.parametrize("name", GAUSSIANS)
def test_each_colour_converts_as_in_scikit_image(name):
    space = getattr(color_spaces, FEATURES[name].settings["space"].upper())
    levels = np.arange(0, 256, 5, dtype=np.uint8)
    colors = np.stack(np.meshgrid(levels, levels, levels), axis=-1).reshape(-1, 3)
    error = space.convert(colors).T - color_planes(colors[None])[name][0][0]
    hue = [channel == "hue" for channel in space.channels]
    error[:, hue] -= np.rint(error[:, hue])
    assert np.abs(error).max() < 5e-5


def test_gray_is_pillows_grey_histogram():
    pixels = textured((64, 48), 0)
    counts = FEATURES["gray"].extract(Picture(pixels)) * 64 * 48
    assert np.rint(counts).tolist() == Image.fromarray(pixels).convert("L").histogram()


def test_one_colour_fills_one_known_bin_of_each_histogram():
    found = describe(Picture(flat((224, 32, 96))), TISSUE)
    colour = 7 * 64 + 1 * 8 + 3
    expected = {"gray": 97, "color": colour, "lbp": 0, "sobel": 0, "tamura": 0, "invariant": colour}
    assert {name: found[name].tolist().index(1) for name in HISTOGRAMS} == expected


def test_tamura_tells_the_direction_and_width_of_stripes():
    def tamura(width, turned=False):
        stripes = np.tile(np.arange(256) // width % 2 * 255, (256, 1))[..., None]
        pixels = flat(stripes.swapaxes(0, 1) if turned else stripes, (256, 256))
        return FEATURES["tamura"].extract(Picture(pixels)).reshape(8, 8, 8)

    assert tamura(2).sum(axis=(0, 1)).argmax() == 0
    assert tamura(2, turned=True).sum(axis=(0, 1)).argmax() == 4
    assert tamura(2).sum(axis=(1, 2)).argmax() < tamura(32).sum(axis=(1, 2)).argmax()


def test_invariant_survives_a_quarter_turn():
    pixels = textured((64, 48), 1)
    upright, turned = (FEATURES["invariant"].extract(Picture(p)) for p in (pixels, np.rot90(pixels)))
    np.testing.assert_allclose(upright, turned, atol=1e-3)


DEGENERATE = {
    "one pixel": flat((200, 10, 90), (1, 1)),
    "three by three": textured((3, 3), 0),
    "black": flat(0),
    "white": flat(255),
    "grey": textured((30, 30), 2)[..., :1].repeat(3, axis=2),
    "black and white": np.concatenate([flat(0), flat(255)]),
    "green and blue": np.concatenate([flat((0, 255, 0)), flat((0, 0, 255))]),
}


@pytest.mark.parametrize("with_skin", [False, True])
@pytest.mark.parametrize("case", DEGENERATE)
def test_degenerate_images_give_well_formed_vectors(case, with_skin):
    pixels = DEGENERATE[case]
    skin = (pixels == pixels[0, 0]).all(axis=2) if with_skin else None
    for name, vector in describe(Picture(pixels, skin=skin), TISSUE).items():
        assert (vector.dtype, vector.shape) == (np.float32, (FEATURES[name].size,))
        assert np.isfinite(vector).all()
        if name in HISTOGRAMS:
            assert vector.sum() == pytest.approx(1, abs=1e-6)
        else:
            covariance = vector[3:].reshape(3, 3).astype(float)
            assert (covariance == covariance.T).all()
            assert np.linalg.eigvalsh(covariance).min() > 0


def test_skin_cancels_the_brightness_of_the_light():
    pixels, lesion = textured((40, 40), 3) // 2 * 2, random_mask((40, 40), 0)
    bright, dim = (
        FEATURES["gaussian"].extract(Picture(p, None, lesion, ~lesion)) for p in (pixels, pixels // 2)
    )
    np.testing.assert_allclose(bright, dim, rtol=1e-2, atol=1e-6)


@pytest.mark.parametrize(
    ("colors", "with_skin"), [([(255, 10, 0), (255, 0, 10)], False), ([(0, 245, 255), (0, 255, 245)], True)]
)
def test_hues_on_both_sides_of_the_wrap_stay_together(colors, with_skin):
    picture = Picture(np.array([colors], np.uint8), skin=np.ones((1, 2), bool) if with_skin else None)
    vector = FEATURES["gaussian_hsv"].extract(picture)
    assert vector[0] == pytest.approx(0, abs=1e-6)
    assert vector[3] < 1e-4


@pytest.mark.parametrize("name", FEATURES)
def test_no_visible_pixel_is_an_image_error(name):
    with pytest.raises(ImageError, match="no visible pixel"):
        FEATURES[name].extract(Picture(flat(9), visible=np.zeros((20, 20), bool)))


def test_an_empty_lesion_is_an_error_and_empty_skin_is_ignored():
    extract, pixels, nothing = FEATURES["gaussian"].extract, textured((20, 20), 0), np.zeros((20, 20), bool)
    with pytest.raises(ImageError, match="lesion mask"):
        extract(Picture(pixels, lesion=nothing))
    assert (extract(Picture(pixels, skin=nothing)) == extract(Picture(pixels))).all()


def test_a_fingerprint_follows_the_name_and_settings():
    sobel = FEATURES["sobel"]
    assert len({feature.fingerprint for feature in TISSUE}) == len(TISSUE)
    assert replace(sobel, settings=dict(reversed(sobel.settings.items()))).fingerprint == sobel.fingerprint
    assert replace(sobel, settings={**sobel.settings, "bin_width": 9}).fingerprint != sobel.fingerprint


def test_importing_the_catalog_loads_no_kernel_and_no_heavy_library():
    # Numba itself imports the top of SciPy, to check its version.
    program = """
import gc, sys, numba
before = set(sys.modules)
import cbirdb.features.catalog
print([name for name in set(sys.modules) - before if name.startswith(("scipy", "skimage"))])
print([k for k in gc.get_objects() if type(k) is numba.core.registry.CPUDispatcher and k.signatures])
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).split() == ["[]", "[]"]
