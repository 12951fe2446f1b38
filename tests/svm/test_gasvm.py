"""GASVM against its parts put together by hand, and on data where the right metric is known."""

import logging

import dask
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_iris, load_wine, make_classification
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import scale
from sklearn.svm import SVC

import distml
from distml import GASVM, LMNN, MEGM

IRIS, SPECIES = load_iris(return_X_y=True)
FIXED = {"C": 10, "gamma": 1, "scaling": "standard"}


def one_column_a_class(n_rows, seed=0):
    """Class 0 shows in column 0 alone; column 1 tells classes 1 and 2 apart; 4 more are noise."""
    X = np.random.default_rng(seed).uniform(-1, 1, (n_rows, 6))
    return X, np.where(np.abs(X[:, 0]) < 0.35, 0, 1 + (np.abs(X[:, 1]) < 0.5))


@pytest.mark.parametrize("learner", [MEGM(alpha=0), LMNN(n_components=2)])
def test_fixed_options_give_the_papers_first_algorithm(learner):
    X, firsts = np.unique(IRIS, axis=0, return_index=True)
    model = GASVM(learner, **FIXED).fit(X, y := SPECIES[firsts])
    factors = 1 / X.std(axis=0).astype("f4").astype("f8")  # a loose fit magnifies a last bit
    A = learner.fit(X * factors, y).components_ * factors
    assert_allclose(model.get_mahalanobis_matrix(), A.T @ A, rtol=0.05)
    points = X @ model.components_.T
    peer = OneVsRestClassifier(SVC(C=10, gamma=1)).fit(points, y)
    assert_allclose(model.decision_function(X), peer.decision_function(points), atol=0.01)
    assert model.trials_ == []
    assert model.history_[-1]["objective"] == pytest.approx(learner.history_[-1]["objective"], 0.05)


def test_each_class_gets_its_own_metric_and_the_exact_svm_under_it(tmp_path):
    X, y = one_column_a_class(300)
    distml.save(GASVM(per_class=True).fit(X, y), tmp_path / "model.h5")
    model = distml.load(tmp_path / "model.h5")
    assert model.feature_relevance_[0, 0] > 0.9
    assert model.feature_relevance_[1:, 1].min() > 0.25
    assert model.score(*one_column_a_class(500, seed=1)) > 0.93
    for code, (A, gamma) in enumerate(zip(model.components_, model.gamma_, strict=True)):
        peer = SVC(C=model.C_, gamma=gamma, tol=1e-5).fit(X @ A.T, y == code)
        expected = peer.decision_function(X @ A.T)
        assert_allclose(model.decision_function(X)[:, code], expected, atol=0.02, rtol=0.01)


def test_columns_of_noise_are_ignored():
    X = np.hstack([IRIS, np.random.default_rng(0).normal(size=(150, 20))])
    model = GASVM().fit(X[::2], SPECIES[::2])
    peer = SVC(C=10).fit(scale(X)[::2], SPECIES[::2])
    peer_error = 1 - peer.score(scale(X)[1::2], SPECIES[1::2])
    assert 1 - model.score(X[1::2], SPECIES[1::2]) < 0.55 * peer_error
    assert model.feature_relevance_[:4].sum() > 0.8


@pytest.mark.parametrize("kind", ["later", "more varied"])
@pytest.mark.parametrize("model", [GASVM(), make_pipeline(MEGM(), KNeighborsClassifier(15))])
def test_a_small_difference_of_two_times_is_found(model, kind):
    random = np.random.default_rng(0)
    y, start = random.integers(2, size=600), 1.7e9 + random.uniform(0, 3e7, 600)
    noise = random.normal(size=600)
    duration = 4 * y + noise if kind == "later" else noise * 30.0**y
    X = np.c_[start, start + duration, np.full(600, 2024), random.normal(size=(600, 3))]
    assert model.fit(X[:300], y[:300]).score(X[300:], y[300:]) > 0.85


def test_scaling_follows_the_data():
    assert GASVM().fit(*load_wine(return_X_y=True)).scaling_ == "standard"
    faint_noise = 1e-3 * np.random.default_rng(0).normal(size=(150, 40))
    assert GASVM().fit(np.hstack([IRIS, faint_noise]), SPECIES).scaling_ == "none"


def test_units_and_offsets_do_not_matter():
    X, y = one_column_a_class(120)
    plain = GASVM().fit(X, y).predict(X + 0.1)
    for factor, offset in [(1e-4, 0), (1e4, 1e8)]:
        model = GASVM().fit(X * factor + offset, y)
        assert np.mean(model.predict((X + 0.1) * factor + offset) == plain) > 0.97


@pytest.mark.parametrize("per_class", [False, True])
def test_tiny_classes_and_degenerate_columns(per_class):
    X = np.random.default_rng(0).normal(size=(24, 30))
    y = np.repeat(["lone", "few", "many"], [1, 3, 20])
    X[:, 0], X[:, 1], X[:4, 2:9] = 7.0, X[:, 2], X[:4, 2:9] + 6
    model = GASVM(per_class=per_class).fit(X, y)
    assert_array_equal(model.predict(X)[1:], y[1:])
    assert model.components_.shape == (3,) * per_class + (30, 30)
    assert_allclose(model.feature_relevance_.sum(axis=-1), 1)
    assert_array_equal(GASVM(per_class=per_class).fit(X[[0, 9]], [5, 4]).predict(X[[0, 9]]), [5, 4])


def test_very_wide_rows_need_no_square_matrix():
    X, y = np.random.default_rng(0).normal(size=(12, 20_000)), np.arange(12) % 2
    model = GASVM().fit((X + y[:, None])[:8], y[:8])
    assert model.score((X + y[:, None])[8:], y[8:]) == 1
    assert not hasattr(model, "components_")


@pytest.mark.parametrize("learner", [distml.OASIS(), distml.KernelLMNN()])
def test_a_learner_of_no_linear_map_is_refused(learner):
    with pytest.raises(ValueError, match="must learn a linear map"):
        GASVM(learner, **FIXED).fit(IRIS, SPECIES)


def test_calibration_gives_probabilities():
    model = CalibratedClassifierCV(GASVM(MEGM(), C=10, scaling="none"), cv=2).fit(IRIS, SPECIES)
    assert model.predict_proba(IRIS)[np.arange(150), SPECIES].mean() > 0.8


@pytest.mark.parametrize("per_class", [False, True])
def test_same_bits_on_threads_and_workers(per_class, everywhere):
    X, y = one_column_a_class(80)
    learner = MEGM(tol=0.5)
    model = GASVM(learner, per_class=per_class, C=10, max_metric_rows=60)
    with dask.config.set({"distml.partition-rows": 64}):
        first, *rest = everywhere(lambda: model.fit(X, y).decision_function(X))
    for outputs in rest:
        assert_array_equal(outputs, first)


def test_same_bits_however_many_threads_share_a_kernels_machines():
    X, y = make_classification(2600, 130, n_informative=9, n_classes=6, random_state=0)
    found = []
    for n_threads in (1, 40):
        with dask.config.set(scheduler="sync", num_workers=n_threads):
            model = GASVM(MEGM(max_iter=0), gamma=1.0).fit(X, y)
        found.append(np.append(model.dual_coef_, [trial["error"] for trial in model.trials_]))
    assert_array_equal(*found)


@pytest.mark.parametrize("stage", ["GASVM-choice", "GASVM-metrics", "SVM"])
def test_an_interrupted_fit_repeats_no_round_and_ends_with_the_same_bits(stage, tmp_path, caplog):
    X, y = one_column_a_class(100)
    model, rounds = GASVM(MEGM(), per_class=True, C=10), []

    def interrupt_once(record):
        if hasattr(record, "learner"):
            rounds.append((record.learner, str(record.figures)))
            if record.learner == stage and [name for name, _ in rounds].count(stage) == 1:
                raise KeyboardInterrupt

    with dask.config.set({"distml.partition-rows": 64}):
        expected = model.fit(X, y).decision_function(X)
        with (
            dask.config.set({"distml.checkpoint-dir": str(tmp_path), "num_workers": 1}),
            caplog.at_level(logging.INFO, "distml.progress"),
            caplog.filtering(interrupt_once),
        ):
            with pytest.raises(KeyboardInterrupt):
                model.fit(X, y)
            assert_array_equal(model.fit(X, y).decision_function(X), expected)
    assert len(set(rounds)) == len(rounds)
    assert [name for name, _ in rounds].count("GASVM-metrics") == 3


@pytest.mark.parametrize(
    "option",
    [
        {"C": "big"},
        {"gamma": 0},
        {"scaling": 1},
        {"max_metric_rows": 1},
        {"n_landmarks": 0},
        {"metric_learner": "x"},
    ],
)
def test_bad_options_are_named(option):
    with pytest.raises(ValueError, match=next(iter(option))):
        GASVM(**option).fit(IRIS, SPECIES)
