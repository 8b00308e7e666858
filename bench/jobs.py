"""The time and peak memory of the long commands, each in a process of its own.

python bench/jobs.py IMAGES [COMMAND...]

They work on a copy of a collection of crops. The memory includes the mapped pages of the cache.
"""

import shutil
import sys
import tempfile

from common import WORK, cbirdb_process, print_table
from crops import crop_database

COMMANDS = {
    "check": (),
    "duplicates": (),
    "remove": ("--where", "tile = 7"),
    "train": (),
    "evaluate": ("--metric", "learned", "--queries", "tile % 500 = 0"),
    "audit": ("--limit", "100"),
}


def measure(count, commands):
    with tempfile.TemporaryDirectory(dir=WORK) as folder:
        database = shutil.copy(crop_database(count), folder)
        cbirdb_process("search", database, 1)  # builds the cache
        for command in commands:
            yield command, f"{count:,}", *cbirdb_process(command, database, *COMMANDS[command])


if __name__ == "__main__":
    print_table(
        ["Command", "Images", "Seconds", "Peak MB"], measure(int(sys.argv[1]), sys.argv[2:] or COMMANDS)
    )
