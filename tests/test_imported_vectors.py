"""The user's own vectors: from Parquet and NumPy for stored images, and from HDF5 for slides' tiles."""

import io

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image
from scipy.spatial.distance import cdist
from test_cli_support import IMAGES, build_clinic, rows, run

import cbirdb
from cbirdb.errors import CbirError
from cbirdb.imported import parquet, vector_file

STEMS = [f"img{number:02}" for number in range(IMAGES)]
VECTORS = np.random.default_rng(0).normal(size=(IMAGES, 6)).astype(np.float32)
SHUFFLED = np.random.default_rng(1).permutation(IMAGES)
GRID = np.array([(1000 + 512 * x, 70 + 512 * y) for x in range(8) for y in range(5)])


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    for module in (parquet, vector_file):
        monkeypatch.setattr(module, "BATCH", 17)


@pytest.fixture
def clinic(tmp_path):
    with cbirdb.connect(build_clinic(tmp_path)) as con:
        yield cbirdb.Collection(con)


def stored(images, feature="mine"):
    sql = f"SELECT vector FROM cbir_feature_{feature} JOIN cbir_items USING (cbir_id) ORDER BY path, cbir_id"
    return np.array([vector for (vector,) in images.con.execute(sql).fetchall()], np.float32)


def write_parquet(path, vectors=VECTORS, **keys):
    pq.write_table(pa.table({**(keys or {"image": STEMS}), "embedding": list(vectors)}), path)
    return path


def write_slide(path, vectors, corners=GRID, **attributes):
    with pytest.importorskip("h5py").File(path, "w") as file:
        file["features"], file["coords"] = vectors, corners
        file["coords"].attrs.update(attributes)
    return path


@pytest.fixture
def slides(tmp_path):
    """A folder of eight slides of two diagnoses, which differ in one number of 12, and their vectors."""
    (folder := tmp_path / "features").mkdir()
    vectors = np.random.default_rng(0).normal(size=(8, len(GRID), 12)).astype(np.float32)
    vectors[::2, :, 0] += 5
    for number, own in enumerate(vectors):
        write_slide(folder / f"S.{number}.h5", own, patch_size=256, patch_size_level0=512)
    return folder, vectors.reshape(-1, 12)


@pytest.mark.parametrize("form", ["stems", "names", "ids", "npz", "npy"])
def test_each_vector_reaches_its_image(form, clinic, tmp_path):
    stems, vectors, options = np.array(STEMS)[SHUFFLED], VECTORS[SHUFFLED], {}
    ids = np.ravel(clinic.con.execute("SELECT cbir_id FROM cbir_images ORDER BY path").fetchall())
    path = tmp_path / "v.parquet"
    if form == "stems":
        write_parquet(path, vectors, site=["arm"] * IMAGES, image=stems)
    elif form == "names":
        write_parquet(path, vectors.astype(np.float64), file=[f"photos/{stem}.PNG" for stem in stems])
    elif form == "ids":
        write_parquet(path, vectors, cbir_id=ids[SHUFFLED])
    elif form == "npz":
        np.savez_compressed(path := tmp_path / "v.npz", names=stems, x=np.asfortranarray(vectors))
    else:
        np.save(path := tmp_path / "v.npy", vectors)
        options["keys"] = tmp_path / "keys.txt"
        options["keys"].write_text("\n".join(stems) + "\n")
    assert clinic.add_vectors(path, "mine", **options).added == IMAGES
    np.testing.assert_array_equal(stored(clinic), VECTORS)
    found = clinic.search(int(ids[0]), k=5, metric="mine")
    np.testing.assert_allclose(
        found.distances, np.sort(cdist(VECTORS[:1], VECTORS[3:], "cosine")[0])[:5], 1e-5
    )
    assert clinic.info()["default_metric"] == "histograms"


def test_importing_again_completes_skips_and_replaces(clinic, tmp_path):
    first = write_parquet(tmp_path / "a.parquet", VECTORS[:21], image=[*STEMS[:20], "stranger"])
    report = clinic.add_vectors(first, "mine")
    assert (report.added, report.unmatched, report.lacking) == (20, 1, 4)
    changed = VECTORS.copy()
    changed[18] = changed[0]
    report = clinic.add_vectors(write_parquet(tmp_path / "b.parquet", changed), "mine")
    assert (report.added, report.replaced, report.skipped, report.lacking) == (4, 1, 19, 0)
    np.testing.assert_array_equal(stored(clinic), changed)
    assert clinic.search(1, k=1, metric="mine").ids == [19]
    with pytest.raises(CbirError, match="was imported"):
        clinic.search(tmp_path / "new.jpg", metric="mine")


@pytest.mark.parametrize(
    ("last", "key", "message"),
    [
        ([1, 2, 3, 4, 5, np.nan], "img23", "vector 24 of .* holds NaN"),
        ([1, 2, 3, 4, 5, None], "img23", "vector 24 of .* holds NaN"),
        ([1e300] * 6, "img23", "vector 24 of .* too large"),
        ([0] * 6, "img23", "vector 24 of .* is zero"),
        ([1, 2], "img23", "vector 24 of .* has 2 numbers, and the first has 6"),
        (None, "img23", "vector 24 of .* is empty"),
        ([1] * 6, "img00", "'img00' has several vectors"),
    ],
)
def test_a_faulty_file_is_refused_whole(last, key, message, clinic, tmp_path):
    path = write_parquet(tmp_path / "v.parquet", [*VECTORS[:-1].tolist(), last], image=[*STEMS[:-1], key])
    before = clinic.info()
    with pytest.raises(CbirError, match=message):
        clinic.add_vectors(path, "mine")
    assert clinic.info() == before


def test_what_cannot_be_imported_gets_a_reason(clinic, tmp_path, draw):
    def refused(message, path, name="mine", **options):
        with pytest.raises(CbirError, match=message):
            clinic.add_vectors(path, name, **options)

    clinic.add_vectors(good := write_parquet(tmp_path / "good.parquet"), "mine")
    refused(
        "have 5 numbers, and those of 'mine' have 6", write_parquet(tmp_path / "v.parquet", VECTORS[:, :5])
    )
    refused("names a stored image", write_parquet(tmp_path / "v.parquet", image=["x"] * IMAGES))
    refused("choose with --key", write_parquet(tmp_path / "v.parquet", image=STEMS, other=STEMS[::-1]))
    refused("with --column", write_parquet(tmp_path / "v.parquet", image=STEMS, more=list(VECTORS)))
    refused("belongs to another", good, "gray")
    refused("no column 'file'", good, key="file")
    refused("no vectors in", tmp_path / "cases.csv")
    np.savez(tmp_path / "v.npz", x=VECTORS, names=np.array(STEMS, object))
    refused("is no plain array", tmp_path / "v.npz")
    np.save(tmp_path / "v.npy", VECTORS)
    refused("give --keys", tmp_path / "v.npy")
    refused("has 25 lines", tmp_path / "v.npy", keys=tmp_path / "cases.csv")
    for suffix in ("parquet", "npz", "npy", "h5"):
        (broken := tmp_path / f"broken.{suffix}").write_text("something else")
        refused(broken.name, broken, keys=tmp_path / "cases.csv" if suffix == "npy" else None)
    draw(tmp_path / "other", 1)
    clinic.ingest((tmp_path / "other" / "s0-0000.png").rename(tmp_path / "other" / "img05.png"))
    refused("'img05' names several images", good)


@pytest.mark.parametrize(
    ("attributes", "given", "side"),
    [
        ({"patch_size": 256, "patch_size_level0": 1024}, None, 1024),
        ({"patch_size": 256, "patch_level": 1, "downsample": (4.0001, 4.0002)}, None, 1024),
        ({"patch_size": 256, "patch_level": 0}, None, 256),
        ({"patch_size": 256, "patch_level": 1}, None, 512),
        ({}, None, 512),
        ({}, 600, 600),
    ],
)
def test_tiles_are_measured_in_level_0_pixels(attributes, given, side, empty, tmp_path):
    corners = np.vstack([GRID, [(1003, 70)]])  # another piece of tissue has a grid of its own
    path = write_slide(tmp_path / "s.h5", np.ones((len(corners), 3), np.float16), corners, **attributes)
    empty.add_vectors(path, "mine", tile_size=given)
    tiles = empty.con.execute(
        "SELECT tile_x, tile_y, tile_width, tile_height FROM cbir_items ORDER BY cbir_id"
    )
    assert tiles.fetchall() == [(x, y, side, side) for x, y in corners.tolist()]


def test_tiles_are_searched_exactly_and_in_other_slides(slides, tmp_path):
    (folder, vectors), database = slides, tmp_path / "slides.duckdb"
    assert "Added 320 vectors" in run("vectors", database, folder, "--name", "uni").err
    assert "skipped 320" in run("vectors", database, folder, "--name", "uni").err
    found = rows("search", database, 1, "--sheet", tmp_path / "sheet.png")
    nearest = len(GRID) + np.argsort(cdist(vectors[:1], vectors[len(GRID) :], "cosine")[0])[:10]
    assert [(row["cbir_id"], row["path"]) for row in found] == [
        (n + 1, f"S.{n // len(GRID)}") for n in nearest
    ]
    assert "no images to work on" in run("ingest", database, "--feature", "gabor").err


def test_a_faulty_slide_leaves_the_earlier_ones_and_the_same_call_finishes(slides, empty):
    folder, vectors = slides
    write_slide(folder / "S.3.h5", np.vstack([vectors[:39], np.zeros(12)]))
    with pytest.raises(CbirError, match=r"vector 40 of .*S\.3\.h5 is zero"):
        empty.add_vectors(folder, "mine")
    assert len(empty) == 120 and min(empty.search(1).ids) > 40
    write_slide(folder / "S.3.h5", vectors[120:160])
    empty.add_vectors(folder, "mine")
    np.testing.assert_array_equal(stored(empty), vectors)
    assert empty.add_vectors(folder, "second").added == len(empty) == 320


def test_tiles_outlast_an_ingest_and_have_a_grey_thumbnail(slides, empty, draw, tmp_path):
    empty.add_vectors(slides[0], "mine")
    draw(tmp_path / "images", 2)
    assert (empty.ingest(tmp_path / "images").failed, len(empty)) == (0, 322)
    tile, picture = (np.asarray(Image.open(io.BytesIO(jpeg))) for jpeg in empty.thumbnails([1, 322]))
    assert np.ptp(tile) == 0 < np.ptp(picture)
    with pytest.raises(CbirError, match="have no pixels"):
        empty.search(1, box=(0, 0, 9, 9))
    assert len(empty.remove("path = 'S.0'").images) == 40 and len(stored(empty)) == 280


@pytest.mark.slow
def test_slides_take_metadata_and_are_trained_on_and_evaluated(slides, empty):
    empty.add_vectors(slides[0], "mine")
    table = {
        "slide_id": [f"S.{n}.svs" for n in range(8)],
        "dx": [*"ab"] * 4,
        "patient": [*"pqpqrs", None, None],
    }
    empty.add_metadata(pa.table(table), label="dx", case="patient")
    cases = empty.con.execute("SELECT DISTINCT path, cbir_case FROM cbir_images ORDER BY 1").fetchall()
    assert [case for _, case in cases] == [*"pqpqrs", "S.6", "S.7"]
    report = empty.train()
    assert report.images == 320 and report.standings["learned"].precision > 0.9
    assert {(image - 1) // 40 for image in empty.search(1, metric="learned").ids} <= {4, 6}
    assert "learned" in str(empty.evaluate(["learned", "mine"], folds=2))

    # A new vector renews what was learned from the old one.
    write_slide(slides[0] / "S.0.h5", slides[1][40:80], patch_size_level0=512)
    assert empty.add_vectors(slides[0], "mine").replaced == 40
    assert empty.search(1, k=1, metric="learned").ids == [41]


def test_a_plain_train_keeps_the_default_searchable_by_picture(draw, empty, tmp_path):
    table = draw(tmp_path / "images", 36)
    empty.ingest(tmp_path / "images", metadata=table, label="dx", case="patient")
    telling = np.eye(3)[["abc".index(dx) for dx in table["dx"].to_pylist()]]
    pq.write_table(pa.table({"image": table["image"], "vector": telling.tolist()}), tmp_path / "v.parquet")
    empty.add_vectors(tmp_path / "v.parquet", "mine")
    assert "mine" not in empty.train().standings
    assert len(empty.search(tmp_path / "images" / "s0-0000.png")) == 10
    assert empty.train(name="all").standings["mine"].precision > 0.5


def test_feedback_does_not_take_vectors_for_class_scores_by_their_name(clinic, tmp_path):
    found = []
    for name in "mine", "risk_scores":
        clinic.add_vectors(write_parquet(tmp_path / "v.parquet"), name)
        found.append(clinic.search(1, metric=name, more_like=[5], less_like=[9]).distances)
    assert found[0] == found[1] != []
