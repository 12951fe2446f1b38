"""One row, cell or useless column must not own a width, a scale or a start."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

import distml
from distml import GASVM, MEGM, OneVsAllSVC

MODELS = {
    "svm": OneVsAllSVC,
    "gasvm": GASVM,
    "megm": lambda: make_pipeline(MEGM(), KNeighborsClassifier()),
    "megm-pca": lambda: make_pipeline(MEGM(3), KNeighborsClassifier()),
}


def quadrants(seed):
    random = np.random.default_rng(seed)
    X, y = random.normal(size=(300, 6)), random.integers(4, size=300)
    X[:, :2] += 5 * np.c_[y % 2, y // 2]
    return X, y


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize(("columns", "value"), [(3, 1e9), (slice(None), -9999)])
def test_a_wild_row_is_named_and_changes_nothing(name, columns, value):
    (X, y), (X_test, _) = quadrants(0), quadrants(1)
    clean = MODELS[name]().fit(np.delete(X, 5, axis=0), np.delete(y, 5))
    X[5, columns] = value
    with pytest.warns(UserWarning, match="sets aside row 5 "):
        model = MODELS[name]().fit(X, y)
    assert_array_equal(model.predict(X_test), clean.predict(X_test))


@pytest.mark.parametrize("name", [*MODELS, "nca"])
def test_a_telling_column_that_a_scaler_squeezed_still_counts(name):
    X, y = quadrants(0)
    X[5, 1] = 1e9
    steps = [MODELS[name]()] if name in MODELS else [distml.NCA(), KNeighborsClassifier()]
    with pytest.warns(UserWarning, match="sets aside row 5 "):
        model = make_pipeline(distml.StandardScaler(), *steps).fit(X, y)
    assert model.score(*quadrants(1)) > 0.9


def test_support_counts_the_users_rows_and_a_sentinel_is_imputed_after_loading(tmp_path):
    (X, y), (X_test, y_test) = quadrants(0), quadrants(1)
    X[[0, 1, 40], 4] = X_test[:, 4] = -9999
    with pytest.warns(UserWarning, match="rows 0, 1, 40 "):
        distml.save(OneVsAllSVC().fit(X, y), tmp_path / "model.h5")
    model = distml.load(tmp_path / "model.h5")
    assert_array_equal(model.set_aside_, [0, 1, 40])
    assert_array_equal(X[model.support_], model.support_vectors_)
    assert model.score(X_test, y_test) > 0.95


@pytest.mark.parametrize("offset", [2024, 1e9])
def test_a_constant_column_leaves_the_default_width_alone(offset):
    X, y = quadrants(0)
    wider = np.c_[X, np.full(len(X), offset)]
    expected = OneVsAllSVC().fit(X, y).decision_function(X)
    assert_allclose(OneVsAllSVC().fit(wider, y).decision_function(wider), expected, atol=0.01)


@pytest.mark.parametrize("name", MODELS)
def test_a_column_that_is_constant_but_for_rounding_is_harmless(name):
    (X, y), (X_test, y_test) = quadrants(0), quadrants(1)
    start = np.random.default_rng(2).uniform(0, 100, len(X))
    X, X_test = np.c_[X, (start + 0.3) - start], np.c_[X_test, (1e4 * start + 0.3) - 1e4 * start]
    options = {"scaling": "standard"} if name == "gasvm" else {}
    assert MODELS[name](**options).fit(X, y).score(X_test, y_test) > 0.95
