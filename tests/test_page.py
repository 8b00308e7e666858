"""The page in a real browser shows what the library finds."""

import base64
import csv
import io
import shutil
from contextlib import contextmanager

import numpy as np
import pyarrow as pa
import pytest
from drawn_lesions import SIDE, draw_lesion, draw_lesions, ingest_lesions
from drawn_slides import drawn_slide
from page_driver import Page, chromium, expect, serving
from PIL import Image

import cbirdb

pytestmark = pytest.mark.slow

HOSTILE = '<img src=x onerror="window.pwned=1">\'; --'
K = 12


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("page")
    rows = draw_lesions(folder, 160).to_pylist()
    for number, row in enumerate(rows):
        row["site"] = ["ear", "back", HOSTILE][number % 3]
        row["<b>note</b>"] = "</table><script>window.pwned=1</script>"
        row["dx"] = "<i>d</i>" if row["dx"] == "d" else row["dx"]
    with cbirdb.connect(folder / "skin.duckdb") as con:
        images = cbirdb.Collection(con)
        ingest_lesions(images, folder, pa.Table.from_pylist(rows), preset="skin")
        images.train()
    pixels, _ = draw_lesion(np.random.default_rng(99), "b")
    Image.fromarray(pixels).save(folder / "query.png")
    return folder


@contextmanager
def reading(database):
    """The library on a copy, which no server holds."""
    with cbirdb.connect(shutil.copy(database, database.with_name("copy.duckdb")), read_only=True) as con:
        yield cbirdb.Collection(con)


@pytest.fixture(scope="module")
def library(folder):
    with reading(folder / "skin.duckdb") as images:
        yield images


@pytest.fixture(scope="module")
def stored(library):
    """An image that training saw."""
    return library.con.sql("SELECT min(cbir_id) FROM cbir_trained_on").fetchall()[0][0]


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def origin(browser, folder):
    with serving(folder / "skin.duckdb") as origin:
        yield origin


@pytest.fixture
def page(browser, origin):
    with Page(browser, origin) as page:
        yield page


def test_a_picked_picture_finds_the_library_s_cases_and_shares(page, library, folder):
    found = library.search(folder / "query.png", K)
    page.visit()
    with page.tab.expect_file_chooser() as chooser:
        page.press("Choose a picture")
    chooser.value.set_files(folder / "query.png")
    page.shows(found.ids)
    distances = [float(text) for text in page.at(".distance").all_inner_texts()]
    assert distances == pytest.approx(found.distances, rel=6e-3)
    expect(page.at("#summary .note", has_text="Training saw")).to_have_count(0)

    plausible = found.by_diagnosis(K // 3).plausible()
    assert page.shares() == pytest.approx({each.label: each.share for each in plausible}, abs=0.01)
    page.press("By diagnosis")
    expect(page.at(".group > h2 strong")).to_have_text([each.label for each in plausible])
    page.shows([image for each in plausible for image in each.cases.ids])

    page.tab.reload()
    expect(page.at("#status")).to_contain_text("That picture is gone")


@pytest.mark.parametrize("event", ["drop", "paste"])
def test_a_picture_can_be_dropped_or_pasted(page, library, folder, event):
    page.visit()
    page.tab.evaluate(
        """([name, encoded]) => {
            const data = new DataTransfer();
            data.items.add(new File([Uint8Array.from(atob(encoded), (c) => c.charCodeAt(0))], "a.png"));
            const Kind = name === "drop" ? DragEvent : ClipboardEvent;
            const event = new Kind(name, {dataTransfer: data, clipboardData: data, bubbles: true});
            document.body.dispatchEvent(event);
        }""",
        [event, base64.b64encode((folder / "query.png").read_bytes()).decode()],
    )
    page.shows(library.search(folder / "query.png", K).ids)


def test_filters_and_options_narrow_the_search_and_back_undoes_them(page, library, stored):
    page.visit(id=stored)
    expect(page.at("#summary")).to_contain_text("Training saw this picture")
    page.at("summary", has_text="site").click()
    page.at(".filter label", has_text="ear").click()
    on_ears = library.search(stored, K, where="site = 'ear'").ids
    page.shows(on_ears)

    page.at("summary", has_text="age").click()
    page.enter("age from", 40)
    page.enter("Results", 5)
    page.tab.get_by_label("Metric").select_option("histograms")
    page.shows(library.search(stored, 5, where="site = 'ear' AND age >= 40", metric="histograms").ids)

    page.tab.evaluate("history.go(-3)")
    page.shows(on_ears)
    expect(page.tab.get_by_label("age from")).to_have_value("")
    page.tab.reload()
    page.shows(on_ears)
    expect(page.at(".filter label", has_text="ear").locator("input")).to_be_checked()

    page.at("summary", has_text="age").click()
    page.enter("age from", 500)
    expect(page.at("#results")).to_contain_text("No case fits")


def test_the_query_s_own_case_can_be_let_in(page, library, stored):
    page.visit(id=stored, k=60)
    others, everyone = (library.search(stored, 60, same_case=same).ids for same in (False, True))
    assert others != everyone
    page.shows(others)
    page.tab.get_by_label("Other patients only").uncheck()
    page.shows(everyone)


def test_marks_move_the_next_search(page, library, stored):
    first = library.search(stored, K).ids
    page.visit(id=stored)
    page.at(".card").nth(9).get_by_text("More like this").click()
    page.at(".card").nth(0).get_by_text("Less like this").click()
    page.press("Search again")
    page.shows(library.search(stored, K, more_like=[first[9]], less_like=[first[0]]).ids)
    expect(page.at("#found h1")).to_be_focused()
    page.press("Clear marks")
    page.shows(first)


def test_a_box_drawn_by_finger_on_a_tablet_searches_that_part(browser, origin, library, stored):
    with Page(browser, origin, viewport={"width": 768, "height": 1024}, has_touch=True) as page:
        page.visit(id=stored)
        assert page.tab.evaluate("document.documentElement.scrollWidth") == 768
        page.press("Draw a box")
        page.drag([(50.7, 44.7), (30, 30), (10.4, 12.4)], finger=True)
        page.press("Search")
        page.shows(library.search(stored, K, box=(10, 12, 40, 32)).ids)


def test_a_corrected_outline_is_the_mask_that_is_searched(page, library, folder):
    page.visit()
    page.at("#file").set_input_files(folder / "query.png")
    automatic = library.search(folder / "query.png", K).ids
    page.shows(automatic)
    page.press("Correct outline")
    page.drag([(8, 8), (40, 8), (40, 56), (8, 56)])
    page.tab.get_by_label("Cut a part out").check()
    page.drag([(2, 40), (60, 40), (60, 60), (2, 60)])
    page.press("Search")

    mask = np.zeros((SIDE, SIDE), np.uint8)
    mask[8:40, 8:40] = 255
    corrected = library.search(folder / "query.png", K, mask=mask).ids
    assert corrected != automatic
    page.shows(corrected)
    assert page.bounds("#query .outline.over") == pytest.approx([8, 8, 32, 32], abs=1)
    page.press("Restore the outline")
    page.shows(automatic)


def test_the_comparison_opens_by_keyboard_with_record_outline_reasons_and_zoom(page, library, folder, stored):
    found = library.search(stored, K)
    first, second = list(found)[:2]
    page.visit(id=stored)
    card = page.at("#results .face").first
    card.press("Enter")
    lesion = page.at("#record tr", has_text="lesion").locator("td").last
    expect(lesion).to_have_text(first["lesion"])
    shares = [int(text.split()[-1].rstrip("%")) for text in page.at("#why li").all_inner_texts()]
    assert shares == pytest.approx(
        sorted((100 * part for part in found.why()[0].values()), reverse=True), abs=1
    )
    with Image.open(folder / "masks" / f"{first['image']}_segmentation.png") as mask:
        left, top, right, bottom = mask.getbbox()
    outline = page.bounds("#compare-pair figure:last-child .outline.over")
    assert outline == pytest.approx([left, top, right - left, bottom - top], abs=1.5)

    page.at("#zoom").fill("4")
    for picture in page.at("#compare-pair svg").all():
        expect(picture).to_have_attribute("viewBox", "24 24 16 16")
    page.at("#compare-pair svg").first.press("ArrowDown")
    expect(page.at("#compare-pair svg").last).to_have_attribute("viewBox", "24 25.6 16 16")
    page.at("#compare-next").press("ArrowRight")
    expect(page.at("#compare-pair .name").last).to_have_text(f"{second['image']}.png")
    page.tab.keyboard.press("Escape")
    expect(card).to_be_focused()
    expect(page.tab).to_have_url(f"{page.origin}/#id={stored}")

    card.click()
    expect(page.at("#compare")).to_be_visible()
    page.tab.go_back()
    expect(page.at("#compare")).to_be_hidden()


def test_the_csv_and_the_sql_give_the_rows_on_the_screen(page, library, stored):
    expected = library.search(stored, K, where="age <= 30").ids
    page.visit(id=stored, filters=[{"column": "age", "max": 30}])
    page.shows(expected)
    with page.tab.expect_download() as download:
        page.press("Download CSV")
    rows = csv.DictReader(io.StringIO(download.value.path().read_text(encoding="utf-8-sig")))
    assert [int(row["cbir_id"]) for row in rows] == expected
    page.press("Show the SQL")
    statement = page.at("#statement").inner_text()
    assert library.con.sql(statement).to_arrow_table()["cbir_id"].to_pylist() == expected


def test_browsing_pages_through_every_image_and_a_click_searches(page, library):
    page.visit()
    seen = page.ids("#stored")
    for number in (2, 3):
        page.at("#pager a", has_text="Next").click()
        expect(page.at("#pager")).to_contain_text(f"Page {number} of 3")
        seen += page.ids("#stored")
    assert sorted(seen) == sorted(
        row[0] for row in library.con.sql("SELECT cbir_id FROM cbir_metadata").fetchall()
    )

    page.at("#labels a", has_text="<i>d</i>").click()
    [(count,)] = library.con.sql("SELECT count(*) FROM cbir_metadata WHERE dx = '<i>d</i>'").fetchall()
    expect(page.at("#stored strong")).to_have_text(["<i>d</i>"] * count)
    chosen = page.ids("#stored")[2]
    page.at("#stored a").nth(2).click()
    page.shows(library.search(chosen, K).ids)


def test_hostile_metadata_stays_text(page, library, stored):
    page.visit(id=stored, show=["site", "<b>note</b>"])
    page.at("summary", has_text="site").click()
    page.at(".filter label", has_text=HOSTILE).click()
    page.shows(library.search(stored, K, where="site LIKE '<img%'").ids)
    expect(page.at("#results .facts").first).to_contain_text(HOSTILE)
    page.at("#results .face").first.click()
    expect(page.at("#record")).to_contain_text("<b>note</b></table><script>window.pwned=1</script>")
    expect(page.at("img[src=x], i, body script, #record b")).to_have_count(0)
    assert page.tab.evaluate("window.pwned") is None


def test_a_late_answer_does_not_replace_a_newer_one(page, library, stored):
    page.visit(id=stored)
    # The next answer has arrived, so that no abort can stop it, and is held back until `release`.
    page.tab.evaluate("""() => {
        const json = Response.prototype.json;
        Response.prototype.json = async function () {
            const answer = await json.call(this);
            if (answer.results?.length === 3) await new Promise((done) => (window.release = done));
            return answer;
        };
    }""")
    page.enter("Results", 3)
    page.tab.wait_for_function("() => 'release' in window")
    page.enter("Results", 5)
    newer = library.search(stored, 5).ids
    page.shows(newer)
    page.tab.evaluate("() => { release(); return new Promise((done) => setTimeout(done)); }")
    assert page.ids() == newer


def test_the_page_waits_out_a_writer_and_explains_a_bad_file(page, library, stored):
    page.expected_statuses = {400, 503}
    page.tab.route("**/api/search", lambda route: route.fulfill(status=503, json={"error": "busy"}), times=1)
    page.tab.goto(f"{page.origin}/#id={stored}")
    expect(page.at("#status")).to_contain_text("being updated")
    page.shows(library.search(stored, K).ids)
    expect(page.at("#status")).to_be_empty()

    page.at("#file").set_input_files({"name": "a.png", "mimeType": "image/png", "buffer": b"no picture"})
    expect(page.at("#status .error")).to_be_visible()
    page.shows([])


def test_a_tile_is_shown_in_its_place_on_the_slide(browser, tmp_path):
    pytest.importorskip("openslide")
    for seed, rows in enumerate([["pb.", "rtp"], [".tb", "prr"]]):
        drawn_slide(tmp_path / "slides" / f"s{seed}.tif", rows, seed=seed)
    with cbirdb.connect(tmp_path / "slides.duckdb") as con:
        images = cbirdb.Collection(con)
        images.ingest(tmp_path / "slides", tile_size=64)
        tiles = {image: [x, y] for image, x, y in con.sql("SELECT cbir_id, x, y FROM cbir_tiles").fetchall()}
        query = min(tiles)
        nearest = images.search(query, K).ids
    with serving(tmp_path / "slides.duckdb") as origin, Page(browser, origin) as page:
        page.visit(id=query, open=nearest[0])
        page.shows(nearest)
        assert page.bounds("#slide .box.over") == [*tiles[nearest[0]], 64, 64]
        expect(page.at("#slide svg")).to_have_attribute("viewBox", "0 0 192 128")


def test_a_tile_that_was_imported_as_a_vector_is_compared_without_a_slide(browser, tmp_path):
    h5py = pytest.importorskip("h5py")
    with h5py.File(tmp_path / "slide.h5", "w") as file:
        file["features"], file["coords"] = np.eye(2, 4) + 1, [[0, 0], [256, 0]]
    with cbirdb.connect(tmp_path / "tiles.duckdb") as con:
        cbirdb.Collection(con).add_vectors(tmp_path / "slide.h5", "mine", tile_size=256)
    with serving(tmp_path / "tiles.duckdb") as origin, Page(browser, origin) as page:
        page.visit(id=1, same_case=True, open=2)
        expect(page.at("#compare-pair figure")).to_have_count(2)
