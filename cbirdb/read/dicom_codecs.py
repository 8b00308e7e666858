"""A pydicom plugin for the compressions that Pillow lacks, with no GPL code behind it."""

from collections.abc import Callable
from functools import partial

import imagecodecs
from pydicom import uid
from pydicom.pixels.decoders.base import DecodeRunner

from cbirdb.arrays import Array


def _jpeg(frame: bytes, samples: int) -> Array:
    # The same space in and out leaves the colours as stored, for pydicom to convert as the tags say.
    space = "RGB" if samples == 3 else None
    pixels: Array = imagecodecs.jpeg8_decode(frame, colorspace=space, outcolorspace=space)
    return pixels


def is_available(syntax: str) -> bool:
    return syntax in (*uid.JPEGTransferSyntaxes, *uid.JPEGLSTransferSyntaxes, *uid.JPEG2000TransferSyntaxes)


def decode_frame(frame: bytes, runner: DecodeRunner) -> bytes:
    decode: Callable[[bytes], Array] = partial(_jpeg, samples=runner.samples_per_pixel)
    if runner.transfer_syntax in uid.JPEGLSTransferSyntaxes:
        decode = imagecodecs.jpegls_decode
    elif runner.transfer_syntax in uid.JPEG2000TransferSyntaxes:
        decode = imagecodecs.jpeg2k_decode
    pixels = decode(frame)
    runner.set_option("bits_allocated", 8 * pixels.itemsize)
    runner.set_option("planar_configuration", 0)
    return pixels.tobytes()
