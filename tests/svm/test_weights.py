import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from sklearn.base import clone
from sklearn.datasets import load_wine
from sklearn.svm import SVC

import distml
from distml.core.calibration import fit_sharpness
from distml.data import distinct


def overlapping(n_rows, n_classes=3, seed=0):
    """Return rows, labels and the true posteriors."""
    random, centres = np.random.default_rng(seed), 1.8 * np.eye(n_classes, 4)
    y = random.integers(n_classes, size=n_rows)
    X = centres[y] + random.normal(size=(n_rows, 4))
    return X, y, softmax(X @ centres.T, axis=1)


def weighted_and_repeated(model, X, y):
    """Fit on whole weights, some of them 0, and on as many copies of each row, shuffled."""
    random = np.random.default_rng(1)
    counts = random.integers(4, size=len(y))
    copies = random.permutation(np.repeat(np.arange(len(y)), counts))
    return clone(model).fit(X, y, sample_weight=counts), clone(model).fit(X[copies], y[copies])


MODELS = {
    "exact": distml.OneVsAllSVC(class_weight="balanced"),
    "scale": distml.OneVsAllSVC(gamma="scale", class_weight={1: 3.0}),
    "landmarks": distml.OneVsAllSVC(n_landmarks=20),
    "gasvm": distml.GASVM(),
    "per class": distml.GASVM(distml.MEGM(), per_class=True, C=3, max_metric_rows=60),
}


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("is_large", [False, True])
def test_whole_weights_are_repeated_rows(name, is_large, monkeypatch):
    if is_large:
        monkeypatch.setattr(distinct, "_MOST_SORTED_WITH_WEIGHTS", 0)
    X, y, _ = overlapping(150)
    weighted, repeated = weighted_and_repeated(clone(MODELS[name]).set_params(tol=1e-4), X, y)
    for method in ("decision_function", "predict_proba"):
        found, expected = (getattr(model, method)(X) for model in (weighted, repeated))
        assert_allclose(found, expected, atol=5e-3 if is_large else 1e-10)
    if len(weighted.support_):
        assert_array_equal(weighted.support_vectors_, X[weighted.support_])


def test_copies_do_not_straddle_the_hold_outs():
    X, y, _ = overlapping(80)
    model = distml.GASVM(distml.MEGM(max_iter=0), scaling="none")
    once, often = (model.fit(X.repeat(n, axis=0), y.repeat(n)).trials_ for n in (1, 5))
    assert min(t["error"] for t in often) > min(t["error"] for t in once) - 0.05


def test_a_table_of_few_possible_rows_is_learned_from_its_repeats():
    X = np.random.default_rng(0).integers(2, size=(300, 3))
    model = distml.GASVM().fit(X, y := X.sum(axis=1) % 2)
    assert model.predict_proba(X)[np.arange(len(y)), y].min() > 0.95
    assert len(model.support_) == 8


def test_a_row_with_much_of_the_weight_is_not_wild():
    X, y, _ = overlapping(200)
    X[:80], y[:80] = -500, np.arange(80) % 3
    assert not len(distml.OneVsAllSVC().fit(X, y).set_aside_)


def test_a_class_of_no_weight_is_left_out():
    X, y, _ = overlapping(60)
    model = distml.OneVsAllSVC().fit(X, y, y != 1)
    expected = distml.OneVsAllSVC().fit(X[y != 1], y[y != 1])
    assert_array_equal(model.classes_, [0, 2])
    assert_allclose(model.predict_proba(X), expected.predict_proba(X))


def test_weights_are_those_of_libsvm():
    X, y, _ = overlapping(200, n_classes=2)
    weights = np.random.default_rng(1).exponential(size=len(y))
    ours = distml.OneVsAllSVC(3.0, gamma=0.4, tol=1e-6).fit(X, y, weights)
    theirs = SVC(C=3.0, gamma=0.4, tol=1e-6).fit(X, y, weights)
    assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-4)


def test_gasvm_follows_the_heavy_rows():
    X, y, _ = overlapping(400, n_classes=2)
    is_heavy = np.arange(len(y)) % 3 == 0
    model = distml.GASVM().fit(X, np.where(is_heavy, y, 1 - y), np.where(is_heavy, 1.0, 0.01))
    assert model.score(*overlapping(1000, n_classes=2, seed=1)[:2]) > 0.8


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        (np.r_[np.ones(29), -1], "-1 at row 29"),
        (np.r_[np.nan, np.ones(29)], "nan at row 0"),
        (np.ones(7), "30 rows"),
        (np.arange(30) % 3 == 1, "only one class, 1, has"),
    ],
)
def test_bad_weights_are_named(weights, message):
    with pytest.raises(ValueError, match=message):
        distml.OneVsAllSVC().fit(overlapping(30)[0], np.arange(30) % 3, weights)


def test_the_sharpness_is_that_of_the_true_posteriors():
    _, y, posteriors = overlapping(20_000)
    assert fit_sharpness(np.log(posteriors) / 7, y) == pytest.approx(7, rel=0.03)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "model",
    [
        distml.OneVsAllSVC(),
        distml.OneVsAllSVC(1.0, n_landmarks=30),
        distml.GASVM(per_class=True),
    ],
    ids=["exact", "landmarks", "per class"],
)
def test_probabilities_are_near_the_truth_and_survive_saving(model, n_classes, tmp_path):
    X, _, posteriors = overlapping(2000, n_classes, seed=1)
    found = model.fit(*overlapping(800, n_classes)[:2]).predict_proba(X)
    assert np.abs(found - posteriors).mean() < 0.1
    assert found.max(axis=1).mean() == pytest.approx(
        posteriors[np.arange(len(X)), model.predict(X)].mean(), abs=0.04
    )
    assert_array_equal(found.argmax(axis=1), model.predict(X))
    distml.save(model, tmp_path / "model.h5")
    assert_array_equal(distml.load(tmp_path / "model.h5").predict_proba(X), found)


@pytest.mark.parametrize("unit", [1e-3, 1e3])
def test_gasvm_chooses_its_cost_in_the_weights_own_unit(unit):
    X, y = load_wine(return_X_y=True)
    weights = np.random.default_rng(0).integers(1, 4, len(y))
    whole, scaled = (distml.GASVM().fit(X, y, weights * factor) for factor in (1, unit))
    assert scaled.C_ * unit == pytest.approx(whole.C_)
    assert_allclose(scaled.decision_function(X), whole.decision_function(X), atol=0.01)
