"""Lesions and healthy skin, on drawn photos whose truth is known and against scikit-image."""

import subprocess
import sys

import numpy as np
import pytest
from data_sets import data_set
from reference_regions import blur, dice, reference_regions, reference_skin
from scipy import ndimage
from skimage import draw
from skimage.morphology import convex_hull_image

from cbirdb.errors import CbirError, ImageError
from cbirdb.picture import Picture
from cbirdb.read.photos import read_picture
from cbirdb.regions import morphology
from cbirdb.regions.learning import fit_segmenter
from cbirdb.regions.lesion import with_regions

Y, X = np.indices((192, 256))


def disc(radius, y=96, x=128):
    return np.hypot(Y - y, X - x) <= radius


def photo(lesion, seed=0, skin=(215, 170, 150)):
    pixels = np.where(lesion[..., None], np.multiply(skin, (0.6, 0.5, 0.45)), skin)
    return (pixels + np.random.default_rng(seed).normal(0, 2, pixels.shape)).clip(0, 255).astype(np.uint8)


def regions(pixels, mask=None, segmenter=None, visible=None):
    picture, doubtful = with_regions(Picture(pixels, visible), mask, segmenter)
    return picture.lesion, picture.skin, doubtful


@pytest.fixture(scope="module")
def generous():
    """A segmenter for an archive whose masks take in a wide margin."""
    random = np.random.default_rng(0)
    circles = [(random.uniform(20, 45), *random.normal((96, 128), 10)) for _ in range(40)]
    pixels = [photo(disc(*circle), seed) for seed, circle in enumerate(circles)]
    return fit_segmenter(pixels * 3, [disc(radius + 20, y, x) for radius, y, x in circles] * 3)


@pytest.mark.parametrize("seed", range(6))
def test_the_filters_equal_scipy_s(seed):
    random = np.random.default_rng(seed)
    plane = random.integers(256, size=random.integers(12, 70, 2), dtype=np.uint8)
    dense, sparse = plane > 110, plane > 247
    assert (morphology.closed(plane, 3) == ndimage.grey_closing(plane, 7)).all()
    assert (morphology.opened(plane, 2) == ndimage.grey_opening(plane, 5)).all()
    assert (morphology.components(dense) == ndimage.label(dense)[0]).all()
    assert (morphology.filled(dense) == ndimage.binary_fill_holes(dense)).all()
    assert (morphology.convex_hull(sparse) == convex_hull_image(sparse, offset_coordinates=False)).all()
    assert morphology.blurred(plane, 2.0) == pytest.approx(blur(plane, 2), rel=1e-4)
    exact = np.rint(ndimage.distance_transform_edt(~sparse) ** 2)
    assert (np.minimum(morphology.squared_distances(sparse, 5), 26) == np.minimum(exact, 26)).all()


@pytest.mark.parametrize("skin", [(235, 200, 185), (170, 120, 90), (95, 65, 50)])
def test_a_plain_lesion_is_found_on_light_and_dark_skin(skin):
    truth = disc(45, 85, 150)
    lesion, _, doubtful = regions(photo(truth, skin=skin))
    assert dice(lesion, truth) > 0.87 and not doubtful


def test_hair_vignette_ruler_glare_and_shade_are_neither_lesion_nor_skin():
    truth = disc(50)
    pixels = (photo(truth) * (1 - 0.25 * X / 256)[..., None]).astype(np.uint8)
    dark, glare = ~disc(118), disc(2, 96, 200)
    for y in range(10, 190, 30):
        dark[draw.line(y, 0, 191 - y, 255)] = True
    dark[165:180, 90:170] |= X[165:180, 90:170] % 10 < 2
    pixels[dark], pixels[glare] = 20, 245
    lesion, skin, doubtful = regions(pixels)
    assert dice(lesion, truth) > 0.87 and not doubtful
    assert not (skin & (truth | glare | (dark & ~truth))).any()
    for down, right in ((0, 30), (30, 0), (30, 30)):
        assert (skin[down:, right:] & skin[: 192 - down, : 256 - right]).sum() > 500


def test_a_supplied_mask_wins_and_the_skin_is_the_reference_s_ring():
    pixels, mask = photo(disc(40)), disc(15, 40, 40)
    lesion, skin, doubtful = regions(pixels, mask)
    assert (lesion == mask).all() and not doubtful
    assert (skin == reference_skin(pixels, mask, np.ones_like(mask))).all()


@pytest.mark.parametrize("mask", [disc(999), ~disc(40)], ids=["everything", "inverted"])
def test_a_mask_that_covers_the_whole_edge_is_doubtful_and_leaves_some_skin(mask):
    lesion, skin, doubtful = regions(photo(disc(40)), mask)
    assert (lesion == mask).all() and skin.any() and doubtful


@pytest.mark.parametrize("shape", [(1, 1), (1, 256), (256, 2), (9, 7), (192, 256)])
@pytest.mark.parametrize("level", [0, 128, 255])
@pytest.mark.filterwarnings("error")
def test_a_blank_picture_of_any_size_gets_doubtful_regions(shape, level, generous):
    for segmenter in (None, generous):
        lesion, skin, doubtful = regions(np.full((*shape, 3), level, np.uint8), segmenter=segmenter)
        assert lesion.shape == skin.shape == shape and lesion.any() and skin.any() and doubtful


def test_transparent_pixels_are_in_neither_region():
    pixels, visible = photo(disc(40)), X < 150
    lesion, skin, _ = regions(pixels, visible=visible)
    assert dice(lesion, disc(40) & visible) > 0.85 and not ((lesion | skin) & ~visible).any()
    with pytest.raises(ImageError, match="marks no visible pixel"):
        regions(pixels, X > 200, visible=visible)


def test_a_segmenter_learns_the_archive_s_way_of_outlining(generous):
    pixels, wanted = photo(disc(33, 90, 135), seed=99), disc(53, 90, 135)
    assert dice(regions(pixels)[0], wanted) < 0.75
    assert dice(regions(pixels, segmenter=generous)[0], wanted) > 0.9
    assert all(array.dtype == np.float64 for array in generous.values())


def test_a_segmenter_of_another_version_is_refused(generous):
    with pytest.raises(CbirError, match="another version"):
        regions(photo(disc(30)), segmenter=generous | {"version": np.zeros(1)})


def test_segmenting_imports_nothing_heavy():
    code = "import sys, cbirdb.regions.lesion; print(*{'scipy.ndimage', 'sklearn'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code]).strip() == b""


@pytest.mark.parametrize("name", ["ham10000", "pad-ufes-20"])
def test_real_photos_get_the_reference_s_regions(name):
    agreement = []
    for path in sorted((data_set(name) / "images").iterdir())[:30]:
        pixels = read_picture(path, 256).pixels
        agreement.append(
            [dice(*pair) for pair in zip(regions(pixels), reference_regions(pixels), strict=False)]
        )
    # The two round differently, and now and then that joins or parts two patches.
    assert (np.median(agreement, axis=0) > 0.97).all() and (np.mean(agreement, axis=0) > 0.93).all()
