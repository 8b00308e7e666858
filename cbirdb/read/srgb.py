"""Bringing any of Pillow's modes and colour profiles to 8-bit sRGB."""

import io
from functools import lru_cache

import numpy as np
from PIL import Image, ImageCms

from cbirdb.read.depth import eight_bit


def split_alpha(image: Image.Image) -> tuple[Image.Image, Image.Image | None]:
    """The colours as 8-bit grey, RGB or CMYK, and the opacity if the image has one."""
    if image.mode.startswith(("I", "F")):
        return Image.fromarray(eight_bit(np.asarray(image))), None
    if image.has_transparency_data:
        if image.mode not in ("LA", "RGBA"):
            image = image.convert("LA" if image.mode in ("1", "L", "La") else "RGBA")
        alpha = image.getchannel("A")
        if alpha.getextrema() == (255, 255):
            return image.convert(image.mode.removesuffix("A")), None
        # What lies under a transparent pixel is arbitrary, and would leak into its neighbours' texture.
        colors = Image.new(image.mode.removesuffix("A"), image.size, "white")
        colors.paste(image, mask=alpha)
        return colors, alpha
    return (image if image.mode in ("L", "RGB", "CMYK") else image.convert("RGB")), None


def to_srgb(image: Image.Image, profile: bytes | None) -> Image.Image:
    """Apply the embedded profile to a grey, RGB or CMYK image. Without a usable one, sRGB is assumed."""
    transform = _transform(profile, image.mode) if profile else None
    if transform is not None:
        return transform.apply(image)
    return image if image.mode == "RGB" else image.convert("RGB")


@lru_cache(maxsize=16)
def _transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    try:
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        # Without its one-pixel cache, a transform can be shared between threads.
        return ImageCms.buildTransform(
            source, ImageCms.createProfile("sRGB"), mode, "RGB", flags=ImageCms.Flags.NOCACHE
        )
    except (OSError, ImageCms.PyCMSError):  # viewers, too, ignore a damaged or mismatched profile
        return None
