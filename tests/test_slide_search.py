"""Searching by whole slides, and for them, against a brute force."""

import json

import numpy as np
import pytest
from drawn_slides import drawn_slide
from reference_search import BruteForce
from test_cli_support import run

import cbirdb

pytest.importorskip("openslide", reason="needs the extra `slides`")


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    """Fourteen slides, each with its own mix of stains, two from each patient."""
    folder, rng = tmp_path_factory.mktemp("archive"), np.random.default_rng(3)
    for number in range(14):
        letters = rng.choice([*"pbrt."], (4, 7), p=rng.dirichlet([0.7] * 5) / 2 + 0.1)
        drawn_slide(folder / "slides" / f"s{number:02}.tif", list(map("".join, letters)), seed=number)
    (folder / "t.csv").write_text("slide,patient\n" + "".join(f"s{n:02},p{n // 2}\n" for n in range(14)))
    with cbirdb.connect(folder / "a.duckdb") as con:
        cbirdb.Collection(con).ingest(
            folder / "slides", tile_size=64, metadata=folder / "t.csv", case="patient"
        )
    with cbirdb.connect(folder / "a.duckdb", read_only=True) as con:
        tiles = dict(
            con.execute("SELECT slide, list(cbir_id ORDER BY cbir_id) FROM cbir_tiles GROUP BY 1").fetchall()
        )
        yield cbirdb.Collection(con), BruteForce(con), dict(sorted(tiles.items())), folder


def expected(brute, tiles, asking, slides, **options):
    each = [brute.measure(tile, **options) for tile in asking]
    nearest = {
        image: min(one[image] for one in each) for image in each[0] if all(image in one for one in each)
    }
    if not slides:
        return nearest
    measured = {}
    for own in tiles.values():
        if asking[0] not in own and (own := [tile for tile in own if tile in nearest]):
            measured[min(own, key=nearest.get)] = np.mean([min(one[tile] for tile in own) for one in each])
    return measured


@pytest.mark.parametrize("plan", ["scan", "sql"])
@pytest.mark.parametrize("seed", range(12))
def test_tiles_and_slides_rank_as_a_brute_force_does(archive, force_plan, plan, seed):
    images, brute, tiles, _ = archive
    force_plan(plan)
    rng, (whole, slides) = np.random.default_rng(seed), [(True, True), (True, False), (False, True)][seed % 3]
    own = list(tiles.values())[seed]
    options = {
        "same_case": bool(rng.integers(2)),
        "among": rng.choice(brute.ids, 200, replace=False).tolist(),
    }
    measured = expected(brute, tiles, own if whole else own[:1], slides, **options)
    k, per_case = int(rng.choice([0, 1, 3, 50])), [None, 1][rng.integers(2)]
    radius = [None, np.median([*measured.values()]) + 1e-6][rng.integers(2)]
    found = images.search(
        own[0], k, radius=radius, per_case=per_case, whole_slide=whole, slides=slides, **options
    )
    assert found.ids == brute.rank(measured, k, radius, per_case)
    assert found.distances == pytest.approx([measured[image] for image in found.ids])
    if not (whole and slides):
        assert [sum(shares.values()) for shares in found.why()] == pytest.approx(np.sign(found.distances))


def test_a_slide_s_file_finds_that_slide_and_then_what_its_stored_tiles_find(archive):
    images, _, tiles, _ = archive
    path, own = next(iter(tiles.items()))
    by_file = images.con.execute("FROM cbir_search(?, k := 4, slides := true)", [path]).fetchall()
    assert by_file[0][2:] == (pytest.approx(0, abs=1e-9), path)
    assert [row[1] for row in by_file[1:]] == images.search(
        own[0], 3, whole_slide=True, slides=True, same_case=True
    ).ids


def test_a_box_picks_the_tiles_of_a_query_slide(archive):
    images, _, tiles, _ = archive
    path, own = next(iter(tiles.items()))
    [(x, y)] = images.con.execute("SELECT x, y FROM cbir_tiles WHERE cbir_id = ?", [own[3]]).fetchall()
    found = images.search(path, 2, box=(x + 5, y + 5, 20, 20))
    assert found.ids[0] == own[3] and found.distances[0] < 1e-9 < found.distances[1]


def test_hits_are_written_as_squares_on_their_slides(archive, tmp_path):
    images, _, _, folder = archive
    assert run("search", folder / "a.duckdb", "1", "-k", "6", "--geojson", tmp_path).status == 0
    written = {
        feature["properties"]["measurements"]["rank"]: (file.name, feature["geometry"]["coordinates"][0])
        for file in tmp_path.iterdir()
        for feature in json.loads(file.read_text())["features"]
    }
    sql = "SELECT rank, parse_filename(slide, true), x, y FROM cbir_search(1, 6) NATURAL JOIN cbir_tiles"
    assert written == {
        rank: (f"{stem}.hits.geojson", [[x, y], [x + 64, y], [x + 64, y + 64], [x, y + 64], [x, y]])
        for rank, stem, x, y in images.con.execute(sql).fetchall()
    }
