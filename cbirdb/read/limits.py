"""The most that one file may hold. Each limit lies above real use, and is checked before decoding."""

from cbirdb.errors import ImageError

MAX_PIXELS = 300_000_000  # in one frame; the largest phone photos have 200 million
MAX_FRAMES = 10_000  # five minutes of ultrasound at 30 frames a second are 9,000
MAX_FILE_SIZE = 4_000_000_000  # bytes; a whole slide is never read at once, and has no limit


def check_pixels(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise ImageError(
            f"at {width:,} x {height:,} it is past the limit of {MAX_PIXELS:,} pixels; reduce or tile it"
        )


def check_frames(count: int) -> None:
    if count > MAX_FRAMES:
        raise ImageError(f"the file is past the limit of {MAX_FRAMES:,} frames; split it")


def check_file_size(size: int) -> None:
    if size > MAX_FILE_SIZE:
        raise ImageError(
            f"the file of {size:,} bytes is past the limit of {MAX_FILE_SIZE:,} bytes; compress or split it"
        )
