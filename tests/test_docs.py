"""The docs name every command and option, their links lead somewhere, and their examples run."""

import re
import shlex
import tomllib
from importlib import import_module
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import typer
from drawn_slides import drawn_slide
from test_cli_support import IMAGES, build_clinic, lay_out_clinic, rows, run
from test_encoders import needs_torch, save_tiny_model
from web_support import client_of

import cbirdb
from cbirdb.cli.main import app

ROOT = Path(__file__).parents[1]
PAGES = sorted(path.relative_to(ROOT).as_posix() for path in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
PROGRAM = typer.main.get_command(app)
STEMS = [f"img{number:02}" for number in range(IMAGES)]


def page(name):
    return (ROOT / name).read_text(encoding="utf-8")


def blocks(text):
    """The language and the code of each example."""
    return re.findall(r"^```(\w*)\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def examples(name, language):
    return [code for its, code in blocks(page(name)) if its == language]


def options(command):
    return {name for parameter in command.params for name in parameter.opts if name.startswith("-")}


def named_options(text):
    return set(re.findall(r"(?<![\w-])--?[a-z][a-z-]*", text))


@pytest.mark.parametrize("name", PROGRAM.commands)
def test_each_command_has_a_section_with_all_its_options(name):
    sections = dict(re.findall(r"^## (.*?)\n(.*?)(?=^## |\Z)", page("docs/cli.md"), re.DOTALL | re.MULTILINE))
    assert options(PROGRAM.commands[name]) <= named_options(sections[name]) | {"--format"}


def test_the_shared_options_are_documented():
    assert options(PROGRAM) | {"--format"} <= named_options(page("docs/cli.md"))


def anchors(text):
    headings = re.findall(r"^#+ (.*)", text, re.MULTILINE)
    return {"", *(re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings)}


def links(name):
    """The file and the anchor of each link within the project."""
    found = re.findall(r"\]\(([^):#]*)#?([^):]*)\)", page(name))
    return [
        (((ROOT / name).parent / file).resolve() if file else ROOT / name, anchor) for file, anchor in found
    ]


@pytest.mark.parametrize("name", PAGES)
def test_links_lead_somewhere(name):
    for file, anchor in links(name):
        assert file.exists() and (not anchor or anchor in anchors(page(file))), f"{file}#{anchor}"


def test_the_readme_leads_to_every_page():
    assert {ROOT / name for name in PAGES} - {file for file, _ in links("README.md")} == {ROOT / "README.md"}


def test_every_source_file_that_the_docs_name_exists():
    patterns = "bench/*", "cbirdb/**/*", "cli/*", "sql/*", "tests/*"
    files = [path.as_posix() for pattern in patterns for path in ROOT.glob(pattern)]
    named = set(re.findall(r"[` ]([\w/]+\.(?:py|sql|js))[` ]", "".join(map(page, PAGES))))
    assert named and [name for name in named if not any(file.endswith(f"/{name}") for file in files)] == []


def test_ci_runs_the_readme_s_test_command():
    [command] = [block.strip() for block in examples("README.md", "sh") if "pytest" in block]
    assert command in page(".ci/run")


def test_every_extra_that_the_docs_name_exists():
    named = re.findall(r"(?:cbirdb|\.)\[([a-z0-9,]+)\]", "".join(map(page, PAGES)))
    extras = tomllib.loads(page("pyproject.toml"))["project"]["optional-dependencies"]
    assert named and set(",".join(named).split(",")) <= extras.keys()


def follow(name, database="clinic.duckdb", adapt=str, **names):
    """Run a page's examples in order, as a reader would. Its Python starts with these names."""
    found = blocks(adapt(page(name)))
    assert found
    for language, code in found:
        if language == "python":
            exec(code, names)
        elif language == "sql":
            assert rows("sql", database, code), code
        else:
            assert language == "sh", code
            for line in code.splitlines():
                run_line(*shlex.split(line, comments=True), database=database)


def run_line(program, *arguments, database):
    if program == "cbirdb":
        outcome = run(*arguments)
        assert outcome.status == 0, f"{arguments}\n{outcome.err}"
    elif program == "curl":
        post(database, *arguments)
    elif program == "dask":  # only parsed, as it names other machines
        import_module(f"distributed.cli.dask_{arguments[0]}").main.make_context(program, list(arguments[1:]))
    else:  # .ci/run and test_packaging.py install it
        assert program in ("pip", "python3")


def post(database, url, *arguments):
    """What curl would send, to the application itself."""
    assert set(arguments[::2]) == {"-F"}
    fields = dict(field.split("=", 1) for field in arguments[1::2])
    form = {
        name: (value[1:], Path(value[1:]).read_bytes()) if value.startswith("@") else (None, value)
        for name, value in fields.items()
    }
    with client_of(database) as client:
        answer = client.post(url, files=form)
    assert answer.status_code == 200 and "img" in answer.text, answer.text


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def clinic(here):
    return build_clinic(here)


@pytest.fixture
def slides(here):
    pytest.importorskip("openslide", reason="needs the extra `slides`")
    for seed, name in enumerate(["slides/a", "slides/b", "slides/c", "new"]):
        drawn_slide(here / f"{name}.tif", ["pb", "r."], cell=256, seed=seed)
    Path("slides.csv").write_text("slide,dx,patient\na,tumour,p1\nb,stroma,p2\nc,tumour,p3\n")


def test_every_page_with_examples_has_a_test_that_runs_them():
    tests = "".join(path.read_text(encoding="utf-8") for path in ROOT.glob("tests/test_*.py"))
    followed = re.findall(r'(?:follow|exec|statements)\(.*?"([\w/-]+\.md)"', tests)
    with_code = {name for name in PAGES if blocks(page(name))}
    assert with_code - set(followed) == {"CONTRIBUTING.md"}  # its one example rewrites the lock file


@pytest.mark.slow
def test_the_readme(here, capsys):
    lay_out_clinic(here)
    follow("README.md")
    assert "img" in capsys.readouterr().out


@pytest.mark.slow
def test_the_skin_tutorial_and_the_page_on_features(here):
    lay_out_clinic(here)
    follow("docs/skin-tutorial.md")
    follow("docs/features.md", "skin.duckdb")
    assert rows("info", "skin.duckdb")[0]["images"] == IMAGES - 3


@pytest.mark.slow
def test_the_slide_tutorial_and_the_page_on_slides(slides):
    follow("docs/slide-tutorial.md")
    assert sorted(file.name for file in Path("hits").iterdir()) == ["b.hits.geojson", "c.hits.geojson"]
    Path("regions").mkdir()
    Path("regions/a.geojson").write_text(
        '{"type": "Feature", "properties": {"classification": {"name": "gland"}}, "geometry": '
        '{"type": "Polygon", "coordinates": [[[0, 0], [256, 0], [256, 256], [0, 256], [0, 0]]]}}'
    )
    follow("docs/slides.md", "lab.duckdb")
    assert rows("sql", "lab.duckdb", "SELECT label FROM cbir_annotations") == [{"label": "gland"}]


@pytest.mark.slow
def test_the_command_line_and_the_page_on_evaluation(clinic):
    follow("docs/cli.md")
    with cbirdb.connect(clinic) as con:
        images = cbirdb.Collection(con)
        images.add_metadata(pa.table({"image": STEMS, "sex": ["f", "m"] * (IMAGES // 2)}))
        follow("docs/evaluation.md", images=images)


def test_the_pages_on_metadata_http_and_parquet(clinic):
    follow("docs/metadata.md")
    follow("docs/api.md")
    follow("docs/parquet.md")
    assert rows("info", "restored.duckdb")[0]["images"] == IMAGES


@needs_torch
@pytest.mark.slow
def test_the_page_on_encoders(clinic, here):
    h5py, random = pytest.importorskip("h5py"), np.random.default_rng(0)
    save_tiny_model(here / "facebook" / "dinov2-small", seed=0)  # a folder goes before the hub
    pq.write_table(
        pa.table({"image": STEMS, "vector": list(random.random((IMAGES, 4)))}), "embeddings.parquet"
    )
    Path("features_uni_v1").mkdir()
    for slide in "ab":
        with h5py.File(f"features_uni_v1/{slide}.h5", "w") as file:
            file["features"], file["coords"] = random.random((25, 4)), 256 * np.argwhere(np.ones((5, 5)))
    Path("slides.csv").write_text("slide,dx,patient\na,tumour,p1\nb,stroma,p2\n")
    follow("docs/encoders.md")
    assert {"dinov2_small", "dinov2_small_layers", "mine"} <= set(rows("info", clinic)[0]["features"])


@pytest.mark.slow
def test_the_page_on_clusters(here):
    distributed = pytest.importorskip("distributed")
    lay_out_clinic(here)
    local = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0", "processes": False}

    def on_this_machine(text):
        text = re.sub(r"--scheduler \S+", f"--scheduler {cluster.scheduler_address}", text)
        return text.replace("/data/slides", "photos")

    with distributed.LocalCluster(n_workers=1, threads_per_worker=1, **local) as cluster:
        follow("docs/cluster.md", adapt=on_this_machine)
    assert rows("info", "archive.duckdb")[0]["images"] == IMAGES
