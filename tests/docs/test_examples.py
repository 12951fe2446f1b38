"""The manual's examples run, and its links and names lead somewhere."""

import re
import sys
from itertools import groupby

import pytest
from docs.manual import PAGES, ROOT, blocks, run

# The first runs benchmarks, and the second has a test of its own.
EXAMPLES = [p for p in PAGES if blocks(p) and p.name not in ("results.md", "new-learner.md")]
README = ROOT / "README.md"


def follow(page, folder):
    """Run a page from top to bottom, with neighbouring Python blocks as one script."""
    output = ""
    for language, neighbours in groupby(blocks(page), lambda block: block[0]):
        (folder / "example").write_text("".join(code for _, code in neighbours), "utf-8")
        program = [sys.executable] if language == "python" else ["sh", "-e"]
        output += run(*program, "example", folder=folder)
    return output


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
