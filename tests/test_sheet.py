"""The picture of a search's results."""

import io
from types import SimpleNamespace

import numpy as np
from PIL import Image
from scipy import ndimage

from cbirdb.output.sheet import MARGIN, SIDE, Block, Card, draw_sheet, search_block

RED, GREEN, BLUE = (220, 0, 0), (0, 200, 0), (0, 0, 220)


def jpeg(colour, size=(64, 64)):
    file = io.BytesIO()
    Image.new("RGB", size, colour).save(file, "JPEG", quality=95)
    return file.getvalue()


def patches(sheet, colour):
    """The (left, top, width, height) of every patch of one colour."""
    labels, _ = ndimage.label(np.abs(np.asarray(sheet).astype(int) - colour).max(axis=2) < 8)
    return [(x.start, y.start, x.stop - x.start, y.stop - y.start) for y, x in ndimage.find_objects(labels)]


def found(count):
    return SimpleNamespace(
        distances=[0.123456 * (place + 1) for place in range(count)],
        thumbnails=lambda: [jpeg(GREEN)] * count,
        query_thumbnail=lambda: jpeg(RED),
        labels=lambda: [["mel", "nv"]] * count,
    )


def test_the_query_comes_first_then_the_results_in_order_and_unstretched():
    sheet = draw_sheet([Block("q", Card(jpeg(RED)), [Card(jpeg(GREEN)), Card(jpeg(BLUE, (80, 40)))])])
    [query], [first], [second] = (patches(sheet, colour) for colour in (RED, GREEN, BLUE))
    assert query[0] < first[0] < second[0] and query[1] == first[1]
    assert (first[2:], second[2:]) == ((SIDE, SIDE), (SIDE, SIDE // 2))


def test_every_result_is_drawn_and_each_query_has_its_own_block():
    sheet = draw_sheet([search_block("a", found(23)), search_block("b", found(0))])
    results, queries = patches(sheet, GREEN), patches(sheet, RED)
    assert [patch[2:] for patch in results] == [(SIDE, SIDE)] * 23
    assert len(queries) == 2 and queries[1][1] > results[-1][1] + SIDE


def test_captions_give_rank_distance_and_labels():
    assert search_block("a", found(2)).results[1][1:] == ("#2", "0.2469", "mel, nv")


def test_a_sheet_that_leaves_results_out_says_so():
    block = search_block("a.jpg", found(5000))
    assert (block.heading, len(block.results)) == ("The first 100 of 5,000 for a.jpg", 100)


def test_long_and_odd_text_stays_inside_its_card():
    def drawn(text):
        return np.asarray(draw_sheet([Block("", Card(jpeg(RED), text, "", text), [Card(jpeg(GREEN))])]))

    _, columns, _ = np.nonzero(drawn("Mélanome\n\x00\udcff <b>" * 500) != drawn(""))
    assert columns.min() >= MARGIN - 1 and columns.max() <= MARGIN + SIDE
