"""DICOM reads as a viewer shows it, and gives away no tag that was not asked for."""

import io
import traceback
from pathlib import Path

import imagecodecs
import numpy as np
import pydicom
import pytest
from PIL import Image
from pydicom import Dataset, uid
from pydicom.encaps import encapsulate
from test_read_photos import NOISE, RAMP, as_rgb, difference, encoded, pixels_of

from cbirdb.errors import CbirError, ImageError
from cbirdb.read.dicom import check_tags, read_tags
from cbirdb.read.photos import read_frames, read_picture
from cbirdb.read.walk import image_files

SAMPLES = Path(pydicom.__file__).parent / "data" / "test_files"
DEEP = RAMP.astype(np.uint16) * 16
STEPS = RAMP.astype(float)


def item(**tags):
    dataset = Dataset()
    dataset.update(tags)
    return dataset


def table(values, first, depth):
    lut = Dataset()
    lut.add_new("LUTDescriptor", "US", [len(values), first, depth])
    lut.add_new("LUTData", "US", [int(value) for value in values])
    return [lut]


def dicom(samples, photometric="MONOCHROME2", bits=None, syntax=None, **tags):
    dataset = item(SOPClassUID=uid.SecondaryCaptureImageStorage, PatientName="Roe^Jane")
    dataset.set_pixel_data(samples, photometric, bits or 8 * samples.itemsize)
    dataset.update(tags)
    if syntax:
        dataset.file_meta.TransferSyntaxUID = syntax
    buffer = io.BytesIO()
    dataset.save_as(buffer, enforce_file_format=True)
    return buffer.getvalue()


def windowed(values, center, width):
    """PS3.3 C.11.2.1.2.1."""
    return np.clip((values - (center - 0.5)) / (width - 1) + 0.5, 0, 1) * 255


def assert_shows(content, expected, frame=0):
    found = read_picture(content, 256, frame).pixels
    assert np.abs(found - (as_rgb(expected) if expected.ndim == 2 else expected).astype(float)).max() < 0.51


GREYS = {
    "8 bits as they are": (RAMP // 2, {}, RAMP // 2),
    "no window": (DEEP + 500, {}, RAMP),
    "blank": (DEEP * 0 + 9, {}, RAMP * 0),
    "the first window": (
        DEEP,
        {"WindowCenter": [900, 5], "WindowWidth": [700, 5]},
        windowed(STEPS * 16, 900, 700),
    ),
    "a window in Hounsfield units": (
        DEEP.astype(np.int16) - 2000,
        {"RescaleSlope": 0.5, "RescaleIntercept": -24, "WindowCenter": 40, "WindowWidth": 400},
        windowed((STEPS * 16 - 2000) / 2 - 24, 40, 400),
    ),
    "a negative slope": (DEEP, {"RescaleSlope": -1, "RescaleIntercept": 0}, 255 - RAMP),
    "a sigmoid": (
        DEEP,
        {"WindowCenter": 2000, "WindowWidth": 900, "VOILUTFunction": "SIGMOID"},
        255 / (1 + np.exp(-4 * (STEPS * 16 - 2000) / 900)),
    ),
    "a window of no width": (DEEP, {"WindowCenter": 0, "WindowWidth": 0}, RAMP),
    "empty tags": (
        DEEP,
        dict.fromkeys(["WindowCenter", "WindowWidth", "RescaleSlope", "RescaleIntercept"]),
        RAMP,
    ),
    "a VOI table": (DEEP, {"VOILUTSequence": table(np.arange(4096) // 2, 0, 12)}, STEPS * 8 * 255 / 4095),
    "a long 8-bit VOI table": (DEEP, {"VOILUTSequence": table(np.arange(4096) // 32, 0, 8)}, RAMP // 2),
    "a modality table": (DEEP, {"ModalityLUTSequence": table(np.arange(4096)[::-1], 0, 16)}, 255 - RAMP),
    "an inverse shape": (RAMP, {"PresentationLUTShape": "INVERSE"}, 255 - RAMP),
}


@pytest.mark.parametrize("name", GREYS)
def test_grey_goes_through_the_modality_and_the_window(name):
    samples, tags, expected = GREYS[name]
    assert_shows(dicom(samples, **tags), expected)


@pytest.mark.parametrize("tags", [{}, {"PresentationLUTShape": "INVERSE"}])
def test_monochrome1_is_inverted_once_and_after_its_window(tags):
    content = dicom(DEEP, "MONOCHROME1", 12, WindowCenter=900, WindowWidth=700, **tags)
    assert_shows(content, 255 - windowed(STEPS * 16, 900, 700))


def test_padding_does_not_flatten_the_picture():
    samples = DEEP.astype(np.int16)
    samples[5, 5] = -30000
    content = dicom(samples, PixelPaddingValue=-30000)
    assert_shows(content, np.where(samples < 0, 0, RAMP))


def test_each_frame_has_the_window_of_its_functional_group():
    centers = (100, 900, 2000)
    content = dicom(
        np.stack([DEEP] * 3),
        SharedFunctionalGroupsSequence=[
            item(PixelValueTransformationSequence=[item(RescaleSlope=1, RescaleIntercept=-1000)])
        ],
        PerFrameFunctionalGroupsSequence=[
            item(FrameVOILUTSequence=[item(WindowCenter=center, WindowWidth=500)]) for center in centers
        ],
    )
    for frame, center in enumerate(centers):
        assert_shows(content, windowed(STEPS * 16 - 1000, center, 500), frame)


def test_frames_come_in_order_and_each_has_its_own_full_pixels():
    frames = np.stack([NOISE, NOISE[::-1], 255 - NOISE])
    content = dicom(frames, "RGB")
    assert np.array_equal([picture.full_pixels() for picture in read_frames(content, 16)], frames)
    with pytest.raises(ImageError, match="frames are 0 to 2"):
        read_picture(content, 16, 3)


def test_colour_is_converted_from_ybr_depth_and_palette():
    ybr = np.asarray(Image.fromarray(NOISE).convert("YCbCr"))
    assert difference(pixels_of(dicom(ybr, "YBR_FULL")), NOISE) < 1.5
    assert_shows(dicom(NOISE.astype(np.uint16) * 4, "RGB", 12), NOISE * 4.0 * 255 / 4095)
    colors, tags = NOISE.reshape(-1, 3)[:256], {}
    for name, entries in zip(("Red", "Green", "Blue"), colors.T, strict=True):
        tags[f"{name}PaletteColorLookupTableDescriptor"] = [256, 0, 16]
        tags[f"{name}PaletteColorLookupTableData"] = (entries.astype("<u2") * 257).tobytes()
    assert_shows(dicom(RAMP, "PALETTE COLOR", **tags), colors[RAMP])


@pytest.mark.parametrize("photometric", ["MONOCHROME2", "RGB"])
@pytest.mark.parametrize("syntax", [uid.JPEGLosslessSV1, uid.JPEGLSLossless, uid.JPEG2000Lossless])
def test_lossless_compression_changes_no_pixel(syntax, photometric):
    samples, bits, expected = (NOISE, 8, NOISE) if photometric == "RGB" else (DEEP, 16, RAMP)
    if syntax == uid.JPEGLosslessSV1:
        frame = imagecodecs.jpeg8_encode(samples, lossless=True, predictor=1, bitspersample=bits)
    elif syntax == uid.JPEGLSLossless:
        frame = imagecodecs.jpegls_encode(samples)
    else:
        frame = imagecodecs.jpeg2k_encode(samples, codecformat="J2K", reversible=True)
    assert_shows(dicom(samples, photometric, bits, syntax, PixelData=encapsulate([bytes(frame)])), expected)


@pytest.mark.parametrize("name", ["RLE", "bigendian", "implicit", "jp2klossless", "jpeg_ls_lossless"])
def test_a_real_scan_is_the_same_in_every_transfer_syntax(name):
    assert np.array_equal(pixels_of(SAMPLES / f"MR_small_{name}.dcm"), pixels_of(SAMPLES / "MR_small.dcm"))


def test_an_old_file_without_a_header_is_read():
    dataset, bare = pydicom.dcmread(io.BytesIO(dicom(RAMP))), io.BytesIO()
    Dataset(dict(dataset.items())).save_as(bare, implicit_vr=True)
    assert b"DICM" not in bare.getvalue()
    assert_shows(bare.getvalue(), RAMP)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        pytest.param((SAMPLES / "rtplan.dcm").read_bytes(), "no image but RT Plan", id="plan"),
        pytest.param(dicom(RAMP, syntax=uid.MPEG4HP41, PixelData=encapsulate([b"ab"])), "MPEG-4", id="video"),
        pytest.param(dicom(RAMP, NumberOfFrames=10_001), "limit of 10,000 frames", id="frames"),
        pytest.param(dicom(RAMP, Rows=60_000, Columns=60_000), "limit of 300,000,000 pixels", id="pixels"),
    ],
)
def test_what_cannot_be_shown_is_refused_with_its_cause(content, cause):
    with pytest.raises(ImageError, match=cause):
        read_picture(content, 256)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_file_cut_at_any_point_is_an_image_error():
    content = dicom(RAMP)
    for length in range(130, len(content), 7):
        with pytest.raises(ImageError):
            read_picture(content[:length], 256)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_an_error_quotes_nothing_of_the_file():
    content = dicom(RAMP, NumberOfFrames="123456").replace(b"123456", b"Roe^Jo")
    with pytest.raises(ImageError) as caught:
        read_picture(content, 256)
    assert "Roe" not in "".join(traceback.format_exception(caught.value))


def test_only_the_five_columns_and_the_tags_asked_for_are_read():
    tags = {"StudyInstanceUID": "1.2", "SeriesInstanceUID": "1.3", "SOPInstanceUID": "1.4"}
    tags |= {"Modality": "XC", "BodyPartExamined": "ARM", "PatientBirthDate": "19700101"}
    content = dicom(RAMP, PixelSpacing=[0.5, 2], SeriesNumber=0, PatientID="", **tags)
    columns = {"study_uid": "1.2", "series_uid": "1.3", "instance_uid": "1.4"}
    columns |= {"modality": "XC", "body_part": "ARM"}
    assert read_tags(content) == columns
    asked = {"PatientName": "Roe^Jane", "PixelSpacing": "0.5\\2.0", "SeriesNumber": "0"}
    assert read_tags(content, [*asked, "PatientID", "StudyDate"]) == columns | asked
    assert read_tags(encoded(NOISE), ["PatientName"]) == {}


@pytest.mark.parametrize(
    ("keyword", "message"),
    [
        ("patientID", "such as PatientID"),
        ("", "no tag"),
        ("PixelData", "no text"),
        ("VOILUTSequence", "no text"),
    ],
)
def test_a_keyword_that_makes_no_column_is_refused(keyword, message):
    check_tags(["PatientID", "Rows"])
    with pytest.raises(CbirError, match=message):
        check_tags([keyword])


def test_dicom_files_are_found_whatever_their_names(tmp_path):
    names = ["1.2.840.1", "1.2.840.2", "IM0001", "IMG.001", "a.DCM"]
    for name in [*names, "DICOMDIR"]:
        (tmp_path / name).write_bytes(dicom(RAMP))
    for name in ("README", "log.1", "1.2.840.1_mask.png"):
        (tmp_path / name).write_text("not one " * 40)
    assert [path.name for path in image_files([tmp_path])] == names
