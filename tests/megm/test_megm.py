"""MEGM as its users meet it."""

import dask
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_iris, load_wine
from sklearn.exceptions import ConvergenceWarning
from sklearn.neighbors import KNeighborsClassifier

from distml import MEGM
from distml.learners.metric.megm.objective import VoteError


def slanted(n_rows, seed=0):
    """The class is the sign of one slanted direction among eight."""
    X = np.random.default_rng(seed).normal(size=(n_rows, 8))
    return X, (X[:, 0] + X[:, 1] > 0).astype(int)


def accuracy(transform, X, y, X_test, y_test):
    return KNeighborsClassifier(1).fit(transform(X), y).score(transform(X_test), y_test)


@pytest.mark.parametrize(
    "options",
    [{}, {"diagonal": True}, {"n_components": 2, "init": "lda"}, {"max_voters": 100}, {"alpha": 0}],
)
def test_neighbours_improve_on_new_rows(options):
    data = (*slanted(400), *slanted(500, seed=1))
    model = MEGM(**options).fit(*data[:2])
    assert model.components_.shape == (options.get("n_components", 8), 8)
    assert accuracy(model.transform, *data) > accuracy(np.asarray, *data) + 0.08


def test_alpha_trades_the_error_against_the_distance_from_the_start():
    X, y = slanted(100)
    start = MEGM(max_iter=0).fit(X, y)
    models = [MEGM(alpha=alpha).fit(X, y) for alpha in (0.1, 1, 1e4)]
    assert models[0].objective_ < models[1].objective_ < models[2].objective_
    assert_allclose(models[2].components_, start.components_, atol=0.01)
    assert models[1].objective(X, y) == pytest.approx(models[1].objective_)


def test_running_out_of_steps_warns():
    with pytest.warns(ConvergenceWarning):
        model = MEGM(max_iter=2).fit(*slanted(100))
    assert (model.stop_reason_, model.n_iter_) == ("max_iter", 2)


def test_sparsity_drops_columns_of_noise():
    X, y = load_iris(return_X_y=True)
    X = np.hstack([X / X.std(axis=0), np.random.default_rng(0).normal(size=(150, 10))])
    A = MEGM(diagonal=True, alpha=0, sparsity=1).fit(X, y).components_
    assert_array_equal(A, np.diag(np.diag(A)))
    assert np.square(A[4:]).sum() < 0.05 * np.square(A).sum()


def test_restarts_escape_a_start_that_has_no_slope():
    X, y = slanted(120)
    X = np.vstack([X, X * [-1, -1, 1, 1, 1, 1, 1, 1]])  # by symmetry, these two never mix in
    y, options = np.r_[y, 1 - y], {"init": np.eye(8)[2:4], "alpha": 0}
    stuck = MEGM(max_iter=3, tol=1, **options).fit(X, y)
    freed = MEGM(n_restarts=2, **options).fit(X, y)
    assert freed.objective_ < stuck.objective_ / 4
    assert {record["start"] for record in freed.history_} == {0, 1, 2}
    assert freed.objective_ == pytest.approx(min(r["objective"] for r in freed.history_), abs=0.01)


@pytest.mark.parametrize("factor", [1e-4, 1e4])
def test_units_do_not_matter(factor):
    X, y = slanted(100)
    scaled = MEGM().fit(X * factor, y).components_ * factor
    assert_allclose(scaled, MEGM().fit(X, y).components_, atol=0.02)


def test_a_column_in_large_units_does_not_decide_the_metric():
    X, y = load_wine(return_X_y=True)
    data = X[::2], y[::2], X[1::2], y[1::2]
    assert accuracy(np.asarray, *data) < 0.75
    assert accuracy(MEGM().fit(*data[:2]).transform, *data) > 0.9


def test_twins_in_a_group_do_not_vote_on_each_other():
    (X, y), new = slanted(100), slanted(500, seed=1)
    X, y, groups = np.repeat(X, 3, axis=0), np.repeat(y, 3), np.arange(300) // 3
    leaked, grouped = (MEGM().fit(X, y, groups=given) for given in (np.arange(300), groups))
    assert accuracy(grouped.transform, X, y, *new) > accuracy(leaked.transform, X, y, *new) + 0.05


def test_many_rows_are_fitted_on_a_sample(monkeypatch):
    (X, y), sizes, evaluate = slanted(40_000), set(), VoteError.__call__

    def counted(votes, components):
        sizes.add(len(votes._table))
        return evaluate(votes, components)

    monkeypatch.setattr(VoteError, "__call__", counted)
    model = MEGM(max_voters=100, tol=0.1).fit(X, y)
    assert 9_900 < min(sizes) <= max(sizes) <= 30_000
    assert accuracy(model.transform, X[:400], y[:400], X[-500:], y[-500:]) > 0.95


def test_degenerate_columns_and_classes_give_a_finite_metric():
    X, y = slanted(7)
    X[:, 3], X[:, 4], y[0] = 5.0, X[:, 0], 2
    assert np.isfinite(MEGM().fit(X, y).components_).all()
    assert MEGM(8, init="pca").fit_transform(X, y).shape == (7, 8)
    assert np.isfinite(MEGM().fit(np.ones((6, 2)), [0, 1] * 3).components_).all()


def test_far_apart_blobs_do_not_collapse():
    X, y = slanted(40)
    X[y == 1] += 1e3
    assert accuracy(MEGM().fit(X[:20], y[:20]).transform, X[:20], y[:20], X[20:], y[20:]) == 1


def test_a_stopped_fit_resumes_to_the_same_bits_and_a_warm_one_starts_low(tmp_path):
    X, y = load_wine(return_X_y=True)
    X, options = X / X.std(axis=0), {"tol": 1e-6, "n_restarts": 1}
    whole, steps = MEGM(**options).fit(X, y), []
    with dask.config.set({"distml.checkpoint-dir": str(tmp_path)}):
        stopped = MEGM(callback=lambda _, n_iter: n_iter > 15, **options).fit(X, y)
        resumed = MEGM(callback=lambda _, n_iter: steps.append(n_iter), **options).fit(X, y)
    assert stopped.stop_reason_ == "callback"
    assert steps[0] > 15
    assert_array_equal(resumed.components_, whole.components_)
    cold = MEGM().fit(X, y).n_iter_
    assert whole.set_params(warm_start=True, n_restarts=0, tol=2e-3).fit(X, y).n_iter_ < cold / 2


def test_same_bits_on_threads_and_workers(everywhere):
    with dask.config.set({"distml.partition-rows": 64}):
        first, *rest = everywhere(lambda: MEGM(max_voters=80, tol=0.1).fit(*slanted(200)))
    for model in rest:
        assert_array_equal(model.components_, first.components_)


@pytest.mark.parametrize(
    "option",
    [{"alpha": -1}, {"sparsity": np.nan}, {"max_voters": 1}, {"n_components": 9}, {"init": "x"}],
)
def test_bad_options_are_named(option):
    with pytest.raises(ValueError, match=next(iter(option))):
        MEGM(**option).fit(*slanted(20))


def test_a_metric_too_large_to_hold_is_refused():
    with pytest.raises(MemoryError, match="200,000 x 200,000"):
        MEGM().fit(np.zeros((4, 200_000)), [0, 0, 1, 1])
