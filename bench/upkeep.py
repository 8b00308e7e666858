"""The time and peak memory of `check`, `duplicates` and `remove`, each in a process of its own.

python bench/upkeep.py [IMAGES...]

They work on a copy of a collection of crops. The memory includes the mapped pages of the cache.
"""

import shutil
import sys
import tempfile

from common import WORK, cbirdb_process, print_table
from crops import crop_database

SIZES = 10_000, 100_000
COMMANDS = ("check",), ("duplicates",), ("remove", "--where", "tile = 7")


def measure(count):
    with tempfile.TemporaryDirectory(dir=WORK) as folder:
        database = shutil.copy(crop_database(count), folder)
        cbirdb_process("search", database, 1)  # builds the cache
        for command, *options in COMMANDS:
            seconds, megabytes = cbirdb_process(command, database, *options)
            yield command, f"{count:,}", seconds, 1000 * seconds / count, megabytes


if __name__ == "__main__":
    rows = (row for count in list(map(int, sys.argv[1:])) or SIZES for row in measure(count))
    print_table(["Command", "Images", "Seconds", "ms an image", "Peak MB"], rows)
