"""Names for the arrays that pass between the stages."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Pixels = NDArray[np.uint8]  # height x width x 3, sRGB
Mask = NDArray[np.bool_]  # height x width
Vector = NDArray[np.float32]
Ids = NDArray[np.int64]


def frozen(array: Array) -> Array:
    """Read-only and contiguous, as a mapped array is. Numba compiles a kernel again for any other layout."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view
