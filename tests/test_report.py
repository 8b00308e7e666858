"""The page of an evaluation."""

import base64
import io
from html.parser import HTMLParser

import pyarrow as pa
import pytest
from PIL import Image

import cbirdb

AWKWARD = ["<script>alert(1)</script>", r"$\nonsense{$", '_"色素"']


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.sources, self.text = set(), [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.sources += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


@pytest.fixture(scope="module")
def written(draw, tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    labels = pa.array(AWKWARD[number // 6 % 3] for number in range(54))
    table = draw(folder / "images", 54).drop_columns("dx").append_column("dx", labels)
    with cbirdb.connect() as con:
        images = cbirdb.Collection(con)
        images.ingest(folder / "images", metadata=table, key="image", label="dx", case="patient")
        found = images.evaluate(protocol="paper", by="dx", queries="dx != '<iframe>'")
    found.write_report(folder / "report.html")
    return found, Page(folder / "report.html")


def test_the_page_holds_all_its_pictures(written):
    _, page = written
    assert len(page.sources) == 5  # two curves, the confusion matrix and two sheets
    for source in page.sources:
        kind, data = source.split(",")
        assert kind.startswith("data:image/") and Image.open(io.BytesIO(base64.b64decode(data))).width > 500


def test_users_text_stays_text(written):
    _, page = written
    assert not page.tags & {"script", "iframe", "link"}
    assert all(text in page.text for text in [*AWKWARD, "<iframe>"])


def test_the_page_shows_every_figure_and_names_the_protocol(written):
    found, page = written
    for row in found.to_arrow().to_pylist() + found.per_class().to_pylist():
        assert f"{row['value']:.3f} {row['low']:.3f}-{row['high']:.3f}" in page.text
    assert "Evaluation: the paper's protocol" in page.text
