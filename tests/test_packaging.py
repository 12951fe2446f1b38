"""An installed copy runs the main job away from the checkout, and writes nothing into itself."""

import json
import os
import re
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import numpy as np
import pytest
from sklearn.datasets import load_iris

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]


def run(*command, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    run(sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder, cwd=ROOT)
    return next(folder.glob("*.whl"))


def run_main_job(python, package, folder, **variables):
    """Root may write anywhere, so a file in the place of each cache folder stands in its way."""
    for inner in [package, *(path for path in package.rglob("*") if path.is_dir())]:
        if inner.name != "__pycache__" and not (inner / "__pycache__").exists():
            (inner / "__pycache__").touch()
    installed = set(package.rglob("*"))
    (folder / "no-home").touch()
    environment = {"PATH": os.environ["PATH"], "HOME": str(folder / "no-home"), **variables}
    np.savetxt(folder / "iris.csv", np.column_stack(load_iris(return_X_y=True)), "%g", ",")

    def call(line):
        return run(python, *line.split(), cwd=folder, env=environment)

    assert str(package) in call("-c print(__import__('distml').__file__)")
    call("-m distml train lmnn iris.csv --label 5 -o model.h5")
    assert (
        json.loads(call("-m distml report model.h5 iris.csv -o page.html --json"))["error"] < 0.05
    )
    assert set(package.rglob("*")) == installed


def test_the_wheel_holds_the_package_and_nothing_else(wheel):
    names = zipfile.ZipFile(wheel).namelist()
    assert {"distml/py.typed", "distml/app/report/templates/page.html"} <= set(names)
    assert {name.split("/")[0].split("-")[0] for name in names} == {"distml"}


def test_the_wheel_runs_where_no_cache_can_be_written(wheel, tmp_path):
    zipfile.ZipFile(wheel).extractall(site := tmp_path / "site")
    run_main_job(sys.executable, site / "distml", tmp_path, PYTHONPATH=str(site))


@pytest.mark.skipif(
    not os.environ.get("DISTML_TEST_INSTALL"),
    reason="downloads every dependency twice: set DISTML_TEST_INSTALL=1",
)
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_fresh_installs_with_the_oldest_and_the_newest_dependencies(wheel, tmp_path, source):
    oldest = [re.sub(r"\[.*\]", "", name).replace(">=", "==") for name in PROJECT["dependencies"]]
    wanted = [wheel, *oldest] if source == "wheel" else [f"git+{ROOT.as_uri()}"]
    run(sys.executable, "-m", "venv", tmp_path / "venv")
    python = tmp_path / "venv/bin/python"
    run(python, "-m", "pip", "install", "--no-compile", *wanted)
    assert "usage" in run(
        tmp_path / "venv/bin/distml", "--help", env={"PYTHONDONTWRITEBYTECODE": "1"}
    )
    run_main_job(python, next(tmp_path.glob("venv/lib/*/site-packages/distml")), tmp_path)
