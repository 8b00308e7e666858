"""A small clinic and a way to run commands on it, for the tests of the command line and its docs."""

import io
import json
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from typing import NamedTuple

import numpy as np
from PIL import Image

from cbirdb.cli.main import main

PROGRAM = [sys.executable, "-c", "import sys; from cbirdb.cli.main import main; sys.exit(main())"]
IMAGES = 24


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


def run(*arguments):
    """Run a command in this process."""
    with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as err:
        status = main([str(argument) for argument in arguments])
    return Outcome(status, out.getvalue(), err.getvalue())


def rows(*arguments):
    """The rows of a command that must succeed."""
    outcome = run(*arguments, "--format", "json")
    assert outcome.status == 0, outcome.err
    return json.loads(outcome.out)


def start(*arguments, **options):
    """Start a command in a process of its own."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([*PROGRAM, *map(str, arguments)], **{**pipes, **options})


def lay_out_clinic(folder):
    """Write photos/, cases.csv and new.jpg. Red images are 'mel' and blue ones 'nv', as is new.jpg."""
    random = np.random.default_rng(0)

    def photo(colour):
        return Image.fromarray(random.normal(colour, 25, (48, 48, 3)).clip(0, 255).astype(np.uint8))

    (folder / "photos").mkdir()
    lines = ["image,dx,patient,age"]
    for number in range(IMAGES):
        dx, colour = ("mel", (190, 70, 60)) if number < IMAGES // 2 else ("nv", (60, 80, 190))
        photo(colour).save(folder / "photos" / f"img{number:02}.png")
        lines.append(f"img{number:02},{dx},P{number // 3},{30 + 2 * number}")
    (folder / "cases.csv").write_text("\n".join(lines) + "\n")
    photo((60, 80, 190)).save(folder / "new.jpg", quality=100, subsampling=0)


def build_clinic(folder):
    """Lay the clinic out and ingest it. Gives the database."""
    lay_out_clinic(folder)
    columns = ["--metadata", folder / "cases.csv", "--label", "dx", "--case", "patient"]
    outcome = run("ingest", folder / "clinic.duckdb", folder / "photos", *columns)
    assert outcome.status == 0, outcome.err
    return folder / "clinic.duckdb"
