"""The small copy of each image that the database keeps for showing results."""

import io

from PIL import Image

from cbirdb.picture import Picture
from cbirdb.read.scale import reduced_size

THUMBNAIL_SIDE = 256


def thumbnail(picture: Picture) -> bytes:
    """A JPEG made from the pixels alone, so that no EXIF field of the original reaches the database."""
    image = Image.fromarray(picture.pixels)
    if max(image.size) > THUMBNAIL_SIDE:
        image = image.resize(reduced_size(image.size, THUMBNAIL_SIDE), Image.Resampling.BILINEAR)
    encoded = io.BytesIO()
    image.save(encoded, "JPEG", quality=75)
    return encoded.getvalue()
