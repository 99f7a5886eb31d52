"""Build the package, install it away from the checkout, and use it as the README says."""

import ast
import os
import re
import shutil
import subprocess
import sys
import tarfile
import tomllib
import zipfile
from importlib.metadata import packages_distributions
from pathlib import Path
from threading import Timer
from urllib.request import ProxyHandler, build_opener

import pytest

import occuprior as op

ROOT = Path(__file__).parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
REQUIRED = [*PROJECT["dependencies"], *PROJECT["optional-dependencies"]["explorer"]]
UV = [sys.executable, "-m", "uv", "--quiet"]

# What the README's example does not reach: NetCDF, NUTS and ArviZ's scores and figures.
MORE = """
survey.to_csv("survey.csv")
fit.save("fit.nc")
assert op.load("fit.nc").summary().equals(fit.summary())
assert abs(model.fit(seed=1, method="nuts").probabilities().loc["psi", "median"] - 0.87) < 0.02
fit.loo()
fit.plot_rank()
print(op.__file__)
"""


def run(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """A git repository of the files as they stand, committed or not."""
    folder = tmp_path_factory.mktemp("source") / "occuprior"
    shutil.copytree(ROOT, folder, ignore=shutil.ignore_patterns(".?*", "__pycache__", "dist"))
    author = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for step in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Test"]):
        run("git", *author, *step, cwd=folder)
    return folder


@pytest.fixture(scope="module")
def built(repository, tmp_path_factory):
    """The sdist, and the wheel that is built from it."""
    folder = tmp_path_factory.mktemp("dist")
    run(*UV, "build", "--python", sys.executable, "--out-dir", folder, repository)
    return next(folder.glob("*.tar.gz")), next(folder.glob("*.whl"))


def test_both_archives_hold_the_whole_package_and_no_data(repository, built):
    source = repository / "src"
    files = {path.relative_to(source).as_posix() for path in source.rglob("*") if path.is_file()}
    assert {"occuprior/py.typed", "occuprior/report/page.html"} <= files
    with tarfile.open(built[0]) as sdist, zipfile.ZipFile(built[1]) as wheel:
        in_sdist = {name.partition("/")[2].removeprefix("src/") for name in sdist.getnames()}
        for names in (in_sdist, set(wheel.namelist())):
            assert files <= names
            assert not [name for name in names if re.search(r"(^|/)data/|\.csv$|COPYING", name)]


def test_every_import_is_declared():
    imported = set()
    for path in (ROOT / "src").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                imported |= {alias.name.partition(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                imported.add(node.module.partition(".")[0])
    declared = {requirement.partition(">=")[0] for requirement in REQUIRED}
    providers = packages_distributions()
    for name in imported - sys.stdlib_module_names - {"occuprior"}:
        assert declared & {found.lower().replace("_", "-") for found in providers[name]}, name


def test_the_version_is_the_same_everywhere():
    assert op.__version__ == PROJECT["version"]
    assert f"\nversion: {op.__version__}\n" in (ROOT / "CITATION.cff").read_text(encoding="utf-8")
    assert f"\n## {op.__version__}" in (ROOT / "CHANGELOG.md").read_text(encoding="utf-8")


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_an_installed_copy_fits_reports_and_explores(origin, repository, built, tmp_path):
    """The wheel gets the oldest declared dependencies and no room for numba's cache."""
    venv, work = tmp_path / "venv", tmp_path / "work"
    python, command = venv / "bin/python", venv / "bin/occuprior"
    run(*UV, "venv", "--python", sys.executable, venv)
    if origin == "wheel":
        oldest = [requirement.replace(">=", "==") for requirement in REQUIRED]
        wanted = [f"occuprior[explorer] @ {built[1].as_uri()}", *oldest]
    else:
        wanted = [f"occuprior[explorer] @ git+{repository.as_uri()}"]
    run(*UV, "pip", "install", "--python", python, *wanted, cwd=tmp_path)
    if origin == "wheel":
        # Permissions do not stop root, but a file in the place of the cache's folder does.
        for package in list(venv.glob("lib/*/site-packages/occuprior/**/__init__.py")):
            package.with_name("__pycache__").touch()

    work.mkdir()
    env = {k: v for k, v in os.environ.items() if k not in ("PYTHONPATH", "NUMBA_CACHE_DIR")}
    there = {"cwd": work, "env": env | {"MPLBACKEND": "Agg", "XDG_CACHE_HOME": str(tmp_path)}}
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    printed = run(python, "-c", re.search(r"```python\n(.*?)```", readme, re.S)[1] + MORE, **there)
    assert "Would vague priors have? Yes." in printed and str(venv) in printed
    assert (work / "sensitivity.png").stat().st_size > 5000

    run(command, "report", "survey.csv", "--detection", "~ visit", "-o", "page.html", **there)
    assert "MacKenzie" in (work / "page.html").read_text(encoding="utf-8")

    explore = [command, "explore", "--no-browser"]
    with subprocess.Popen(explore, stdout=subprocess.PIPE, text=True, **there) as server:
        watchdog = Timer(600, server.kill)
        watchdog.start()
        try:
            line = next((line for line in server.stdout if "http://" in line), "")
            address = re.search(r"http://127\.0\.0\.1:\d+", line)
            assert address, "the explorer did not start"
            with build_opener(ProxyHandler({})).open(address[0], timeout=60) as page:
                assert "Bayes factor" in page.read().decode()
        finally:
            watchdog.cancel()
            server.kill()
