import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from sklearn.datasets import load_iris

ROOT = Path(__file__).parents[1]


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "README.md").read_text(), re.S)


def run(command, folder):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        command, cwd=folder, env=os.environ | {"PATH": path}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture
def folder(tmp_path):
    iris = load_iris(as_frame=True)
    table = iris.data.assign(species=iris.target_names[iris.target])
    table[::2].to_csv(tmp_path / "train.csv", index=False)
    table[1::2].to_csv(tmp_path / "test.csv", index=False)
    return tmp_path


def test_the_commands_give_a_report(folder):
    run(["sh", "-ec", "".join(blocks("sh"))], folder)
    assert "versicolor" in (folder / "report.html").read_text()


def test_the_snippet_runs_as_a_script_with_no_main_guard(folder):
    (folder / "script.py").write_text("".join(blocks("python")))
    assert run([sys.executable, "script.py"], folder).count("setosa") == 5


def test_the_demo_learns_a_better_metric(folder):
    output = run([sys.executable, ROOT / "pipelines" / "demo.py"], folder)
    euclidean, learned = map(float, re.findall(r"test error: ([\d.]+)%", output))
    assert learned < euclidean < 5


def test_links_in_the_docs_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for link in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
            assert (page.parent / link).exists(), f"{page.name}: {link}"
