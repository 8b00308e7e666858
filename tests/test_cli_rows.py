"""The three output formats."""

import csv
import io
import json
from datetime import date
from decimal import Decimal

import pytest
from rich.cells import cell_len

from cbirdb.cli.messages import say
from cbirdb.cli.rows import Format, print_rows

PATH = "/archive/" + "very-long-folder/" * 12 + "ISIC_0024306.jpg"
WIDE_NAMES = ["rank", "distance", "path", *(f"clinical_{number}" for number in range(20))]
WIDE_ROW = [1, 0.012345678, PATH, *["皮膚の写真"] * 20]


@pytest.fixture
def printed(capsys, monkeypatch):
    monkeypatch.delenv("COLUMNS", raising=False)

    def printed(names, rows, form):
        print_rows(names, rows, Format(form))
        return capsys.readouterr()

    return printed


def test_json_is_strict_and_keeps_every_value(printed):
    row = [
        float("nan"),
        [float("inf"), 1.5],
        {1: True},
        Decimal("12345678901234567890.12"),
        date(2020, 1, 2),
        b"hi",
    ]
    out = printed(["a", "a", "a_1", "d", "e", "f"], [row], "json").out
    assert json.loads(out, parse_constant=pytest.fail, parse_float=Decimal) == [
        {"a": None, "a_2": [None, 1.5], "a_1": {"1": True}, "d": row[3], "e": "2020-01-02", "f": "aGk="}
    ]


def test_no_rows_is_an_empty_array_or_a_header(printed):
    assert json.loads(printed(["a"], [], "json").out) == []
    assert printed(["a"], [], "csv").out == "a\n"
    assert printed(["a"], [], "table").out == "a\n-\n"


def test_csv_disarms_formulas_and_leaves_numbers(printed):
    values = ["=1+1", "+1", "-x", "@a", "\t=1", "a=b", 'x,"y"\n=z', "x\r=z", -1, -0.5, Decimal("-2.50"), None]
    out = printed(["=name"], [[value] for value in values], "csv").out
    expected = ["'=name", "'=1+1", "'+1", "'-x", "'@a", "'\t=1", *values[5:8], "-1", "-0.5", "-2.50", ""]
    assert [cell for (cell,) in csv.reader(io.StringIO(out, newline=""))] == expected


def test_table_shows_markup_and_escapes_as_text(printed):
    out = printed(["\x1b[2J"], [["[red]x[/red] :smile: \x1b]0;title\x07\n\x9b\u202e"]], "table").out
    assert out.splitlines()[::2] == [r"\x1b[2J", r"[red]x[/red] :smile: \x1b]0;title\x07\n\x9b\u202e"]


def test_messages_keep_their_lines_and_lose_their_escapes(capsys):
    say("one\x1b[2J\ntwo")
    assert capsys.readouterr() == ("", "one\\x1b[2J\ntwo\n")


@pytest.mark.parametrize("screen", [60, 80, 200])
def test_table_fits_the_screen_and_names_what_it_left_out(printed, monkeypatch, screen):
    monkeypatch.setenv("COLUMNS", str(screen))
    out, err = printed(WIDE_NAMES, [WIDE_ROW], "table")
    assert max(map(cell_len, out.splitlines())) <= screen
    assert "0.0123457" in out and "/ISIC_0024306.jpg" in out
    assert all(
        (name in out.split()) != (name in err.replace(",", "").replace(".", "").split())
        for name in WIDE_NAMES
    )


def test_table_in_a_pipe_cuts_nothing(printed):
    out, err = printed(WIDE_NAMES, [WIDE_ROW], "table")
    assert PATH in out and out.split()[: len(WIDE_NAMES)] == WIDE_NAMES and not err


def test_table_never_cuts_a_number_that_comes_late(printed, monkeypatch):
    monkeypatch.setenv("COLUMNS", "40")
    out = printed(["n", "late"], [[1, None]] * 2000 + [[10**30, 10**50]], "table").out
    assert out.split()[-2:] == [str(10**30), str(10**50)]
