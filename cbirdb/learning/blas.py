"""Keeping BLAS to one thread while a metric is learned or measured."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """NumPy and SciPy each bring a BLAS, whose idle threads spin on the cores that the other and we need."""
    import scipy.linalg  # noqa: F401  (only a library that is loaded can be limited)
    from threadpoolctl import threadpool_limits

    with threadpool_limits(1, "blas"):
        yield
