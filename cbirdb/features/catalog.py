"""Every feature by name, and the presets that choose among them."""

from collections.abc import Sequence

from cbirdb.arrays import Vector
from cbirdb.errors import CbirError
from cbirdb.features import (
    color_spaces,
    constancy,
    fractal,
    gabor,
    gaussian,
    histograms,
    invariant,
    shape,
    stain,
    tamura,
    texture,
)
from cbirdb.features.feature import Feature
from cbirdb.features.texture_names import DISTANCES, LEVELS, TEXTURE_SIZE
from cbirdb.picture import Picture


def _histogram(name: str, **settings: object) -> Feature:
    member = histograms.NAMES.index(name)
    size = histograms.SIZES[member]
    return Feature(name, "histogram", size, histograms.histograms, {"bins": size, **settings}, member=member)


def _gaussian(name: str, space: color_spaces.ColorSpace) -> Feature:
    settings = {"space": space.name, "ridge": gaussian.RIDGE, "smallest_divisor": gaussian.SMALLEST_DIVISOR}
    member = gaussian.SPACES.index(space)
    return Feature(name, "gaussian", 12, gaussian.color_gaussians, settings, regional=True, member=member)


FEATURES: dict[str, Feature] = {
    feature.name: feature
    for feature in (
        _histogram("gray"),
        _histogram("color"),
        _histogram("lbp"),
        _histogram("sobel", bin_width=histograms.SOBEL_BIN_WIDTH),
        _histogram(
            "tamura",
            scales=tamura.SCALES,
            contrast_window=tamura.CONTRAST_WINDOW,
            contrast_edges=tamura.CONTRAST_EDGES,
        ),
        _histogram(
            "invariant",
            rotations=invariant.ROTATIONS,
            radii=(invariant.NEAR_RADIUS, invariant.FAR_RADIUS),
        ),
        _gaussian("gaussian", color_spaces.RGB),
        _gaussian("gaussian_hsv", color_spaces.HSV),
        _gaussian("gaussian_lab", color_spaces.LAB),
        _gaussian("gaussian_lch", color_spaces.LCH),
        _gaussian("gaussian_ohta", color_spaces.OHTA),
        Feature(
            "texture",
            "vector",
            TEXTURE_SIZE,
            texture.texture,
            {"distances": DISTANCES, "levels": LEVELS},
            regional=True,
        ),
        Feature("gabor", "vector", gabor.GABOR_SIZE, gabor.gabor, gabor.SETTINGS, regional=True),
        Feature("fractal", "vector", fractal.FRACTAL_SIZE, fractal.fractal, fractal.SETTINGS, regional=True),
        Feature("shape", "vector", shape.SHAPE_SIZE, shape.shape, shape.SETTINGS, regional=True),
        Feature(
            "constancy",
            "vector",
            constancy.CONSTANCY_SIZE,
            constancy.constancy,
            constancy.SETTINGS,
            regional=True,
        ),
        Feature(
            "pigment", "vector", constancy.PIGMENT_SIZE, constancy.pigment, constancy.SETTINGS, regional=True
        ),
        Feature("stain", "vector", stain.STAIN_SIZE, stain.stain, stain.SETTINGS),
    )
}
HISTOGRAMS: tuple[str, ...] = tuple(name for name, feature in FEATURES.items() if feature.kind == "histogram")
GAUSSIANS: tuple[str, ...] = tuple(name for name, feature in FEATURES.items() if feature.kind == "gaussian")
_TISSUE = (*HISTOGRAMS, *GAUSSIANS, "stain")
PRESETS: dict[str, tuple[str, ...]] = {
    "tissue": _TISSUE,
    "skin": (*_TISSUE, "texture", "shape", "pigment"),
}


def matching_feature(name: str, fingerprint: str) -> Feature:
    """The feature that made a collection's vectors. Those made in another way are not comparable."""
    if name not in FEATURES or FEATURES[name].fingerprint != fingerprint:
        raise CbirError(
            f"the collection's feature '{name}' was made with other settings than this cbirdb's, so new "
            "images cannot be compared: use the release that made it, or ingest into a new database."
        )
    return FEATURES[name]


def describe(picture: Picture, features: Sequence[Feature]) -> dict[str, Vector]:
    """The picture's vector for each feature. Raises ImageError where there is no pixel to describe."""
    computed = {compute: compute(picture) for compute in dict.fromkeys(each.compute for each in features)}
    return {feature.name: feature.own(computed[feature.compute]) for feature in features}
