import dask
import dask.array as da
import numpy as np
import oracles
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import decomposition, preprocessing

import distml
from distml.data.rows import Rows
from distml.learners.preprocessing.moments import class_moments
from distml.runtime.products import products


@given(st.integers(8, 200), st.integers(2, 30), st.sampled_from([2, 0.5, 0.9]), st.integers(3, 99))
def test_pca_matches_scikit_learn(n_rows, n_columns, n_components, partition_rows):
    X = oracles.blobs(n_rows, n_columns)[0]
    theirs = decomposition.PCA(n_components, svd_solver="full").fit(X)
    with dask.config.set({"distml.partition-rows": partition_rows}):
        ours = distml.PCA(n_components).fit(X)
        assert_allclose(ours.transform(X), theirs.transform(X), atol=1e-8)
    assert_allclose(ours.explained_variance_, theirs.explained_variance_)
    assert_allclose(ours.explained_variance_ratio_, theirs.explained_variance_ratio_)


def test_pca_of_far_more_columns_than_rows():
    X = np.random.default_rng(0).random((40, 10_304), np.float32)
    points = distml.PCA().fit_transform(X)
    assert_allclose(
        oracles.squared_distances(points, points), oracles.squared_distances(X, X), 1e-4
    )


def test_a_large_offset_costs_no_precision():
    X = (np.random.default_rng(0).standard_normal((5000, 4)) + 1e4).astype(np.float32)
    exact = X.astype(np.float64)
    with dask.config.set({"distml.partition-rows": 300}):
        pca, scaler = distml.PCA().fit(X), distml.StandardScaler().fit(X)
    assert_allclose(pca.explained_variance_, np.linalg.eigvalsh(np.cov(exact.T))[::-1], rtol=1e-10)
    assert_allclose(pca.transform(X), (exact - exact.mean(axis=0)) @ pca.components_.T, atol=1e-5)
    assert_allclose(scaler.var_, exact.var(axis=0), rtol=1e-10)


def test_constant_and_repeated_columns():
    X = oracles.blobs()[0]
    X[:, 1], X[:, 2] = 0.1, X[:, 0]
    expected = preprocessing.StandardScaler().fit_transform(X)
    assert_allclose(distml.StandardScaler().fit_transform(X), expected, atol=1e-12)
    assert_allclose(distml.PCA(5).fit_transform(X)[:, 3:], np.zeros((len(X), 2)), atol=1e-6)


@pytest.mark.parametrize("chunks", [(7, 2), (500, 5)])
def test_the_input_chunks_do_not_change_the_bits(chunks):
    X = oracles.blobs(500)[0]
    with dask.config.set({"distml.partition-rows": 64}):
        lazy = distml.PCA(3).fit_transform(da.from_array(X, chunks=chunks))
        assert isinstance(lazy, da.Array)
        assert_array_equal(lazy.compute(), distml.PCA(3).fit_transform(X))


@pytest.mark.parametrize("n_components", [0, 6, 1.0, -0.5, "all"])
def test_impossible_component_counts(n_components):
    with pytest.raises(ValueError, match="from 1 to 5"):
        distml.PCA(n_components).fit(oracles.blobs()[0])


@given(st.integers(3, 3000), st.integers(1, 70), st.integers(100, 3000), st.booleans())
def test_class_moments_match_numpy(n_rows, n_columns, partition_rows, is_sorted):
    random = np.random.default_rng(n_rows)
    codes = np.append([0, 1, 2], random.integers(2, size=n_rows - 3))
    codes = np.sort(codes) if is_sorted else codes
    X = random.normal(size=(n_rows, n_columns)) + np.linspace(1e6, 1e6 + 50, n_rows)[:, None]
    with dask.config.set({"distml.partition-rows": partition_rows}):
        full, diagonal = (class_moments(Rows.from_array(X), codes, diagonal=d) for d in (0, 1))
    for code in range(3):
        deviations = X[codes == code] - X[codes == code].mean(axis=0)
        scatter = deviations.T @ deviations
        assert full.counts[code] == len(deviations)
        assert_allclose(full.means[code], X[codes == code].mean(axis=0), rtol=1e-13)
        assert_allclose(full.scatters[code], scatter, atol=1e-9 * scatter.max())
        assert_allclose(diagonal.scatters[code], scatter.diagonal(), rtol=1e-8)


WIDE = {
    "noise": np.random.default_rng(0).normal(size=(12, 30)),
    "steep": np.random.default_rng(0).normal(size=(12, 30)) * 10.0 ** -np.arange(30),
    "repeated rows": np.eye(3, 30)[np.arange(12) % 3],
    "constant": np.ones((12, 30)),
    "one row": np.ones((1, 2)),
}


@pytest.mark.parametrize("name", WIDE)
def test_axes_of_wide_rows_are_orthonormal_and_lose_nothing(name):
    X = WIDE[name]
    pca = distml.PCA().fit(X)
    assert_allclose(pca.components_ @ pca.components_.T, np.eye(len(X)), atol=1e-10)
    assert_allclose(pca.transform(X) @ pca.components_ + pca.mean_, X, atol=1e-7)


@pytest.mark.parametrize(
    "shapes", [((9, 4), (4, 3)), ((5, 4), (7, 2, 4, 3)), ((7, 5, 4), (4, 3)), ((3, 2, 2),) * 2]
)
def test_products_in_parts_are_the_whole_product(shapes, monkeypatch):
    left, right = map(np.random.default_rng(0).random, shapes)
    monkeypatch.setattr("distml.runtime.products._LEAF_FLOPS", 10)
    monkeypatch.setattr("distml.runtime.products._FEWEST_ROWS", 2)
    assert_allclose(products(left, right), left @ right)
    assert_allclose(products(left, right, right.mT), left @ right @ right.mT)


@pytest.mark.parametrize("count", [1, 2, 5])
def test_pca_gives_as_many_axes_as_asked_where_their_variances_tie(count):
    for width in range(10, 200):
        for X in (np.eye(width)[np.arange(3 * width) % width], np.eye(width, 2 * width)):
            axes = distml.PCA(count).fit(X).components_
            assert_allclose(axes @ axes.T, np.eye(count), atol=1e-9)
            assert_allclose((X @ axes.T).var(axis=0), np.full(count, 1 / width))
