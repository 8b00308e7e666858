"""A DICOM file's frames as a viewer shows them, through pydicom."""

from functools import cache, partial

import numpy as np
from PIL import Image
from pydicom import Dataset, uid
from pydicom.pixels.decoders.base import Decoder, get_decoder
from pydicom.pixels.processing import apply_color_lut, apply_modality_lut, apply_voi, apply_windowing
from pydicom.pixels.utils import as_pixel_options

from cbirdb.arrays import Array
from cbirdb.errors import ImageError
from cbirdb.read.depth import stretched
from cbirdb.read.dicom import dicom_errors, open_dataset
from cbirdb.read.frame import Frame, Frames
from cbirdb.read.limits import check_frames, check_pixels

_PIXEL_TAGS = ("PixelData", "FloatPixelData", "DoubleFloatPixelData")
_PLAIN_SYNTAXES = {  # by whether the value representation is implicit, and the byte order little-endian
    (True, True): uid.ImplicitVRLittleEndian,
    (False, True): uid.ExplicitVRLittleEndian,
    (False, False): uid.ExplicitVRBigEndian,
}


def dicom_frames(content: bytes) -> Frames:
    with dicom_errors():
        dataset = open_dataset(content)
        if not any(keyword in dataset for keyword in _PIXEL_TAGS):
            raise ImageError(_why_no_pixels(dataset))
        count = max(int(dataset.get("NumberOfFrames") or 1), 1)
        check_frames(count)
        check_pixels(dataset.Columns, dataset.Rows)
        if not dataset.file_meta.get("TransferSyntaxUID"):
            implicit, little = dataset.original_encoding
            dataset.file_meta.TransferSyntaxUID = _PLAIN_SYNTAXES[bool(implicit), bool(little)]
        decoder = _decoder(dataset.file_meta.TransferSyntaxUID)
    return [partial(_decode, dataset, decoder, number) for number in range(count)]


def _why_no_pixels(dataset: Dataset) -> str:
    kind = uid.UID(dataset.get("SOPClassUID") or dataset.file_meta.get("MediaStorageSOPClassUID") or "")
    if not kind.keyword or "Image" in kind.name:
        return "the DICOM file has no pixels, so it is truncated or no image; export it again"
    return f"the DICOM file is no image but {kind.name.removesuffix(' Storage')}; leave it out"


@cache
def _decoder(syntax: uid.UID) -> Decoder:
    if syntax in (*uid.UncompressedTransferSyntaxes, uid.RLELossless):
        return get_decoder(syntax)
    decoder = Decoder(syntax)  # our own, so that the pixels do not depend on what else is installed
    if syntax == uid.JPEGBaseline8Bit:
        decoder.add_plugin("pillow", ("pydicom.pixels.decoders.pillow", "_decode_frame"))
        return decoder
    from cbirdb.read import dicom_codecs

    if not dicom_codecs.is_available(syntax):
        name = syntax.name if syntax.keyword else "a private format"
        raise ImageError(f"the DICOM file is compressed as {name}, which is not read; export it uncompressed")
    decoder.add_plugin("imagecodecs", (dicom_codecs.__name__, "decode_frame"))
    return decoder


def _decode(dataset: Dataset, decoder: Decoder, number: int) -> Frame:
    with dicom_errors():
        samples = decoder.as_array(dataset, index=number, **as_pixel_options(dataset, as_rgb=True))[0]
        if samples.ndim == 3:
            pixels = stretched(samples, 0, 2**dataset.BitsStored - 1)
        elif dataset.PhotometricInterpretation == "PALETTE COLOR":
            colors = apply_color_lut(samples, dataset)[..., :3]
            pixels = stretched(colors, 0, 65535 if colors.max() > 255 else 255)  # some fill 8 of the 16 bits
        else:
            pixels = _grey(samples, dataset, number)
        image = Image.fromarray(pixels)
        profile = (dataset.get("OpticalPathSequence") or [dataset])[0].get("ICCProfile")
        return Frame(image, image.size, None, profile)


def _grey(samples: Array, dataset: Dataset, number: int) -> Array:
    rescale = _of_frame(dataset, number, "PixelValueTransformationSequence")
    is_rescaled = None not in (rescale.get("RescaleSlope"), rescale.get("RescaleIntercept"))
    has_table = bool(rescale.get("ModalityLUTSequence"))
    values = apply_modality_lut(samples, rescale) if is_rescaled or has_table else samples
    view = _of_frame(dataset, number, "FrameVOILUTSequence")
    if view.get("VOILUTSequence"):
        pixels = _looked_up(values, view.VOILUTSequence[0], dataset)
    elif window := _window(view):
        pixels = stretched(apply_windowing(values, window), 0, 255)
    elif dataset.get("BitsStored") == 8 and values.min() >= 0 and values.max() <= 255:
        pixels = stretched(values, 0, 255)
    else:
        counted = np.isfinite(values) & (samples != dataset.get("PixelPaddingValue"))
        inside = values[counted] if counted.any() else np.zeros(1)
        black = float(inside.min())
        pixels = stretched(np.where(counted, values, black), black, float(inside.max()))
    # A file that says both means one inversion.
    is_negative = dataset.PhotometricInterpretation == "MONOCHROME1"
    return 255 - pixels if is_negative or dataset.get("PresentationLUTShape") == "INVERSE" else pixels


def _of_frame(dataset: Dataset, number: int, macro: str) -> Dataset:
    """Where a frame's settings are: in its own functional group, the shared one, or the file's plain tags."""
    own = dataset.get("PerFrameFunctionalGroupsSequence") or []
    for group in (*own[number : number + 1], *(dataset.get("SharedFunctionalGroupsSequence") or [])):
        if group.get(macro):
            settings = Dataset(group.get(macro)[0])
            settings.file_meta = dataset.file_meta  # a table's byte order
            return settings
    return dataset


def _looked_up(values: Array, stored: Dataset, dataset: Dataset) -> Array:
    count, first, depth = stored.LUTDescriptor
    # pydicom holds positions in the entries' type, so it wraps round in a long table said to be of 8 bits.
    table, view = Dataset(), Dataset()
    table.add_new("LUTDescriptor", "US", [count, 0, 16])
    table.add(stored["LUTData"])
    view.VOILUTSequence, view.file_meta = [table], dataset.file_meta
    positions = (np.rint(values.astype(np.float64)) - first).clip(0, 65535).astype(np.int32)
    return stretched(apply_voi(positions, view), 0, 2**depth - 1)


def _window(view: Dataset) -> Dataset | None:
    """The first window, if there is a usable one, as that of an 8-bit image so that it gives 0 to 255."""
    if view.get("WindowCenter") is None or view.get("WindowWidth") is None:
        return None
    center, width = (float(np.ravel(view.get(keyword))[0]) for keyword in ("WindowCenter", "WindowWidth"))
    if width <= 0:
        return None
    window = Dataset()
    window.PhotometricInterpretation, window.BitsStored, window.PixelRepresentation = "MONOCHROME2", 8, 0
    window.WindowCenter, window.WindowWidth = center, width
    window.VOILUTFunction = view.get("VOILUTFunction") or ("LINEAR" if width > 1 else "LINEAR_EXACT")
    return window
