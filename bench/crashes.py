"""Kill commands at random moments, fill their disk, and press Ctrl-C. Needs fork, so not on Windows.

After each, a copy of what is left must pass `check`, and the same command must end with the tables of an
undisturbed run. Commands are forked from this process, so that no moment is wasted on imports.
"""

import argparse
import io
import json
import os
import random
import resource
import shutil
import signal
import sys
import tempfile
import time
from collections import Counter
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

import duckdb
import pyarrow.csv

from cbirdb.cli.main import main
from cbirdb.ingest import saving

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from conftest import draw_images

IMAGES, BATCH = 300, 16
NAME = "crash.duckdb"


def run(*words):
    with redirect_stdout(io.StringIO()) as said, redirect_stderr(said):
        status = main(list(map(str, words)))
    return status, said.getvalue()


def contents(database):
    """The settings and each table's digest, less the values that are random by design."""
    with duckdb.connect(database, read_only=True) as con:
        tables = con.execute("SELECT table_name FROM duckdb_tables()").fetchall()
        tables.remove(("cbir_settings",))
        settings = {name: json.loads(text) for name, text in con.execute("FROM cbir_settings").fetchall()}
        columns = "COLUMNS(lambda name: name NOT IN ('stamp', 'version', 'collection_id'))"
        return settings | {
            table: con.execute(f"SELECT count(*), sum(hash(*{columns})) FROM {table}").fetchall()
            for (table,) in tables
        }


def size(folder):
    return sum(path.stat().st_blocks * 512 for path in folder.rglob("*"))


def lay_out(source, folder):
    shutil.rmtree(folder, ignore_errors=True)
    return shutil.copytree(source, folder)


class Command:
    """A command, the folder that it starts from, and what it does when left alone."""

    def __init__(self, work, start, name, *options):
        self.work, self.start, self.name, self.options = work, start, name, options
        self.end = lay_out(start, work / f"after-{name}")
        status, said = run(*self.words(self.end))  # here first, which loads the kernels for every fork
        assert status == 0, said
        self.expected = contents(self.end / NAME)
        folder, began = lay_out(start, work / "live"), time.monotonic()
        child = self.fork(folder)
        self.first_write = self.await_write(folder, child) - began
        os.waitpid(child, 0)
        self.seconds = time.monotonic() - began

    def words(self, folder):
        return [self.name, folder / NAME, *self.options]

    def fork(self, folder, largest_file=None):
        if child := os.fork():
            return child
        try:
            with (self.work / "said").open("w") as sys.stderr, redirect_stdout(io.StringIO()):
                if largest_file:
                    resource.setrlimit(resource.RLIMIT_FSIZE, (largest_file, largest_file))
                status = main(list(map(str, self.words(folder))))
            os._exit(status)
        finally:
            os._exit(99)

    def await_write(self, folder, child):
        running = os.WEXITED | os.WNOHANG | os.WNOWAIT
        while not (folder / f"{NAME}.wal").exists() and not os.waitid(os.P_PID, child, running):
            time.sleep(0.001)
        return time.monotonic()

    def wait(self, child):
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), (self.work / "said").read_text()

    def stop(self, rng, how):
        """Half of the moments fall after the first write, since most of a training writes nothing."""
        status = 0
        while status == 0:  # it finished first: draw again
            folder, span = lay_out(self.start, self.work / "live"), self.seconds
            child = self.fork(folder)
            if rng.random() < 0.5 and self.name != "evaluate":
                self.await_write(folder, child)
                span -= self.first_write
            time.sleep(rng.uniform(0.02 * (how == signal.SIGINT), span))
            os.kill(child, how)
            sent = time.monotonic()
            status, said = self.wait(child)
        return folder, status, said, time.monotonic() - sent

    def starve(self, rng, disk):
        share, status = rng.uniform(0.05, 1), 0
        while status == 0:  # there was room enough: leave less
            folder = lay_out(self.start, (disk or self.work) / "live")
            room, share = int(share * size(self.end)), share / 2
            if disk:
                (disk / "ballast").write_bytes(bytes(max(shutil.disk_usage(disk).free - room, 0)))
            status, said = self.wait(self.fork(folder, None if disk else max(room, 1000)))
            if disk:
                (disk / "ballast").unlink()
        assert status == 1 and said.splitlines()[-1].startswith("error: the disk is full"), said
        return folder

    def recover(self, folder):
        """Whether `check` had anything to repair."""
        said = ""
        if (folder / NAME).exists():
            status, said = run("check", lay_out(folder, self.work / "checked") / NAME)
            assert status == 0, said
        if self.name != "evaluate":
            status, again = run(*self.words(folder))
            assert status == 0, again
        left = {path.name for path in folder.glob(f"{NAME}*")} - {NAME, f"{NAME}.cbir-cache"}
        assert not left, f"{left} left beside the database"
        print(".", end="", file=sys.stderr, flush=True)
        held = contents(folder / NAME)
        assert held == self.expected, [table for table in held if held[table] != self.expected.get(table)]
        status, last = run("check", folder / NAME, "--dry-run")
        assert status == 0, last
        return "Repaired" in said


def commands(work):
    table = draw_images(work / "images", IMAGES)
    pyarrow.csv.write_csv(table, work / "cases.csv")
    pyarrow.csv.write_csv(table.select(["image", "age"]).rename_columns(["image", "size"]), work / "more.csv")
    (work / "nothing").mkdir()
    columns = ["--metadata", work / "cases.csv", "--label", "dx", "--case", "patient"]
    ingest = Command(work, work / "nothing", "ingest", work / "images", *columns)
    train = Command(work, ingest.end, "train", "--where", "cbir_id <= 36")
    metadata = Command(work, ingest.end, "metadata", work / "more.csv")
    remove = Command(work, train.end, "remove", "--where", "patient = 'p0-1'")
    return ingest, train, metadata, remove


def measure(work, options):
    rng, saving.BATCH_IMAGES = random.Random(options.seed), BATCH
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts out ignoring it
    ingest, train, metadata, remove = every = commands(work)
    counts = Counter()
    for command in [ingest, train] * (options.kills // 2) + [metadata, remove] * (options.kills // 10):
        folder, status, said, _ = command.stop(rng, signal.SIGKILL)
        assert status == -signal.SIGKILL, said
        counts["with repairs by check"] += command.recover(folder)
        counts[f"kills of {command.name}"] += 1
    for command in every * options.full:
        counts["with repairs by check"] += command.recover(command.starve(rng, options.disk))
        counts["full disks"] += 1
    slowest = 0.0
    if options.interrupts:
        evaluate = Command(work, train.end, "evaluate", "--among", "cbir_id <= 60")
        for command in [ingest, train, evaluate] * options.interrupts:
            folder, status, said, seconds = command.stop(rng, signal.SIGINT)
            assert status == 130 and "run the same command" in said and "Traceback" not in said, said
            counts["with repairs by check"] += command.recover(folder)
            counts["Ctrl-Cs"] += 1
            slowest = max(slowest, seconds)
    print(
        "Recovered from",
        ", ".join(f"{count} {name}" for name, count in counts.items() if "check" not in name),
    )
    print(f"`check` had something to repair after {counts['with repairs by check']} of them.")
    if slowest:
        print(f"The slowest Ctrl-C took {slowest:.2f} s.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--kills", type=int, default=50, help="of ingest and train; a fifth more of the others"
    )
    parser.add_argument("--full", type=int, default=2, help="full disks for each command")
    parser.add_argument("--interrupts", type=int, default=3, help="for each of ingest, train and evaluate")
    parser.add_argument(
        "--disk", type=Path, help="an empty tmpfs of 100 MB to fill; else file size is limited"
    )
    parser.add_argument("--seed", type=int, default=0)
    with tempfile.TemporaryDirectory() as scratch:
        measure(Path(scratch), parser.parse_args())
