"""Tests of the manual's new learner, which test_new_learner.py runs once it has added it."""

from functools import partial

import dask
import numpy as np
import pytest
from distml.centroids import objective
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import approx_fprime
from sklearn.datasets import load_digits
from sklearn.neighbors import NearestCentroid

import distml
from distml.data.rows import Rows
from distml.data.table import Table
from distml.optim import rounds

DIGITS = load_digits()
X, X_TEST = np.split(distml.PCA(12).fit_transform(DIGITS.data), [900])
Y, Y_TEST = np.split(DIGITS.target, [900])


def test_the_objective_is_the_formula_and_the_gradient_its_slope():
    random = np.random.default_rng(0)
    rows, means, L = (random.normal(size=(count, 3)) for count in (20, 4, 3))
    codes = np.arange(20) % 4

    def by_loops(flat):
        L = flat.reshape(3, 3)
        loss = 0.7 * np.sum((L / 2 - np.eye(3)) ** 2)
        for row, own in zip(rows, codes, strict=True):
            D = [np.sum((L @ (row - mean)) ** 2) for mean in means]
            loss += sum(max(0, 1 + D[own] - D[c]) ** 2 for c in range(4) if c != own)
        return loss

    with dask.config.set({"distml.partition-rows": 7}):
        loss, gradient = objective(Table(Rows.from_array(rows), codes), means, 2.0, 0.7, L)
    assert loss == pytest.approx(by_loops(L))
    assert_allclose(gradient.ravel(), approx_fprime(L.ravel(), by_loops), rtol=1e-4)


def test_it_starts_as_nearest_centroids_and_ends_better():
    plain = NearestCentroid().fit(X, Y)
    start = distml.MarginCentroids(max_iter=0).fit(X, Y)
    assert_array_equal(start.predict(X_TEST), plain.predict(X_TEST))
    assert distml.MarginCentroids().fit(X, Y).score(X_TEST, Y_TEST) > plain.score(X_TEST, Y_TEST)


def learned(rows=X):
    return distml.MarginCentroids(tol=0.01).fit(rows, Y).components_.tobytes()


def test_hdf5_on_workers_gives_the_bits_of_an_array_on_threads(everywhere, tmp_path):
    distml.write_hdf5(tmp_path / "rows.h5", distml.Dataset(X, Y))
    with dask.config.set({"distml.partition-rows": 200}):
        on_file = everywhere(partial(learned, distml.read_hdf5(tmp_path / "rows.h5").X))
        assert set(on_file) == {learned()}


def test_a_stopped_fit_resumes_to_the_same_bits(tmp_path, monkeypatch):
    unbroken, seen = distml.MarginCentroids().fit(X, Y), []

    def stop_after_the_first(name, state, *_):
        seen.append(len(state.history))
        if len(seen) == 1:
            raise KeyboardInterrupt

    monkeypatch.setattr(rounds, "_report", stop_after_the_first)
    with dask.config.set({"distml.checkpoint-dir": str(tmp_path)}):
        with pytest.raises(KeyboardInterrupt):
            distml.MarginCentroids().fit(X, Y)
        resumed = distml.MarginCentroids().fit(X, Y)
    assert len(seen) > 1
    assert seen == list(range(1, len(unbroken.history_) + 1))  # no round ran twice
    assert_array_equal(resumed.components_, unbroken.components_)
