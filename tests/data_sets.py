"""Where the real images are. Tests and benchmarks find them through CBIRDB_DATA alone."""

import os
from pathlib import Path

import pytest

DATA = Path(os.environ.get("CBIRDB_DATA", Path(__file__).parents[2] / "shared" / "data"))


def data_set(name):
    """The folder of a real data set. Skips the test where it is absent."""
    if not (DATA / name).is_dir():
        pytest.skip(f"needs the {name} images: set CBIRDB_DATA to the folder that holds them")
    return DATA / name
