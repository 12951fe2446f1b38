"""Weights against repeated rows, and probabilities against frequencies."""

from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import preprocessing

import distml
from distml.learners.gaussian.hmm.viterbi import max_marginals


@pytest.fixture
def weighted(overlapping):
    X, y = overlapping()
    return X, y, np.random.default_rng(0).integers(4, size=len(y))


def test_whole_weights_are_repeated_rows(weighted):
    X, y, weights = weighted

    def both(kind, **options):
        repeated = kind(**options).fit(X.repeat(weights, 0), y.repeat(weights))
        return kind(**options).fit(X, y, sample_weight=weights), repeated

    ours, repeated = both(distml.GMMClassifier)
    assert_allclose(ours.predict_proba(X), repeated.predict_proba(X), atol=1e-9)
    ours, repeated = both(distml.LargeMarginGMM, C=0.1)
    assert ours.objective_ == pytest.approx(repeated.objective_, rel=1e-3)
    theirs = preprocessing.StandardScaler().fit(X, sample_weight=weights)
    assert_allclose(both(distml.StandardScaler)[0].transform(X), theirs.transform(X))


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


@pytest.mark.parametrize("options", [{}, {"C": 1.0, "tol": 0.01}, {"max_iter": 0}])
def test_probabilities_match_how_often_the_prediction_is_right(overlapping, options):
    X, y = overlapping(6000, 5)
    model = distml.LargeMarginGMM(**options).fit(X[:2000] ** 3, y[:2000])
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
