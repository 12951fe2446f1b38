"""The solver against the conditions for an optimum, under a kernel from SciPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

from distml.kernels.dense import KernelMap
from distml.learners.svm.gram import Gram
from distml.learners.svm.pools import Problem, Settings, solve_pool

seeds = st.integers(0, 10_000)


def assert_optimal(X, bounds, gamma, machine, tol):
    """Weights sum to zero inside their bounds, and each row's margin suits its weight."""
    kernel = np.exp(-gamma * cdist(X, X[machine.support], "sqeuclidean"))
    margins = np.sign(bounds) * (kernel @ machine.weights + machine.intercept)
    shares = np.zeros(len(X))
    shares[machine.support] = machine.weights / bounds[machine.support]
    assert 0 <= shares.min() <= shares.max() <= 1
    assert abs(machine.weights.sum()) < 1e-9 * np.abs(machine.weights).sum()
    assert (margins[shares < 1] > 1 - 1.5 * tol).all()
    assert (margins[shares > 0] < 1 + 1.5 * tol).all()


def solved(X, codes, bounds, gamma, tol=1e-3, n_bytes=2**29, filled=False, start=None):
    problem = Problem(np.array([bounds], float), gamma**0.5, Settings(tol, n_bytes))
    (machine,) = solve_pool(X, codes, np.ones(len(X)), problem, filled, start)
    assert_optimal(X, problem.bounds[0, codes], gamma, machine, max(tol, 1e-8))
    return machine


@given(
    seed=seeds,
    n_rows=st.sampled_from([2, 3, 40, 700]),
    n_columns=st.sampled_from([1, 3, 70]),
    C=st.sampled_from([1e-6, 1, 300]),
    spread=st.sampled_from([1e-3, 1, 1e3]),
    tol=st.sampled_from([1e-3, 1e-6]),
    n_bytes=st.sampled_from([2**18, 2**29]),
    filled=st.booleans(),
)
def test_any_machine_is_optimal(seed, n_rows, n_columns, C, spread, tol, n_bytes, filled):
    random = np.random.default_rng(seed)
    X = random.normal(size=(n_rows, n_columns)).round(1)  # which makes twins of narrow rows
    codes = np.r_[0, 1, X[2:, 0] > random.normal(size=n_rows - 2)]
    solved(X, codes, [-C, 3 * C], spread / n_columns, tol, n_bytes, filled)


def test_weights_too_large_for_float32_are_corrected():
    random = np.random.default_rng(0)
    solved(random.normal(size=(120, 2)), random.integers(2, size=120), [-1e5, 1e5], 0.5)


@pytest.mark.parametrize("tol", [1e-300, 50])
def test_an_extreme_tol_ends_with_a_machine(tol):
    X = np.random.default_rng(0).normal(size=(450, 2))
    assert len(solved(X, (X[:, 0] > 0).astype(int), [-1, 1], 1.0, tol).support)


def test_identical_rows_vote_for_the_larger_side():
    machine = solved(np.ones((500, 3)), (np.arange(500) < 300).astype(int), [-1, 1], 1.0)
    assert machine.intercept == pytest.approx(1)


def test_a_head_start_leads_to_the_same_optimum():
    X = np.random.default_rng(0).normal(size=(900, 3))
    codes = (X[:, 0] * X[:, 1] > 0).astype(int)
    start = solved(X[:300], codes[:300], [-5, 5], 0.5)
    warm, cold = (solved(X, codes, [-5, 5], 0.5, start=first) for first in (start, None))
    assert warm.objective == pytest.approx(cold.objective, rel=1e-5)


@given(seeds, st.sampled_from([0, 8000, 2**20]), st.booleans())
def test_kept_and_computed_rows_of_the_kernel_agree_with_scipy(seed, n_bytes, filled):
    random = np.random.default_rng(seed)
    X = random.normal(size=(40, 300)) / 20
    gram = Gram(KernelMap(np.zeros(300), 1.0).place(X), n_bytes)
    assert not filled or gram.fill() == (n_bytes == 2**20)
    expected = np.exp(-cdist(X, X, "sqeuclidean"))
    for size in random.integers(1, 41, size=5):
        rows, weights = np.sort(random.permutation(40)[:size]), random.normal(size=size)
        assert_allclose(gram.among(rows), expected[np.ix_(rows, rows)])
        assert_allclose(gram.times(rows, weights), weights @ expected[rows], atol=1e-12)
