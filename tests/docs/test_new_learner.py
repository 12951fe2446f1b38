"""The manual's new learner, added to a copy of the package as one file and one line."""

import shutil
import sys

import pytest
from docs.manual import ROOT, blocks, run

PAGE = ROOT / "docs" / "new-learner.md"


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    root = tmp_path_factory.mktemp("project")
    for name in ("distml", "docs", "tests", "cluster"):
        shutil.copytree(ROOT / name, root / name)
    for name in ("pyproject.toml", "README.md", "CHANGELOG.md"):
        shutil.copy(ROOT / name, root)
    *parts, line = (code for _, code in blocks(PAGE, "python"))
    assert line.count("\n") == 1
    (root / "distml/centroids.py").write_text("\n\n".join(parts))
    catalog = root / "distml/catalog.py"
    catalog.write_text(catalog.read_text().replace("ESTIMATORS = {\n", f"ESTIMATORS = {{\n{line}"))
    return root


def module(project, *arguments):
    return run(sys.executable, "-m", *arguments, folder=project, PYTHONPATH=str(project))


def test_its_source_is_in_the_style_of_the_package(project):
    module(project, "ruff", "check", "distml/centroids.py")


def test_the_commands_on_its_page_run(project, folder):
    ((_, commands),) = blocks(PAGE, "sh")
    output = run("sh", "-ec", commands, folder=folder, PYTHONPATH=str(project))
    assert "alpha: 0.1" in output
    assert "against the baseline's" in output
    assert "Pull towards" in module(project, "distml", "train", "centroids", "--help")


def test_it_passes_its_own_tests_and_those_that_every_learner_gets(project):
    files = ["docs/centroids_checks.py", "test_estimator_checks.py", "test_scikit_learn.py"]
    paths = [f"tests/{name}" for name in (*files, "cli/test_commands.py")]
    output = module(project, "pytest", "-v", "-k", "centroids", *paths)
    for path in paths:
        assert f"{path}::" in output


def test_it_appears_in_the_api(project):
    module(project, "sphinx", "--quiet", "docs", "site", "docs/api.md")
    assert 'id="distml.MarginCentroids.predict"' in (project / "site/api.html").read_text("utf-8")
