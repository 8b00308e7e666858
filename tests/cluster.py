"""A real Dask scheduler and its workers, each a process of its own on loopback."""

import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager

import pytest

PATIENCE = 60  # seconds


class Cluster:
    def __init__(self, folder):
        self.folder, self.workers, self._processes = folder, [], []
        self.address = None

    def start(self):
        about = self.folder / "scheduler.json"
        self._run(
            "dask_scheduler", "--port", "0", "--dashboard-address", "127.0.0.1:0", "--scheduler-file", about
        )
        deadline = time.monotonic() + PATIENCE
        while not (about.exists() and about.read_text().rstrip().endswith("}")):
            assert time.monotonic() < deadline, (self.folder / "log").read_text()
            time.sleep(0.05)
        self.address = json.loads(about.read_text())["address"]

    def add_workers(self, count, **environment):
        """They have no nanny, so one that is killed stays dead."""
        from distributed import Client

        options = "--nthreads", "1", "--no-nanny", "--dashboard-address", "127.0.0.1:0"
        options += "--memory-limit", "0", "--local-directory", self.folder
        self.workers += [
            self._run("dask_worker", self.address, *options, **environment) for _ in range(count)
        ]
        with Client(self.address, set_as_default=False) as client:
            client.wait_for_workers(sum(worker.poll() is None for worker in self.workers), PATIENCE)

    def kill_worker(self, number=0):
        self.workers[number].kill()
        self.workers[number].wait()

    def stop(self):
        for process in reversed(self._processes):
            process.kill()
            process.wait()

    def _run(self, program, *arguments, **environment):
        command = [
            sys.executable,
            "-m",
            f"distributed.cli.{program}",
            "--host",
            "127.0.0.1",
            "--no-dashboard",
        ]
        with (self.folder / "log").open("a") as log:
            process = subprocess.Popen(
                [*command, *arguments], stdout=log, stderr=log, cwd=self.folder, env=os.environ | environment
            )
        self._processes.append(process)
        return process


@contextmanager
def running_cluster(folder, workers=2):
    """Skips the test where Dask is not installed."""
    pytest.importorskip("distributed")
    cluster = Cluster(folder)
    try:
        cluster.start()
        if workers:
            cluster.add_workers(workers)
        yield cluster
    finally:
        cluster.stop()
