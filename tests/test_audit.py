"""Wrong labels lead the audit, and no image is scored by a classifier that saw its case."""

import numpy as np
import pyarrow as pa
import pytest
from PIL import Image
from test_cli_support import rows, run

import cbirdb
from cbirdb.errors import CbirError
from cbirdb.learning import doubts
from cbirdb.learning.examples import Examples
from cbirdb.progress import silent

COLOURS = {"red": (190, 70, 60), "blue": (60, 80, 190), "green": (70, 180, 70)}
CASES, VIEWS = 30, 2


@pytest.fixture(scope="module")
def clinic(tmp_path_factory):
    """Red P0 is called blue. In `tags`, red is also warm, but P3 lacks that and blue P1 has it."""
    folder, rng, table = tmp_path_factory.mktemp("audit"), np.random.default_rng(0), []
    for number in range(CASES * VIEWS):
        case = number // VIEWS
        colour = list(COLOURS)[case % 3]
        pixels = rng.normal(COLOURS[colour], 25, (32, 32, 3)).clip(0, 255).astype(np.uint8)
        Image.fromarray(pixels).save(folder / f"{number:02}.png")
        tags = colour + "|warm" * ((colour == "red") != (case in (1, 3)))
        dx, typed = colour if case else "blue", "gren" if case == 5 else colour
        table.append(
            {
                "image": f"{number:02}.png",
                "dx": dx,
                "tags": tags,
                "patient": f"P{case}",
                "site": "a",
                "typed": typed,
            }
        )
    database = tmp_path_factory.mktemp("database") / "clinic.duckdb"
    with cbirdb.connect(database) as con:
        columns = {"key": "image", "label": "dx", "case": "patient"}
        cbirdb.Collection(con).ingest(folder, metadata=pa.Table.from_pylist(table), **columns)
    return database


def examples(labels, cases):
    classes = tuple("abc"[: len(labels[0])])
    return Examples(np.arange(len(cases)), np.array(labels, bool), classes, np.array(cases), {}, None)


def test_the_wrong_label_comes_first_with_the_right_one_suggested(clinic, tmp_path):
    listed = rows("audit", clinic, "--limit", 5, "--sheet", tmp_path / "audit.png")
    assert [(row["cbir_case"], row["label"], row["suggested"]) for row in listed[:2]] == [
        ("P0", "blue", "red")
    ] * VIEWS
    assert [row["suggested_score"] > row["label_score"] for row in listed] == [True] * 2 + [False] * 3
    assert Image.open(tmp_path / "audit.png").width > 5 * 160


def test_among_several_labels_a_spare_one_and_a_missing_one_are_found(clinic):
    first = {row["cbir_case"]: row for row in rows("audit", clinic, "--label", "TAGS", "--limit", 2 * VIEWS)}
    assert set(first) == {"P1", "P3"}
    assert first["P1"]["label"] == first["P3"]["suggested"] == "warm"


def test_a_misspelt_label_comes_first(clinic):
    [first] = rows("audit", clinic, "--label", "typed", "--limit", 1)
    assert (first["label"], first["suggested"]) == ("gren", "green")


def test_a_condition_chooses_the_rows_and_leaves_their_scores(clinic):
    def scores(*options):
        return {(row["cbir_case"], row["label_score"]) for row in rows("audit", clinic, *options)}

    chosen = {(case, score) for case, score in scores("--limit", 999) if case in ("P0", "P7")}
    assert scores("--where", "patient IN ('P0', 'P7')") == chosen


def test_every_image_is_scored_once_by_a_classifier_that_never_saw_its_case(monkeypatch):
    def remembering(training, queries):
        assert not np.isin(queries.cases, training.cases).any()
        return queries.ids[:, None] + np.array([1, 2])

    monkeypatch.setattr(doubts, "class_probabilities", remembering)
    scores = doubts.unseen_scores(examples([[1, 0], [0, 1]] * 15, np.arange(30) // 3), silent)
    assert scores.tolist() == [[row + 1, row + 2] for row in range(30)]


def test_views_are_pooled_only_where_the_case_has_one_diagnosis():
    views = examples([[1, 0], [1, 0], [0, 1], [1, 0]], [7, 3, 3, 7])
    scores = np.array([[0.1, 0.9], [0.3, 0.7], [0.2, 0.8], [0.9, 0.1]])
    assert np.allclose(doubts.pooled(scores, views), [[0.3, 0.3], [0.3, 0.7], [0.2, 0.8], [0.3, 0.3]])


def test_an_image_with_every_class_gets_no_suggestion():
    found = doubts.doubts_of(np.array([[0.9, 0.2], [0.9, 0.2]]), np.array([[True, True], [True, False]]))
    assert found.suggested.tolist() == [doubts.NONE, 1]
    assert np.allclose(found.doubt, [0.8, 0.2])


@pytest.mark.parametrize(
    ("options", "sentence"),
    [
        (["--label", "grade"], "no column 'grade'"),
        (["--label", "site"], "at least two classes"),
        (["--limit", "-1"], "from 0 up"),
        (["--where", "patient = 'nobody'"], "no labelled image meets"),
        (["--sheet", "audit.txt"], "end the name in"),
    ],
)
def test_bad_input_gets_one_sentence(clinic, options, sentence):
    outcome = run("audit", clinic, *options)
    assert outcome.status == 1 and sentence in outcome.err


def test_a_collection_without_labels_is_told_how_to_get_them(empty):
    with pytest.raises(CbirError, match="no image has a label"):
        empty.audit()
