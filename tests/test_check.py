"""`check` finds each kind of damage, and repairs what is derived."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import numpy as np
import pytest
from test_cli_support import run

import cbirdb
from cbirdb import Collection

pytestmark = pytest.mark.slow

TERM = "cbir_term_gray_cosine"
GRAY = "cbir_feature_gray"
SCORES = "cbir_feature_learned_scores"
REPAIRABLE = {
    "INSERT INTO cbir_thumbnails VALUES (9999, 'x')": "cbir_thumbnails",
    "INSERT INTO cbir_paths VALUES ('/x', 'y', 1, 1)": "cbir_paths",
    "INSERT INTO cbir_feature_gray FROM cbir_feature_gray WHERE cbir_id = 3": "cbir_feature_gray",
    "UPDATE cbir_state SET next_id = 5": "cbir_state",
    "DELETE FROM cbir_feature_gray WHERE cbir_id = 3": "features",
    f"DELETE FROM {TERM} WHERE cbir_id = 3": TERM,
    f"UPDATE {TERM} SET distances = list_transform(distances, lambda d: d * 1.01) WHERE cbir_id = 3": TERM,
    f"INSERT INTO {TERM} SELECT 4, distances FROM {TERM} WHERE cbir_id = 3": TERM,
    f"DROP TABLE {TERM}": TERM,
    "UPDATE cbir_pivots SET pivot_ids = [9999] || pivot_ids[2:] WHERE distance = 'cosine'": TERM,
    f"UPDATE {SCORES} SET vector = [0.3, 0.3, 0.4] WHERE cbir_id = 3": SCORES,
    f"DROP TABLE {SCORES}": SCORES,
    "UPDATE cbir_labels SET label = 'b' WHERE cbir_id = 3": "cbir_labels",
    "DELETE FROM cbir_cases WHERE cbir_id = 3": "cbir_cases",
    "UPDATE cbir_metadata_merged SET age = 77 WHERE cbir_id = 3": "cbir_metadata",
}
BEYOND_REPAIR = {
    "DROP TABLE cbir_feature_gray": "cbir_feature_gray",
    "DROP TABLE cbir_errors": "cbir_errors",
    "DELETE FROM cbir_thumbnails WHERE cbir_id = 3": "cbir_thumbnails",
    f"INSERT INTO {GRAY} SELECT 4, vector, stamp FROM {GRAY} WHERE cbir_id = 3": GRAY,
    f"UPDATE {GRAY} SET vector = list_transform(vector, lambda v: 'nan') WHERE cbir_id = 3": GRAY,
    "UPDATE cbir_items SET content_hash = 'imported:' WHERE cbir_id < 3": "cbir_items",
    "DELETE FROM cbir_arrays WHERE name = 'bias'": "cbir_arrays",
}


@pytest.fixture(scope="module")
def sound(draw, tmp_path_factory):
    from cbirdb.training import train

    folder = tmp_path_factory.mktemp("sound")
    table = draw(folder / "images", 260, side=10)
    with cbirdb.connect(folder / "sound.duckdb") as con, pytest.MonkeyPatch.context() as patched:
        patched.setattr(train, "candidates_for", lambda *_: {"learned": train.Recipe("learned")})
        images = Collection(con)
        images.ingest(folder / "images", metadata=table, key="image", label="dx", case="patient")
        images.define_metric("plain", ["gray:cosine"])
        images.train(where="cbir_id < 100")
        return folder / "sound.duckdb", answers(images)


@pytest.fixture
def database(sound, tmp_path):
    return shutil.copy(sound[0], tmp_path / "copy.duckdb")


def answers(images):
    found = [images.search(3, 30, metric=metric, per_case=2) for metric in ("plain", "learned")]
    tables = ("cbir_labels", "cbir_images", "cbir_metadata")
    return [each.ids for each in found], [
        images.con.execute(f"FROM {t} ORDER BY ALL").fetchall() for t in tables
    ]


def test_a_sound_collection_passes(database):
    for options in (["--dry-run"], []):
        assert run("check", database, *options) == (0, "", "The tables, the index and the cache agree.\n")


@pytest.mark.parametrize("damage", REPAIRABLE)
def test_what_is_derived_is_repaired(sound, database, damage, pruning):
    with cbirdb.connect(database) as con:
        con.execute(damage)
        images = Collection(con)
        first = images.check(dry_run=True).findings[0]
        assert (first.subject, first.state) == (REPAIRABLE[damage], "repairable")
        report = images.check()
        assert report.ok and report.findings[0] == first._replace(state="repaired")
        assert answers(images) == sound[1]
        assert images.search(3, metric="plain").stats.plan == "sql"


@pytest.mark.parametrize("damage", BEYOND_REPAIR)
def test_other_damage_fails_the_command(database, damage):
    with cbirdb.connect(database) as con:
        con.execute(damage)
    outcome = run("check", database, "--format", "csv")
    assert outcome.status == 1 and "Beyond repair" in outcome.err
    assert any(
        row.startswith(BEYOND_REPAIR[damage]) and row.endswith("damaged") for row in outcome.out.splitlines()
    )


@pytest.mark.parametrize("pattern", ["gray-*.vectors", "*.layout", "images"])
def test_wrong_values_in_the_cache_are_found(sound, database, pattern, pruning):
    with cbirdb.connect(database) as con:
        images = Collection(con)
        images.check()
        for path in database.parent.glob(f"*.cbir-cache/*/{pattern}"):
            held = np.memmap(path, np.uint8)
            held[len(held) // 2] ^= 1
            held.flush()
        assert [finding.subject for finding in images.check(dry_run=True).findings] == ["cache"]
        assert images.check().ok and answers(images) == sound[1]


@pytest.mark.parametrize("plan", ["sql", "bounds", "scan"])
def test_eight_threads_find_what_each_finds_alone(lesions, drawn, changing, force_plan, plan):
    force_plan(plan, threads=True)
    files, start = sorted((drawn.parent / "images").iterdir()), Barrier(8)

    def searches(images, turn):
        queries = [*range(1 + turn, 900, 80), files[turn]]
        found = [
            images.search(q, metric=m, per_case=turn % 3 or None) for q in queries for m in ("mixed", None)
        ]
        return [(each.ids, each.distances) for each in found]

    def at_once(turn):  # with no cache yet; half share a Collection, and half have a cursor each
        images = own[turn] if turn % 2 else changing
        start.wait()
        return searches(images, turn)

    own = [Collection(changing.con.cursor()) for _ in range(8)]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(at_once, range(8))) == [searches(lesions, turn) for turn in range(8)]
