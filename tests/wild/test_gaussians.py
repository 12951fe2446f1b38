"""Wild values and derived columns, under the Gaussian learners and the scaler."""

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.pipeline import make_pipeline

import distml

MODELS = {
    "one Gaussian": distml.GMMClassifier(),
    "mixture": distml.GMMClassifier(2),
    "large margin": distml.LargeMarginGMM(),
    "sequences": distml.LargeMarginHMM(),
}
TRAIN, TEST = slice(2000), slice(2000, None)


@pytest.fixture(params=MODELS)
def model(request):
    return clone(MODELS[request.param])


def classes(n_classes=4, n_columns=5):
    """Gaussian classes, in runs of ten rows."""
    random = np.random.default_rng(0)
    y = random.integers(n_classes, size=300).repeat(10)
    means = 1.5 * random.normal(size=(n_classes, n_columns))
    return means[y] + random.normal(size=(3000, n_columns)), y


def error(model, X, y):
    return 1 - model.fit(X[TRAIN], y[TRAIN]).score(X[TEST], y[TEST])


def test_a_wild_row_is_as_if_it_were_not_there(model):
    X, y = classes()
    expected = model.fit(np.delete(X, 77, 0), np.delete(y, 77)).predict(X)
    wild = X.copy()
    wild[77] = 1e9
    with pytest.warns(UserWarning, match="sets aside row 77 "):
        assert np.array_equal(model.fit(wild, y).predict(X), expected)
    assert model.set_aside_.tolist() == [77]


@pytest.mark.filterwarnings("ignore:.*sets aside")
def test_a_sentinel_of_training_is_the_median_later(model, tmp_path):
    X, y = classes()
    X[::20, 2] = -9999
    distml.save(model.fit(X[TRAIN], y[TRAIN]), tmp_path / "model.h5")
    predicted = distml.load(tmp_path / "model.h5").predict(X)
    X[::20, 2] = np.median(X[:, 2])
    assert np.mean(predicted[::20] == model.predict(X)[::20]) > 0.85


@pytest.mark.parametrize("repeats", [1, 2])
def test_the_seconds_between_two_unix_times(model, repeats):
    random, y = np.random.default_rng(0), classes(2)[1]
    start = 1.7e9 + 3.15e7 * random.random(len(y))
    end = start + 5 + 6 * y + random.normal(size=len(y))
    assert error(model, np.column_stack([start, *[end] * repeats, np.ones(len(y))]), y) < 0.01


def test_covariances_of_unix_times_are_in_the_columns_own_units():
    random, y = np.random.default_rng(0), classes(2)[1]
    start = 1.7e9 + 3.15e7 * random.random(len(y))
    X = np.column_stack([start, start + 6 * y + random.normal(size=len(y))])
    model = distml.GMMClassifier().fit(X, y)
    assert np.allclose(model.means_[1, 0], X[y == 1].mean(axis=0), rtol=1e-13)
    assert np.allclose(model.covariances_[1, 0], np.cov(X[y == 1].T, bias=True))


@pytest.mark.parametrize("is_scaled", [False, True])
@pytest.mark.parametrize(("top", "dtype"), [(30, float), (2e9, float), (100, np.float32)])
def test_a_column_that_is_constant_but_for_rounding(top, dtype, is_scaled):
    X, y = classes()
    start = (top * np.linspace(0, 1, len(y)) ** 8).astype(dtype)
    start[TEST] *= 30
    padded = np.column_stack([X, (start + dtype(0.3)) - start]).astype(dtype)
    model = make_pipeline(*[distml.StandardScaler()] * is_scaled, distml.GMMClassifier())
    assert error(model, padded, y) == error(model, X, y)


def test_faint_columns_that_really_vary_are_scaled():
    random = np.random.default_rng(0)
    noise, flag = random.normal(size=500), random.random(500) < 0.3
    X = np.c_[noise, 1e9 + noise, 1e-17 * noise, 1e9 + flag, 1e-9 * flag, 1000 + 1e-4 * flag]
    assert np.allclose(distml.StandardScaler().fit(X).scale_ / X.std(axis=0), 1)


@pytest.mark.parametrize("value", [1e3, 1e9, -1e30])
def test_a_wild_test_cell_costs_a_sequence_that_frame_at_most(value):
    X, y = classes()
    model = distml.LargeMarginHMM().fit(X[TRAIN], y[TRAIN])
    expected = model.predict(X[TEST])
    X[2105, 3] = value
    assert set(np.flatnonzero(model.predict(X[TEST]) != expected)) <= {105}
