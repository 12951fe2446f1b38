"""The report neither flatters a model nor lists what means nothing."""

import re

import numpy as np
import pytest
from sklearn.datasets import load_wine
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import distml
from distml.app.cli.main import main


def two_blobs(seed, n_rows=200, n_classes=2, gap=8.0):
    y = np.arange(n_rows) % n_classes
    X = np.random.default_rng(seed).normal(size=(n_rows, 3))
    X[:, 0] += gap * y
    return X, y


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("model", [distml.GMMClassifier(), distml.OneVsAllSVC(), SVC()])
def test_mislabelled_rows_head_the_worst_mistakes(tmp_path, model, n_classes):
    model.fit(*two_blobs(0, n_classes=n_classes, gap=4))
    X, y = two_blobs(1, n_classes=n_classes, gap=4)
    X[[40, 120]], y[[40, 120]] = 0, n_classes - 1
    ids = np.array([f"<b>{row}" for row in range(200)])
    facts = distml.write_report(tmp_path / "page.html", model, distml.Dataset(X, y, ids=ids))
    worst = facts["worst_mistakes"]
    assert [(each["id"], each["row"]) for each in worst[:2]] == [("<b>40", 41), ("<b>120", 121)]
    assert (worst[0]["truth"], worst[0]["predicted"]) == (str(n_classes - 1), "0")
    assert len(worst) == min(10, np.sum(model.predict(X) != y)) > 2
    assert "<td>&lt;b&gt;120</td>" in (tmp_path / "page.html").read_text()


@pytest.mark.parametrize("model", [distml.LMNNClassifier(), distml.GMMClassifier()])
def test_columns_are_ranked_unless_a_rotation_has_made_them_alike(tmp_path, model):
    random = np.random.default_rng(0)
    X, y = random.normal(size=(600, 100)), np.arange(600) % 8
    X[np.arange(600), y] += 6
    for rows, is_ranked in (
        (X, True),
        (X @ np.linalg.qr(random.normal(size=(100, 100)))[0], False),
    ):
        model.fit(rows[:400], y[:400])
        distml.write_report(tmp_path / "page.html", model, distml.Dataset(rows[400:], y[400:]))
        assert ("matter most" in (tmp_path / "page.html").read_text()) == is_ranked


@pytest.mark.parametrize("copies", [1, 4])
def test_the_baseline_is_the_best_vote_also_among_near_copies(tmp_path, copies):
    groups, test = np.repeat(np.arange(600), copies), distml.Dataset(*two_blobs(1, 1000, gap=1))
    X, y = (each[groups] for each in two_blobs(0, 600, gap=1))
    options = {"groups": groups} if copies > 1 else {}
    distml.save(distml.LMNNClassifier(3).fit(X, y, **options), tmp_path / "model.h5")
    facts = distml.write_report(tmp_path / "page.html", distml.load(tmp_path / "model.h5"), test)
    best = distml.KNeighborsClassifier("auto").fit(X, y, **options)
    three = distml.KNeighborsClassifier(3).fit(X, y)
    assert facts["baseline_error"] == distml.evaluate(best, test).error
    assert facts["baseline_error"] < distml.evaluate(three, test).error - 0.03
    assert f"a vote of {best.n_neighbors_}" in (tmp_path / "page.html").read_text()


def test_what_tells_nothing_is_left_out(tmp_path):
    X, y = two_blobs(0, n_classes=3, gap=20)
    X = np.pad(X, [(0, 0), (0, 1000)])  # too wide for GASVM to learn a metric
    model = distml.GASVM(scaling="none").fit(X, y)
    y[0] = 1
    distml.write_report(tmp_path / "page.html", model, distml.Dataset(X, y))
    page = (tmp_path / "page.html").read_text()
    assert re.findall(r'"number">(\d+) of', page) == ["1"]  # the hardest classes
    assert "After the metric" not in page
    assert "After, by the classes" in page


def test_a_column_of_no_weight_is_not_listed(tmp_path):
    X, y = two_blobs(0)
    X[:, 2] = 1
    distml.write_report(
        tmp_path / "page.html", distml.LMNNClassifier().fit(X, y), distml.Dataset(X, y)
    )
    assert re.findall(r"<th>column (\d)<", (tmp_path / "page.html").read_text()) == ["1", "2"]


@pytest.mark.parametrize("learner", ["lmnn", "megm"])
def test_scaling_the_columns_does_not_count_as_learning(tmp_path, monkeypatch, learner):
    monkeypatch.chdir(tmp_path)
    X, y = load_wine(return_X_y=True)
    distml.write_hdf5("train.h5", distml.Dataset(X[::2], y[::2]))
    distml.write_hdf5("test.h5", distml.Dataset(X[1::2], y[1::2]))
    assert main(["train", learner, "train.h5", "-o", "model.h5"]) == 0
    assert main(["report", "model.h5", "test.h5", "-o", "page.html"]) == 0
    page = (tmp_path / "page.html").read_text()
    size = int(re.search(r"after standardising, a vote of (\d+)", page)[1])
    plain = make_pipeline(StandardScaler(), distml.KNeighborsClassifier(size)).fit(X[::2], y[::2])
    assert f"against the baseline's {1 - plain.score(X[1::2], y[1::2]):.2%}" in page


def test_a_model_of_sequences_is_asked_about_single_rows_without_a_warning(tmp_path, caplog):
    (X, y), lengths = two_blobs(0), np.full(10, 20)
    model = distml.LargeMarginHMM(max_iter=0).fit(X, y, lengths)
    distml.write_report(tmp_path / "page.html", model, distml.Dataset(X, y, lengths=lengths))
    assert "lengths" not in caplog.text
    assert re.findall(r"<th>column (\d)<", (tmp_path / "page.html").read_text()) == ["1"]


def test_weights_decide_the_verdict(tmp_path):
    X, y = two_blobs(0, 400, gap=1)
    high, low = (distml.GMMClassifier().fit(X + np.array([shift, 0, 0]), y) for shift in (1, -1))
    page, data = tmp_path / "page.html", distml.Dataset(X, y)
    for favoured, verdict in (0, "It helped"), (1, "It did harm"):
        weights = np.where(y == favoured, 5, np.arange(400) % 3)
        facts = distml.write_report(page, high, data, baseline=low, sample_weight=weights)
        for key, model in ("error", high), ("baseline_error", low):
            assert facts[key] == pytest.approx(np.average(model.predict(X) != y, weights=weights))
        assert verdict in page.read_text()
    weights = np.ones(400)
    weights[np.argmax((high.predict(X) == y) & (low.predict(X) != y))] = 1e4
    distml.write_report(page, high, data, baseline=low, sample_weight=weights)
    assert "No clear difference" in page.read_text()  # one row is no evidence, however heavy
