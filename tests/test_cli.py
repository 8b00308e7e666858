"""The commands, run as a user runs them."""

import re
import subprocess
import sys
from collections import Counter
from importlib.metadata import version
from pathlib import Path

import pytest
from PIL import Image
from test_cli_support import IMAGES, build_clinic, lay_out_clinic, rows, run, start

import cbirdb


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    return build_clinic(tmp_path_factory.mktemp("clinic"))


@pytest.fixture
def clinic(shared, monkeypatch):
    """A database that tests only read, in the working folder."""
    monkeypatch.chdir(shared.parent)
    return shared


def count(database, table="cbir_images"):
    return rows("sql", database, f"SELECT count(*) AS n FROM {table}")[0]["n"]


def imported_by(*arguments):
    code = "import sys; from cbirdb.cli.main import main; assert main() == 0; print(*sys.modules)"
    done = subprocess.run(
        [sys.executable, "-c", code, *arguments], capture_output=True, text=True, check=True
    )
    return set(done.stdout.splitlines()[-1].split())


def test_help_imports_no_heavy_library():
    assert not imported_by("--help") & {"numpy", "duckdb", "numba", "pyarrow", "PIL"}


@pytest.mark.parametrize(
    "words", [("search", "new.jpg"), ("search", "1"), ("sql", "FROM cbir_search(1)"), ("export", "out")]
)
def test_a_command_imports_only_what_it_needs(clinic, words):
    heavy = {"pandas", "matplotlib", "sklearn", "skimage", "scipy.linalg", "scipy.ndimage", "scipy.spatial"}
    assert not imported_by(words[0], clinic, words[1]) & heavy


def test_version_is_the_installed_one():
    assert run("--version") == (0, f"cbirdb {version('cbirdb')}\n", "")


def test_no_command_shows_the_help():
    assert "ingest" in run().out


def test_search_finds_images_of_the_query_s_kind_with_their_metadata(clinic):
    found = rows("search", clinic, "new.jpg", "-k", 5)
    assert list(found[0])[:5] == ["query", "rank", "cbir_id", "distance", "path"]
    assert [(row["rank"], row["dx"]) for row in found] == [(rank, "nv") for rank in range(1, 6)]


def test_search_sql_and_scan_agree(clinic):
    found = rows("search", clinic, "new.jpg")
    in_sql = rows("sql", clinic, "SELECT cbir_id, distance FROM cbir_search('new.jpg') ORDER BY rank")
    assert [{"cbir_id": row["cbir_id"], "distance": row["distance"]} for row in found] == in_sql
    assert rows("search", clinic, "new.jpg", "--scan") == found


def test_the_table_leads_the_metadata_with_the_label_and_the_case(clinic):
    assert run("search", clinic, 1).out.split()[:6] == [
        "rank",
        "cbir_id",
        "distance",
        "path",
        "dx",
        "patient",
    ]


def test_several_queries_are_told_apart(clinic):
    both = rows("search", clinic, "new.jpg", 1, "-k", 2)
    assert [row["query"] for row in both] == ["new.jpg", "new.jpg", "1", "1"]
    assert both[2:] == rows("search", clinic, 1, "-k", 2)


def test_digits_that_name_a_file_are_that_file(clinic, tmp_path, monkeypatch):
    expected = [row["cbir_id"] for row in rows("search", clinic, "new.jpg")]
    (tmp_path / "1").write_bytes(Path("new.jpg").read_bytes())
    monkeypatch.chdir(tmp_path)
    assert [row["cbir_id"] for row in rows("search", clinic, 1)] == expected


def test_options_narrow_the_search(clinic):
    everything = rows("search", clinic, "new.jpg", "-k", 99)
    young = rows("search", clinic, "new.jpg", "-k", 3, "--where", "age < 40")
    assert [row["path"] for row in young] == [row["path"] for row in everything if row["age"] < 40][:3]
    radius = (everything[3]["distance"] + everything[4]["distance"]) / 2
    assert rows("search", clinic, "new.jpg", "--radius", radius) == everything[:4]
    patients = Counter(row["patient"] for row in rows("search", clinic, "new.jpg", "--per-case", 1))
    assert list(patients.values()) == [1] * 8
    assert len(rows("search", clinic, 1, "-k", 99)) == IMAGES - 3
    assert len(rows("search", clinic, 1, "-k", 99, "--same-case")) == IMAGES - 1


def test_stats_and_sheet_leave_standard_output_to_the_rows(clinic, tmp_path):
    outcome = run("search", clinic, "new.jpg", "--stats", "--sheet", tmp_path / "sheet.png")
    assert outcome.out == run("search", clinic, "new.jpg").out
    assert "compared" in outcome.err
    with Image.open(tmp_path / "sheet.png") as sheet:
        assert sheet.width > 5 * sheet.height


def test_a_sheet_that_cannot_be_drawn_gets_a_sentence(clinic, tmp_path):
    tall = run("search", clinic, *[1] * 63, "-k", 1, "--sheet", tmp_path / "tall.webp")
    assert (tall.status, tall.out) == (1, "") and "too tall" in tall.err
    cbirdb.connect(empty := tmp_path / "empty.duckdb").close()
    assert "no images" in run("search", empty, "new.jpg", "--sheet", tmp_path / "empty.png").err


def test_why_names_the_largest_share_first(clinic):
    [row] = rows("search", clinic, "new.jpg", "-k", 1, "--weights", "tamura=1000", "--why")
    percents = [int(part.split()[1].rstrip("%")) for part in row["cbir_why"].split(", ")]
    assert row["cbir_why"].startswith("tamura:") and percents == sorted(percents, reverse=True)


def test_what_the_rows_cannot_show_is_said(tmp_path):
    database = build_clinic(tmp_path)
    assert run("train", database).status == 0
    filtered = run("search", database, tmp_path / "new.jpg", "--diagnoses", "--where", "dx = 'mel'")
    assert re.search(r"^nv: >?\d\d% for new.jpg, but no case", filtered.err, re.MULTILINE)
    assert run("remove", database, "--where", "patient <> 'P0'").status == 0
    assert "--same-case" in run("search", database, 1, "--metric", "histograms").err


def test_readers_share_the_file(clinic):
    with cbirdb.connect(clinic, read_only=True):
        other = start("search", clinic, 1)
        _, err = other.communicate()
        assert other.returncode == 0, err
        for command in (
            ["info"],
            ["metric"],
            ["remove", "--where", "true", "--dry-run"],
            ["sql", "FROM range(1)"],
        ):
            assert run(command[0], clinic, *command[1:]).status == 0


def test_a_defined_metric_is_listed_and_takes_other_weights(tmp_path):
    database = build_clinic(tmp_path)
    assert run("metric", database, "mine", "color:jensen_shannon:2", "lbp:chi_square").status == 0
    assert "mine" in run("metric", database).out

    def distances(*options):
        return [row["distance"] for row in rows("search", database, 1, "--metric", "mine", *options)]

    doubled = pytest.approx([2 * distance for distance in distances()])
    assert distances("--weights", "4,2") == doubled
    assert distances("--weights", "lbp=2, color=4") == doubled


def test_ingest_goes_on_past_a_bad_file_and_doubles_nothing(tmp_path):
    database = build_clinic(tmp_path)
    (tmp_path / "photos" / "broken.jpg").write_bytes(b"not an image")
    assert run("ingest", database, tmp_path / "photos")[:2] == (0, "")
    assert (count(database), count(database, "cbir_errors")) == (IMAGES, 1)


def test_metadata_may_come_before_the_images(tmp_path):
    lay_out_clinic(tmp_path)
    database = tmp_path / "new.duckdb"
    assert run("metadata", database, tmp_path / "cases.csv", "--key", "image", "--label", "dx").status == 0
    assert run("ingest", database, tmp_path / "photos").status == 0
    assert count(database, "cbir_labels WHERE label = 'mel'") == IMAGES // 2


def test_remove_takes_what_its_dry_run_lists(tmp_path):
    database = build_clinic(tmp_path)
    listed = rows("remove", database, "--where", "patient = 'P1'", "--dry-run")
    assert sorted(Path(row["path"]).stem for row in listed) == ["img03", "img04", "img05"]
    assert count(database) == IMAGES
    assert rows("remove", database, "--where", "patient = 'P1'") == listed
    assert count(database) == IMAGES - 3


def test_info_counts_the_images(clinic):
    assert rows("info", clinic)[0]["images"] == IMAGES


@pytest.mark.parametrize(
    ("command", "named"),
    [
        ("search typo.duckdb new.jpg", "typo.duckdb"),
        ("sql typo.duckdb CHECKPOINT", "typo.duckdb"),
        ("info typo.duckdb", "typo.duckdb"),
        ("metric typo.duckdb mine color:cosine", "typo.duckdb"),
        ("remove typo.duckdb --where true", "typo.duckdb"),
        ("ingest typo.duckdb nowhere", "nowhere"),
        ("ingest typo.duckdb photos --metadata nowhere.csv", "nowhere.csv"),
        ("ingest typo.duckdb photos --label dx", "--metadata"),
        ("metadata typo.duckdb nowhere.csv", "nowhere.csv"),
        ("metadata typo.duckdb cases.csv --key nothing", "nothing"),
        ("ingest nowhere/new.duckdb photos", "nowhere"),
        ("info new.jpg", "new.jpg"),
        ("info cases.csv", "cases.csv"),
        ("info photos", "photos"),
        ("search clinic.duckdb nowhere.jpg", "nowhere.jpg"),
        ("search clinic.duckdb cases.csv", "cases.csv"),
        ("search clinic.duckdb photos", "photos"),
        ("search clinic.duckdb 999", "999"),
        ("search clinic.duckdb 99999999999999999999999", "999"),
        ("search clinic.duckdb 1 -k -1", "k"),
        ("search clinic.duckdb 1 -k many", "-k"),
        ("search clinic.duckdb 1 --metric nothing", "nothing"),
        ("search clinic.duckdb 1 --where nothing>1", "nothing"),
        ("search clinic.duckdb 1 --weights heavy", "heavy"),
        ("search clinic.duckdb 1 --format xml", "xml"),
        ("search clinic.duckdb 1 --sheet out.txt", "out.txt"),
        ("search clinic.duckdb 1 --sheet nowhere/out.png", "nowhere"),
        ("search clinic.duckdb new.jpg --sheet new.jpg", "overwrite"),
        ("search clinic.duckdb 1 --mask new.jpg --sheet new.jpg", "overwrite"),
        ("search clinic.duckdb", "QUERY"),
        ("sql clinic.duckdb SELEC(1", "syntax"),
        ("sql clinic.duckdb FROM\udcff", "utf-8"),
        ("metric clinic.duckdb mine", "terms"),
        ("metric clinic.duckdb mine color:nothing", "nothing"),
        ("demo photos", "photos"),
        ("demo new.jpg", "new.jpg"),
        ("serch", "search"),
    ],
    ids=ascii,
)
def test_bad_input_gets_a_sentence_and_creates_nothing(clinic, command, named):
    before = set(Path().iterdir())
    status, out, err = run(*command.split())
    assert status != 0
    assert out == ""
    assert err.startswith("error: ") and named in err
    assert {path for path in set(Path().iterdir()) - before if not path.name.startswith("clinic.")} == set()


def test_ingest_that_finds_no_image_fails_and_leaves_no_database(tmp_path):
    assert run("ingest", tmp_path / "new.duckdb", tmp_path).status == 1
    assert not (tmp_path / "new.duckdb").exists()


def test_demo_finds_colon_for_colon_and_can_run_twice(tmp_path):
    folder = tmp_path / "it's a demo"
    found = rows("demo", folder)
    assert [row["subject"] for row in found] == ["colon"] * 8
    assert rows("demo", folder) == found
    assert (folder / "sheet.png").is_file()
