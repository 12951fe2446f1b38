"""Weights against repeated rows, and probabilities against frequencies."""

from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import preprocessing

import distml
from distml.learners.gaussian.hmm.viterbi import max_marginals
from distml.learners.gaussian.likelihood import tempering


@pytest.fixture
def weighted(overlapping):
    X, y = overlapping()
    return X, y, np.random.default_rng(0).integers(4, size=len(y))


def test_weights_multiply_the_moments_and_the_hinges(weighted):
    X, y, weights = weighted
    theirs = preprocessing.StandardScaler().fit(X, sample_weight=weights)
    assert_allclose(distml.StandardScaler().fit(X, y, weights).transform(X), theirs.transform(X))
    model = distml.GMMClassifier(prior_rows=0).fit(X, y, weights)
    expected = np.cov(X[y == 0].T, fweights=weights[y == 0], ddof=0)
    assert_allclose(model.covariances_[0, 0], expected)
    copies = X.repeat(weights, 0)
    near_copies = copies + 1e-9 * np.random.default_rng(0).normal(size=copies.shape)
    assert distml.LargeMarginGMM(0.1).fit(X, y, sample_weight=weights).objective_ == pytest.approx(
        distml.LargeMarginGMM(0.1).fit(near_copies, y.repeat(weights)).objective_, rel=1e-3
    )


@pytest.mark.filterwarnings("ignore:.*sets aside")
@pytest.mark.parametrize("class_weight", [None, "balanced", {0: 3.0}])
@pytest.mark.parametrize("n_components", [1, 2])
@pytest.mark.parametrize("kind", [distml.GMMClassifier, distml.LargeMarginGMM])
def test_whole_weights_are_repeated_rows_in_any_order(boxes, kind, n_components, class_weight):
    (X, y), random = boxes(400), np.random.default_rng(0)
    weights = random.integers(4, size=len(y))
    X[np.argmax(weights), 0], y[np.argmin(weights)] = 1e9, 99  # a wild value, a weightless class
    copies = random.permutation(np.arange(len(y)).repeat(weights))
    options = {"n_components": n_components, "class_weight": class_weight}
    ours, repeated = kind(**options), kind(**options).fit(X[copies], y[copies])
    ours.fit(X, y, sample_weight=weights)
    assert_array_equal(ours.predict_proba(X), repeated.predict_proba(X))
    assert ours.set_aside_.tolist() == [np.argmax(weights)]
    assert_array_equal(repeated.set_aside_, np.flatnonzero(copies == np.argmax(weights)))


def test_copies_of_rows_do_not_make_a_model_surer():
    random = np.random.default_rng(0)
    X, y = random.normal(size=(1200, 12)), random.integers(2, size=1200)
    for model in distml.GMMClassifier(), distml.LargeMarginGMM():
        model.fit(X[:200].repeat(5, 0), y[:200].repeat(5))
        assert model.predict_proba(X[200:]).max(axis=1).mean() < 0.65


def test_rows_without_weight_do_not_make_a_rounded_column_vary():
    X = np.array([[(1e3 + 0.3) - 1e3], [(1e5 + 0.3) - 1e5]] * 5 + [[x] for x in np.sin(range(50))])
    assert distml.StandardScaler().fit(X, sample_weight=np.arange(60) < 10).scale_ == 1


def test_weights_share_a_class_between_its_components():
    X = np.random.default_rng(0).normal(size=(400, 2)) + 20 * (np.arange(400) % 4)[:, None]
    y, weights = np.arange(400) % 4 // 2, np.where(np.arange(400) % 2, 3, 1)
    model = distml.GMMClassifier(2).fit(X, y, sample_weight=weights)
    assert_allclose(np.sort(model.weights_), [[0.25, 0.75]] * 2, atol=1e-6)


@pytest.mark.parametrize("kind", [distml.GMMClassifier, distml.LargeMarginGMM])
def test_small_equal_weights_change_nothing(boxes, kind):
    X, y = boxes(600)
    small = kind().fit(X, y, sample_weight=np.full(600, 2.0**-12))
    assert_array_equal(small.predict(X), kind().fit(X, y).predict(X))


@pytest.mark.parametrize("kind", [distml.GMMClassifier, distml.LargeMarginGMM])
def test_balanced_classes_find_more_of_a_rare_one(kind):
    random = np.random.default_rng(0)
    y = random.random(2000) < 0.05
    X = random.normal(size=(2000, 2)) + y[:, None]
    found = [kind(class_weight=w).fit(X, y).predict(X[y]).mean() for w in (None, "balanced")]
    assert found[0] < 0.3 < 0.65 < found[1]


def test_a_row_is_scored_as_if_its_class_had_been_fitted_without_it(weighted, monkeypatch):
    X, y, weights = weighted
    X, y, weights, found = X[:90], y[:90], (1 + weights[:90]) / 4, []
    monkeypatch.setattr(
        tempering, "matched_sharpness", lambda scores, *_, most: found.append(scores)
    )
    distml.GMMClassifier(prior_rows=0).fit(X, y, weights)
    monkeypatch.undo()
    for row in range(3):
        others = np.where(np.arange(90) == row, 0, weights)
        without = distml.GMMClassifier(prior_rows=0).fit(X, y, others)
        expected = without.decision_function(X[[row]])[0]
        assert_allclose(found[0][row] - found[0][row, 0], expected - expected[0], atol=1e-8)


@pytest.mark.parametrize(
    "model",
    [
        distml.GMMClassifier(),
        distml.GMMClassifier(2),
        distml.LargeMarginGMM(),
        distml.LargeMarginGMM(1.0, tol=0.01),
        distml.LargeMarginGMM(max_iter=0),
    ],
    ids=repr,
)
def test_probabilities_match_how_often_the_prediction_is_right(overlapping, model):
    X, y = overlapping(6000, 5)
    model.fit(X[:2000] ** 3, y[:2000])
    probabilities, predicted = model.predict_proba(X[2000:] ** 3), model.predict(X[2000:] ** 3)
    assert_array_equal(probabilities.argmax(axis=1), predicted)
    assert probabilities.max(axis=1).mean() == pytest.approx(
        np.mean(predicted == y[2000:]), abs=0.05
    )


def test_best_paths_through_each_state_match_enumerated_paths():
    random = np.random.default_rng(0)
    scores, transitions = random.normal(size=(5, 3)), random.dirichlet(np.ones(3), 4)
    paths = np.array(list(product(range(3), repeat=4)))
    steps = transitions[np.insert(paths[:, :-1], 0, 3, axis=1), paths]
    logs = (np.log(steps) - scores[range(1, 5), paths]).sum(axis=1)
    expected = [[logs[states == state].max() for state in range(3)] for states in paths.T]
    found = max_marginals(scores, np.array([0, 1, 5]), transitions)[1:]
    assert_allclose(found - found.max(), expected - logs.max(), atol=1e-12)


def test_a_sequence_s_probabilities_use_the_neighbours_and_are_calibrated():
    random = np.random.default_rng(0)
    y = random.integers(3, size=400).repeat(10)
    X = np.eye(3)[y] + random.normal(size=(4000, 3))
    probabilities = distml.LargeMarginHMM().fit(X[:2000], y[:2000]).predict_proba(X[2000:])
    accuracy = np.mean(probabilities.argmax(axis=1) == y[2000:])
    assert accuracy > 0.8
    assert probabilities.max(axis=1).mean() == pytest.approx(accuracy, abs=0.05)
