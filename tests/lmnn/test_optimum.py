from functools import partial

import cvxpy as cp
import numpy as np
import oracles
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import approx_fprime
from sklearn.datasets import load_iris, load_wine

import distml
from distml.data.inputs import as_rows
from distml.data.rows import Rows
from distml.learners.metric.lmnn.hinge import Hinge, loss_and_gradient, loss_and_matrix_gradient
from distml.learners.metric.lmnn.sweep import Keeping, Sweeper

# The paper's triples, with the penalty.
Fixed = partial(distml.LMNN, n_impostors=None)

PROBLEMS = {
    "overlapping": (*oracles.blobs(48, 4, spread=0.6), 1.0),
    "nearly apart": (*oracles.blobs(45, 6, spread=2, seed=1), 1.0),
    "large C": (*oracles.blobs(40, 3, 2, spread=1, seed=2), 20.0),
    "small C": (*oracles.blobs(48, 5, 4, seed=3), 0.05),
    "iris": (*(part[::3] for part in load_iris(return_X_y=True)), 1.0),
    "unscaled wine": (*(part[::4] for part in load_wine(return_X_y=True)), 1.0),
}


def convex_optimum(X, y, C, power):
    targets = oracles.targets(X, y, 3)
    X = X / X.std(axis=0)  # the optimum is the same, and the solver finds it more easily
    differences = (X[:, None] - X).reshape(-1, X.shape[1])
    M = cp.Variable((X.shape[1],) * 2, PSD=True)
    D = cp.sum(cp.multiply(differences @ M, differences), axis=1)
    pulled = np.arange(len(X))[:, None] * len(X) + targets
    rows, rivals = np.nonzero(y[:, None] != y)
    violations = 1 + D[pulled[rows].ravel()] - D[np.repeat(rows * len(X) + rivals, 3)]
    objective = cp.sum(D[pulled.ravel()]) + C * cp.sum(cp.pos(violations) ** power)
    return cp.Problem(cp.Minimize(objective)).solve(cp.CLARABEL)


@pytest.mark.parametrize("name", PROBLEMS)
@pytest.mark.parametrize(("loss", "power"), [("hinge", 1), ("squared_hinge", 2)])
def test_both_solvers_reach_the_convex_optimum(name, loss, power):
    X, y, C = PROBLEMS[name]
    optimum = convex_optimum(X, y, C, power)
    for solver, tolerance in (("lbfgs", 1e-3), ("subgradient", 1e-2)):
        model = distml.LMNN(C=C, alpha=0, loss=loss, solver=solver).fit(X, y)
        assert model.objective_ == pytest.approx(optimum, rel=tolerance), solver


def test_both_solvers_agree_under_the_penalty():
    X, y = oracles.blobs(60)
    first, second = (Fixed(solver=name).fit(X, y) for name in ("lbfgs", "subgradient"))
    lowest = [min(record["objective"] for record in model.history_) for model in (first, second)]
    assert lowest[1] == pytest.approx(lowest[0], rel=1e-2)
    assert_allclose(second.components_, first.components_, atol=0.05 * first.components_.max())


@given(st.integers(0, 99), st.integers(1, 4), st.sampled_from([1, 2]), st.sampled_from([None, 2]))
def test_the_objective_is_the_sum_over_all_triples(seed, k, power, n_components):
    X, y = oracles.blobs(50, seed=seed)
    loss = {1: "hinge", 2: "squared_hinge"}[power]
    model = Fixed(k, C=0.7, loss=loss, n_components=n_components, tol=0.3).fit(X, y)
    expected = oracles.lmnn_objective(model.components_, X, y, oracles.targets(X, y, k), 0.7, power)
    assert model.objective(X, y) == pytest.approx(expected, rel=1e-9)
    assert model.objective_ == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("power", [1, 2])
def test_gradients_match_finite_differences(power):
    X, y = oracles.blobs(40, 3)
    targets, hinge = oracles.targets(X, y, 2), Hinge(squared=power == 2)
    L = 0.4 * np.random.default_rng(0).standard_normal((2, 3))
    sweeper = Sweeper(as_rows(X), y.astype(np.int32), Rows.from_array(targets))
    keeping = Keeping(as_rows(X.astype(np.float32)), hinge, 0.0, 1.1, np.inf)
    triples = sweeper.working_set(L, keeping)[0].reduce(next).triples

    def push(flat):
        both, pull = (
            oracles.lmnn_objective(flat.reshape(2, 3), X, y, targets, C, power) for C in (1, 0)
        )
        return both - pull

    expected = approx_fprime(L.ravel(), push, 1e-7).reshape(2, 3)
    loss, gradient = loss_and_gradient(triples, L.astype(np.float32), hinge)
    assert loss == pytest.approx(push(L), rel=1e-5)
    assert_allclose(gradient, expected, rtol=1e-3)
    in_matrix = loss_and_matrix_gradient(triples, L.astype(np.float32), hinge)[1]
    assert_allclose(2 * L @ in_matrix, expected, rtol=1e-3)


def test_wide_rows_reach_the_optimum_of_their_span():
    X, y = oracles.blobs(16, 60, 2, spread=0.3)
    narrow = distml.PCA(15).fit_transform(X)
    wide, reference = Fixed().fit(X, y), Fixed().fit(narrow, y)
    assert wide.objective(X, y) == pytest.approx(wide.objective_, rel=1e-8)
    assert wide.objective_ == pytest.approx(reference.objective_, rel=0.01)


def test_a_settled_sample_is_scored_over_all_pairs(monkeypatch):
    X, y = oracles.blobs(1600, 3, spread=1)
    optimum = Fixed().fit(X, y).objective_
    monkeypatch.setattr("distml.learners.metric.lmnn.training.first_fold_count", lambda *_: 16)
    model = Fixed(tol=0.03).fit(X, y)
    assert [record.get("folds") for record in model.history_[-2:]] == [4, None]
    assert model.history_[-1]["pairs"] == 0
    assert model.objective_ == pytest.approx(model.objective(X, y), rel=1e-9)
    assert model.objective_ == pytest.approx(optimum, rel=0.03)


def test_growing_samples_of_the_pairs_end_at_the_optimum_of_all(monkeypatch):
    X, y = oracles.blobs(9000, 3, n_classes=9, spread=0.5)
    sampled = Fixed().fit(X, y)
    monkeypatch.setattr("distml.learners.metric.lmnn.training.first_fold_count", lambda *_: 1)
    whole = Fixed().fit(X, y)
    first, exact = sampled.history_[0], whole.history_[0]
    assert first["pairs"] * first["folds"] == pytest.approx(exact["pairs"], rel=0.02)
    assert first["objective"] == pytest.approx(exact["objective"], rel=0.02)
    assert sampled.objective_ == pytest.approx(whole.objective_, rel=2e-4)
