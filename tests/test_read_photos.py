"""Reading gives the pixels that a viewer shows, or says why it cannot."""

import io

import numpy as np
import pytest
import tifffile
from data_sets import data_set
from PIL import ExifTags, Image, ImageCms
from skimage import data

from cbirdb.errors import ImageError
from cbirdb.read.photos import read_picture
from cbirdb.read.thumbnails import thumbnail

NOISE = np.random.default_rng(0).integers(0, 256, (30, 40, 3), dtype=np.uint8)
RAMP = np.arange(256, dtype=np.uint8).reshape(16, 16)
# How a camera stores an upright picture under each EXIF orientation.
STORED = {
    1: lambda p: p,
    2: lambda p: p[:, ::-1],
    3: lambda p: p[::-1, ::-1],
    4: lambda p: p[::-1],
    5: lambda p: p.swapaxes(0, 1),
    6: lambda p: np.rot90(p),
    7: lambda p: p[::-1, ::-1].swapaxes(0, 1),
    8: lambda p: np.rot90(p, -1),
}


def encoded(image, format="PNG", **options):
    buffer = io.BytesIO()
    (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(buffer, format, **options)
    return buffer.getvalue()


def oriented(orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    return exif


def pixels_of(source, side=256):
    return read_picture(source, side).pixels


def difference(first, second):
    return np.abs(first.astype(int) - second).mean()


def as_rgb(gray):
    return np.dstack([gray] * 3)


def test_a_path_bytes_an_array_and_a_pil_image_read_alike(tmp_path):
    path = tmp_path / "lésion 'de' face.JPG"  # a PNG, whatever its name says
    path.write_bytes(encoded(NOISE))
    for source in (path, path.read_bytes(), NOISE, NOISE / 255, NOISE.astype(int), Image.fromarray(NOISE)):
        picture = read_picture(source, 256)
        assert np.array_equal(picture.pixels, NOISE)
        assert picture.visible is None


@pytest.mark.parametrize("format", ["BMP", "TIFF", "WEBP"])
def test_lossless_formats_give_the_same_pixels(format):
    assert np.array_equal(pixels_of(encoded(NOISE, format, lossless=True)), NOISE)


@pytest.mark.parametrize("format", ["PNG", "TIFF"])
@pytest.mark.parametrize("side", [256, 25, 4, 3])
@pytest.mark.parametrize("orientation", STORED)
def test_every_orientation_reads_upright_with_its_transparency(orientation, side, format):
    upright = np.dstack([NOISE, np.tri(30, 40, dtype=np.uint8) * 255])[1:, 3:]
    found = read_picture(encoded(STORED[orientation](upright), format, exif=oriented(orientation)), side)
    expected = read_picture(upright, side)
    assert np.array_equal(found.pixels, expected.pixels)
    assert np.array_equal(found.visible, expected.visible)


@pytest.mark.parametrize("format", ["PNG", "TIFF"])
@pytest.mark.parametrize("bits", [8, 12, 16])
def test_deep_samples_are_scaled_not_clipped(bits, format):
    deep = np.rint(RAMP * ((2**bits - 1) / 255)).astype(np.uint16)
    assert np.array_equal(pixels_of(encoded(deep, format)), as_rgb(RAMP))


@pytest.mark.parametrize("compression", [None, "zlib"])
@pytest.mark.parametrize("byteorder", "<>")
@pytest.mark.parametrize("bits", [12, 16])
def test_deep_colour_is_scaled_not_left_dark(bits, byteorder, compression, tmp_path):
    deep = np.rint(NOISE * ((2**bits - 1) / 255)).astype(np.uint16)
    tifffile.imwrite(
        tmp_path / "deep.tif", deep, byteorder=byteorder, compression=compression, rowsperstrip=8
    )
    assert np.array_equal(pixels_of(tmp_path / "deep.tif"), NOISE)


def test_a_real_16_bit_colour_png_keeps_its_colours():
    path = data_set("formats") / "png" / "basn2c16.png"
    with Image.open(path) as high_bytes:
        assert difference(pixels_of(path), np.asarray(high_bytes)) < 0.5


def test_damaged_exif_does_not_lose_the_pixels():
    assert np.array_equal(pixels_of(encoded(NOISE, exif=b"not EXIF at all")), NOISE)


def test_grey_palette_and_cmyk_become_rgb():
    palette = Image.fromarray(NOISE).quantize(16)
    colors = np.reshape(palette.getpalette(), (-1, 3))
    assert np.array_equal(pixels_of(encoded(palette)), colors[np.asarray(palette)])
    assert np.array_equal(pixels_of(encoded(RAMP)), as_rgb(RAMP))
    assert np.array_equal(pixels_of(encoded(RAMP > 99)), as_rgb((RAMP > 99) * 255))
    assert np.array_equal(pixels_of(encoded(Image.fromarray(NOISE).convert("CMYK"), "TIFF")), NOISE)


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P", "L"])
def test_transparent_pixels_are_white_and_not_visible(mode):
    shown = RAMP != 7
    if mode.endswith("A"):
        content = encoded(Image.fromarray(np.dstack([RAMP, shown * np.uint8(255)])).convert(mode))
    else:
        content = encoded(Image.fromarray(RAMP).convert(mode), transparency=7)
    picture = read_picture(content, 256)
    assert np.array_equal(picture.visible, shown)
    assert np.array_equal(picture.pixels, as_rgb(np.where(shown, RAMP, 255)))


def test_an_opaque_alpha_channel_needs_no_mask():
    assert read_picture(Image.fromarray(NOISE).convert("RGBA"), 256).visible is None


def test_an_embedded_profile_is_applied_and_a_damaged_one_ignored():
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    red_for_blue = srgb.replace(b"rXYZ", b"?XYZ").replace(b"bXYZ", b"rXYZ").replace(b"?XYZ", b"bXYZ")
    assert difference(pixels_of(encoded(NOISE, icc_profile=red_for_blue)), NOISE[..., ::-1]) < 0.5
    assert np.array_equal(pixels_of(encoded(NOISE, icc_profile=b"not a profile")), NOISE)


@pytest.mark.parametrize(
    ("shape", "expected"),
    [((450, 600), (192, 256)), ((600, 450), (256, 192)), ((1, 900), (1, 256)), ((9, 5), (9, 5))],
)
def test_large_images_are_reduced_and_small_ones_kept(shape, expected):
    assert np.array_equal(pixels_of(np.full(shape, 77, np.uint8)), np.full((*expected, 3), 77))


@pytest.mark.parametrize("progressive", [False, True])
def test_a_large_photo_reads_like_its_small_copy(progressive):
    small = Image.fromarray(data.immunohistochemistry()).crop((0, 0, 512, 384))
    large = encoded(small.resize((2560, 1920)), "JPEG", quality=95, progressive=progressive)
    assert difference(pixels_of(large), pixels_of(small)) < 2


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        pytest.param(b"", "is empty", id="empty"),
        pytest.param(b"patient,age\n", "not an image", id="text"),
        pytest.param(encoded(NOISE, "JPEG")[:-300], "truncated", id="cut JPEG"),
        pytest.param(encoded(NOISE)[:-300], "truncated", id="cut PNG"),
        pytest.param(np.zeros((0, 4, 3)), "not an image", id="empty array"),
        pytest.param(np.zeros((3, 9, 9)), "channels last", id="channels first"),
        pytest.param(np.full((4, 4), np.nan), "NaN", id="NaN"),
        pytest.param(Image.new("RGB", (0, 0)), "no pixels", id="empty PIL image"),
    ],
)
def test_bad_input_is_an_image_error_with_its_cause(source, cause):
    with pytest.raises(ImageError, match=cause):
        read_picture(source, 256)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("format", ["JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP"])
def test_a_file_cut_at_any_point_is_an_image_error(format):
    content = encoded(NOISE, format)
    for length in [*range(200), *range(200, len(content) - 50, 61)]:
        with pytest.raises(ImageError):
            read_picture(content[:length], 256)


def test_a_missing_file_is_an_image_error(tmp_path):
    with pytest.raises(ImageError, match="no such file"):
        read_picture(tmp_path / "gone.png", 256)


def test_real_photos_in_all_orientations_read_upright():
    first, *others = (pixels_of(path) for path in sorted((data_set("formats") / "exif").iterdir()))
    assert first.shape == (256, 192, 3)
    assert max(difference(first, other) for other in others) < difference(first, first[:, ::-1]) / 2


@pytest.mark.parametrize(("side", "expected"), [(512, 256), (150, 150)])
def test_a_thumbnail_is_a_small_jpeg_of_the_picture_without_exif(side, expected):
    picture = read_picture(encoded(data.immunohistochemistry(), "JPEG", exif=oriented(6)), side)
    image = Image.open(io.BytesIO(thumbnail(picture)))
    assert (image.format, image.size, dict(image.getexif())) == ("JPEG", (expected, expected), {})
    assert difference(np.asarray(image), pixels_of(picture.pixels)) < 8
