"""Old files open, and a crash, a full disk or Ctrl-C costs nothing."""

import json
import lzma
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from format_1 import make

import cbirdb


def test_a_database_of_the_first_format_opens_whole(tmp_path, draw):
    (database := tmp_path / "old.duckdb").write_bytes(lzma.decompress(make.KEPT.read_bytes()))
    recorded = json.loads(make.RESULTS.read_text())
    with cbirdb.connect(database) as con:
        now, images = make.results(con), cbirdb.Collection(con)
        assert (now["ids"], now["images"]) == (recorded["ids"], recorded["images"])
        for search, distances in recorded["distances"].items():
            assert now["distances"][search] == pytest.approx(distances, rel=1e-3, abs=1e-5)
        assert images.check(dry_run=True).findings == []
        draw(tmp_path / "new", 3, seed=1)
        assert images.ingest(tmp_path / "new").added == 3 and len(images) == make.IMAGES + 3


def test_connecting_twice_keeps_the_file_locked(changing, copied):
    cbirdb.connect(copied).close()
    outsider = [sys.executable, "-c", f"import duckdb; duckdb.connect({str(copied)!r})"]
    assert "Conflicting lock" in subprocess.run(outsider, capture_output=True, text=True).stderr


@pytest.mark.parametrize("work", ["time.sleep(600)", "hashlib.pbkdf2_hmac('sha256', b'', b'', 2**31 - 1)"])
def test_ctrl_c_ends_even_a_compiled_call_that_never_looks_for_it(work):
    program = (
        "import hashlib, signal, sys, time; from cbirdb.cli.stopping import promptly; "
        "signal.signal(signal.SIGINT, signal.default_int_handler); "
        f"sys.exit(promptly(lambda: print(flush=True) or {work}, 'Go on so.'))"
    )
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", program], **pipes) as child:
        try:
            child.stdout.readline()
            child.send_signal(signal.SIGINT)
            assert (child.communicate(timeout=60)[1], child.returncode) == ("Go on so.\n", 130)
        finally:
            child.kill()


@pytest.mark.slow
def test_killed_and_starved_commands_recover():
    script = Path(__file__).parents[1] / "bench" / "crashes.py"
    options = ["--kills", "4", "--full", "1", "--interrupts", "0"]
    done = subprocess.run([sys.executable, script, *options], capture_output=True, text=True)
    assert "2 kills of ingest, 2 kills of train, 4 full disks" in done.stdout, done.stderr
