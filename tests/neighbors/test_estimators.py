"""Metrics, radii, graphs, weights and added rows, against brute force and scikit-learn."""

import dask
import dask.array as da
import h5py
import numpy as np
import oracles
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import neighbors, preprocessing
from sklearn.cluster import DBSCAN
from sklearn.manifold import TSNE, Isomap
from sklearn.metrics.pairwise import cosine_distances
from sklearn.pipeline import make_pipeline

import distml

METRICS = ["euclidean", "cosine", "inner_product"]


def brute_force(metric, queries, rows):
    queries, rows = np.asarray(queries, np.float64), np.asarray(rows, np.float64)
    if metric == "euclidean":
        return np.sqrt(oracles.squared_distances(queries, rows))
    return cosine_distances(queries, rows) if metric == "cosine" else -queries @ rows.T


def uneven_rows(n_rows, n_columns, seed=0):
    """Clusters of rows with very different lengths, of which some are zero."""
    random = np.random.default_rng(seed)
    centres = np.random.default_rng(9).normal(size=(20, n_columns)) * 0.9 ** np.arange(n_columns)
    X = centres[random.integers(20, size=n_rows)] + 0.1 * random.normal(size=(n_rows, n_columns))
    X *= random.lognormal(size=(n_rows, 1))
    X[5::97] = 0
    return X


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize(("n_rows", "n_columns", "k"), [(300, 3, 299), (3000, 70, 20)])
def test_each_metric_gives_the_neighbours_of_a_brute_force(metric, n_rows, n_columns, k):
    X, queries = uneven_rows(n_rows, n_columns), uneven_rows(n_rows, n_columns, seed=1)
    distances, indices = distml.NearestNeighbors(k, metric=metric).fit(X).kneighbors(queries)
    expected = brute_force(metric, queries[:400], X)
    assert_array_equal(indices[:400], np.argsort(expected, axis=1, kind="stable")[:, :k])
    assert_allclose(distances[:400], np.sort(expected, axis=1)[:, :k], atol=1e-12)


def test_cosine_tells_apart_directions_that_float32_cannot():
    X = 1e4 + np.random.default_rng(0).normal(size=(500, 9))
    units = X / np.linalg.norm(X, axis=1, keepdims=True)
    distances, indices = distml.NearestNeighbors(4, metric="cosine").fit(X).kneighbors(4 * X)
    assert_array_equal(indices, oracles.neighbors(units, units, 4))
    assert not distances[:, 0].any()


@pytest.mark.parametrize(("metric", "radius"), [*zip(METRICS, [0.5, 0.02, -4], strict=True)])
@pytest.mark.parametrize("n_columns", [3, 12])
def test_each_metric_gives_the_rows_within_a_radius(metric, radius, n_columns):
    X = uneven_rows(1100, n_columns)
    expected = brute_force(metric, X, X)
    np.fill_diagonal(expected, np.inf)
    model = distml.NearestNeighbors(radius=radius, metric=metric).fit(X)
    distances, indices = model.radius_neighbors()
    assert sum(map(len, indices)) == (expected <= radius).sum() > len(X)
    for found, rows, truth in zip(distances, indices, expected, strict=True):
        assert_array_equal(rows, np.argsort(truth, kind="stable")[: len(rows)])
        assert_allclose(found, truth[rows], atol=1e-12)


def test_a_reported_distance_as_the_radius_takes_in_its_row():
    X = oracles.blobs(60)[0]
    for metric in METRICS:
        model = distml.NearestNeighbors(60, metric=metric).fit(X)
        for count, radius in enumerate(model.kneighbors(X[:1])[0][0], 1):
            assert len(model.radius_neighbors(X[:1], radius, return_distance=False)[0]) == count


@pytest.mark.parametrize("mode", ["connectivity", "distance"])
def test_graphs_are_scikit_learns_and_lazy_for_dask_arrays(mode):
    X = oracles.blobs(200)[0]
    ours = distml.NearestNeighbors(4, radius=2).fit(X)
    theirs = neighbors.NearestNeighbors(n_neighbors=4, radius=2).fit(X)
    for method in ("kneighbors_graph", "radius_neighbors_graph"):
        for queries in (None, X[:70], X[:3] + 99):
            graph, expected = (getattr(m, method)(queries, mode=mode) for m in (ours, theirs))
            assert (type(graph), graph.nnz) == (type(expected), expected.nnz)
            assert_allclose(graph.toarray(), expected.toarray())
        with dask.config.set({"distml.partition-rows": 30}):
            lazy = getattr(ours, method)(da.from_array(X, chunks=(70, 2)), mode=mode)
            assert lazy.shape == (200, 200) and lazy.npartitions > 1
            graph, expected = lazy.compute(), getattr(ours, method)(X, mode=mode)
        for part in ("data", "indices", "indptr"):
            assert_array_equal(getattr(graph, part), getattr(expected, part))


def test_workers_search_a_radius_lazily(client):
    X = oracles.blobs(200)[0]
    model = distml.NearestNeighbors(radius=0.1, metric="cosine").fit(X)
    found = dask.compute(*model.radius_neighbors(da.from_array(X, chunks=70)))
    for distances, rows, truth in zip(*found, cosine_distances(X), strict=True):
        assert_array_equal(rows, np.argsort(truth)[: np.sum(truth <= 0.1)])
        assert_allclose(distances, truth[rows], atol=1e-12)


@pytest.mark.parametrize(
    ("learner", "k"),
    [
        (DBSCAN(2.5, metric="precomputed"), 60),
        (Isomap(n_neighbors=9, metric="precomputed", eigen_solver="dense"), 9),
        (TSNE(metric="precomputed", init="random", perplexity=5, max_iter=250, random_state=0), 16),
    ],
)
def test_scikit_learns_learners_give_their_own_results_on_our_graph(learner, k):
    X = oracles.blobs(90, spread=0.8)[0]
    graphs = distml.KNeighborsTransformer(k), neighbors.KNeighborsTransformer(n_neighbors=k)
    run = "fit_predict" if isinstance(learner, DBSCAN) else "fit_transform"
    ours, theirs = (getattr(make_pipeline(graph, learner), run)(X) for graph in graphs)
    assert_allclose(ours, theirs, atol=1e-6)


@pytest.mark.parametrize("metric", METRICS[:2])
def test_votes_by_distance_are_scikit_learns(metric):
    X, y = oracles.blobs(300, spread=0.5)
    options = {"n_neighbors": 7, "weights": "distance", "metric": metric}
    ours = distml.KNeighborsClassifier(**options).fit(X, y)
    theirs = neighbors.KNeighborsClassifier(**options).fit(X, y)
    assert_allclose(ours.predict_proba(X + 0.3), theirs.predict_proba(X + 0.3))
    assert_array_equal(ours.predict(X + 0.3), theirs.predict(X + 0.3))
    assert_array_equal(ours.predict_proba(X), np.eye(3)[y])


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (distml.KNeighborsClassifier(weights="distance", metric="inner_product"), "negative"),
        (distml.KNeighborsClassifier(metric="manhattan"), "'cosine'.*not 'manhattan'"),
        (distml.NearestNeighbors(radius=-1), "0 or more, not -1"),
        (distml.NearestNeighbors(radius=np.nan, metric="inner_product"), "a number, not nan"),
        (distml.KNeighborsTransformer(mode="dense"), "not 'dense'"),
    ],
)
def test_bad_options_are_refused(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(*oracles.blobs())


def test_rows_added_in_pieces_vote_as_if_fitted_at_once(tmp_path):
    X, codes = oracles.blobs(300, n_classes=4, spread=0.5)
    order = np.argsort(-codes, kind="stable")
    X, y = X[order], np.array(["a", "bb", "c", "dddd"])[codes[order]]
    X[:50] = X[:50].astype(np.float32)
    model = distml.KNeighborsClassifier().partial_fit(X[:50].astype(np.float32), y[:50].tolist())
    for rows in np.split(np.arange(50, 300), 5):
        piece = X[rows]
        model.partial_fit(piece, y[rows].astype(bytes))
        piece[:] = 0
        if rows[0] == 100:
            assert model.kneighbors(X[rows], 1)[1].ravel().tolist() == rows.tolist()
    distml.save(model, tmp_path / "model.h5")
    expected = distml.KNeighborsClassifier().fit(X, y)
    for found in (model, distml.load(tmp_path / "model.h5")):
        assert_array_equal(found.predict(X + 0.3), expected.predict(X + 0.3))
        assert_array_equal(found.predict_proba(X + 0.3), expected.predict_proba(X + 0.3))
    with pytest.raises(ValueError, match="labels like"):
        model.partial_fit(X, codes)
    assert model.n_samples_fit_ == len(model.codes_) == 300


def test_rows_can_be_added_to_a_search_beyond_the_budget(tmp_path):
    X = oracles.blobs(900)[0]
    distml.write_hdf5(tmp_path / "rows.h5", distml.Dataset(X[:600]))
    with dask.config.set({"distml.memory-budget": "10kB", "distml.partition-rows": 100}):
        with h5py.File(tmp_path / "rows.h5") as file:
            model = distml.NearestNeighbors().fit(file["X"])
        model.partial_fit(X[600:610]).partial_fit(da.from_array(X[610:], chunks=99))
        assert_array_equal(model.kneighbors(X)[1], oracles.neighbors(X, X, 3))


def test_rows_are_added_under_a_fitted_metric():
    X, y = oracles.blobs(200)
    model = distml.LMNNClassifier(n_neighbors=3).fit(X[:100], y[:100], groups=np.arange(100) // 2)
    points = X @ model.components_.T
    model.partial_fit(X[100:], y[100:] + 3)
    assert_array_equal(model.kneighbors(X)[1], oracles.neighbors(points, points, 3))
    assert model.classes_.tolist() == list(range(6))
    assert np.bincount(model.groups_).tolist() == [2] * 50 + [1] * 100


def test_the_size_of_a_vote_follows_the_rows_that_are_added():
    y = np.arange(300) % 2
    X = np.random.default_rng(0).normal(size=(300, 3)) + 0.6 * y[:, None]
    model = distml.KNeighborsClassifier("auto").partial_fit(X[:2], y[:2]).partial_fit(X[2:], y[2:])
    assert model.n_neighbors_ == distml.KNeighborsClassifier("auto").fit(X, y).n_neighbors_ > 3


def test_energies_are_calibrated_though_each_class_is_one_group():
    y = np.arange(150) % 3
    X = np.random.default_rng(0).normal(size=(150, 3)) + 6 * np.eye(3)[y]
    model = distml.LMNNClassifier(rule="energy").fit(X[:90], y[:90], groups=y[:90])
    assert model.predict_proba(X[90:])[np.arange(60), y[90:]].mean() > 0.9


def test_matched_pairs_can_be_labels():
    random = np.random.default_rng(0)
    products, ids = random.normal(size=(10_500, 8)), np.arange(10_500)
    X, y = np.vstack([products, products + 1e-3]), np.tile(ids, 2)
    assert_array_equal(distml.KNeighborsClassifier(2).fit(X, y).predict(products[::50]), ids[::50])
    assert_array_equal(distml.target_neighbors(X, y, 1).ravel(), np.roll(np.arange(21_000), 10_500))
    assert distml.OASIS(1, C=1e-6, n_triplets=99).fit(X, y).score(products[::50], ids[::50]) == 1


@pytest.mark.parametrize("norm", ["l2", "l1", "max"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_normalizer_is_scikit_learns(norm, dtype):
    X = uneven_rows(100, 7).astype(dtype)
    scaled = distml.Normalizer(norm).transform(da.from_array(X, chunks=30)).compute()
    assert scaled.dtype == dtype
    assert_allclose(scaled, preprocessing.normalize(X, norm), rtol=1e-6)
