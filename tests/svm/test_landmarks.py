"""SVMs on landmarks against SciPy's minimum of the same objective."""

import logging

import dask
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize
from scipy.spatial.distance import cdist
from sklearn.datasets import make_classification

import distml
from distml import GASVM, OneVsAllSVC
from distml.learners.svm.landmarks import descent


def blobs(n_rows, n_classes=3, **options):
    shape = {"n_features": 5, "n_informative": 5, "n_redundant": 0}
    return make_classification(n_rows, n_classes=n_classes, random_state=0, **shape, **options)


def excess(model, X, y, costs=1.0):
    """Return the share by which a model's objective is above the least on its landmarks."""
    Z, found, least = model.support_vectors_, 0.0, 0.0
    across, among = (np.exp(-model.gamma_ * cdist(rows, Z, "sqeuclidean")) for rows in (X, Z))
    values, vectors = np.linalg.eigh(among)
    features = np.c_[across @ vectors / np.sqrt(values), np.ones(len(X))]
    outputs = model.decision_function(X).reshape(len(X), -1)
    for weights, own, label in zip(
        model.dual_coef_, outputs.T, model.classes_[-len(outputs.T) :], strict=True
    ):
        signs = np.where(y == label, 1, -1)

        def objective(w, signs=signs):
            hinges, inner = np.maximum(0, 1 - signs * (features @ w)), np.r_[w[:-1], 0]
            slopes = model.C * costs * hinges
            return inner @ inner / 2 + slopes @ hinges, inner - 2 * (signs * slopes) @ features

        least += minimize(objective, np.zeros(len(Z) + 1), jac=True, method="L-BFGS-B").fun
        found += weights @ among @ weights / 2
        found += model.C * np.sum(costs * np.maximum(0, 1 - signs * own) ** 2)
    return found / least - 1


@pytest.mark.parametrize(("n_classes", "C"), [(2, 10), (3, 0.1), (6, 10)])
def test_few_rows_reach_the_optimum(n_classes, C):
    X, y = blobs(400, n_classes)
    model = OneVsAllSVC(C, n_landmarks=30, tol=1e-5).fit(X + 1e4, y)
    assert model.support_vectors_.shape == (30, 5)
    assert abs(excess(model, X + 1e4, y)) < 1e-3
    outputs = model.decision_function(X + 1e4)
    assert_array_equal(model.predict(X + 1e4), outputs.argmax(1) if n_classes > 2 else outputs > 0)


def test_class_weights_scale_the_costs():
    X, y = blobs(400)
    model = OneVsAllSVC(n_landmarks=30, class_weight={1: 5.0}, tol=1e-5).fit(X, y)
    assert abs(excess(model, X, y, np.where(y == 1, 5.0, 1.0))) < 1e-3


@pytest.mark.parametrize("step_size", [0.25, 8.0])
def test_batches_of_sorted_rows_come_close_even_after_steps_diverge(step_size, monkeypatch):
    monkeypatch.setattr(descent, "_STEP_SIZE", step_size)
    X, y = blobs(13_000, flip_y=0.2)
    X, y = X[np.argsort(y)], np.sort(y)
    assert abs(excess(OneVsAllSVC(1, n_landmarks=25).fit(X, y), X, y)) < 0.01


def test_a_row_with_a_third_of_the_weight_upsets_no_batch():
    X, y = blobs(13_000, flip_y=0.2)
    weights = np.r_[6000, np.ones(12_999)]
    assert abs(excess(OneVsAllSVC(1, n_landmarks=25).fit(X, y, weights), X, y, weights)) < 0.01


def test_few_or_identical_rows_are_their_own_landmarks():
    X, y = np.repeat([[0.0, 0], [1, 1]], 20, axis=0), np.repeat(["a", "b"], 20)
    for n_landmarks in (10, 100):
        model = OneVsAllSVC(n_landmarks=n_landmarks).fit(X, y)
        assert len(model.support_vectors_) == min(n_landmarks, 40)
        assert_array_equal(model.predict(X), y)
    assert OneVsAllSVC(n_landmarks=3).fit(np.ones((9, 2)), [0] + [1] * 8).predict([[1, 1]]) == 1


def test_a_rare_class_gets_landmarks():
    X, y = blobs(3000, 2)
    X[:12], y[:12] = X[:12] / 3 + 5, 2
    assert_array_equal(OneVsAllSVC(n_landmarks=30).fit(X, y).predict(X[:12]), 2)


def test_a_basis_for_each_class_is_saved_whole(tmp_path):
    X, y = blobs(200)
    model = GASVM(distml.MEGM(), per_class=True, n_landmarks=20, C=10, gamma=0.2, scaling="none")
    distml.save(model.fit(X, y), tmp_path / "model.h5")
    found = distml.load(tmp_path / "model.h5").decision_function(X)
    for code, (A, Z) in enumerate(
        zip(model.components_, np.split(model.support_vectors_, 3), strict=True)
    ):
        kernel = np.exp(-0.2 * cdist(X @ A.T, Z @ A.T, "sqeuclidean"))
        weights = model.dual_coef_[code].reshape(3, 20)[code]
        assert_allclose(found[:, code], kernel @ weights + model.intercept_[code], atol=1e-8)
    assert model.score(X, y) > 0.75


def test_same_bits_on_threads_and_workers(everywhere, monkeypatch):
    monkeypatch.setattr(descent, "_FEWEST_BATCH_ROWS", 100)
    monkeypatch.setattr(descent, "_STEPS_PER_ROUND", 4)
    X, y = blobs(400)
    with dask.config.set({"distml.partition-rows": 128}):
        first, *rest = everywhere(lambda: OneVsAllSVC(n_landmarks=20, tol=0.5).fit(X, y).dual_coef_)
    for weights in rest:
        assert_array_equal(weights, first)


def test_an_interrupted_fit_resumes_to_the_same_bits(tmp_path, caplog):
    X, y = blobs(9000)
    model, rounds = OneVsAllSVC(n_landmarks=20), []
    expected = model.fit(X, y).dual_coef_

    def interrupt_once(record):
        if hasattr(record, "learner"):
            rounds.append(record.args[1])
            if len(rounds) == 1:
                raise KeyboardInterrupt

    with (
        dask.config.set({"distml.checkpoint-dir": str(tmp_path)}),
        caplog.at_level(logging.INFO, "distml.progress"),
        caplog.filtering(interrupt_once),
    ):
        with pytest.raises(KeyboardInterrupt):
            model.fit(X, y)
        assert_array_equal(model.fit(X, y).dual_coef_, expected)
    assert rounds[:2] == [1, 2]
