"""Kernels, losses and gradients against einsum, loops and finite differences."""

import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import logsumexp

from distml.data.rows import Rows
from distml.learners.gaussian.likelihood.em import Likelihood
from distml.learners.gaussian.margin.objective import semidefinite
from distml.learners.gaussian.margin.square_roots import SquareRoots
from distml.learners.gaussian.margin.training_set import TrainingSet
from distml.learners.gaussian.scores.all_pairs import Scorer
from distml.learners.gaussian.scores.listed_pairs import add_scatter, listed_scores

shapes = {
    "n_rows": st.integers(1, 300),
    "size": st.integers(1, 19) | st.sampled_from([128, 129, 270]),
    "n_classes": st.integers(1, 5),
    "n_components": st.integers(1, 3),
    "dtype": st.sampled_from([np.float32, np.float64]),
}


def random_matrices(random, *shape):
    roots = random.normal(size=(*shape, shape[-1]))
    return roots @ roots.mT


def scores_of(vectors, matrices):
    return np.einsum("ckib,ib->ick", vectors.astype(float) @ matrices, vectors)


@given(**shapes)
def test_scores_and_scatter_match_einsum(n_rows, size, n_classes, n_components, dtype):
    random = np.random.default_rng(n_rows)
    vectors = random.normal(size=(n_rows, size)).astype(dtype)
    matrices = random_matrices(random, n_classes, n_components, size).astype(dtype)
    expected, slack = scores_of(vectors, matrices), 300 * size * np.finfo(dtype).eps
    assert_allclose(Scorer(matrices)(vectors), expected, rtol=slack, atol=slack)

    labels, members = np.nonzero(random.random((n_classes, n_rows)) < 0.7)
    listing = np.searchsorted(labels, np.arange(n_classes + 1)), members.astype(np.uint32)
    listed = listed_scores(vectors, *listing, matrices)
    assert_allclose(listed, expected[members, labels], rtol=slack, atol=slack)

    weights, sums = np.zeros(expected.shape), np.zeros(matrices.shape)
    weights[members, labels] = random.integers(-1, 2, listed.shape)
    add_scatter(vectors, *listing, weights[members, labels].astype(dtype), sums)
    assert_allclose(
        sums, np.einsum("ick,ia,ib->ckab", weights, vectors, vectors, optimize=True), atol=slack
    )


def test_scores_are_right_on_a_cpu_with_narrow_vectors(tmp_path):
    script = (
        "import numpy as np; from distml.learners.gaussian.scores.all_pairs import Scorer\n"
        "v = np.random.default_rng(0).normal(size=(100, 5)); A = np.cov(v.T)[None, None]\n"
        "assert np.allclose(Scorer(A)(v).ravel(), ((v @ A[0, 0]) * v).sum(1))"
    )
    generic = {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path)}
    subprocess.run([sys.executable, "-c", script], env=os.environ | generic, check=True)


def problem_of(X, y, n_components, **fields):
    return TrainingSet.of(
        Rows.from_array(X), y.astype(np.int32), Likelihood(n_components, 0), **fields
    )


def hinges_by_loop(scores, y, components):
    losses = np.zeros(len(y))
    for row, label in enumerate(y):
        own = scores[row, label, components[row]]
        for rival in set(y) - {label}:
            losses[row] += max(0, 1 + own + logsumexp(-scores[row, rival]))
    return losses


@pytest.mark.parametrize("n_components", [1, 3])
@pytest.mark.parametrize("weighs_outliers", [False, True])
def test_loss_matches_a_loop(overlapping, n_components, weighs_outliers):
    X, y = overlapping(150, 3, 4, spread=1.5)
    data = problem_of(X, y, n_components, weighs_outliers=weighs_outliers)
    vectors = data.coordinates.lift(X)
    start = scores_of(vectors, data.baseline)
    components = start[np.arange(len(y)), y].argmin(axis=1)
    weights = 1 / np.maximum(hinges_by_loop(start, y, components), 1) if weighs_outliers else 1
    matrices = data.baseline / 2 + random_matrices(np.random.default_rng(0), 4, n_components, 4) / 9
    expected = np.sum(weights * hinges_by_loop(scores_of(vectors, matrices), y, components))
    assert data.exact_loss(matrices) == pytest.approx(expected, rel=1e-12)
    assert data.loss()(matrices, 0.5, 0).exact == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("n_components", [1, 2])
@pytest.mark.parametrize("smoothing", [0.0, 0.7])
def test_gradient_through_the_square_roots_matches_finite_differences(
    overlapping, n_components, smoothing
):
    data = problem_of(*overlapping(120), n_components, weighs_outliers=True)
    loss, random = data.loss(np.float64), np.random.default_rng(0)
    first = loss(data.baseline, 1.0, 2)
    roots = SquareRoots(data.baseline, first.gradient, first.curvature + np.eye(4))
    assert_allclose(roots(np.zeros(data.baseline.shape))[0], data.baseline, atol=1e-9)
    point, direction = random.normal(size=(2, *data.baseline.shape))
    ahead, behind = (loss(roots(point + h * direction)[0], smoothing, 1) for h in (1e-7, -1e-7))
    matrices, pull_back = roots(point)
    gradient = pull_back(loss(matrices, smoothing, 1).gradient)
    slope = (ahead.smoothed - behind.smoothed) / 2e-7
    assert np.vdot(gradient, direction) == pytest.approx(slope, rel=1e-5)


@given(seed=st.integers(0, 1000), rank=st.integers(0, 3))
def test_any_matrix_with_a_semidefinite_metric_becomes_one_of_eq_10(seed, rank):
    random = np.random.default_rng(seed)
    matrices, roots = random.normal(size=(3, 2, 4, 4)), random.normal(size=(3, 2, 3, rank))
    matrices += matrices.mT
    matrices[..., :-1, :-1] = roots @ roots.mT
    weights = np.diag([1.0, 2, 3, 0])
    result = semidefinite(matrices, weights, allowance=0.01)
    assert np.linalg.eigvalsh(result).min() > -1e-9
    assert np.sum((result - matrices) * weights) == pytest.approx(0.01)
    assert_allclose(result - result[0, 0], matrices - matrices[0, 0], atol=1e-9)
