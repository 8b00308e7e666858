"""A whole warm `cbirdb search` process, beside a process that only imports its libraries.

python bench/startup.py
"""

import sys

from common import DATA, WORK, cbirdb_process, print_table, process

KATHER = DATA / "kather-2016"

if __name__ == "__main__":
    database, query = WORK / "kather.duckdb", min((KATHER / "images").rglob("*.jpg"))
    cbirdb_process("ingest", database, KATHER / "images")
    commands = {
        "cbirdb search": lambda: cbirdb_process("search", database, query),
        "cbirdb --help": lambda: cbirdb_process("--help"),
        "the imports": lambda: process(
            sys.executable, "-c", "import duckdb, numba, pyarrow, PIL.Image, typer"
        ),
    }
    print_table(
        ["Process", "Seconds"], ((name, min(run()[0] for _ in range(5))) for name, run in commands.items())
    )
