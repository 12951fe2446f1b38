"""Classes with few rows for their columns."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import multivariate_normal
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.naive_bayes import GaussianNB

from distml import GMMClassifier, LargeMarginGMM
from distml.learners.gaussian.likelihood.damping import _scores


def wide_rows(spreads, gaps):
    """Three classes in a rotated basis, whose means differ by so many of each axis's spread."""
    random, y, size = np.random.default_rng(0), np.arange(900) % 3, len(spreads)
    X = random.normal(size=(900, size)) + (gaps * random.normal(size=(3, size)))[y]
    return X * spreads @ np.linalg.qr(random.normal(size=(size, size)))[0], y


@pytest.mark.parametrize("learner", [GMMClassifier, LargeMarginGMM])
@pytest.mark.parametrize("differ_along", ["wide axes", "narrow axes"])
def test_the_default_is_near_the_better_of_two_simple_peers(learner, differ_along):
    is_wide = np.arange(120) < 8
    if differ_along == "wide axes":
        X, y = wide_rows(np.arange(1, 121) ** -0.5, 1.0 * is_wide)
    else:
        X, y = wide_rows(1 + 19 * is_wide, 0.4 * ~is_wide)
    models = [learner(), GaussianNB(), LinearDiscriminantAnalysis("lsqr", "auto")]
    ours, *theirs = (model.fit(X[:105], y[:105]).score(X[105:], y[105:]) for model in models)
    assert ours >= max(theirs) - 0.05


@pytest.mark.parametrize("n_rows", [15, 60])
def test_units_and_constant_columns_do_not_matter(n_rows):
    X, y = wide_rows(np.arange(1, 21) ** -0.5, 0.5)
    other = np.insert(X * np.logspace(-5, 5, 20) + 3, 4, 7, axis=1)
    fits = [GMMClassifier().fit(Z[:n_rows], y[:n_rows]).predict_proba(Z) for Z in (X, other)]
    assert_allclose(*fits, atol=1e-6)


def test_zero_prior_rows_are_plain_maximum_likelihood():
    X, y = (part[:36] for part in wide_rows(np.arange(1, 9) ** -0.5, 0.3))
    model, scores = GMMClassifier(prior_rows=0).fit(X, y), np.empty((36, 3))
    for c in range(3):
        covariance = np.cov(X[y == c].T, bias=True)
        assert_allclose(model.covariances_[c, 0], covariance)
        scores[:, c] = multivariate_normal(X[y == c].mean(axis=0), covariance).logpdf(-X)
    start = LargeMarginGMM(prior_rows=0, max_iter=0).fit(X, y)
    assert_array_equal(start.predict(-X), scores.argmax(axis=1))
    with pytest.raises(ValueError, match="singular; raise prior_rows"):
        model.fit(X[:24], y[:24])


@pytest.mark.parametrize("n_rows", [15, 60])
def test_the_large_margin_baseline_is_the_default_classifier(n_rows):
    X, y = wide_rows(np.arange(1, 21) ** -0.5, 0.5)
    models = GMMClassifier(), LargeMarginGMM(max_iter=0)
    assert_array_equal(*(model.fit(X[:n_rows], y[:n_rows]).predict(X) for model in models))


@given(st.integers(1, 9), st.integers(1, 9), st.floats(1, 50), st.integers(0, 99))
def test_scores_by_inner_products_are_those_of_the_shrunk_gaussian(n_rows, size, prior_rows, seed):
    residuals, queries = np.random.default_rng(seed).normal(size=(2, n_rows, size))
    covariance = (residuals.T @ residuals + prior_rows * np.eye(size)) / (n_rows + prior_rows)
    log_joint = multivariate_normal(cov=covariance).logpdf(queries) + np.log(n_rows)
    expected = -2 * log_joint - size * np.log(2 * np.pi)
    assert_allclose(_scores(residuals, queries, prior_rows), expected, atol=1e-9)
