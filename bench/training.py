"""Time and peak memory of whole `train`, `evaluate` and `audit` processes, against the number of images.

python bench/training.py [COUNT...]

Each collection of crops is copied first, so the one that other benchmarks search stays untrained.
"""

import shutil
import sys
import tempfile

from common import WORK, cbirdb_process, print_table
from crops import crop_database

COMMANDS = ("train",), ("evaluate", "--metric", "learned"), ("audit", "--limit", "100")


def measure(count):
    with tempfile.TemporaryDirectory(dir=WORK) as folder:
        path = shutil.copy(crop_database(count), folder)
        for command, *options in COMMANDS:
            seconds, megabytes = cbirdb_process(command, path, *options)
            yield f"{count:,}", " ".join([command, *options]), round(seconds), round(megabytes)


if __name__ == "__main__":
    counts = map(int, sys.argv[1:] or (10_000, 100_000, 1_000_000))
    print_table(["Images", "Command", "Seconds", "Peak MB"], (row for n in counts for row in measure(n)))
