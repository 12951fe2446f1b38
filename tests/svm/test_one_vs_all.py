"""OneVsAllSVC against scikit-learn's SVC on all the rows."""

import logging
import tracemalloc

import dask
import dask.array
import numpy as np
import pytest
from corpora import read_table
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_classification
from sklearn.multiclass import OneVsRestClassifier
from sklearn.svm import SVC

import distml
from distml import OneVsAllSVC
from distml.learners.svm import training


def blobs(n_rows, n_classes=3, seed=0, **options):
    shape = {"n_features": 5, "n_informative": 4, "n_redundant": 0}
    return make_classification(n_rows, n_classes=n_classes, random_state=seed, **shape, **options)


def partitioned(n_rows):
    return dask.config.set({"distml.partition-rows": n_rows})


def assert_matches_scikit_learn(model, X, y):
    gamma = 1 / X.var(axis=0).sum() if model.gamma == "variance" else model.gamma
    peer = SVC(C=model.C, gamma=gamma, class_weight=model.class_weight, tol=1e-5)
    expected = OneVsRestClassifier(peer).fit(X, y).decision_function(X)
    assert_allclose(model.decision_function(X), expected, atol=0.01)


@given(
    seed=st.integers(0, 1000),
    n_classes=st.integers(2, 3),
    C=st.sampled_from([0.01, 1, 10, 100]),
    gamma=st.sampled_from(["variance", "scale", "auto", 3.0]),
    class_weight=st.sampled_from([None, "balanced"]),
    partition_rows=st.sampled_from([None, 100]),
)
def test_outputs_match_scikit_learn(seed, n_classes, C, gamma, class_weight, partition_rows):
    X, y = blobs(600, n_classes, seed, weights=[0.1, 0.6][: n_classes - 1])
    with partitioned(partition_rows):
        model = OneVsAllSVC(C, gamma=gamma, class_weight=class_weight).fit(X, y)
    assert_matches_scikit_learn(model, X, y)


def test_outputs_match_scikit_learn_on_real_rows(real_data):
    X, y = read_table(real_data / "uci" / "satimage.csv")
    assert_matches_scikit_learn(OneVsAllSVC().fit(X[::3], y[::3]), X[::3], y[::3])


def test_rows_sorted_by_class_with_a_lone_row_twins_and_a_stray():
    X, y = blobs(900)
    X, y = X[np.argsort(y)], np.sort(y)
    X[700], X[5], y[-1] = X[0], X[5] + 1e4, 3
    with partitioned(120):
        assert_matches_scikit_learn(OneVsAllSVC(gamma=0.2).fit(X, y), X, y)


def test_float32_far_from_the_origin_is_solved_as_in_float64():
    X, y = blobs(700)
    X = (X + 1e4).astype(np.float32)
    found = OneVsAllSVC(gamma=0.2).fit(X, y).decision_function(X)
    peer = OneVsRestClassifier(SVC(C=10, gamma=0.2)).fit(X - 1e4, y)
    assert_allclose(found, peer.decision_function(X - 1e4), atol=0.01)


def test_a_dict_weighs_the_rows_of_a_class_in_every_machine():
    X, y = blobs(200)
    found = OneVsAllSVC(gamma="scale", class_weight={1: 5.0}).fit(X, y).decision_function(X)
    for code in range(3):
        peer = SVC(C=10).fit(X, y == code, sample_weight=np.where(y == 1, 5.0, 1.0))
        assert_allclose(found[:, code], peer.decision_function(X), atol=0.01)


@pytest.mark.parametrize("names", [["b", "a"], ["é", "z"], [b"x", b"y"], [3, -1], [7, 2, 5]])
def test_labels_come_back_and_agree_with_the_outputs(names, tmp_path):
    X, codes = blobs(120, len(names))
    y = np.array(names)[codes]
    distml.save(OneVsAllSVC(gamma="scale").fit(X, y), tmp_path / "model.h5")
    model = distml.load(tmp_path / "model.h5")
    peer = OneVsRestClassifier(SVC(C=10)).fit(X, np.searchsorted(np.unique(y), y))
    assert_allclose(model.decision_function(X), peer.decision_function(X), atol=0.01)
    assert_array_equal(model.predict(X), np.unique(y)[peer.predict(X)])


def test_close_calls_are_settled_as_in_float64():
    X, y = blobs(400)
    model = OneVsAllSVC(1000).fit(X, y)
    near, far = X[y == 0][:50], X[y == 1][:50]
    for _ in range(32):  # each pair closes in on a boundary, far below float32's precision
        middle = (near + far) / 2
        is_near = (model.decision_function(middle).argmax(axis=1) == 0)[:, None]
        near, far = np.where(is_near, middle, near), np.where(is_near, far, middle)
    rows = np.vstack([near, far, np.full(5, 1e30)])
    assert_array_equal(model.predict(rows), model.decision_function(rows).argmax(axis=1))


def test_a_second_fit_forgets_the_first_ones_predictions():
    X, y = blobs(100, 2)
    model = OneVsAllSVC()
    first = model.fit(X, y).decision_function(X)
    assert_allclose(model.fit(X, 1 - y).decision_function(X), -first, atol=0.01)


@pytest.mark.parametrize(
    ("n_classes", "n_columns", "cache_size", "partition_rows"),
    [(4, 6, 512, None), (4, 300, 512, None), (4, 300, 1.5, None), (18, 6, 512, 400)],
)
def test_classes_get_the_same_bits_however_they_share_tasks_and_rounds(
    n_classes, n_columns, cache_size, partition_rows, tmp_path
):
    shape = {"n_informative": 6, "n_redundant": 0, "n_classes": n_classes}
    X, y = make_classification(800, n_columns, random_state=0, **shape)
    model, found = OneVsAllSVC(cache_size=cache_size), []
    for config in ({"num_workers": 1, "distml.checkpoint-dir": str(tmp_path)}, {"num_workers": 3}):
        with dask.config.set(config), partitioned(partition_rows):
            found.append(model.fit(X, y).dual_coef_)
    assert_array_equal(*found)
    assert_matches_scikit_learn(model, X, y)


def test_a_lone_machine_gets_the_same_bits_when_threads_share_its_kernel(everywhere):
    X, y = make_classification(2400, 700, n_informative=4, class_sep=3, random_state=0)
    first, *rest = everywhere(lambda: OneVsAllSVC().fit(X, y))
    for model in rest:
        assert_array_equal(model.dual_coef_, first.dual_coef_)
    margins = first.decision_function(X) * (2 * y - 1)
    assert margins.min() > 1 - 2e-3
    assert_allclose(margins[first.support_], 1, atol=2e-3)


def test_shared_support_vectors_are_stored_once():
    X, y = blobs(300)
    model = OneVsAllSVC().fit(X, y)
    assert_array_equal(model.support_vectors_, X[np.unique(model.support_)])
    assert np.count_nonzero(model.dual_coef_) > 1.5 * len(model.support_)
    assert model.dual_coef_.any(axis=0).all()


@pytest.mark.parametrize(("options", "budget"), [({"cache_size": 1}, None), ({}, "3MB")])
def test_a_kernel_past_the_budget_is_never_built(options, budget):
    X, y = blobs(2000, 2, flip_y=0.8)
    tracemalloc.start()
    with dask.config.set({"distml.memory-budget": budget}):
        model = OneVsAllSVC(1.0, **options).fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * len(model.support_) ** 2 / 4
    assert_matches_scikit_learn(model, X, y)


@pytest.mark.parametrize("n_columns", [5, 300])
def test_the_memory_budget_changes_no_bit(n_columns):
    X, y = make_classification(900, n_columns, flip_y=0.5, random_state=0)
    with dask.config.set({"distml.memory-budget": "1MB"}):
        found = OneVsAllSVC().fit(X, y).dual_coef_
    assert_array_equal(found, OneVsAllSVC().fit(X, y).dual_coef_)


def test_one_machine_is_swept_in_as_many_tasks_as_there_are_partitions(monkeypatch):
    sizes, sweep = [], training.lowest_margins
    monkeypatch.setattr(training, "lowest_margins", lambda *a: sizes.append(len(a[0])) or sweep(*a))
    with partitioned(100):
        OneVsAllSVC().fit(*blobs(800, 2))
    assert len(sizes) >= 8
    assert set(sizes) == {100}


def test_a_lazy_input_gives_lazy_results_with_the_same_bits():
    X, y = blobs(500)
    lazy = dask.array.from_array(X, chunks=(77, 2))
    outputs = OneVsAllSVC().fit(lazy, y).decision_function(lazy)
    assert_array_equal(outputs.compute(), OneVsAllSVC().fit(X, y).decision_function(X))


def test_same_bits_on_threads_and_workers(everywhere):
    X, y = blobs(900)
    with partitioned(250):
        first, *rest = everywhere(lambda: OneVsAllSVC().fit(X, y).decision_function(X))
    for outputs in rest:
        assert_array_equal(outputs, first)


def test_the_logged_objective_is_the_primal_optimum(caplog):
    X, y = blobs(150, 2)
    with caplog.at_level(logging.INFO, "distml.progress"):
        model = OneVsAllSVC().fit(X, y)
    outputs = model.decision_function(X)
    norm = model.dual_coef_[0] @ (outputs[model.support_] - model.intercept_)
    primal = norm / 2 + 10 * np.maximum(0, 1 - (2 * y - 1) * outputs).sum()
    assert caplog.records[-1].figures["objective"] == pytest.approx(primal, rel=1e-3)


@pytest.mark.parametrize(
    "option",
    [
        {"C": 0},
        {"gamma": "wide"},
        {"gamma": -1},
        {"tol": 0},
        {"cache_size": -5},
        {"class_weight": "even"},
        {"class_weight": {9: 2}},
        {"class_weight": {0: -1}},
    ],
)
def test_bad_options_are_named(option):
    with pytest.raises(ValueError, match=next(iter(option))):
        OneVsAllSVC(**option).fit(*blobs(30))
