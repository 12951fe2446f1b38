"""The default recipe: the nearest impostors, targets that follow the metric, and samples."""

import cvxpy as cp
import numpy as np
import oracles
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import distml
from distml.learners.metric.lmnn.solvers import SOLVERS, Proposal


def nearest_objective(points, y, groups, n_impostors, C):
    distances = oracles.squared_distances(points, points)
    distances[groups[:, None] == groups] = np.inf
    to_targets = np.sort(np.where(y[:, None] == y, distances, np.inf))[:, :3, None]
    to_others = np.sort(np.where(y[:, None] != y, distances, np.inf))[:, None, :n_impostors]
    return to_targets.sum() + C * np.maximum(1 + to_targets - to_others, 0).sum()


@given(st.integers(0, 99), st.integers(1, 9), st.sampled_from([None, 6]))
def test_the_loss_is_over_the_nearest_rows_of_other_groups(seed, n_impostors, group_size):
    X, y = oracles.blobs(60, spread=0.7, seed=seed)
    groups = np.arange(60) // (group_size or 1)
    model = distml.LMNN(C=0.7, n_impostors=n_impostors, tol=0.2)
    points = model.fit(X, y, groups=groups if group_size else None).transform(X)
    assert model.objective_ == pytest.approx(nearest_objective(points, y, groups, n_impostors, 0.7))
    paper = oracles.lmnn_objective(model.components_, X, y, oracles.targets(X, y, 3), 0.7)
    assert model.objective(X, y) == pytest.approx(paper)


def test_the_nearest_impostors_of_fixed_targets_reach_their_convex_optimum():
    X, y = oracles.blobs(36, 3, spread=1.5)
    differences, targets = (X[:, None] - X).reshape(-1, 3), oracles.targets(X, y, 3)
    M = cp.Variable((3, 3), PSD=True)
    D = cp.reshape(cp.sum(cp.multiply(differences @ M, differences), axis=1), (36, 36), "C")
    terms = [
        D[i, j] + cp.sum_largest(cp.pos(1 + D[i, j] - D[i, np.flatnonzero(y != y[i])]), 4)
        for i in range(36)
        for j in targets[i]
    ]
    optimum = cp.Problem(cp.Minimize(cp.sum(terms))).solve(cp.CLARABEL)
    model = distml.LMNN(alpha=0, n_impostors=4, tol=1e-4).fit(X, y)
    assert model.objective_ == pytest.approx(optimum, rel=0.01)


def test_each_way_of_asking_for_the_papers_triples_gives_them_all():
    X, y = oracles.blobs(150, spread=0.3)
    targets, groups = oracles.targets(X, y, 3), np.arange(150) // 10
    for options, given_targets in (
        ({"alpha": 0}, None),
        ({"n_impostors": None}, None),
        ({"n_target_updates": 0}, None),
        ({}, targets),
    ):
        model = distml.LMNN(tol=0.1, **options).fit(X, y, targets=given_targets, groups=groups)
        expected = oracles.lmnn_objective(model.components_, X, y, targets)
        assert model.objective_ == pytest.approx(expected)


def test_ties_do_not_multiply_the_pairs():
    random = np.random.default_rng(0)
    X, y = (random.random((1500, 20)) < 0.02).astype(float), random.integers(2, size=1500)
    assert max(record["pairs"] for record in distml.LMNN().fit(X, y).history_) <= 20 * 1500


def test_many_overlapping_classes_get_enough_impostors_to_learn_from():
    random = np.random.default_rng(0)
    y = np.arange(4000) % 150
    X = np.hstack([random.normal(size=(150, 6))[y], np.zeros((4000, 8))])
    X += random.normal(size=X.shape)
    model = distml.LMNN().fit(X[:2000], y[:2000])
    weights = np.diag(model.get_mahalanobis_matrix())
    assert model.n_impostors_ > 20
    assert weights[:6].min() > 1.5 * weights[6:].max()


def test_a_fit_ends_at_its_best_when_every_predicted_gain_is_a_small_loss(monkeypatch):
    def drift(relaxation, _, carry):
        return Proposal(1.2 * relaxation.centre, 1, np.inf, carry)

    monkeypatch.setitem(SOLVERS, "lbfgs", drift)
    model = distml.LMNN(max_iter=50).fit(*oracles.blobs(spread=0.5))
    objectives = [record["objective"] for record in model.history_]
    assert (model.stop_reason_, len(objectives)) == ("converged", 7)
    assert model.objective_ <= min(objectives) < objectives[-1] / 1.05


def test_near_copies_in_groups_do_not_hide_the_metric():
    X, y = oracles.blobs(700, 2, spread=3, seed=3)
    random = np.random.default_rng(0)
    X = np.hstack([X, 6 * random.standard_normal((700, 10))])
    groups = np.repeat(np.arange(300), 4)
    copies = X[groups] + 0.01 * random.standard_normal((1200, 12))
    blind, told = (
        distml.LMNNClassifier().fit(copies, y[groups], groups=given).score(X[300:], y[300:])
        for given in (None, groups)
    )
    assert told > blind + 0.05


def test_a_class_in_one_group_still_has_targets():
    X, y = oracles.blobs()
    alone, grouped = (distml.LMNN().fit(X, y, groups=groups) for groups in (None, y))
    assert_array_equal(grouped.components_, alone.components_)


@pytest.mark.parametrize("name", ["LMNNClassifier", "MultiMetricLMNN", "KernelLMNN"])
def test_many_rows_are_learned_from_a_growing_sample(name, monkeypatch):
    X, y = oracles.blobs(4000, 3, spread=2)
    monkeypatch.setattr("distml.learners.metric.lmnn.learning._MOST_FIRST_ROWS", 90)
    model = getattr(distml, name)(**{"n_landmarks": 20} if name == "KernelLMNN" else {})
    sizes = [record["anchors"] for record in model.fit(X, y).history_]
    assert sizes == sorted(sizes)
    assert sizes[0] <= 90 < sizes[-1] < 1000
    assert model.objective_ is None


def test_a_sample_cannot_use_given_targets():
    X, y = oracles.blobs()
    with pytest.raises(ValueError, match="max_samples=50"):
        distml.LMNN(max_samples=50).fit(X, y, targets=oracles.targets(X, y, 3))
