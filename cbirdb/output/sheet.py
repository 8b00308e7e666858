"""Queries and their results, drawn as one picture."""

import io
from collections.abc import Sequence
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple, Protocol

from PIL import Image, ImageDraw, ImageFont, ImageOps

SIDE = 160  # of the square that holds one picture
GAP = 12
MARGIN = 28
HEADING = 34
CAPTION = 46
MOST_COLUMNS = 10
MOST_RESULTS = 100  # for one query; nobody reads more, and the picture must fit in memory
_RESULTS_LEFT = MARGIN + SIDE + 3 * GAP
_ROW = SIDE + CAPTION + GAP

PAPER, WELL, RULE, INK, MUTED, ACCENT = "#ffffff", "#f1f3f5", "#dee2e6", "#1b1f24", "#636c76", "#0b6bcb"


class Card(NamedTuple):
    """A picture and the text under it: a title with a figure to its right, then a note."""

    jpeg: bytes
    title: str = ""
    figure: str = ""
    note: str = ""


class Block(NamedTuple):
    """One query and its results."""

    heading: str
    query: Card
    results: Sequence[Card]


class Found(Protocol):
    """What a sheet needs of a search's results."""

    @property
    def distances(self) -> Sequence[float]: ...
    def thumbnails(self) -> list[bytes]: ...
    def query_thumbnail(self) -> bytes: ...
    def labels(self) -> list[list[str]]: ...


def search_block(heading: str, found: Found) -> Block:
    """A search's results, each with its rank, distance and labels."""
    results = zip(found.thumbnails(), found.distances, found.labels(), strict=True)
    cards = [
        Card(jpeg, f"#{rank}", f"{distance:.4g}", ", ".join(labels))
        for rank, (jpeg, distance, labels) in enumerate(results, start=1)
    ]
    if len(cards) > MOST_RESULTS:
        heading = f"The first {MOST_RESULTS} of {len(cards):,} for {heading}"
    return Block(heading, Card(found.query_thumbnail(), "Query"), cards[:MOST_RESULTS])


def draw_sheet(blocks: Sequence[Block]) -> Image.Image:
    """The blocks one under another: the query on the left, and its results in rows beside it."""
    columns = min(MOST_COLUMNS, max([1, *(len(block.results) for block in blocks)]))
    heights = [HEADING + _ROW * max(1, -(-len(block.results) // columns)) + GAP for block in blocks]
    width = _RESULTS_LEFT + columns * (SIDE + GAP) - GAP + MARGIN
    sheet = Image.new("RGB", (width, MARGIN + sum(heights)), PAPER)
    pen = ImageDraw.Draw(sheet)

    top = MARGIN
    for block, height in zip(blocks, heights, strict=True):
        if top > MARGIN:
            pen.line((MARGIN, top - GAP - 4, width - MARGIN, top - GAP - 4), RULE)
        _write(pen, (MARGIN, top), block.heading, width - 2 * MARGIN, _font(17, bold=True), INK)
        y = top + HEADING
        _draw_card(sheet, block.query, MARGIN, y, ACCENT)
        pen.rectangle((MARGIN - 3, y - 3, MARGIN + SIDE + 2, y + SIDE + 2), outline=ACCENT, width=3)
        for place, card in enumerate(block.results):
            row, column = divmod(place, columns)
            _draw_card(sheet, card, _RESULTS_LEFT + column * (SIDE + GAP), y + row * _ROW, INK)
        if not block.results:
            _write(pen, (_RESULTS_LEFT, y + SIDE // 2 - 8), "No results", SIDE, _font(14), MUTED)
        top += height
    return sheet


def _draw_card(sheet: Image.Image, card: Card, x: int, y: int, title_colour: str) -> None:
    picture = Image.open(io.BytesIO(card.jpeg)).convert("RGB")
    sheet.paste(ImageOps.pad(picture, (SIDE, SIDE), Image.Resampling.LANCZOS, color=WELL), (x, y))
    pen = ImageDraw.Draw(sheet)
    line = y + SIDE + 7
    pen.text((x + SIDE, line), card.figure, MUTED, _font(14), anchor="ra")
    room = SIDE - _font(14).getlength(card.figure)
    _write(pen, (x, line), card.title, room, _font(14, bold=True), title_colour)
    _write(pen, (x, line + 20), card.note, SIDE, _font(14), INK)


def _write(
    pen: ImageDraw.ImageDraw,
    at: tuple[int, int],
    text: str,
    room: float,
    font: ImageFont.FreeTypeFont,
    colour: str,
) -> None:
    """One line of text, cut short where it would not fit."""
    text = "".join(letter if letter.isprintable() else " " for letter in text[:300])
    while len(text) > 1 and font.getlength(text) > room:
        text = text[:-2] + "…"
    pen.text(at, text, colour, font)


@cache
def _font(size: int, *, bold: bool = False) -> ImageFont.FreeTypeFont:
    """Matplotlib's DejaVu Sans, found without importing it. Pillow's own font lacks most accents."""
    spec = find_spec("matplotlib")
    assert spec and spec.origin, "matplotlib is a dependency"
    fonts = Path(spec.origin).parent / "mpl-data" / "fonts" / "ttf"
    return ImageFont.truetype(fonts / ("DejaVuSans-Bold.ttf" if bold else "DejaVuSans.ttf"), size)
