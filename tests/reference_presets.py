"""What each preset computes, from the plain references."""

from reference_appearance import reference_pigment, reference_shape, reference_stain
from reference_features import reference_describe
from reference_texture import reference_texture


def reference_tissue(pixels, **masks):
    return reference_describe(pixels, **masks) | {"stain": reference_stain(pixels, **masks)}


def reference_skin(pixels, **masks):
    return reference_tissue(pixels, **masks) | {
        "texture": reference_texture(pixels, **masks),
        "shape": reference_shape(pixels, **masks),
        "pigment": reference_pigment(pixels, **masks),
    }
