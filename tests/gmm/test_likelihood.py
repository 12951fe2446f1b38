import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture

from distml import GMMClassifier
from distml.data.rows import Rows
from distml.learners.gaussian.likelihood.whitening import whitening
from distml.learners.preprocessing.moments import class_moments


def test_one_component_is_quadratic_discriminant_analysis(overlapping):
    X, y = overlapping(4000, 6, 4)
    X, y = X[y + np.arange(4000) % 5 > 1], y[y + np.arange(4000) % 5 > 1]  # unequal priors
    ours, theirs = GMMClassifier().fit(X, y), QuadraticDiscriminantAnalysis().fit(X, y)
    # Older releases of scikit-learn divide a class's scatter by one row fewer.
    for label, scalings in enumerate(theirs.scalings_):
        scalings *= X[y == label].var(axis=0).sum() / scalings.sum()
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-12)
    assert_allclose(ours.means_[:, 0], theirs.means_)
    assert_allclose(ours.covariances_[2, 0], np.cov(X[y == 2].T, bias=True))


def test_posteriors_follow_from_the_public_parameters(overlapping):
    X, y = overlapping()
    model = GMMClassifier(3).fit(X, y)
    joint = np.zeros((len(X), 3))
    for at in np.ndindex(3, 3):
        density = multivariate_normal(model.means_[at], model.covariances_[at]).pdf(X)
        joint[:, at[0]] += model.priors_[at[0]] * model.weights_[at] * density
    assert_allclose(model.predict_proba(X), joint / joint.sum(axis=1, keepdims=True), atol=1e-10)
    assert np.isfinite(model.predict_log_proba(1e4 * X)).all()


def test_em_finds_the_mixtures_that_scikit_learn_does(overlapping):
    X, clusters = overlapping(3000, 2, 4, spread=3)
    model = GMMClassifier(2, prior_rows=1e-9, tol=1e-10, max_iter=999).fit(X, clusters % 2)
    for label in range(2):
        theirs = GaussianMixture(2, tol=1e-10, reg_covar=0, max_iter=999, random_state=0)
        theirs.fit(X[clusters % 2 == label])
        mine, other = model.means_[label, :, 0].argsort(), theirs.means_[:, 0].argsort()
        assert_allclose(model.means_[label, mine], theirs.means_[other], atol=5e-3)
        assert_allclose(model.covariances_[label, mine], theirs.covariances_[other], atol=2e-2)
        assert_allclose(model.weights_[label, mine], theirs.weights_[other], atol=1e-3)


def test_only_a_class_of_few_rows_is_drawn_toward_the_pooled_covariance(overlapping):
    X, y = overlapping(120, 4)[0], np.repeat([0, 1, 2, 3], [40, 57, 20, 3])
    X[y == 1, 0] = 5  # singular, however many rows
    scatters = [np.cov(X[y == c].T, bias=True) * np.sum(y == c) for c in range(4)]
    covariances = GMMClassifier().fit(X, y).covariances_[:, 0]
    for c, prior_rows in enumerate([0, 4, 2 * 4 - 20 / 5, 2 * 4 - 3 / 5]):
        expected = (scatters[c] + prior_rows * sum(scatters) / 120) / (np.sum(y == c) + prior_rows)
        assert_allclose(covariances[c], expected)


def test_a_constant_column_adds_only_zeros_to_the_covariances(overlapping):
    X, y = overlapping(90, 4)
    y[:3] = 3
    plain, padded = (GMMClassifier().fit(rows, y) for rows in (X, np.insert(X, 4, 7, axis=1)))
    assert_allclose(padded.covariances_, np.pad(plain.covariances_, [(0, 0)] * 2 + [(0, 1)] * 2))
    assert_allclose(padded.means_, np.insert(plain.means_, 4, 7, axis=2))


def test_more_components_than_distinct_rows():
    X, y = (
        np.repeat([[0.0, 0], [0, 1], [5, 5], [9, 0]], [4, 4, 3, 1], axis=0),
        [0] * 8 + [1] * 3 + [2],
    )
    model = GMMClassifier(5).fit(X, y)
    assert model.predict(X).tolist() == y
    assert_allclose(model.weights_.sum(axis=1), 1)


def test_em_warns_when_it_runs_out_of_steps(overlapping):
    with pytest.warns(ConvergenceWarning):
        assert GMMClassifier(2, max_iter=2, tol=0).fit(*overlapping()).n_iter_ == 2


@pytest.mark.parametrize("option", [{"n_components": 0}, {"prior_rows": -1}, {"tol": -1}])
def test_bad_options_are_named(overlapping, option):
    with pytest.raises(ValueError, match=next(iter(option))):
        GMMClassifier(**option).fit(*overlapping())


@given(st.integers(1, 6), st.integers(0, 4), st.integers(2, 9), st.integers(0, 99))
def test_whitening_is_the_pseudoinverse_of_a_root_of_the_pooled_covariance(
    rank, n_dependent, n_classes, seed
):
    random, y = np.random.default_rng(seed), np.arange(90) % n_classes
    X = random.normal(size=(90, rank)) + 5 * random.normal(size=(n_classes, rank))[y]
    X = np.hstack([X @ random.normal(size=(rank, n_dependent)), np.full((90, 1), 0.1), X])
    _, axes, basis = whitening(class_moments(Rows.from_array(X), y))
    pooled = sum(np.mean(y == c) * np.cov(X[y == c].T, bias=True) for c in set(y))
    assert basis.shape[1] == rank
    assert_allclose(basis @ basis.T, pooled, atol=1e-9)
    assert_allclose(axes, np.linalg.pinv(basis), atol=1e-9)


@pytest.mark.parametrize("closeness", [1, 1e-2, 1e-4])
def test_nearly_equal_columns_in_any_units_cost_no_precision(overlapping, closeness):
    X, y = overlapping()
    mixed = (X[:, :1] + X * [0, closeness, closeness]) * [1e-8, 1, 1e8]
    expected = GMMClassifier().fit(X, y).predict_proba(X)
    assert_allclose(GMMClassifier().fit(mixed, y).predict_proba(mixed), expected, atol=1e-5)
