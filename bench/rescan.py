"""A second ingest of a folder with nothing new in it, beside the first.

python bench/rescan.py 100000
"""

import sys
import tempfile
from pathlib import Path

from common import WORK, cbirdb_process, print_table
from crops import write_crops


def measure(count):
    crops, _ = write_crops(count)
    with tempfile.TemporaryDirectory(dir=WORK) as folder:
        first, again = (cbirdb_process("ingest", Path(folder) / "crops.duckdb", crops)[0] for _ in range(2))
    return count, first, again, again / first


if __name__ == "__main__":
    print_table(["Files", "First ingest, s", "Again, s", "Share"], map(measure, map(int, sys.argv[1:])))
