"""Exact search for similar medical images, in DuckDB."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from cbirdb.errors import CbirError

if TYPE_CHECKING:
    from cbirdb.collection import Collection
    from cbirdb.extension import connect, interrupt, load

__all__ = ["CbirError", "Collection", "connect", "interrupt", "load"]


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that `cbirdb --help` need not wait for DuckDB and Numba.
    if name not in __all__:
        raise AttributeError(f"module 'cbirdb' has no attribute '{name}'")
    return getattr(import_module("cbirdb.collection" if name == "Collection" else "cbirdb.extension"), name)
