import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from sklearn.svm import SVC

import distml
from distml.core.calibration import fit_sharpness


def overlapping(n_rows, n_classes=3, seed=0):
    """Return rows, labels and the true posteriors."""
    random, centres = np.random.default_rng(seed), 1.8 * np.eye(n_classes, 4)
    y = random.integers(n_classes, size=n_rows)
    X = centres[y] + random.normal(size=(n_rows, 4))
    return X, y, softmax(X @ centres.T, axis=1)


@pytest.mark.parametrize("class_weight", [None, "balanced"])
@pytest.mark.parametrize("n_landmarks", [None, 1000])
def test_whole_weights_are_repeated_rows(class_weight, n_landmarks):
    X, y, _ = overlapping(150)
    counts = np.random.default_rng(1).integers(4, size=len(y))
    options = {"C": 1.0, "class_weight": class_weight, "n_landmarks": n_landmarks, "tol": 1e-6}
    weighted = distml.OneVsAllSVC(**options).fit(X, y, sample_weight=counts)
    repeated = distml.OneVsAllSVC(**options).fit(X.repeat(counts, axis=0), y.repeat(counts))
    tolerance = 1e-4 if n_landmarks is None else 0.03
    assert_allclose(weighted.decision_function(X), repeated.decision_function(X), atol=tolerance)
    if n_landmarks is None:
        assert_array_equal(weighted.support_vectors_, X[weighted.support_])
        assert counts[weighted.support_].all()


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
        (np.arange(30) % 3, "class 0 has weight 0"),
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
    [distml.OneVsAllSVC(), distml.OneVsAllSVC(1.0, n_landmarks=30), distml.GASVM(per_class=True)],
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
