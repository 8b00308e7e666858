"""Spreading work over the cores. Threads are enough: the kernels and the decoders release the GIL."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

from numba import config

Item = TypeVar("Item")
Result = TypeVar("Result")

CORES: int = config.NUMBA_NUM_THREADS


def _start_helpers() -> None:
    global _helpers
    _helpers = ThreadPoolExecutor(max(CORES - 1, 1), thread_name_prefix="cbirdb")


_helpers: ThreadPoolExecutor
_start_helpers()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_helpers)


def together(function: Callable[[Item], Result], parts: Sequence[Item]) -> list[Result]:
    """Do a few short jobs at once. The caller takes the first, and any that no helper has started."""
    handed_out = [(part, _helpers.submit(function, part)) for part in parts[1:]]
    results = [function(parts[0])]
    return results + [function(part) if job.cancel() else job.result() for part, job in handed_out]


def batched(items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    rest = iter(items)
    while batch := list(islice(rest, size)):
        yield batch


def streamed(
    function: Callable[[Item], Result], items: Iterable[Item], ahead: int = 4
) -> Generator[Result, None, None]:
    """`map` on all cores, in order, with at most `ahead` items a core in hand."""
    pool = ThreadPoolExecutor(CORES)
    running: deque[Future[Result]] = deque()
    try:
        for item in items:
            running.append(pool.submit(function, item))
            if len(running) >= ahead * CORES:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
