"""Loading the library in the least time, for a process that runs one command and ends."""

import gc
import sys
from importlib import import_module
from importlib.abc import MetaPathFinder


def load_library() -> None:
    """Import what every command needs, without what its libraries import just to see if it is there."""
    if "numba" in sys.modules:
        return  # inside a larger program, whose imports and garbage are not ours to manage
    # Imports make a great many objects and no garbage. Frozen, they are not walked again, even at exit.
    gc.disable()
    try:
        with _Hidden("pandas"):  # PyArrow looks for it when it builds its first array
            import_module("pyarrow").array([])
        with _Hidden("scipy.linalg"):  # Numba looks for BLAS here, only to speed up np.convolve
            import_module("numba.np.arraymath")
        import_module("cbirdb.collection")
        gc.freeze()
    finally:
        gc.enable()


class _Hidden(MetaPathFinder):
    """Inside `with`, importing this module fails as if it were not installed."""

    def __init__(self, module: str) -> None:
        self._module = module

    def __enter__(self) -> None:
        sys.meta_path.insert(0, self)

    def __exit__(self, *_: object) -> None:
        sys.meta_path.remove(self)

    def find_spec(self, fullname: str, path: object = None, target: object = None) -> None:
        if fullname == self._module:
            raise ModuleNotFoundError(fullname, name=fullname)
