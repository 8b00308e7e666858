"""TIFF, HEIC, deep colour, several frames and the limits."""

import io
import struct
import subprocess
import sys
import warnings
import zlib

import imagecodecs
import numpy as np
import pillow_heif
import pytest
import tifffile
from PIL import Image
from skimage import data
from test_read_photos import NOISE, RAMP, STORED, as_rgb, difference, encoded, oriented, pixels_of

from cbirdb.errors import ImageError
from cbirdb.read import limits
from cbirdb.read.nclx import icc_profile
from cbirdb.read.photos import read_frames, read_picture

TISSUE = data.immunohistochemistry()[:64, :96]
SHOWN = np.tri(30, 40, dtype=bool)
# Linear light to linear sRGB, from CSS Color 4 and ITU-R BT.2407.
FROM_P3 = np.array([[1.2249, -0.2249, 0], [-0.0421, 1.0421, 0], [-0.0196, -0.0786, 1.0983]])
FROM_2020 = np.array([[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]])


def linear(pixels):
    return np.where(pixels <= 10, pixels / 255 / 12.92, ((pixels / 255 + 0.055) / 1.055) ** 2.4)


def in_srgb(light, matrix):
    light = (light @ matrix.T).clip(0, 1)
    return 255 * np.where(light <= 0.0031308, light * 12.92, 1.055 * light ** (1 / 2.4) - 0.055)


def deepened(pixels, bits):
    return np.rint(pixels * ((2**bits - 1) / 255)).astype(np.uint16)


def tiff(*pages):
    buffer = io.BytesIO()
    with tifffile.TiffWriter(buffer) as writer:
        for samples, options in pages:
            writer.write(samples, metadata=None, **options)
    return buffer.getvalue()


def heic(*images, **options):
    heif, buffer = pillow_heif.HeifFile(), io.BytesIO()
    for pixels in images:
        mode = {2: "L", 3: "RGB"}[pixels.ndim] + "A" * (pixels.shape[2:] == (4,))
        mode = {"L": "I;16"}.get(mode, mode + ";16") if pixels.itemsize == 2 else mode
        heif.add_frombytes(mode, pixels.shape[1::-1], pixels.tobytes())
    heif.save(buffer, quality=-1, chroma=444, enc_params={"preset": "ultrafast"}, **options)
    return buffer.getvalue()


@pytest.mark.parametrize("format", ["PNG", "TIFF"])
@pytest.mark.parametrize("colors", [NOISE, NOISE[..., :1]], ids=["RGB", "grey"])
@pytest.mark.parametrize(("bits", "opaque"), [(12, 4095), (12, 65535), (16, 65535)])
def test_deep_samples_with_alpha_are_scaled(bits, opaque, colors, format):
    samples = np.dstack([deepened(colors, bits), SHOWN * np.uint16(opaque)])
    options = {"photometric": "rgb" if colors is NOISE else "minisblack", "extrasamples": ["unassalpha"]}
    content = bytes(imagecodecs.png_encode(samples)) if format == "PNG" else tiff((samples, options))
    picture = read_picture(content, 256)
    assert np.array_equal(picture.visible, SHOWN)
    assert np.array_equal(picture.pixels, np.where(SHOWN[..., None], colors, [255] * 3))


TIFFS = {
    "planes": (np.moveaxis(deepened(NOISE, 12), 2, 0), {"photometric": "rgb", "planarconfig": 2}, NOISE),
    "LZW tiles": (NOISE, {"compression": "lzw", "tile": (16, 16)}, NOISE),
    "JPEG": (
        TISSUE,
        {"compression": "jpeg", "compressionargs": {"level": 100}, "subsampling": (1, 1)},
        TISSUE,
    ),
    "floats": ((NOISE / 255).astype(np.float32), {"photometric": "rgb"}, NOISE),
    "white is zero": (deepened(RAMP, 16), {"photometric": "miniswhite"}, as_rgb(255 - RAMP)),
    "a fourth channel that is not alpha": (
        np.dstack([NOISE, NOISE[..., 0]]),
        {"photometric": "rgb", "extrasamples": ["unspecified"]},
        NOISE,
    ),
    "premultiplied": (
        np.dstack([NOISE // 5, np.full((30, 40), 51, np.uint8)]),
        {"photometric": "rgb", "extrasamples": ["assocalpha"]},
        NOISE // 5 + 204,
    ),
}


@pytest.mark.parametrize("name", TIFFS)
def test_each_kind_of_tiff_gives_its_pixels(name):
    samples, options, expected = TIFFS[name]
    assert difference(pixels_of(tiff((samples, options))), expected) < (1 if name == "JPEG" else 0.01)


@pytest.mark.parametrize("orientation", STORED)
def test_a_palette_tiff_and_a_fax_are_turned_once(orientation):
    stored, exif = STORED[orientation](SHOWN), oriented(orientation)
    palette = encoded(Image.fromarray(stored).convert("P"), "TIFF", exif=exif)
    fax = encoded(stored, "TIFF", compression="group4", exif=exif)
    for source in (palette, fax, Image.open(io.BytesIO(palette))):
        picture = read_picture(source, 256)
        assert np.array_equal(picture.pixels, as_rgb(SHOWN * 255))
        assert picture.orientation == orientation


def test_a_tiff_s_pages_are_frames_and_its_previews_are_not():
    content = tiff(
        (NOISE[::4, ::4], {"subfiletype": 1}), (NOISE, {}), (RAMP, {}), (RAMP[::2], {"subfiletype": 1})
    )
    first, second = read_frames(content, 256)
    assert np.array_equal(first.pixels, NOISE)
    assert np.array_equal(second.pixels, as_rgb(RAMP))
    assert np.array_equal(read_picture(content, 256, 1).pixels, second.pixels)


def test_a_tiff_that_has_lost_pages_is_not_taken_for_a_shorter_one():
    content = tiff((NOISE, {}), (NOISE, {}))
    for length in range(3000, len(content), 13):
        with pytest.raises(ImageError):
            list(read_frames(content[:length], 256))


def test_a_phone_jpeg_s_extra_pictures_are_not_frames():
    content = encoded(TISSUE, "MPO", save_all=True, append_images=[Image.fromarray(NOISE)], quality=95)
    (picture,) = read_frames(content, 256)
    assert difference(picture.pixels, TISSUE) < 3


@pytest.mark.parametrize("orientation", STORED)
def test_heic_and_avif_are_turned_once(orientation):
    stored, exif = STORED[orientation](TISSUE), oriented(orientation).tobytes()
    for content in (heic(stored, exif=exif), encoded(stored, "AVIF", exif=exif, quality=100, speed=10)):
        assert difference(pixels_of(content), TISSUE) < 2


@pytest.mark.parametrize(
    "upright", [TISSUE, TISSUE[:61, :77, 0], TISSUE[..., 0] // 20], ids=["RGB", "grey", "dark"]
)
def test_a_10_bit_heic_is_scaled(upright):
    expected = upright if upright.ndim == 3 else as_rgb(upright)
    assert difference(pixels_of(heic(deepened(upright, 16))), expected) < 1


def test_a_heic_keeps_its_transparency():
    assert np.array_equal(read_picture(heic(np.dstack([NOISE, SHOWN * np.uint8(255)])), 256).visible, SHOWN)


def test_a_heic_s_primary_image_comes_first_and_its_previews_never():
    first, second = read_frames(heic(TISSUE, 255 - TISSUE, primary_index=1, thumbnails=[32]), 256)
    assert max(difference(first.pixels, 255 - TISSUE), difference(second.pixels, TISSUE)) < 1


@pytest.mark.parametrize(("primaries", "matrix"), [(1, np.eye(3)), (12, FROM_P3), (9, FROM_2020)])
def test_a_heic_s_numbered_colour_space_is_converted(primaries, matrix):
    content = heic(NOISE, color_primaries=primaries, transfer_characteristics=13, matrix_coefficients=0)
    assert difference(pixels_of(content), in_srgb(linear(NOISE), matrix)) < 0.6


@pytest.mark.parametrize(("transfer", "signal", "shown"), [(16, 0.38, 100), (18, 0.38, 118), (16, 0.59, 255)])
def test_hdr_grey_and_white_are_where_bt_2408_puts_them(transfer, signal, shown):
    grey = np.full((64, 64, 3), signal * 65535, np.uint16)
    content = heic(grey, color_primaries=9, transfer_characteristics=transfer, matrix_coefficients=9)
    # The grey card is at a signal of 38%: 18% of white in HLG, and 26 of 203 cd/m² in PQ.
    assert difference(pixels_of(content), shown) < 3


def test_a_heic_cut_at_any_point_is_an_image_error():
    content = heic(TISSUE)
    for length in [*range(12, 500, 7), *range(500, len(content) - 50, 499)]:
        with pytest.raises(ImageError):
            read_picture(content[:length], 256)


def png_claiming(width, height):
    content = encoded(NOISE)
    header = b"IHDR" + struct.pack(">II", width, height) + content[24:29]
    return content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:]


def test_a_size_past_the_limit_is_refused_from_the_header():
    with pytest.raises(ImageError, match="past the limit of 300,000,000 pixels"):
        read_picture(png_claiming(20_000, 15_001), 256)


@pytest.mark.parametrize("format", ["JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "AVIF", "HEIC"])
@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_every_format_has_our_pixel_limit_and_not_pillow_s(format, monkeypatch):
    content = heic(NOISE) if format == "HEIC" else encoded(NOISE, format)
    factor = 2 if format == "AVIF" else 1
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    monkeypatch.setattr(limits, "MAX_PIXELS", 1200 * factor)
    with warnings.catch_warnings(action="error"):
        assert read_picture(content, 16).full_size == (40, 30)
    assert Image.MAX_IMAGE_PIXELS == 100
    monkeypatch.setattr(limits, "MAX_PIXELS", 1199 * factor)
    with pytest.raises(ImageError, match="limit of 1,199 pixels"):
        read_picture(content, 16)


def test_too_many_frames_are_refused_before_the_first(monkeypatch):
    monkeypatch.setattr(limits, "MAX_FRAMES", 2)
    for content in (tiff(*[(RAMP, {})] * 3), heic(*[TISSUE] * 3)):
        with pytest.raises(ImageError, match="limit of 2 frames"):
            next(read_frames(content, 256))


def test_too_large_a_file_is_refused_unread(tmp_path, monkeypatch):
    (tmp_path / "a.png").write_bytes(bytes(1001))
    monkeypatch.setattr(limits, "MAX_FILE_SIZE", 1000)
    with pytest.raises(ImageError, match="limit of 1,000 bytes"):
        read_picture(tmp_path / "a.png", 256)


def test_a_jpeg_imports_no_other_format_s_library(tmp_path):
    (tmp_path / "a.jpg").write_bytes(encoded(NOISE, "JPEG"))
    program = """if True:
        import pathlib, sys
        from cbirdb.read import dicom, photos
        content = pathlib.Path(sys.argv[1]).read_bytes()
        list(photos.read_frames(content, 16)), dicom.read_tags(content), dicom.check_tags(())
        print({"imagecodecs", "pi_heif", "pydicom", "tifffile"} & set(sys.modules))"""
    assert subprocess.check_output([sys.executable, "-c", program, tmp_path / "a.jpg"]).strip() == b"set()"


@pytest.mark.parametrize("format", ["PNG", "TIFF", "WEBP", "HEIC"])
def test_an_embedded_display_p3_profile_is_converted(format):
    profile = icc_profile(12, 13)
    if format == "HEIC":
        content = heic(NOISE, icc_profile=profile, matrix_coefficients=0)
    else:
        content = encoded(NOISE, format, icc_profile=profile, lossless=True)
    assert difference(pixels_of(content), in_srgb(linear(NOISE), FROM_P3)) < 0.6
