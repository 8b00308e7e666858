"""Stain, pigment, constancy, shape, fractal and Gabor give their references' values, and known ones."""

from dataclasses import replace

import numpy as np
import pytest
import reference_appearance
from data_sets import data_set
from drawn_lesions import draw_lesion
from reference_presets import reference_skin, reference_tissue
from scipy import ndimage, special
from test_features import DEGENERATE, SHAPES, flat, random_mask, textured

from cbirdb.errors import ImageError
from cbirdb.features.catalog import FEATURES, PRESETS, describe
from cbirdb.features.gabor import WAVELENGTHS
from cbirdb.features.structure import structure
from cbirdb.picture import Picture
from cbirdb.read.photos import read_picture
from cbirdb.read.scale import WORKING_SIDE
from cbirdb.read.walk import image_files

NAMES = ["stain", "pigment", "constancy", "shape", "fractal", "gabor"]
COMPACTNESS, ELONGATION, ROUGHNESS, ABOUT_LONG_AXIS, ABOUT_SHORT_AXIS = 1, 2, 4, 5, 6
HARMONICS, COLOR_ASYMMETRY, BORDER_JUMPS = slice(7, 13), slice(13, 19), slice(19, 22)
Y, X = np.mgrid[:201, :201] - 100


def vector(name, pixels, **masks):
    return FEATURES[name].extract(Picture(pixels, **masks))


def grey(levels):
    return flat(np.rint(levels)[..., None], levels.shape)


def assert_matches_reference(name, picture):
    reference = getattr(reference_appearance, f"reference_{name}")
    expected = reference(picture.pixels, picture.visible, picture.lesion, picture.skin)
    errors = abs(FEATURES[name].extract(picture) - expected)
    # These two count pixels into classes, so a rare one on an edge may fall on either side.
    assert (errors > 2e-4).mean() <= (0.05 if name in ("stain", "pigment") else 0)
    assert errors.max() < 0.01


@pytest.mark.parametrize("regions", ["", "visible", "lesion", "visible lesion skin"])
@pytest.mark.parametrize("name", NAMES)
def test_random_images_match_the_reference(name, regions):
    for shape in SHAPES:
        masks = {region: random_mask(shape, seed) for seed, region in enumerate(regions.split())}
        assert_matches_reference(name, Picture(textured(shape, 1), **masks))


@pytest.mark.parametrize("images", ["kather-2016", "ham10000", "pad-ufes-20"])
def test_real_images_match_the_reference(images):
    paths = list(image_files([data_set(images) / "images"]))
    for path in paths[:: len(paths) // 4]:
        picture = read_picture(path, WORKING_SIDE)
        y, x = np.indices(picture.pixels.shape[:2]) - 70
        lesion = x * x + x * y + 2 * y * y < 2000
        for name in NAMES:
            assert_matches_reference(name, replace(picture, lesion=lesion, skin=~lesion))


@pytest.mark.parametrize(("preset", "reference"), [("tissue", reference_tissue), ("skin", reference_skin)])
def test_the_benchmarks_reference_covers_the_preset(preset, reference):
    pixels, lesion = draw_lesion(np.random.default_rng(0), "b")
    sizes = {name: len(values) for name, values in reference(pixels, lesion=lesion, skin=~lesion).items()}
    assert sizes == {name: FEATURES[name].size for name in PRESETS[preset]}


STRIPS = {"row": textured((1, 256), 0), "column": textured((256, 1), 0), "two rows": textured((2, 70), 0)}


@pytest.mark.parametrize("lesion", ["none", "one pixel", "two corners"])
@pytest.mark.parametrize("case", DEGENERATE | STRIPS)
def test_degenerate_images_give_finite_vectors(case, lesion):
    pixels = (DEGENERATE | STRIPS)[case]
    mask = np.zeros(pixels.shape[:2], bool)
    mask[0, 0], mask[-1, -1] = lesion == "two corners", True
    picture = Picture(pixels) if lesion == "none" else Picture(pixels, lesion=mask, skin=~mask)
    for name, values in describe(picture, [FEATURES[name] for name in NAMES]).items():
        assert (values.dtype, values.shape) == (np.float32, (FEATURES[name].size,))
        assert abs(values).max() < 20, name


@pytest.mark.parametrize("name", [name for name in NAMES if name != "stain"])
def test_an_empty_lesion_is_an_image_error(name):
    with pytest.raises(ImageError, match="lesion mask"):
        vector(name, flat(9), lesion=np.zeros((20, 20), bool))


def outline(mask):
    return vector("shape", grey(np.where(mask, 60, 200)), lesion=mask)


def test_a_disc_is_compact_and_symmetric():
    values = outline(np.hypot(X, Y) < 60)
    assert values[0] == pytest.approx(np.sqrt(np.pi) * 60 / 201, abs=0.005)
    assert abs(values[[COMPACTNESS, ELONGATION, ABOUT_LONG_AXIS, ABOUT_SHORT_AXIS]]).max() < 0.02


@pytest.mark.parametrize("degrees", [0, 20, 45, 70, 90, 135])
def test_an_ellipse_has_its_compactness_and_elongation_at_any_angle(degrees):
    z = (X + 1j * Y) * np.exp(1j * np.radians(degrees))
    values = outline(np.hypot(z.real / 80, z.imag / 40) < 1)
    perimeter = 4 * 80 * special.ellipe(1 - (40 / 80) ** 2)
    assert values[COMPACTNESS] == pytest.approx(np.log(perimeter**2 / (4 * np.pi**2 * 80 * 40)), abs=0.02)
    assert values[ELONGATION] == pytest.approx((80**2 - 40**2) / (80**2 + 40**2), abs=0.01)


def test_a_half_disc_is_symmetric_about_its_short_axis_only():
    values = outline((np.hypot(X, Y) < 80) & (Y > 0))
    assert values[ABOUT_SHORT_AXIS] < 0.01 < 0.1 < values[ABOUT_LONG_AXIS]


@pytest.mark.parametrize("lobes", [3, 5, 6])
def test_lobes_show_in_their_harmonic_and_in_roughness(lobes):
    values = outline(np.hypot(X, Y) < 60 * (1 + 0.3 * np.cos(lobes * np.arctan2(Y, X))))
    assert values[HARMONICS][lobes - 1] ** 2 == pytest.approx(0.3 / 2, abs=0.01)
    assert values[ROUGHNESS] > outline(np.hypot(X, Y) < 60)[ROUGHNESS] + 0.2


def test_a_dark_end_is_a_colour_asymmetry_about_the_short_axis():
    lesion = np.hypot(X / 80, Y / 40) < 1
    values = vector("shape", grey(np.where(X > 10, 60, 140)), lesion=lesion)
    about_long, about_short = np.exp(values[COLOR_ASYMMETRY][::3])
    assert about_long < 0.005 < 0.1 < about_short


def test_a_sharp_border_makes_its_whole_jump_within_two_pixels():
    disc = np.hypot(X, Y) < 60
    blurred = vector("shape", grey(ndimage.gaussian_filter(np.where(disc, 60.0, 200), 6)), lesion=disc)
    near, _, far = np.exp([outline(disc)[BORDER_JUMPS], blurred[BORDER_JUMPS]]).T
    # The share of a blurred step that lies within a reach is an error function.
    expected = special.erf(2 / 6 / np.sqrt(2)) / special.erf(10 / 6 / np.sqrt(2))
    assert near / far == pytest.approx([1, expected], abs=0.02)


ROWS, COLUMNS = np.indices((256, 256))
FRACTALS = {
    "a line": (ROWS <= COLUMNS, 1),
    "Sierpinski's triangle": (ROWS & COLUMNS == 0, np.log2(3)),
    "a chessboard": ((ROWS + COLUMNS) % 2 == 0, 2),
}


@pytest.mark.parametrize("case", FRACTALS)
def test_known_fractals_have_their_dimension(case):
    dark, dimension = FRACTALS[case]
    darkest_tenth = vector("fractal", grey(np.where(dark, 0, 255))).reshape(5, -1)[0]
    assert darkest_tenth[:5] == pytest.approx(dimension, abs=1e-5)


def grating(wavelength, degrees):
    return 40 * np.cos(2 * np.pi * ((X + 1j * Y) * np.exp(1j * np.radians(degrees))).real / wavelength)


@pytest.mark.parametrize("wavelength", WAVELENGTHS)
def test_a_grating_peaks_at_its_wavelength_at_any_angle(wavelength):
    peak = WAVELENGTHS.index(wavelength)
    turned = np.array([vector("gabor", grey(128 + grating(wavelength, angle))) for angle in (0, 30, 45, 100)])
    levels, _, variation, one_way, _, overall = turned.reshape(4, 6, 7).swapaxes(0, 1)
    assert (levels.argmax(axis=1) == peak).all()
    assert np.ptp(levels[:, peak]) < 0.4
    assert variation[:, peak].max() < 0.05
    assert min(one_way[:, peak].min(), overall[:, peak].min()) > 0.85


def test_a_grid_runs_two_ways():
    *_, one_way, two_ways, _ = vector("gabor", grey(128 + grating(8, 0) + grating(8, 90))).reshape(6, 7)
    assert one_way[WAVELENGTHS.index(8)] < 0.02 < 0.85 < two_ways[WAVELENGTHS.index(8)]


@pytest.mark.parametrize(
    ("surface", "form"),
    [(X + 2 * Y, 0), (X**2 + Y**2, 1), (-(X**2) - Y**2, 2), (X**2, 3), (-(Y**2), 4), (X * Y, 5)],
)
def test_each_surface_is_its_own_form(surface, form):
    shares = structure(surface[None].astype(np.float32), (X == 0) & (Y == 0))[12:18]
    assert shares.tolist() == np.eye(6)[form].tolist()


@pytest.mark.parametrize("name", ["constancy", "pigment"])
def test_a_tint_cancels(name):
    lesion = np.hypot(X, Y) < 60
    # Bytes plus 8 are what a light multiplies. In multiples of 4, tinting them needs no rounding.
    lit = 4 * (20 + textured((201, 201), 0).astype(int) // 6) - 40 * lesion[..., None]
    neutral, tinted = (
        vector(name, (lit * np.array(light) // 4 - 8).astype(np.uint8), lesion=lesion, skin=~lesion)
        for light in ((4, 4, 4), (4, 3, 2))
    )
    np.testing.assert_allclose(tinted, neutral, atol=2e-3)


def stained(haematoxylin, eosin, seed=0):
    """Two fields of stain, by the Beer-Lambert law."""
    fields = ndimage.gaussian_filter(
        np.random.default_rng(seed).normal(size=(96, 96, 2)), (0.7 + seed, 0.7, 0)
    )
    amounts = (1 + 0.4 * fields / fields.std()).clip(0) * (haematoxylin, eosin)
    return (
        np.rint(263 * np.exp(-amounts @ [[0.65, 0.70, 0.29], [0.07, 0.99, 0.11]]) - 8)
        .clip(0)
        .astype(np.uint8)
    )


def test_the_strength_of_each_stain_cancels_and_the_tissue_does_not():
    usual = vector("stain", stained(0.5, 0.5))
    for strengths in [(1, 0.5), (0.5, 1), (0.35, 0.7)]:
        assert abs(vector("stain", stained(*strengths)) - usual).max() < 0.12
    assert abs(vector("stain", stained(0.5, 0.5, seed=2)) - usual).max() > 0.5


def test_one_stain_leaves_the_others_plane_empty():
    haematoxylin, eosin = vector("stain", stained(0.8, 0))[14:16]
    assert abs(eosin) < 0.01 < 0.8 < haematoxylin
