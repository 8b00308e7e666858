"""What a user installs is whole, and works away from the checkout."""

import json
import shutil
import subprocess
import sys
import sysconfig
import tomllib
import venv
import zipfile
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
FOLDERS = PROJECT["tool"]["setuptools"]["package-dir"]


def call(*command, cwd):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def source_files():
    """Every file of the package, by its name in the wheel."""
    return {
        f"{package.replace('.', '/')}/{path.relative_to(ROOT / folder).as_posix()}"
        for package, folder in FOLDERS.items()
        for path in (ROOT / folder).rglob("*")
        if path.is_file() and "__pycache__" not in path.parts and not path.name.startswith(".")
    }


def install(target, folder):
    """Install into a new environment that borrows this one's dependencies. Gives its bin and its packages."""
    home = folder / "environment"
    venv.create(home)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": home}))
    # A folder named in a .pth file lends its packages, but not the hook of its editable cbirdb.
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    offline = ["--no-deps", "--no-index", "--no-build-isolation", "--ignore-installed"]
    call(home / "bin" / "python", "-m", "pip", "install", *offline, target, cwd=folder)
    where = call(home / "bin" / "python", "-c", "import cbirdb; print(cbirdb.__file__)", cwd=folder)
    assert Path(where.strip()).is_relative_to(packages)
    return home / "bin", packages


@pytest.fixture
def source(tmp_path):
    """A clean copy of the project, so that nothing left from an earlier build gets in."""
    copy = tmp_path / "source"
    for folder in FOLDERS.values():
        shutil.copytree(ROOT / folder, copy / folder, ignore=shutil.ignore_patterns("__pycache__"))
    for file in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / file, copy)
    return copy


def test_the_lock_file_pins_every_dependency_to_a_version_that_it_allows():
    lines = (ROOT / "constraints.txt").read_text(encoding="utf-8").splitlines()
    pins = dict(line.split("==") for line in lines if not line.startswith("#"))
    extras = PROJECT["project"]["optional-dependencies"]
    locked = [text for extra in extras.keys() - {"timm"} for text in extras[extra]]
    for text in [*PROJECT["project"]["dependencies"], *locked]:
        wanted = Requirement(text)
        assert pins[canonicalize_name(wanted.name)] in wanted.specifier


@pytest.mark.slow
def test_the_wheel_holds_every_file_and_runs_the_demo(source, tmp_path):
    call(sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, source, cwd=tmp_path)
    [wheel] = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if ".dist-info/" not in name} == source_files()

    programs, _ = install(wheel, tmp_path)
    found = json.loads(call(programs / "cbirdb", "demo", "--format", "json", cwd=tmp_path))
    assert [row["subject"] for row in found] == ["colon"] * 8
    assert (tmp_path / "cbirdb-demo" / "sheet.png").is_file()


@pytest.mark.slow
def test_it_installs_from_a_git_url(source, tmp_path):
    git = [
        "git",
        "-c",
        "user.name=Test",
        "-c",
        "user.email=test@example.invalid",
        "-c",
        "commit.gpgsign=false",
    ]
    for step in (["init"], ["add", "."], ["commit", "-m", "Copy the project"]):
        call(*git, *step, cwd=source)

    programs, packages = install(f"git+{source.as_uri()}", tmp_path)
    assert [name for name in source_files() if not (packages / name).is_file()] == []
    assert call(programs / "cbirdb", "--version", cwd=tmp_path) == f"cbirdb {PROJECT['project']['version']}\n"
