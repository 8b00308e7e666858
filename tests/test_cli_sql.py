"""`cbirdb sql`: where its statements come from, how it opens the file, and how it stops."""

import io
import signal
import subprocess
import sys

import pytest
from test_cli_support import build_clinic, rows, run, start

import cbirdb
from cbirdb.cli.statements import is_complete, needs_writing, split


@pytest.fixture
def database(tmp_path):
    with cbirdb.connect(tmp_path / "db.duckdb") as con:
        con.execute("CREATE TABLE t AS SELECT 1 AS a")
    return tmp_path / "db.duckdb"


class Keyboard(io.StringIO):
    def isatty(self):
        return True


def test_statements_come_from_standard_input(database, monkeypatch):
    monkeypatch.setattr(
        sys, "stdin", io.StringIO("INSERT INTO t VALUES (2);\nSELECT sum(a) AS s FROM t; -- end")
    )
    assert rows("sql", database) == [{"s": 3}]


def test_a_script_stops_at_its_first_error(database):
    assert run("sql", database, "FROM nothing; DELETE FROM t").status == 1
    assert rows("sql", database, "FROM t") == [{"a": 1}]


def test_a_column_named_count_is_a_result_and_a_changed_row_count_is_a_message(database):
    assert rows("sql", database, 'SELECT 7 AS "Count"') == [{"Count": 7}]
    assert run("sql", database, "INSERT INTO t VALUES (2), (3)") == (0, "", "2 rows.\n")
    assert rows("sql", database, "DELETE FROM t WHERE a = 2 RETURNING a") == [{"a": 2}]


def test_the_prompt_outlives_an_error_and_reopens_to_write(database, monkeypatch):
    typed = "FROM nothing;\nINSERT INTO t\nVALUES (41);\nSELECT sum(a) || ';'\nFROM t;\n"
    monkeypatch.setattr(sys, "stdin", Keyboard(typed))
    status, out, err = run("sql", database)
    assert status == 0 and "42;" in out and err.count("error: ") == 1


@pytest.mark.parametrize(("options", "left"), [([], [{"a": 1}]), (["--write"], [])])
def test_the_prompt_never_drops_a_transaction_to_reopen(database, monkeypatch, options, left):
    monkeypatch.setattr(sys, "stdin", Keyboard("BEGIN;\nDELETE FROM t;\nCOMMIT;\n"))
    assert ("--write" in run("sql", database, *options).err) == (not options)
    assert rows("sql", database, "FROM t") == left


@pytest.mark.parametrize(
    "statement",
    [
        "SELECT 'DELETE é' /* DROP */ FROM t",
        "DESCRIBE t",
        "PRAGMA table_info('t')",
        "PIVOT t ON a USING sum(a)",
        "EXPLAIN ANALYZE FROM t",
        "SET VARIABLE x = 1",
        "CREATE OR REPLACE TEMP TABLE u AS FROM t",
        "COPY t TO 'out.csv'",
        "PREPARE p AS FROM t; EXECUTE p",
    ],
)
def test_a_statement_that_only_reads_runs_beside_another_reader(database, statement, monkeypatch):
    monkeypatch.chdir(database.parent)
    with cbirdb.connect(database, read_only=True):
        outcome = run("sql", database, statement)
    assert outcome.status == 0, outcome.err


@pytest.mark.parametrize(
    "statement",
    [
        "/* é */ create table temp as select 1",
        "WITH x AS (SELECT 1) INSERT INTO t FROM x",
        "EXPLAIN ANALYZE DELETE FROM t",
        "CREATE TABLE u AS PIVOT t ON a USING sum(a)",
        "COPY t FROM 'to.csv'",
        "PREPARE p AS UPDATE t SET a = 2",
        "CHECKPOINT",
        "IMPORT DATABASE 'folder'",
    ],
)
def test_a_statement_that_writes_is_known_beforehand(statement):
    assert any(map(needs_writing, split(statement)))


def test_a_semicolon_in_a_string_or_comment_ends_nothing():
    assert is_complete("SELECT 'é'; -- done")
    assert not any(map(is_complete, ["SELECT ';", "SELECT 1 -- ;", "SELECT 1; SELECT 2"]))


@pytest.mark.parametrize("form", ["table", "csv", "json"])
def test_endless_rows_stream_and_a_closed_pipe_is_quiet(database, form):
    with start("sql", database, "FROM range(1000000000000)", "--format", form) as process:
        assert all(process.stdout.readline() for _ in range(5000))
        process.stdout.close()
        assert process.stderr.read() == ""


@pytest.mark.parametrize(
    "endless",
    [
        "SELECT sum(hash(range)) FROM range(1000000000000)",
        "SELECT sum(s.distance) FROM range(100000000) r, LATERAL cbir_search(1, k := r.range) s",
    ],
)
def test_ctrl_c_stops_an_endless_statement(tmp_path, endless):
    def hear_ctrl_c():  # a test run in the background inherits a deaf ear
        signal.signal(signal.SIGINT, signal.default_int_handler)

    script = f"SELECT 1 AS started; {endless}"
    with start("sql", build_clinic(tmp_path), script, preexec_fn=hear_ctrl_c) as process:
        try:
            assert process.stdout.readline() == "started\n"
            with pytest.raises(subprocess.TimeoutExpired):
                process.wait(0.5)
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == 130
            assert process.stderr.read() == ""
        finally:
            process.kill()
