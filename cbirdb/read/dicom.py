"""Telling a DICOM file, opening it, and the tags that become columns."""

import io
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING

from cbirdb.errors import CbirError, ImageError

if TYPE_CHECKING:
    from pydicom import Dataset

HEAD_SIZE = 132  # the bytes that `is_dicom` looks at
COLUMNS = {
    "study_uid": "StudyInstanceUID",
    "series_uid": "SeriesInstanceUID",
    "instance_uid": "SOPInstanceUID",
    "modality": "Modality",
    "body_part": "BodyPartExamined",
}
# Old files have no preamble, and begin with one of these tags.
_FIRST_TAGS = (b"\2\0\0\0", b"\2\0\1\0", *(b"\x08\0%c\0" % element for element in (0, 1, 5, 8, 0x12, 0x16)))
_NOT_TEXT = ("SQ", "OB", "OD", "OF", "OL", "OV", "OW", "UN", "NONE")


def is_dicom(content: bytes) -> bool:
    return content.startswith(b"DICM", 128) or content.startswith(_FIRST_TAGS)


def check_tags(extra: Sequence[str]) -> None:
    """Refuse a keyword that DICOM does not have, or whose value is not text or numbers."""
    if not extra:
        return
    from difflib import get_close_matches

    from pydicom.datadict import dictionary_VR, keyword_dict

    for keyword in extra:
        if not keyword or keyword not in keyword_dict:
            close = get_close_matches(keyword, keyword_dict, 1) or ["StudyDate"]
            raise CbirError(f"DICOM has no tag named '{keyword}': give a keyword, such as {close[0]}.")
        if any(kind in _NOT_TEXT for kind in dictionary_VR(keyword).split(" or ")):
            raise CbirError(f"the DICOM tag {keyword} holds no text or numbers: name a tag that does.")


def read_tags(content: bytes, extra: Sequence[str] = ()) -> dict[str, str]:
    """The COLUMNS, and the `extra` tags under their keywords. Those that are absent or empty are left out."""
    if not is_dicom(content):
        return {}
    from pydicom.multival import MultiValue

    tags = {}
    with dicom_errors():
        dataset = open_dataset(content, with_pixels=False)
        for name, keyword in (COLUMNS | dict(zip(extra, extra, strict=True))).items():
            value = dataset.get(keyword, dataset.file_meta.get(keyword))
            values = value if isinstance(value, MultiValue | list) else [value]
            if value is not None and (text := "\\".join(map(str, values)).strip()):
                tags[name] = text
    return tags


def open_dataset(content: bytes, with_pixels: bool = True) -> "Dataset":
    from pydicom import dcmread

    _silence_pydicom()
    return dcmread(io.BytesIO(content), stop_before_pixels=not with_pixels, force=True)


@contextmanager
def dicom_errors() -> Iterator[None]:
    """Raise any failure as an ImageError without pydicom's words, which may quote a patient's tags."""
    try:
        yield
    except (ImageError, MemoryError):
        raise
    except Exception:
        raise ImageError("the DICOM file is damaged or truncated; export it again") from None


@cache
def _silence_pydicom() -> None:
    # Its warnings quote tags too. A filter for the one call would not be safe between threads.
    warnings.filterwarnings("ignore", category=UserWarning, module=r"pydicom\.")
