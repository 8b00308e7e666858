"""Pictures in a form that a browser can show, and drawn outlines in the form that search reads."""

import io

from PIL import ExifTags, Image

from cbirdb.errors import ImageError
from cbirdb.picture import Picture
from cbirdb.read.decoding import image_errors
from cbirdb.read.frames import open_frames

SHOWN_SIDE = 1600


def as_jpeg(picture: Picture) -> bytes:
    """From the pixels alone, so that no EXIF field or DICOM tag goes with it."""
    encoded = io.BytesIO()
    Image.fromarray(picture.pixels).save(encoded, "JPEG", quality=90, subsampling=0)
    return encoded.getvalue()


def upright_mask(content: bytes) -> bytes:
    """The mask, stating that it is upright. One that states nothing would be turned with its photo."""
    exif, encoded = Image.Exif(), io.BytesIO()
    exif[ExifTags.Base.Orientation] = 1
    try:
        with image_errors():
            open_frames(content)[0]().image.save(encoded, "PNG", exif=exif, compress_level=1)
    except ImageError as error:
        raise ImageError(f"the mask cannot be used: {error}.") from error
    return encoded.getvalue()
