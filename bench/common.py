"""What the benchmarks share: where the data is, how things are timed, and how figures are printed."""

import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT / "tests"))  # the reference implementations live with the tests

from data_sets import DATA  # noqa: E402

__all__ = ["CORES", "DATA", "WORK", "cbirdb_process", "milliseconds", "print_table", "process"]

WORK = Path(os.environ.get("CBIRDB_BENCH_WORK", ROOT / "bench" / "work"))
WORK.mkdir(parents=True, exist_ok=True)
CORES = os.cpu_count()


def milliseconds(function, inputs, warm_up=3):
    """The median and the 95th percentile of one call, over the inputs."""
    for value in inputs[:warm_up]:
        function(value)
    times = []
    for value in inputs:
        started = time.perf_counter()
        function(value)
        times.append(time.perf_counter() - started)
    return np.percentile(times, [50, 95]) * 1000


def process(*command):
    """A whole process's seconds, and its peak memory in megabytes."""
    started = time.perf_counter()
    child = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise RuntimeError(f"failed: {' '.join(map(str, command))}")
    return time.perf_counter() - started, usage.ru_maxrss / 1024


def cbirdb_process(*arguments):
    return process(Path(sys.executable).with_name("cbirdb"), *arguments)


def print_table(header, rows):
    """As Markdown, a row as soon as it is measured."""
    print("\n| " + " | ".join(header) + " |\n" + "|---" * len(header) + "|")
    for row in rows:
        print(
            "| " + " | ".join(f"{v:.3g}" if isinstance(v, float) else str(v) for v in row) + " |", flush=True
        )
