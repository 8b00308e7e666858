"""Imports run one way, in the order of the table of modules in ARCHITECTURE.md."""

import ast
import re
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
# cli/ and sql/ are installed inside cbirdb/. A file is named by its path there, as the table names it.
FILES = {
    path.relative_to(ROOT).as_posix().removeprefix("cbirdb/"): path
    for folder in ("cbirdb", "cli", "sql")
    for path in sorted((ROOT / folder).rglob("*.py"))
}
MODULES = {
    "cbirdb." + file.removesuffix(".py").replace("/", "."): file for file in FILES if "__init__" not in file
} | {".".join(["cbirdb", *file.split("/")[:-1]]): file for file in FILES if "__init__" in file}

SECTION = (ROOT / "ARCHITECTURE.md").read_text(encoding="utf-8").split("## Modules")[1].split("\n## ")[0]
ORDER = re.findall(r"`(.*?)`", "".join(re.findall(r"^\|(.*?)\|", SECTION, re.MULTILINE)))


def place(file):
    """A file that the table names stands apart from its package."""
    return ORDER.index(file if file in ORDER else file.split("/")[0] + "/")


def imported(source, package):
    """The modules that a source imports anywhere: in functions, for type checkers, and by `import_module`."""
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Import():
                yield from (alias.name for alias in node.names)
            case ast.ImportFrom():
                base = resolve_name("." * node.level + (node.module or ""), package)
                members = (f"{base}.{alias.name}" for alias in node.names)
                yield from (member if member in MODULES else base for member in members)
            case ast.Call(func=ast.Name("import_module"), args=[ast.Constant(name)]):
                yield name


@pytest.fixture(scope="module")
def imports():
    """For each file, the files of cbirdb and the other libraries that it imports."""
    return {
        file: {
            MODULES[name] if name.split(".")[0] == "cbirdb" else name.split(".")[0]
            for name in imported(path.read_bytes(), ".".join(["cbirdb", *file.split("/")[:-1]]))
        }
        for file, path in FILES.items()
    }


def test_every_form_of_import_is_seen():
    source = "import a.b\nfrom . import main\ndef f():\n from cbirdb.errors import E\n import_module('c')"
    assert set(imported(source, "cbirdb.cli")) == {"a.b", "cbirdb.cli.main", "cbirdb.errors", "c"}


def test_the_table_names_every_package_and_top_level_module_once():
    tops = {re.sub("/.*", "/", file) for file in FILES}
    assert sorted(ORDER) == sorted(tops | (FILES.keys() & ORDER))


def test_a_module_imports_only_those_named_before_it(imports):
    against = [
        f"{file} imports {other}"
        for file, others in imports.items()
        for other in sorted(others & FILES.keys())
        if place(other) > place(file)
    ]
    assert against == []


def test_no_files_import_each_other_in_a_circle(imports):
    TopologicalSorter(imports).prepare()  # raises CycleError, which lists the circle


def test_nothing_above_the_store_touches_a_database(imports):
    above = [file for file in FILES if place(file) < ORDER.index("store/")]
    assert [file for file in above if "duckdb" in imports[file]] == ["errors.py"]  # it rewords DuckDB's
