"""What the benchmarks share: where the data is, how things are timed, and how figures are printed."""

import math
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT / "tests"))  # the reference implementations live with the tests

from data_sets import DATA  # noqa: E402

__all__ = ["CORES", "DATA", "WORK", "cbirdb_process", "milliseconds", "print_table", "process", "seconds"]

WORK = Path(os.environ.get("CBIRDB_BENCH_WORK", ROOT / "bench" / "work"))
WORK.mkdir(parents=True, exist_ok=True)
CORES = os.cpu_count()


def milliseconds(function, inputs, warm_up=3, patience=math.inf):
    """The median and the 95th percentile of one call, over as many inputs as `patience` seconds allow."""
    for value in inputs[:warm_up]:
        function(value)
    times = []
    for value in inputs:
        times.append(seconds(function, value))
        if sum(times) > patience:
            break
    return np.percentile(times, [50, 95]) * 1000


def seconds(function, *arguments, **options):
    started = time.perf_counter()
    function(*arguments, **options)
    return time.perf_counter() - started


def process(*command):
    """A whole process's seconds, and its peak memory in megabytes."""
    started = time.perf_counter()
    child = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
    messages = child.stderr.read().decode()
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise RuntimeError(f"failed: {' '.join(map(str, command))}\n{messages}")
    return time.perf_counter() - started, usage.ru_maxrss / 1024


def cbirdb_process(*arguments):
    return process(Path(sys.executable).with_name("cbirdb"), *arguments)


def cell(value):
    if not isinstance(value, float):
        return str(value)
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def print_table(header, rows):
    """As Markdown, a row as soon as it is measured."""
    print("\n| " + " | ".join(header) + " |\n" + "|---" * len(header) + "|", flush=True)
    for row in rows:
        print("| " + " | ".join(map(cell, row)) + " |", flush=True)
