"""The one scale at which features are taken, so that a photo and a smaller copy of it look alike."""

WORKING_SIDE = 256  # the long side, in pixels


def reduced_size(size: tuple[int, int], side: int) -> tuple[int, int]:
    """The size with its long side brought down to `side`. A smaller one stays as it is."""
    factor = min(side / max(size), 1.0)
    return max(round(size[0] * factor), 1), max(round(size[1] * factor), 1)
