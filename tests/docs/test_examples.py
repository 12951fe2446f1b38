"""The manual's examples run, and its links and names lead somewhere."""

import re
import shlex
import sys
from contextlib import chdir
from itertools import groupby

import pytest
from docs.manual import PAGES, ROOT, blocks, run

from distml.app.cli.main import main

# The first runs benchmarks, and the second has a test of its own.
EXAMPLES = [p for p in PAGES if blocks(p) and p.name not in ("results.md", "new-learner.md")]
README = ROOT / "README.md"


def follow(page, folder):
    """Run a page from top to bottom, with neighbouring Python blocks as one script."""
    output = ""
    for language, neighbours in groupby(blocks(page), lambda block: block[0]):
        script = "".join(code for _, code in neighbours)
        if page != README and (commands := plain_commands(script)):
            with chdir(folder):  # in this process, as starting takes longer than most commands
                assert [main(command) for command in commands] == [0] * len(commands)
            continue
        (folder / "example").write_text(script, "utf-8")
        program = [sys.executable] if language == "python" else ["sh", "-e"]
        output += run(*program, "example", folder=folder)
    return output


def plain_commands(script):
    """Return each line's arguments, if all are `distml` commands that need nothing of a shell."""
    lines = script.replace("\\\n", " ").splitlines()
    if not all(re.fullmatch(r"distml [^|<>$*;&]+", line) for line in lines):
        return None
    return [shlex.split(line, comments=True)[1:] for line in lines]


@pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")
@pytest.mark.parametrize("page", [p for p in EXAMPLES if p != README], ids=lambda page: page.stem)
def test_a_page_runs_from_top_to_bottom(page, folder):
    follow(page, folder)


def test_the_readme_gives_a_report_and_labels(folder):
    assert follow(README, folder).splitlines()[-1].count("setosa") == 5
    assert "versicolor" in (folder / "report.html").read_text("utf-8")


def test_the_demo_learns_a_better_metric(tmp_path):
    output = run(sys.executable, ROOT / "pipelines" / "demo.py", folder=tmp_path)
    euclidean, learned = map(float, re.findall(r"test error: ([\d.]+)%", output))
    assert learned < euclidean < 5


def test_the_readme_quotes_only_ratios_of_the_results_page():
    figure = r"\b\d[\d.]*x\b"
    quoted = set(re.findall(figure, README.read_text("utf-8")))
    assert quoted
    assert quoted <= set(re.findall(figure, (ROOT / "docs/results.md").read_text("utf-8")))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_and_source_files_exist(page):
    text = page.read_text("utf-8")
    for link in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (page.parent / link).exists(), link
    for path in re.findall(r"\b[\w/]+/\w+\.py\b", text):
        is_example = path == "distml/centroids.py"
        assert is_example or (ROOT / path).exists() or (ROOT / "distml" / path).exists(), path
