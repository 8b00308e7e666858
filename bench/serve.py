"""What `cbirdb serve` adds to a search, and how it bears many clients.

python bench/serve.py [SECONDS [DATABASE]]
"""

import json
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
from common import milliseconds, print_table
from crops import crop_database

import cbirdb
from cbirdb.browse.visits import IDLE_SECONDS

CLIENTS, K = 20, 24


@contextmanager
def serving(database):
    """Its process id and port."""
    command = [Path(sys.executable).with_name("cbirdb"), "serve", database, "--port", "0", "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server.pid, urlsplit(server.stdout.readline()).port
        finally:
            server.terminate()


class Client:
    def __init__(self, port):
        self._con = HTTPConnection("127.0.0.1", port)

    def ask(self, path, **parts):
        body = b"".join(
            f'--cut\r\nContent-Disposition: form-data; name="{name}"'.encode()
            + (b'; filename="new.jpg"' if name == "image" else b"")
            + b"\r\n\r\n%b\r\n" % content
            for name, content in parts.items()
        )
        form = (body + b"--cut--\r\n", {"Content-Type": "multipart/form-data; boundary=cut"}) if parts else ()
        self._con.request("POST" if parts else "GET", f"/api/{path}", *form)
        answer = self._con.getresponse()
        content = answer.read()
        if answer.status != 200:
            raise RuntimeError(f"{path}: {answer.status} {content}")
        return content

    def search(self, image=None, **options):
        upload = {"image": image} if image else {}
        return json.loads(self.ask("search", options=json.dumps({"k": K, **options}).encode(), **upload))


def megabytes(pid):
    """The memory that the process owns, without the mapped files that the system can take back."""
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("RssAnon")) / 1024


def after_idle(function, inputs):
    times = []
    for value in inputs:
        time.sleep(IDLE_SECONDS * 1.5)
        times.append(milliseconds(function, [value], warm_up=0)[0])
    return np.percentile(times, [50, 95])


def latencies(database, port, ids):
    client = Client(port)
    with cbirdb.connect(database, read_only=True) as con:
        images = cbirdb.Collection(con)
        has_shares = client.search(cbir_id=ids[0])["shares"] is not None

        def direct(image):
            found = images.search(image, K)
            return found.by_diagnosis(0) if has_shares else found

        def served(image):
            return client.search(cbir_id=image)

        assert [row["cbir_id"] for row in served(ids[1])["results"]] == images.search(ids[1], K).ids
        for name, timed, queries in ("search", milliseconds, ids), ("after idling", after_idle, ids[:9]):
            library = timed(direct, queries)[0]
            client = Client(port)  # an idle connection is closed
            median, slow = timed(served, queries)
            yield name, library, median, slow, 2 * library + 10, median <= 2 * library + 10
    yield "thumbnail", "", *milliseconds(lambda image: client.ask(f"images/{image}/thumbnail"), ids), "", ""


def crowd(pid, port, ids, seconds):
    """Each client searches, filters, uploads and looks at pictures, as fast as it can."""
    columns = json.loads(Client(port).ask("collection"))["columns"]
    chosen = next(column for column in columns if column["kind"] == "category")
    filters = [{"column": chosen["name"], "values": [chosen["values"][0]["value"]]}]
    end = time.monotonic() + seconds

    def visit(seed):
        rng, client, requests, errors = np.random.default_rng(seed), Client(port), 0, []
        while time.monotonic() < end:
            try:
                image = int(rng.choice(ids))
                found = client.search(cbir_id=image, filters=filters * int(rng.integers(2)))["results"]
                for row in found[:6]:
                    client.ask(f"images/{row['cbir_id']}/thumbnail")
                client.ask(f"images/{image}")
                client.search(client.ask(f"images/{image}/picture"))
                requests += 10
            except (RuntimeError, OSError) as error:
                errors.append(error)
                client = Client(port)
        return requests, errors

    with ThreadPoolExecutor(CLIENTS) as pool:
        visits, memory = [pool.submit(visit, seed) for seed in range(CLIENTS)], []
        for _ in range(6):
            time.sleep(seconds / 6)
            memory.append(round(megabytes(pid)))
    errors = [error for each in visits for error in each.result()[1]]
    return sum(each.result()[0] for each in visits), len(errors), *memory, *errors[:1]


def main(seconds=60, database=None):
    database = database or crop_database(100_000)
    with cbirdb.connect(database, read_only=True) as con:
        ids = con.sql("SELECT cbir_id FROM cbir_items ORDER BY 1").fetchnumpy()["cbir_id"]
    print(f"{len(ids):,} images, k = {K}")
    with serving(database) as (pid, port):
        queries = np.random.default_rng(0).choice(ids, 200).tolist()
        header = ["ms", "library", "served", "95th percentile", "2 x library + 10", "within"]
        print_table(header, latencies(database, port, queries))
        header = ["requests", "errors", *(f"MB at {float(seconds) * part / 6:.0f} s" for part in range(1, 7))]
        print_table(header, [crowd(pid, port, ids, float(seconds))])


if __name__ == "__main__":
    main(*sys.argv[1:])
