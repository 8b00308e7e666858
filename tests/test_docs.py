"""The docs name every command and option, and their examples run."""

import re
import shlex
from pathlib import Path

import pytest
import typer
from drawn_slides import drawn_slide
from test_cli_support import build_clinic, run

from cbirdb.cli.main import app

ROOT = Path(__file__).parents[1]
PROGRAM = typer.main.get_command(app)


def page(name):
    return (ROOT / name).read_text(encoding="utf-8")


def examples(name, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page(name), re.DOTALL | re.MULTILINE)


def options(command):
    return {name for parameter in command.params for name in parameter.opts if name.startswith("-")}


def named_options(text):
    return set(re.findall(r"(?<![\w-])--?[a-z][a-z-]*", text))


@pytest.fixture
def clinic(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return build_clinic(tmp_path)


@pytest.mark.parametrize("name", PROGRAM.commands)
def test_each_command_has_a_section_with_all_its_options(name):
    sections = dict(re.findall(r"^## (.*?)\n(.*?)(?=^## |\Z)", page("docs/cli.md"), re.DOTALL | re.MULTILINE))
    assert options(PROGRAM.commands[name]) <= named_options(sections[name]) | {"--format"}


def test_the_shared_options_are_documented():
    assert options(PROGRAM) | {"--format"} <= named_options(page("docs/cli.md"))


def run_commands(name):
    commands = [line for line in "".join(examples(name, "sh")).splitlines() if line.startswith("cbirdb ")]
    assert commands
    for command in commands:
        outcome = run(*shlex.split(command)[1:])
        assert outcome.status == 0, f"{command}\n{outcome.err}"


@pytest.mark.slow
@pytest.mark.parametrize("name", ["README.md", "docs/cli.md", "docs/skin-tutorial.md"])
def test_the_commands_in_the_docs_run(name, clinic):
    run_commands(name)


@pytest.mark.slow
def test_the_slide_tutorial_runs(tmp_path, monkeypatch):
    pytest.importorskip("openslide", reason="needs the extra `slides`")
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate(["slides/a", "slides/b", "slides/c", "new"]):
        drawn_slide(tmp_path / f"{name}.tif", ["pb", "r."], cell=256, seed=seed)
    Path("slides.csv").write_text("slide,dx,patient\na,tumour,p1\nb,stroma,p2\nc,tumour,p3\n")
    run_commands("docs/slide-tutorial.md")
    assert sorted(file.name for file in Path("hits").iterdir()) == ["b.hits.geojson", "c.hits.geojson"]


def test_the_readme_s_sql_and_python_run(clinic, capsys):
    outcome = run("sql", clinic, "".join(examples("README.md", "sql")))
    assert outcome.status == 0 and "img" in outcome.out, outcome.err
    exec("".join(examples("README.md", "python")), {})
    assert "distance" in capsys.readouterr().out


def test_ci_runs_the_readme_s_test_command():
    [command] = [block.strip() for block in examples("README.md", "sh") if "pytest" in block]
    assert command in page(".ci/run")


@pytest.mark.parametrize(
    "path", sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]), ids=lambda path: path.name
)
def test_links_lead_somewhere(path):
    targets = re.findall(r"\]\(([^):#]+)[)#]", path.read_text(encoding="utf-8"))
    assert [target for target in targets if not (path.parent / target).exists()] == []
