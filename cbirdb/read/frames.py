"""Choosing a file's decoder by its content. A decoder's library is imported when its first file is met."""

from pathlib import Path

from cbirdb.errors import ImageError
from cbirdb.read.common import common_frames
from cbirdb.read.dicom import is_dicom
from cbirdb.read.frame import Frames
from cbirdb.read.limits import check_file_size

_TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_HEIF_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1")


def file_content(source: Path | bytes) -> bytes:
    if isinstance(source, bytes):
        return source
    check_file_size(source.stat().st_size)
    return source.read_bytes()


def open_frames(content: bytes, side: int | None = None) -> Frames:
    """The images in a file. Given the long side that is wanted, a decoder may leave out finer detail."""
    if not content:
        raise ImageError("the file is empty")
    if is_dicom(content):  # first, since its preamble may pose as a TIFF
        from cbirdb.read.dicom_frames import dicom_frames

        return dicom_frames(content)
    if content.startswith(_TIFF_SIGNATURES):
        from cbirdb.read.tiff import tiff_frames

        return tiff_frames(content)
    if _is_heif(content):
        from cbirdb.read.heif import heif_frames

        return heif_frames(content)
    return common_frames(content, side)


def _is_heif(content: bytes) -> bool:
    if content[4:8] != b"ftyp" or content[8:12] not in _HEIF_BRANDS:
        return False
    return b"avif" not in content[: int.from_bytes(content[:4])]  # AVIF shares the container
