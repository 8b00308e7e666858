"""HEIC and HEIF, through libheif."""

from functools import partial

import numpy as np
import pi_heif
from PIL import Image

from cbirdb.read.frame import Frame, Frames
from cbirdb.read.limits import check_frames, check_pixels
from cbirdb.read.nclx import icc_profile


def heif_frames(content: bytes) -> Frames:
    """The primary image, then the others. libheif does not count depth maps and previews among them."""
    heif = pi_heif.open_heif(content)
    check_frames(len(heif))
    if len(heif) == 1:
        return [partial(_decode, heif[0])]
    numbers = sorted(range(len(heif)), key=lambda number: number != heif.primary_index)
    return [partial(_decode_anew, content, number) for number in numbers]


def _decode_anew(content: bytes, number: int) -> Frame:
    """An open file keeps every image that it has decoded."""
    return _decode(pi_heif.open_heif(content)[number])


def _decode(stored: pi_heif.HeifImage) -> Frame:
    check_pixels(*stored.size)
    image = stored.to_pillow()
    if image.mode == "I;16":  # grey is widened to 16 bits, where colour is narrowed to 8
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    profile = stored.info.get("icc_profile")
    if (nclx := stored.info.get("nclx_profile")) and image.mode.startswith("RGB"):
        profile = icc_profile(nclx["color_primaries"], nclx["transfer_characteristics"])
    # libheif has turned it upright. The EXIF orientation only repeats that turn.
    return Frame(image, image.size, None, profile)
