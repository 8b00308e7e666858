"""Reading whole slides, and ingesting their tiles."""

import hashlib
import io
import shutil
import sys

import numpy as np
import pyarrow as pa
import pytest
import tifffile
from data_sets import data_set
from drawn_slides import drawn_pixels, drawn_slide, write_slide
from PIL import Image, ImageCms
from test_cli_support import run

import cbirdb
from cbirdb import CbirError
from cbirdb.errors import ImageError
from cbirdb.ingest import saving
from cbirdb.read import slides
from cbirdb.read.slides import Slide, is_slide
from cbirdb.read.tiling import Tiling

pytest.importorskip("openslide")

ROWS = ["pp.b", "..bb", "r..t"]
RECTS = [(64 * x, 64 * y, 64, 64) for y, row in enumerate(ROWS) for x, it in enumerate(row) if it != "."]
TILES = "SELECT x, y, width, height FROM cbir_tiles ORDER BY cbir_id"


@pytest.fixture
def slide(tmp_path):
    return drawn_slide(tmp_path / "slides" / "a.tif", ROWS)


def rows(images, sql):
    return images.con.execute(sql).fetchall()


def contents(images):
    """Every row of every table, less the random stamps."""
    names = rows(images, "SELECT table_name FROM duckdb_tables() WHERE table_name <> 'cbir_state'")
    plain = "SELECT COLUMNS(lambda name: name <> 'stamp')"
    return {name: rows(images, f"{plain} FROM {name} ORDER BY ALL") for (name,) in names}


def stop_at(stage, step):
    def progress(name, done, total):
        if (name, done) == (stage, step):
            raise KeyboardInterrupt

    return progress


def test_a_pyramid_is_a_slide_and_a_small_tiled_photo_is_not(slide, tmp_path):
    pixels = drawn_pixels(ROWS)
    tifffile.imwrite(tmp_path / "pages.tif", np.stack([pixels, pixels]), tile=(64, 64))
    tifffile.imwrite(tmp_path / "strips.tif", pixels)
    (tmp_path / "junk.tif").write_bytes(b"II*\0junk")
    write_slide(tmp_path / "flat.tif", pixels, downsamples=[1])
    assert is_slide(slide) and is_slide(tmp_path / "absent.SVS")
    assert not any(
        is_slide(tmp_path / f"{name}.tif") for name in ("pages", "strips", "junk", "flat", "absent")
    )


def test_tiles_skip_glass_and_hold_the_scanned_pixels(slide):
    pixels, tiling = drawn_pixels(ROWS), Tiling(0.5, 64)
    with Slide(slide) as opened:
        assert opened.size == (256, 192) and opened.tiles(tiling) == RECTS
        for x, y, side, _ in RECTS:
            tile = opened.read((x, y, side, side), tiling)
            assert np.array_equal(tile.pixels, pixels[y : y + side, x : x + side])


def test_a_coarse_tile_comes_from_the_matching_level(tmp_path):
    pixels = drawn_pixels(["pb", "r."], 128)
    with Slide(write_slide(tmp_path / "a.tif", pixels)) as opened:
        assert opened.tiles(Tiling(2, 32)) == [(0, 0, 128, 128), (128, 0, 128, 128), (0, 128, 128, 128)]
        tile = opened.read((128, 0, 128, 128), Tiling(2, 32)).pixels
    assert np.array_equal(tile, pixels[:128, 128:].reshape(32, 4, 32, 4, 3).mean(axis=(1, 3)).round())


@pytest.mark.parametrize(("slide_mpp", "span"), [(0.499, 256), (0.2527, 512), (0.22, 582), (1, 128)])
def test_a_tile_spans_the_same_tissue_on_every_scanner(slide_mpp, span):
    assert Tiling(0.5, 256).span(slide_mpp) == span


def test_a_slide_read_in_many_blocks_gives_the_same_tiles_and_overview(tmp_path, monkeypatch):
    pixels = drawn_pixels(ROWS)
    monkeypatch.setattr(slides, "BLOCK", 64)
    with Slide(write_slide(tmp_path / "a.tif", pixels, downsamples=[1])) as opened:
        assert opened.tiles(Tiling(0.5, 64)) == RECTS
        expected = pixels.reshape(24, 8, 32, 8, 3).mean(axis=(1, 3))
        assert np.abs(opened.overview(32) - expected).mean() < 3


def test_black_and_unscanned_parts_are_not_tissue(tmp_path):
    pixels = drawn_pixels(["ppp"])
    pixels[:, 64:128] = 0
    with Slide(write_slide(tmp_path / "a.tif", pixels)) as opened:
        assert [rect[0] for rect in opened.tiles(Tiling(0.5, 64))] == [0, 128]
        visible = opened.read((160, 0, 64, 64), Tiling(0.5, 64)).visible
    assert visible[:, :32].all() and not visible[:, 32:].any()


def test_a_slide_s_colour_profile_is_applied(tmp_path):
    with Image.open(data_set("formats") / "jpeg" / "P3-sRGB-blue.jpg") as photo:
        profile = photo.info["icc_profile"]
    pixels = drawn_pixels(["r"])
    expected = ImageCms.profileToProfile(
        Image.fromarray(pixels), io.BytesIO(profile), ImageCms.createProfile("sRGB")
    )
    with Slide(write_slide(tmp_path / "a.tif", pixels, iccprofile=profile)) as opened:
        tile = opened.read((0, 0, 64, 64), Tiling(0.5, 64)).pixels.astype(int)
    assert np.abs(tile - expected).max() <= 1 < np.abs(tile - pixels).mean()


def test_a_tile_is_described_as_the_same_pixels_in_a_file_are(empty, slide):
    assert empty.ingest(slide, tile_size=64).added == len(RECTS)
    assert rows(empty, TILES) == RECTS
    assert rows(empty, "SELECT DISTINCT path, cbir_case FROM cbir_images") == [(str(slide), str(slide))]
    pixels = drawn_pixels(ROWS)
    found = empty.search(pixels[64:128, 128:192], 1)
    assert found.ids == [4] and found.distances[0] < 1e-6
    assert empty.search(4).ids == []  # the rest are of its own case
    boxed = empty.search(4, box=(8, 8, 40, 40), same_case=True)
    cropped = empty.search(pixels[72:112, 136:176])
    assert boxed.distances[-1] == pytest.approx(cropped.distances[-1])


def test_a_slide_keeps_an_overview_until_its_last_tile_goes(empty, slide):
    empty.ingest(slide, tile_size=64)
    empty.remove("cbir_id > 1")
    [(digest, width, height, jpeg)] = rows(
        empty, "SELECT content_hash, width, height, overview FROM cbir_slides"
    )
    assert (digest, width, height) == (hashlib.sha256(slide.read_bytes()).hexdigest(), 256, 192)
    assert np.abs(np.asarray(Image.open(io.BytesIO(jpeg)), float) - drawn_pixels(ROWS)).mean() < 8
    empty.remove("true")
    assert rows(empty, "FROM cbir_slides") == []


def test_metadata_joins_by_slide_and_may_give_the_case(empty, slide):
    drawn_slide(slide.with_name("b.tif"), ["pb"], seed=1)
    table = pa.table({"slide": ["a", "b"], "dx": ["x", "y"], "patient": ["p1", None]})
    empty.ingest(slide.parent, tile_size=64, metadata=table, key="slide", label="dx", case="patient")
    found = rows(
        empty,
        "SELECT label, cbir_case, count(*) FROM cbir_labels JOIN cbir_cases USING (cbir_id) GROUP BY ALL",
    )
    assert sorted(found) == [("x", "p1", 7), ("y", str(slide.with_name("b.tif")), 2)]


def test_a_copied_or_moved_slide_stays_one_slide_and_one_case(empty, slide):
    copy = shutil.copy(slide, slide.with_name("b.tif"))
    report = empty.ingest(slide.parent, tile_size=64)
    assert (report.added, report.skipped) == (7, 1)
    slide.unlink()
    empty.ingest(slide.parent)
    assert rows(empty, "SELECT DISTINCT path, cbir_case FROM cbir_images") == [(str(copy), str(copy))]


def test_an_ingest_stopped_in_mid_slide_ends_as_an_undisturbed_one(empty, draw, tmp_path, monkeypatch):
    folder = tmp_path / "mixed"
    draw(folder, 2)
    draw(tmp_path / "other", 2)
    drawn_slide(folder / "a.tif", ["pbrt.pb"] * 4)
    drawn_slide(folder / "b.tif", ROWS, seed=1)
    empty.ingest([folder, tmp_path / "other"], tile_size=64)
    monkeypatch.setattr(saving, "BATCH_IMAGES", 3)
    monkeypatch.setattr("cbirdb.threads.CORES", 1)
    with cbirdb.connect() as con:
        stopped = cbirdb.Collection(con)
        with pytest.raises(KeyboardInterrupt):
            stopped.ingest(folder, tile_size=64, progress=stop_at("tiling", 20))
        assert 0 < (begun := len(rows(stopped, TILES))) < 24
        assert stopped.ingest(tmp_path / "other").replaced == 0
        assert stopped.ingest(folder).added == 24 + 7 - begun
        assert contents(stopped) == contents(empty)


def test_a_feature_added_later_is_taken_from_the_same_pixels(empty, slide):
    empty.ingest(slide, tile_size=64)
    before = rows(empty, "SELECT vector FROM cbir_feature_gaussian ORDER BY cbir_id")
    empty.con.execute("DELETE FROM cbir_feature_gaussian")
    assert empty.ingest().updated == 7
    assert rows(empty, "SELECT vector FROM cbir_feature_gaussian ORDER BY cbir_id") == before
    drawn_slide(slide, ROWS, seed=1)
    with pytest.raises(ImageError, match="has changed since"):
        empty.search(1, box=(0, 0, 32, 32))


def test_removed_tiles_come_back_only_when_asked(empty, slide):
    empty.ingest(slide, tile_size=64)
    empty.remove("cbir_id IN (2, 3)")
    slide.touch()
    shutil.copy(slide, slide.with_name("b.tif"))
    assert empty.ingest(slide.parent).added == 0
    assert empty.ingest(slide.parent, restore=True).added == 2
    assert sorted(rows(empty, TILES)) == sorted(RECTS) and rows(empty, "FROM cbir_removed") == []
    empty.remove("true")
    assert empty.ingest(slide.parent).removed == 2
    assert len(empty) == 0 and rows(empty, "FROM cbir_paths") == []


@pytest.mark.parametrize("mpp", [None, 25400 / 72])
def test_a_slide_with_no_scale_is_refused_until_one_is_assumed(empty, tmp_path, mpp):
    path = drawn_slide(tmp_path / "a.tif", ["pp", "pp"], mpp=mpp)
    assert "--assume-mpp" in empty.ingest(path, tile_size=64).errors[str(path)]
    empty.ingest(path, assume_mpp=0.25)
    assert rows(empty, TILES) == [(0, 0, 128, 128)] and rows(empty, "FROM cbir_errors") == []


def test_the_tiling_is_remembered_and_fixed_by_the_first_slide(empty, slide):
    empty.ingest(slide, tile_size=64)
    assert empty.ingest(drawn_slide(slide.with_name("b.tif"), ["pb"])).added == 2
    for options, message in (
        ({"mpp": 1}, "cut with --mpp 0.5 --tile-size 64"),
        ({"mpp": float("nan")}, "microns per pixel"),
        ({"tile_size": 0}, "from 32 to 2048"),
    ):
        with pytest.raises(CbirError, match=message):
            empty.ingest(slide, **options)


def test_bad_slides_are_recorded_and_the_rest_ingested(empty, slide):
    drawn_slide(slide.with_name("blank.tif"), ["..", ".."])
    slide.with_name("cut.svs").write_bytes(slide.read_bytes()[:100])
    torn = write_slide(slide.with_name("0torn.tif"), drawn_pixels(["pppp"]), compression="zlib")
    with tifffile.TiffFile(torn) as tiff:
        offset = tiff.pages[0].dataoffsets[3]
    with torn.open("r+b") as file:
        file.seek(offset)
        file.write(bytes(200))
    shutil.copy(torn, torn.with_name("1torn.tif"))
    for _ in range(2):
        causes = list(empty.ingest(slide.parent, tile_size=64).errors.values())
        words = "damaged", "damaged", "with tissue", "incomplete"
        assert all(word in cause for word, cause in zip(words, causes, strict=True))
    assert rows(empty, "SELECT count(*) FROM cbir_tiles WHERE slide LIKE '%a.tif'") == [(7,)]


def test_without_openslide_a_slide_is_refused_with_the_install_command(empty, slide, monkeypatch):
    monkeypatch.setitem(sys.modules, "openslide", None)
    assert "pip install 'cbirdb[slides]'" in empty.ingest(slide).errors[str(slide)]
    assert len(empty) == 0


def test_the_command_takes_the_tiling(slide, tmp_path):
    outcome = run("ingest", tmp_path / "db", slide, "--mpp", "1", "--tile-size", "32")
    assert outcome.status == 0 and "Added 7 images" in outcome.err


def test_the_sample_slide_s_tiles_hold_its_pixels(empty):
    path = data_set("formats") / "wsi" / "CMU-1-Small-Region.svs"
    empty.ingest(path)
    corners = [rect[:2] for rect in rows(empty, TILES)]
    assert (1024, 2048) in corners and (0, 512) not in corners and (1792, 256) not in corners
    import openslide

    found = empty.search(openslide.OpenSlide(path).read_region((1024, 2048), 0, (256, 256)), 1)
    assert found.ids == [corners.index((1024, 2048)) + 1] and found.distances[0] < 1e-6
