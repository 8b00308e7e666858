"""Collections of drawn images, so that the tests of search run without the data sets."""

import shutil

import numpy as np
import pyarrow as pa
import pytest
from PIL import Image
from reference_search import HISTOGRAM_DISTANCES, BruteForce

import cbirdb
from cbirdb.search import planner

VIEWS = 6  # of each patient
METRICS = {name: [f"gray:{name}"] for name in HISTOGRAM_DISTANCES} | {
    "gaussians": ["gaussian_lab:bhattacharyya"],
    "mixed": [
        "color:chi_square:2",
        "gray:intersection",
        "lbp:bin_deviation:0.002",
        "gaussian_lab:bhattacharyya:0.1",
        "gray:euclidean:3",
        "gray:cosine:0",
    ],
}


def draw_images(folder, count, seed=0, side=20):
    """Write noisy stripes, six alike for each patient. Returns their clinical table."""
    folder.mkdir(parents=True, exist_ok=True)
    rng, rows = np.random.default_rng(seed), []
    for number in range(count):
        if number % VIEWS == 0:
            color = rng.uniform(30, 225) + rng.normal(0, 12, 3)
            stripes = rng.uniform(0, 25) * np.sin(np.arange(side) * rng.uniform(0.3, 2))[:, None, None]
            noise = rng.uniform(2, 12)
        name = f"s{seed}-{number:04}.png"
        # Each fiftieth image has the pixels of the one before in other bytes, and so ties with it.
        twin = number % 50 == 49
        if not twin:
            pixels = (color + stripes + rng.normal(0, noise, (side, side, 3))).clip(0, 255).astype(np.uint8)
        Image.fromarray(pixels).save(folder / name, compress_level=int(twin))
        patient = None if number % 97 == 96 else f"p{seed}-{number // VIEWS}"
        rows.append({"image": name, "patient": patient, "age": number % 90, "dx": "abc"[number // VIEWS % 3]})
    return pa.Table.from_pylist(rows)


@pytest.fixture(scope="session")
def draw():
    return draw_images


@pytest.fixture(scope="session")
def drawn(tmp_path_factory):
    """The closed file of 900 images with all of METRICS. Tests copy it or open it read-only."""
    folder = tmp_path_factory.mktemp("drawn")
    table = draw_images(folder / "images", 900)
    with cbirdb.connect(folder / "drawn.duckdb") as con:
        images = cbirdb.Collection(con)
        images.ingest(folder / "images", metadata=table, key="image", label="dx", case="patient")
        for name, terms in METRICS.items():
            images.define_metric(name, terms)
    return folder / "drawn.duckdb"


@pytest.fixture(scope="session")
def lesions(drawn):
    with cbirdb.connect(drawn, read_only=True) as con:
        yield cbirdb.Collection(con)


@pytest.fixture(scope="session")
def brute(lesions):
    return BruteForce(lesions.con)


@pytest.fixture
def copied(drawn, tmp_path):
    """The path of a copy that a test may change. It has no cache yet."""
    return shutil.copy(drawn, tmp_path / "copy.duckdb")


@pytest.fixture
def changing(copied):
    with cbirdb.connect(copied) as con:
        yield cbirdb.Collection(con)


@pytest.fixture
def empty():
    with cbirdb.connect() as con:
        yield cbirdb.Collection(con)


@pytest.fixture
def force_plan(monkeypatch):
    """Set the planner's costs so that even a small collection takes this plan.

    `listed` is the form of `bounds` for a narrow filter.
    """

    def force(plan, threads=False):
        monkeypatch.setattr(planner, "WORTH_BOUNDS", np.inf if plan == "scan" else -np.inf)
        monkeypatch.setattr(planner, "WORTH_LISTING", -np.inf if plan == "listed" else np.inf)
        monkeypatch.setattr(planner, "NARROW_SHARE", np.inf)
        monkeypatch.setattr(planner, "WORTH_SQL", 0 if plan == "sql" else np.inf)
        monkeypatch.setattr(planner, "WORTH_THREADS", 0 if threads else np.inf)
        monkeypatch.setattr(planner, "HOPELESS_SHARE", np.inf)

    return force


@pytest.fixture
def pruning(force_plan):
    force_plan("sql")
