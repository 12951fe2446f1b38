"""Inputs that break similar software."""

import dask
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import distml

MODELS = {
    "one Gaussian": distml.GMMClassifier(),
    "mixture": distml.GMMClassifier(2),
    "auto": distml.LargeMarginGMM(),
    "optimum": distml.LargeMarginGMM(1.0, tol=1e-3),
    "mixture optimum": distml.LargeMarginGMM(1.0, n_components=2, tol=1e-2),
    "sequences": distml.LargeMarginHMM(0.1, tol=1e-2),
}
pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(params=MODELS)
def model(request):
    return clone(MODELS[request.param])


def agreement(model, first, second, y):
    return np.mean(model.fit(first, y).predict(first) == model.fit(second, y).predict(second))


@pytest.mark.parametrize("scale", [1e-4, 1e4])
def test_the_unit_does_not_matter(model, overlapping, scale):
    X, y = overlapping()
    assert agreement(model, X, scale * X, y) >= 0.98


def test_float32_far_from_the_origin(model, overlapping):
    X, y = overlapping()
    shifted = (X + 1e4).astype(np.float32)
    assert agreement(model, shifted, shifted.astype(float) - 1e4, y) >= 0.98


def test_constant_and_repeated_columns_change_nothing(overlapping):
    X, y = overlapping()
    padded = np.column_stack([X, np.full(len(X), 0.1), X[:, 0]])
    expected = distml.GMMClassifier().fit(X, y).predict_proba(X)
    assert_allclose(
        distml.GMMClassifier().fit(padded, y).predict_proba(padded), expected, atol=1e-9
    )
    plain, wide = (distml.LargeMarginGMM(0.1).fit(rows, y) for rows in (X, padded))
    assert wide.matrices_.shape == (3, 1, 6, 6)
    assert wide.objective_ == pytest.approx(plain.objective_, rel=1e-3)


@pytest.mark.parametrize("spread", [1e3, 1e6, 1e9])
@pytest.mark.parametrize("mix", [[0, 0, 1e3], [1, 1, 1], [0, 1e-9, 0]])
@pytest.mark.parametrize("step", [1, -1])
def test_a_dependent_column_among_very_unequal_units(overlapping, spread, mix, step):
    X, y = overlapping()
    scaled = X * [1 / spread, 1, spread]
    padded = np.column_stack([scaled, scaled @ mix])[:, ::step]
    expected = distml.GMMClassifier().fit(X, y).predict_proba(X)
    assert_allclose(
        distml.GMMClassifier().fit(padded, y).predict_proba(padded), expected, atol=1e-3
    )


def test_a_repeated_column_halves_the_literal_trace_it_needs(overlapping):
    X, y = overlapping()
    repeated, stretched = np.column_stack([X, X[:, 0]]), X * [np.sqrt(2), 1, 1]
    fits = [distml.LargeMarginGMM(0.1, whiten=False).fit(rows, y) for rows in (repeated, stretched)]
    assert fits[0].objective_ == pytest.approx(fits[1].objective_, rel=1e-3)


def test_more_columns_than_rows_and_classes_of_1_3_and_20(model):
    y = np.repeat([0, 1, 2], [1, 3, 20])
    X = np.random.default_rng(0).normal(size=(24, 40)) + 3 * np.eye(3, 40)[y]
    assert model.fit(X, y).score(X, y) == 1
    assert np.isfinite(model.matrices_ if hasattr(model, "C") else model.covariances_).all()


def test_one_row_a_class(model):
    assert model.fit([[0.0, 1], [2, 5]], [7, 3]).predict([[0.0, 1], [2, 5]]).tolist() == [7, 3]


def test_a_far_class_does_not_blur_two_near_ones(model, overlapping):
    X, y = overlapping(600, spread=2)
    order = np.random.default_rng(0).permutation(600)
    X, y, near = X[order], y[order], y[order] < 2
    alone = model.fit(X[near], y[near]).score(X[near], y[near])
    X[~near] += 1e4
    assert model.fit(X, y).score(X[~near], y[~near]) == 1
    assert model.score(X[near], y[near]) >= alone - 0.05


def test_two_far_blobs(model):
    y = np.arange(80) // 40
    X = np.random.default_rng(0).normal(size=(80, 3)) + 1e3 * y[:, None]
    assert model.fit(X, y).score(X + 0.5, y) == 1


def test_identical_rows_with_different_labels(model):
    X, y = np.repeat([[0.0], [1], [5]], 10, axis=0), np.repeat([0, 1, 1, 2], [9, 1, 10, 10])
    assert model.fit(X, y).score(X, y) >= 29 / 30


def test_partitions_of_one_class_give_the_same_model(overlapping):
    X, y = overlapping()
    order = np.argsort(y)
    expected = distml.LargeMarginGMM(0.1).fit(X, y).objective_, distml.GMMClassifier().fit(X, y)
    with dask.config.set({"distml.partition-rows": 75}):
        objective = distml.LargeMarginGMM(0.1, tol=1e-3).fit(X[order], y[order]).objective_
        covariances = distml.GMMClassifier().fit(X[order], y[order]).covariances_
    assert objective == pytest.approx(expected[0], rel=5e-3)
    assert_allclose(covariances, expected[1].covariances_)


@pytest.mark.parametrize("names", [["ä", "b", "語"], [b"x", b"y", b"z"], [-5, 0, 3]])
def test_labels_come_back_through_a_model_file(model, names, tmp_path):
    y = np.repeat(names, 8)
    X = np.random.default_rng(0).normal(size=(24, 2)) + 20 * np.repeat(np.eye(3, 2), 8, axis=0)
    distml.save(model.fit(X, y), tmp_path / "model.h5")
    assert_array_equal(distml.load(tmp_path / "model.h5").predict(X), y)


def test_hopeless_rows_are_refused_with_the_cause(model, overlapping):
    X, y = overlapping()
    with pytest.raises(ValueError, match="all the rows of X are the same"):
        model.fit(np.ones_like(X), y)
    with pytest.raises(ValueError, match="300 rows have 1 class"):
        model.fit(X, np.zeros(300))
    with pytest.raises(MemoryError, match=r"500,000 columns.*PCA"):
        model.fit(np.eye(2, 500_000), [0, 1])
    X[299, 2] = np.nan
    with pytest.raises(ValueError, match="NaN at row 299, column 2"):
        model.fit(X, y)
