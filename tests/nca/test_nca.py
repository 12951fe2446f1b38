"""NCA's losses against plain loops and finite differences, and the learner against its peers."""

import tracemalloc
from functools import partial

import dask.array
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import approx_fprime
from scipy.spatial.distance import cdist
from scipy.special import log_softmax
from sklearn.datasets import make_classification
from sklearn.neighbors import NeighborhoodComponentsAnalysis

import distml
from distml import NCA
from distml.data.rows import Rows
from distml.learners.metric.nca.batches import InBatches, batch_order
from distml.learners.metric.nca.losses import contrastive, expected_errors
from distml.learners.metric.softmax.leave_one_out import LeaveOneOut


def loss_by_loop(X, codes, loss, temperature, A):
    Z, total = X @ A.reshape(-1, X.shape[1]).T, 0.0
    distances = cdist(Z, Z, "cosine") / temperature if temperature else cdist(Z, Z, "sqeuclidean")
    for i, row in enumerate(distances):
        logs = log_softmax(-np.delete(row, i))[np.delete(codes, i) == codes[i]]
        total += -logs.sum() / max(len(logs), 1) if loss is contrastive else 1 - np.exp(logs).sum()
    return total


def products(n_classes, size=2, seed=0):
    """Each class is a point in 8 columns. The other 8 are noise that is three times as wide."""
    random, y = np.random.default_rng(seed), np.repeat(np.arange(n_classes), size)
    noise = random.normal(size=(len(y), 16)) * np.repeat([0.1, 3], 8)
    return np.pad(random.normal(size=(n_classes, 8)), [(0, 0), (0, 8)])[y] + noise, y


def precision(Z, y):
    return np.mean(y[(cdist(Z, Z, "cosine") + 9 * np.eye(len(y))).argmin(axis=1)] == y)


@given(
    st.integers(0, 1000),
    st.sampled_from([contrastive, expected_errors]),
    st.sampled_from([None, 0.3]),
    st.sampled_from([1, 2]),
)
def test_losses_and_gradients_match_a_loop(seed, loss, temperature, n_batches):
    random = np.random.default_rng(seed)
    X, A = random.normal(size=(20, 4)), random.normal(size=(3, 4)) / 3
    codes = random.integers(7, size=20, dtype=np.int32)
    if n_batches == 1:
        whole = LeaveOneOut(Rows.from_array(X), codes, np.arange(20), loss, temperature)
        value, gradient = whole(A, precise=True)
    else:
        value, gradient = InBatches(X, codes, n_batches, loss, temperature)(A)

    def loop(A):
        batches = zip(np.split(X, n_batches), np.split(codes, n_batches), strict=True)
        return sum(loss_by_loop(*batch, loss, temperature, A) for batch in batches)

    assert value == pytest.approx(loop(A), rel=1e-9)
    assert_allclose(gradient.ravel(), approx_fprime(A.ravel(), loop), atol=1e-4)


def test_scikit_learns_objective_is_reached():
    X, y = make_classification(250, 8, n_informative=4, n_classes=3, random_state=0)
    model = NCA(loss="nca", metric="euclidean", alpha=0).fit(X, y)
    errors = partial(loss_by_loop, X, y, expected_errors, None)
    assert model.objective_ == pytest.approx(errors(model.components_), abs=0.01)
    assert model.objective_ < errors(NeighborhoodComponentsAnalysis().fit(X, y).components_) + 2


@pytest.mark.parametrize("options", [{}, {"batch_size": 100}, {"metric": "euclidean"}])
def test_matched_pairs_teach_a_map_for_pairs_that_were_not_seen(options):
    X_new, y_new = products(150, seed=1)
    start, model = (NCA(**options, max_iter=n).fit(*products(400)) for n in (0, 300))
    assert precision(X_new, y_new) < 0.05
    assert precision(model.transform(X_new), y_new) > precision(start.transform(X_new), y_new) + 0.3


def test_memory_does_not_grow_with_rows_times_classes():
    X, y = products(12_000)
    NCA(max_iter=0).fit(X[:2100], y[:2100])  # loads the kernels
    tracemalloc.start()
    NCA(max_iter=0).fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * X.nbytes


def test_the_order_keeps_classmates_together_and_lone_rows_last():
    codes = np.random.default_rng(0).permutation(np.repeat(np.arange(90), [1, 2, 11] * 30))
    order = batch_order(codes, np.random.default_rng(0))
    assert_array_equal(np.sort(order), np.arange(len(codes)))
    assert (codes[order[-30:]] % 3 == 0).all()
    is_pair = codes[order[:-31]] == codes[order[1:-30]]
    assert (np.r_[is_pair, False] | np.r_[False, is_pair]).all()


def test_the_map_is_a_centre_a_matrix_and_a_length_even_after_loading(tmp_path):
    X, y = products(50, size=4)
    distml.save(NCA(5).fit(X + 100, y), tmp_path / "model.h5")
    model = distml.load(tmp_path / "model.h5")
    Z = (X + 100 - model.mean_) @ model.components_.T
    expected = Z / np.linalg.norm(Z, axis=1, keepdims=True)
    assert_allclose(model.transform(dask.array.from_array(X + 100)).compute(), expected, atol=1e-9)
    assert_array_equal(model.transform([model.mean_]), np.zeros((1, 5)))


def test_units_and_a_wild_row_do_not_matter():
    X, y = products(60, size=4)
    expected = NCA().fit(X[1:], y[1:]).transform(X)
    assert_allclose(NCA().fit(1e4 * X[1:], y[1:]).transform(1e4 * X), expected, atol=1e-3)
    with pytest.warns(UserWarning, match="sets aside row 0 "):
        model = NCA().fit(np.vstack([np.full(16, -9999), X[1:]]), y)
    assert_array_equal(model.transform(X), expected)


@pytest.mark.parametrize("options", [{}, {"n_components": 5}, {"metric": "euclidean"}])
def test_wide_rows_get_the_same_metric_from_their_span(options, monkeypatch):
    X, y = make_classification(40, 90, n_informative=5, n_classes=4, random_state=0)
    quick = NCA(max_iter=5, **options).fit(X, y).components_
    monkeypatch.setattr("distml.learners.metric.nca.start.fits_in_span", lambda *_: False)
    plain = NCA(max_iter=5, **options).fit(X, y).components_
    assert quick.shape == plain.shape
    assert_allclose(quick.T @ quick, plain.T @ plain, atol=1e-3 * np.abs(plain.T @ plain).max())


def test_degenerate_rows_give_a_finite_map():
    for X in (np.ones((6, 3)), np.random.default_rng(0).normal(size=(6, 40))):
        assert np.isfinite(NCA(3).fit_transform(X, [0, 0, 1, 1, 2, 3])).all()


@pytest.mark.parametrize("batch_size", [50, None])
def test_same_bits_on_threads_and_workers(batch_size, everywhere):
    model = NCA(batch_size=batch_size, tol=0.9)
    first, *rest = everywhere(lambda: model.fit(*products(130)).components_)
    for components in rest:
        assert_array_equal(components, first)


@pytest.mark.parametrize(
    "option",
    [{"loss": "x"}, {"metric": "x"}, {"temperature": 0}, {"batch_size": 1}, {"n_components": 17}],
)
def test_bad_options_are_named(option):
    with pytest.raises(ValueError, match=next(iter(option))):
        NCA(**option).fit(*products(5))


def test_labels_that_all_differ_are_refused():
    with pytest.raises(ValueError, match="all 9 differ"):
        NCA().fit(*products(9, size=1))
