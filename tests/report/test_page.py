"""The report says what is so, and a real browser lays it out legibly."""

import html
import json
import os
import re
import shutil
import subprocess

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.stats import binomtest
from sklearn.pipeline import make_pipeline

import distml
from distml.app.report import charts, findings
from distml.app.workflow.evaluation import Evaluation

HOSTILE = "</title></svg><script>alert(1)</script><img src=x onerror=alert(1)>"

# Runs in a copy of the page, and replaces it by what the browser measured.
MEASURE = """<script>
const boxes = [...document.querySelectorAll("svg text")].map(t => [t, t.getBoundingClientRect()]);
const overlap = (a, b) => Math.min(a.right, b.right) - Math.max(a.left, b.left) > 2
  && Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top) > 2;
const isCut = ([text, box]) => {
  const frame = text.closest("figure svg, section").getBoundingClientRect();
  return box.left < frame.left - 1 || box.right > frame.right + 1 || box.top < frame.top - 1;
};
document.body.textContent = JSON.stringify({
  overlaps: boxes.filter(([, a], i) => boxes.slice(0, i).some(([, b]) => overlap(a, b))).length,
  cut: boxes.filter(isCut).length,
  scrollsSideways: document.documentElement.scrollWidth > innerWidth,
  isReadable: boxes.every(([text]) => parseFloat(getComputedStyle(text).fontSize) >= 9),
  planted: document.querySelectorAll("img, script").length - 1,
});
</script>"""


def blobs(names, seed=0, rows_a_class=12):
    """Column 0 tells the classes apart, and column 2 is loud noise."""
    codes = np.repeat(np.arange(len(names)), rows_a_class)
    X = np.random.default_rng(seed).normal(size=(len(codes), 3)) * [0.25, 1, 30]
    X[:, 0] += codes
    return distml.Dataset(X, np.array(names)[codes])


def report(folder, names, **options):
    train = blobs(names, rows_a_class=max(12, 120 // len(names)))
    model = distml.LMNNClassifier(3, alpha=0).fit(train.X, train.y)
    test = blobs(names, seed=1, rows_a_class=40)
    facts = distml.write_report(folder / "report.html", model, test, **options)
    return (folder / "report.html").read_text("utf-8"), facts, (train, test, model)


def test_the_page_has_both_errors_and_refers_to_nothing_outside(tmp_path):
    page, facts, (train, test, model) = report(tmp_path, list("abcde"))
    plain = make_pipeline(distml.StandardScaler(), distml.KNeighborsClassifier("auto"))
    euclidean = 1 - plain.fit(train.X, train.y).score(test.X, test.y)
    assert facts["error"] == pytest.approx(1 - model.score(test.X, test.y))
    assert f"It helped: the error fell from {euclidean:.2%} to {facts['error']:.2%}" in page
    assert re.search(r'class="features">\s*<tr><th>column 1<', page)
    assert not re.search(r"<script|src=|href=|url\(|nan", page)


def test_a_worse_or_an_equal_model_is_not_praised(tmp_path):
    _, _, (train, test, better) = report(tmp_path, list("abcde"))
    plain, path = distml.KNeighborsClassifier().fit(train.X, train.y), tmp_path / "plain.html"
    for baseline, verdict in ((better, "It did harm"), (plain, "No clear"), (None, "no baseline")):
        distml.write_report(path, plain, test, baseline=baseline)
        assert verdict in path.read_text("utf-8")


def test_users_text_stays_text(tmp_path):
    page, _, _ = report(tmp_path, [HOSTILE, "b"], title=HOSTILE, notes={HOSTILE: HOSTILE})
    assert "&lt;script&gt;" in page
    assert not re.search("<script|<img", page)


@given(st.integers(0, 40), st.integers(1, 40))
def test_the_difference_is_mcnemars_exact_test(mended, broken):
    truth, wrong = np.zeros(mended + broken, int), np.repeat([0, 1], [mended, broken])
    pair = (Evaluation(["a", "b"], truth, predicted) for predicted in (wrong, 1 - wrong))
    expected = binomtest(mended, mended + broken).pvalue
    assert findings.difference(*pair) == (mended, broken, pytest.approx(expected))


def test_relevance_is_the_distance_that_a_step_along_each_column_makes():
    data = blobs(list("abc"))
    steps = distml.StandardScaler(), distml.PCA(2), distml.LMNNClassifier()
    model = make_pipeline(*steps).fit(data.X, data.y)
    moved = model.transform(np.diag(data.X.std(axis=0))) - model.transform(np.zeros((1, 3)))
    squared = (moved**2).sum(axis=1)
    assert_allclose(findings.relevance(model, data.X).weights, squared / squared.sum())


def test_without_a_metric_the_telling_column_comes_first():
    data = blobs(list("abc"), rows_a_class=50)
    found = findings.relevance(distml.GMMClassifier().fit(data.X, data.y), data.X)
    assert found.weights[0] > 5 * found.weights[1:].max()


@given(st.lists(st.floats(-1e12, 1e12, width=64).map(lambda x: round(x, 9)), min_size=1))
def test_any_curve_stays_inside_its_frame(objectives):
    assert all(0 <= x <= 1 and 0 <= y <= 1 for x, y, _ in charts.curve(objectives)["points"])


@pytest.mark.parametrize(("n_classes", "width"), [(2, 500), (48, 1200)])
def test_a_browser_shows_it_legibly(tmp_path, n_classes, width):
    browser = next(filter(None, map(shutil.which, ("chromium", "google-chrome"))), None)
    if browser is None:
        pytest.skip("needs Chromium or Chrome on the PATH")
    page, _, _ = report(tmp_path, [HOSTILE, *(f"class {index}" for index in range(1, n_classes))])
    copy = tmp_path / "measured.html"
    copy.write_text(re.sub("<meta http-equiv.*", "", page) + MEASURE, "utf-8")
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-sync --dump-dom "
    flags += "--disable-background-networking --disable-component-update"
    flags += " --no-sandbox" * (os.geteuid() == 0)  # it will not start as root otherwise
    command = [browser, *flags.split(), f"--window-size={width},900", f"--user-data-dir={tmp_path}"]
    dom = subprocess.run(
        [*command, copy.as_uri()], capture_output=True, text=True, check=True
    ).stdout
    assert json.loads(html.unescape(re.search("<body>(.*)</body>", dom)[1])) == {
        "overlaps": 0,
        "cut": 0,
        "scrollsSideways": False,
        "isReadable": True,
        "planted": 0,
    }
