"""The public sample files, each against another decoder or the standard's formulas."""

import imagecodecs
import numpy as np
import pillow_heif
import pydicom
import pytest
from data_sets import DATA, data_set
from PIL import Image, ImageSequence
from pydicom.encaps import generate_frames
from test_read_dicom import windowed
from test_read_formats import FROM_P3, in_srgb
from test_read_photos import STORED, as_rgb, difference

from cbirdb.errors import ImageError
from cbirdb.read.photos import read_frames, read_picture

FOLDERS = ("bmp", "dicom", "exif", "heic", "jpeg", "png", "tiff", "webp")
FILES = [path for folder in FOLDERS for path in sorted((DATA / "formats" / folder).glob("*"))]


def over_white(samples):
    samples = np.atleast_3d(samples / np.iinfo(samples.dtype).max * 255)
    if samples.shape[2] in (2, 4):
        samples = 255 - (255 - samples[..., :-1]) * samples[..., -1:] / 255
    return [samples * np.ones(3)]


def from_ybr(y, cb, cr):
    cb, cr = cb - 128.0, cr - 128.0
    return np.dstack([y + 1.402 * cr, y - 0.344136 * cb - 0.714136 * cr, y + 1.772 * cb]).clip(0, 255)


def dicom_reference(path):
    tags = pydicom.dcmread(path)
    shape, content, kind = (tags.Rows, tags.Columns), tags.PixelData, tags.PhotometricInterpretation
    if tags.file_meta.TransferSyntaxUID.is_compressed:
        frames = list(generate_frames(content, number_of_frames=tags.get("NumberOfFrames", 1)))
        if kind != "RGB":
            return [imagecodecs.jpeg8_decode(frame) for frame in frames]
        planes = [np.frombuffer(imagecodecs.dicomrle_decode(frame, "u1"), "u1") for frame in frames]
        return [np.dstack(each.reshape(3, *shape)) for each in planes]
    samples = np.frombuffer(content, f"<{'ui'[tags.PixelRepresentation]}{tags.BitsAllocated // 8}")
    if kind == "RGB":
        return [samples[: np.prod(shape) * 3].reshape(*shape, 3)]
    if kind == "YBR_FULL_422":
        pairs = samples.reshape(tags.Rows, -1, 4)
        return [from_ybr(pairs[..., :2].reshape(shape), *(pairs[..., c].repeat(2, 1) for c in (2, 3)))]
    if kind == "PALETTE COLOR":
        tables = [tags[f"{name}PaletteColorLookupTableData"].value for name in ("Red", "Green", "Blue")]
        return [np.dstack([np.frombuffer(table, "<u2")[samples.reshape(shape)] / 257 for table in tables])]
    values = samples.reshape(shape) * float(tags.get("RescaleSlope", 1)) + tags.get("RescaleIntercept", 0)
    if "WindowWidth" in tags:
        grey = windowed(values, tags.WindowCenter, tags.WindowWidth)
    else:
        grey = (values - values.min()) / np.ptp(values) * 255
    return [as_rgb(255 - grey if kind == "MONOCHROME1" else grey)]


def reference(path):
    content = path.read_bytes()
    match path.parent.name, path.stem:
        case "dicom", _:
            return dicom_reference(path)
        case "heic", _:  # the same libheif, but at the file's own depth
            images = sorted(pillow_heif.open_heif(path, False), key=lambda image: not image.info["primary"])
            return [over_white(np.asarray(image))[0] for image in images]
        case "exif", stem:
            undoing = {"6": 8, "8": 6}.get(stem[-1], int(stem[-1]))
            return [STORED[undoing](managed(path, imagecodecs.jpeg8_decode(content)))]
        case "jpeg", "pil_sample_cmyk":  # Adobe stores the inks inverted
            blank = imagecodecs.jpeg8_decode(content, outcolorspace="CMYK") / 255
            return [blank[..., :3] * blank[..., 3:] * 255]
        case "jpeg", "P3-sRGB-blue":  # its profile has a gamma of 2.2
            return [in_srgb((imagecodecs.jpeg8_decode(content) / 255) ** 2.2, FROM_P3)]
        case "jpeg", _:
            return [managed(path, imagecodecs.jpeg8_decode(content))]
        case "tiff", "16bit.cropped" | "16bit.MM.cropped":  # they fill 10 bits
            return [as_rgb(np.asarray(Image.open(path)) / 1023 * 255)]
        case "tiff", _:
            return [np.asarray(page.convert("RGB")) for page in ImageSequence.Iterator(Image.open(path))]
        case folder, _:
            return over_white(getattr(imagecodecs, f"{folder}_decode")(content))


def managed(path, pixels):
    if profile := Image.open(path).info.get("icc_profile"):
        return imagecodecs.cms_transform(pixels, profile, imagecodecs.cms_profile("srgb"))
    return pixels


@pytest.mark.filterwarnings("ignore::ResourceWarning")
@pytest.mark.parametrize("path", FILES, ids=lambda path: path.name)
def test_each_frame_of_a_sample_has_the_right_pixels(path):
    for picture, expected in zip(read_frames(path.read_bytes(), 4096), reference(path), strict=True):
        assert picture.pixels.shape == expected.shape
        assert difference(picture.pixels, expected) < 0.75
        assert np.abs(picture.pixels - expected.astype(float)).max() < 5


def test_the_one_other_sample_is_a_slide_and_is_never_one_picture():
    slide = data_set("formats") / "wsi" / "CMU-1-Small-Region.svs"
    assert len(FILES) == 45
    with pytest.raises(ImageError, match=r"whole slide.*cbirdb\[slides\]"):
        read_picture(slide, 256)
