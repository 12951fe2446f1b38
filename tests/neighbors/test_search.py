import gc
import pickle
from itertools import pairwise
from unittest.mock import patch

import dask
import dask.array as da
import h5py
import numpy as np
import oracles
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy.spatial import KDTree
from sklearn.neighbors import KNeighborsClassifier as ReferenceClassifier

import distml
from distml.data.inputs import as_rows
from distml.data.rows import Rows
from distml.search import index, reuse
from distml.search.index import METRICS, longest_row
from distml.search.nearest import search
from distml.search.screen.cells import fit_centres
from distml.search.screen.codes import encode, into_ball
from distml.search.screen.panels import make_searchable
from distml.search.screen.tuning import Effort, fit_screen
from distml.search.searcher import Searcher


def awkward_rows(kind, n_rows, n_columns, random):
    noise = random.standard_normal((n_rows, n_columns))
    match kind:
        case "grid":
            return random.integers(0, 3, noise.shape).astype(np.uint8)
        case "decimals":
            return random.integers(0, 5, noise.shape) / 10
        case "offset":
            return (noise + 1e4).astype(np.float32)
        case "duplicates":
            return noise[random.integers(0, 5, n_rows)]
        case "constant":
            return np.ones_like(noise)
        case "outlier":
            noise[n_rows // 2] += 1e9
        case "scales":
            noise *= np.geomspace(1e-8, 1e8, n_columns)
        case "tiny":
            noise *= 1e-30
    return noise


@st.composite
def tables(draw):
    kinds = ["noise", "grid", "decimals", "offset", "duplicates", "constant", "outlier", "scales"]
    kind = draw(st.sampled_from([*kinds, "tiny"]))
    random = np.random.default_rng(draw(st.integers(0, 99)))
    X = awkward_rows(kind, draw(st.integers(12, 700)), draw(st.integers(1, 40)), random)
    return X, random.integers(0, draw(st.integers(2, 30)), len(X)), draw(st.sampled_from([50, 999]))


@given(tables(), st.integers(1, 6))
def test_neighbours_are_those_of_a_brute_force(table, k):
    X, _, partition_rows = table
    with dask.config.set({"distml.partition-rows": partition_rows}):
        distances, indices = distml.NearestNeighbors(k).fit(X[::2]).kneighbors(X)
    assert_array_equal(indices, oracles.neighbors(X, X[::2], k))
    expected = np.take_along_axis(oracles.squared_distances(X, X[::2]), indices, 1)
    assert_array_equal(distances, np.sqrt(expected))


@pytest.mark.filterwarnings("ignore:too few rows")
@given(tables(), st.sampled_from([0.0, 1.0]))
def test_targets_and_impostors_are_those_of_a_brute_force(table, margin):
    X, y, partition_rows = table
    y[:2] = 0, 1
    with dask.config.set({"distml.partition-rows": partition_rows}):
        targets = distml.target_neighbors(X, y, 3)
        pairs = distml.find_impostors(X, y, margin=margin)
    assert_array_equal(targets, oracles.targets(X, y, 3))
    assert isinstance(pairs, da.Array)
    assert_array_equal(pairs.compute(), oracles.impostors(X, y, targets, margin))


def always(method):
    """Use cells or trees however small the search, and however little they skip."""

    def screen_of(sample, effort, *rest):
        screen = fit_screen(sample, Effort(has_trees=method == "trees"), *rest)
        centres = fit_centres(into_ball(sample, screen)[:, :9], min(len(sample), 11))
        return screen if method == "trees" else screen._replace(centres=centres)

    return patch.object(index, "fit_screen", screen_of)


@pytest.mark.filterwarnings("ignore:too few rows")
@pytest.mark.parametrize("method", ["cells", "trees"])
@given(tables(), st.sampled_from([1, 3, 5, 11]), st.booleans())
def test_skipping_rows_loses_none(method, table, k, is_sorted):
    X, y, partition_rows = table
    X, y[:2] = X[:, : 1 + len(X) % 5] if method == "trees" else X, (0, 1)
    X = X[np.argsort(X[:, 0])] if is_sorted else X
    with always(method), dask.config.set({"distml.partition-rows": partition_rows}):
        indices = distml.NearestNeighbors(k).fit(X[:-1]).kneighbors(X * 1.5)[1]
        targets = distml.target_neighbors(X, y, k)
        pairs = distml.find_impostors(X, y, targets).compute()
    assert_array_equal(indices, oracles.neighbors(X * 1.5, X[:-1], k))
    assert_array_equal(targets, oracles.targets(X, y, k))
    assert_array_equal(pairs, oracles.impostors(X, y, targets, 1.0))


@pytest.mark.parametrize("method", ["cells", "trees"])
@pytest.mark.parametrize("model", [distml.LMNNClassifier(rule="energy"), distml.MultiMetricLMNN()])
def test_searches_by_class_skip_rows_safely_too(method, model):
    X, y = oracles.blobs(400, spread=0.7)
    X, queries = X[:, :4], X[:, :4] + 0.3
    expected = model.fit(X, y).predict(queries)
    with always(method):
        assert_array_equal(pickle.loads(pickle.dumps(model)).predict(queries), expected)


@pytest.mark.parametrize(("n_columns", "has_trees"), [(3, True), (12, False)])
def test_a_large_search_skips_rows_by_itself_and_stays_exact(n_columns, has_trees):
    random = np.random.default_rng(0)
    X = random.standard_normal((15_000, n_columns)) + 4 * random.integers(0, 3, (15_000, 1))
    screen = index.index_for(as_rows(X), None, len(X), 12).screen
    assert (screen.has_trees, len(screen.centres) > 1) == (has_trees, not has_trees)
    indices = distml.NearestNeighbors().fit(X).kneighbors(X + 0.1)[1]
    assert_array_equal(indices, KDTree(X).query(X + 0.1, 3)[1])


def forced_searcher(X, labels, groups, n_axes, metric="euclidean"):
    """Search in stages and cells, on all the principal axes or too few, whatever it costs."""
    longest = longest_row(as_rows(X)) if metric == "inner_product" else None
    screen = fit_screen(X[:40], Effort(), 0.1, METRICS.index(metric), longest)
    points = into_ball(X, screen)
    axes = np.linalg.eigh(np.cov(points.T, dtype=float).reshape(2 * points.shape[1:]))[1]
    axes = np.ascontiguousarray(axes.T[::-1][:n_axes], np.float32)
    stages = tuple(range(2, len(axes) - 1, 6))
    centres = fit_centres((points @ axes.T)[:, :4], 5)
    screen = screen._replace(axes=axes, early_stages=stages, centres=centres)
    edges = np.array([0, len(X) // 3, len(X)])
    blocks = [
        (X[a:b], make_searchable(X[a:b], labels[a:b], groups[a:b], a, screen))
        for a, b in pairwise(edges.tolist())
    ]
    return Searcher(blocks, edges, screen)


@given(tables(), st.sampled_from([1, 8, 40]), st.sampled_from([5, 99]), st.booleans())
def test_stages_labels_groups_and_radii_lose_no_row(table, k, n_axes, same_label):
    X, labels = table[0].astype(np.float64), table[1] % 3
    groups, distances = np.arange(len(X)) // 3, oracles.squared_distances(X, X)
    radii = np.where(groups % 2, np.inf, np.sort(distances, axis=1)[:, len(X) // 8])
    is_allowed = ((labels[:, None] == labels) == same_label) & (groups[:, None] != groups)
    is_allowed &= distances <= radii[:, None]
    searcher, rule = forced_searcher(X, labels, groups, n_axes), {"same_label": same_label}

    found = searcher.nearest(X, k, labels, groups, squared_radii=radii, **rule)["row"][:, : len(X)]
    order = np.argsort(np.where(is_allowed, distances, np.inf), axis=1, kind="stable")[:, :k]
    assert_array_equal(found, np.where(np.take_along_axis(is_allowed, order, 1), order, -1))
    counts = np.zeros(distances.shape, int)
    for pairs in searcher.within(X, radii, labels, groups, **rule):
        np.add.at(counts, (pairs.queries, pairs.rows), 1)
    assert_array_equal(counts, is_allowed)


@given(tables(), st.sampled_from(METRICS[1:]), st.sampled_from([5, 99]))
def test_the_screen_loses_no_row_by_the_other_metrics(table, metric, n_axes):
    X = table[0][:200].astype(np.float64)
    searcher = forced_searcher(X, np.zeros(len(X), int), np.arange(len(X)), n_axes, metric)
    everything = searcher.nearest(X, len(X))  # which rejects nothing
    assert_array_equal(np.sort(everything["row"]), np.tile(np.arange(len(X)), (len(X), 1)))
    assert_array_equal(searcher.nearest(X, 4), everything[:, :4])


def test_a_kept_index_follows_the_model_and_ends_with_it():
    X, y = oracles.blobs(200, spread=0.5)
    gc.collect()
    n_kept, model = len(reuse._kept), distml.LMNNClassifier(3).fit(X, y)
    model.predict(X[:1])
    with patch.object(reuse, "index_for", side_effect=AssertionError):
        model.predict(X[1:2])
    model.components_[1:] = 0
    points = X @ model.components_.T
    assert_array_equal(model.kneighbors(X)[1], oracles.neighbors(points, points, 3))
    assert model.fit(X[::-1], y[::-1]).kneighbors(X[:1], 1)[1] == 199
    del model
    gc.collect()
    assert len(reuse._kept) == n_kept


def test_search_on_principal_axes_is_exact():
    """These rows are also enough to be encoded in two pieces."""
    random = np.random.default_rng(0)
    X = random.standard_normal((12_000, 100)) * 0.8 ** np.arange(100)
    X = (X @ np.linalg.qr(random.standard_normal((100, 100)))[0]).astype(np.float32)
    X[1::40], X[7] = X[::40], 1e6
    assert fit_screen(X[:2048], Effort(n_axes=64), 12 / len(X)).early_stages[0] < 50
    indices = distml.NearestNeighbors().fit(X).kneighbors(X, return_distance=False)
    assert_array_equal(indices[:200], oracles.neighbors(X[:200], X, 3))


@given(tables())
def test_the_screen_never_overstates_a_distance(table):
    X = table[0][:100].astype(np.float64)
    screen = fit_screen(X[:10], Effort(), 0.1)
    codes = encode(X, screen).codes.view(np.int16)
    true = np.sqrt(oracles.squared_distances(X, X)) * screen.scale
    assert np.all(np.sqrt(oracles.squared_distances(codes, codes)) <= true + screen.slack)


def test_own_row_is_excluded_by_index_and_a_twin_of_another_class_is_an_impostor():
    X, y = np.array([[0.0], [5], [6], [0], [0], [7]]), np.array([0, 0, 1, 0, 1, 1])
    with dask.config.set({"distml.partition-rows": 3}):
        assert distml.NearestNeighbors(1).fit(X).kneighbors()[1][[0, 3, 4], 0].tolist() == [3, 0, 0]
        assert [0, 4] in distml.find_impostors(X, y, n_neighbors=1).compute().tolist()


def test_a_flood_of_impostors_comes_in_bounded_chunks():
    X, y = oracles.blobs(3000, n_classes=10)
    pairs = distml.find_impostors(X * 1e-3, y)
    sizes = pairs.compute_chunk_sizes().chunks[0]
    assert sum(sizes) == 3000 * 2700
    assert max(sizes) <= 2**21


def test_small_classes_get_fewer_targets_and_one_warning():
    X, y = oracles.blobs(24)[0], np.repeat(["lone", "three", "many"], [1, 3, 20])
    with pytest.warns(UserWarning, match="'lone', 'three'$") as caught:
        targets = distml.target_neighbors(X, y, 3)
    assert len(caught) == 1
    assert (targets >= 0).sum(axis=1).tolist() == [0] + [2] * 3 + [3] * 20
    assert 0 in distml.find_impostors(X, y, targets, margin=1e3).compute()[:, 1]


@pytest.mark.parametrize("target", [0, 1, 999, -2])
def test_a_target_must_be_another_row_of_the_class(target):
    X, y = oracles.blobs()
    targets = oracles.targets(X, y, 2)
    targets[0, 1] = target
    with pytest.raises(ValueError, match=f"target {target} of row 0"):
        distml.find_impostors(X, y, targets)


def test_too_many_neighbours_are_refused_with_the_numbers():
    with pytest.raises(ValueError, match=r"n_neighbors=9 .* n_samples=4"):
        distml.NearestNeighbors(9).fit(np.eye(4)).kneighbors(np.eye(4))


def test_votes_match_scikit_learn_where_there_is_no_tie():
    X, y = oracles.blobs(400, n_classes=2, spread=0.5)
    ours, theirs = distml.KNeighborsClassifier(5).fit(X, y), ReferenceClassifier(5).fit(X, y)
    assert_array_equal(ours.predict_proba(X + 0.3), theirs.predict_proba(X + 0.3))


@pytest.mark.parametrize(
    ("labels", "winner", "shares"),
    [("cba", "c", [1 / 3] * 3), ("abba", "b", [0.5, 0.5]), ("cabab", "a", [0.4, 0.4, 0.2])],
)
def test_a_tied_vote_drops_the_farthest_neighbour(labels, winner, shares):
    X = np.arange(1.0, len(labels) + 1)[:, None]
    model = distml.KNeighborsClassifier(len(labels)).fit(X, list(labels))
    assert model.predict([[0]]).tolist() == [winner]
    assert model.predict_proba([[0]])[0] == pytest.approx(shares)
    assert model.classes_[model.predict_proba([[0]]).argmax()] == winner


@pytest.mark.parametrize(
    ("model", "n_columns", "tolerance"),
    [
        (distml.KNeighborsClassifier("auto"), 10, 0.04),
        (distml.KNeighborsClassifier("auto", weights="distance"), 10, 0.04),
        (distml.MultiMetricLMNN(tol=0.3), 30, 0.1),
    ],
)
def test_a_calibrated_vote_is_as_sure_as_it_is_right(model, n_columns, tolerance):
    random = np.random.default_rng(0)
    y = random.integers(8, size=4000)
    X = 2.2 * np.eye(8, n_columns)[y] + random.normal(size=(4000, n_columns))
    model.fit(X[:1000], y[:1000])
    found, predicted = model.predict_proba(X[1000:]), model.predict(X[1000:])
    assert found.sum(axis=1) == pytest.approx(1)
    assert found.min() > 0
    assert_array_equal(found.argmax(axis=1), predicted)
    assert found.max(axis=1).mean() == pytest.approx(model.score(X[1000:], y[1000:]), abs=tolerance)


def test_the_model_is_not_changed_by_changing_its_input():
    X, y = oracles.blobs()
    model, queries = distml.KNeighborsClassifier(1).fit(X, y), X.copy()
    X[:] = 0
    assert_array_equal(model.predict(queries), y)


def test_rows_beyond_the_budget_are_searched_in_their_file(tmp_path):
    X, y = oracles.blobs(600)
    distml.write_hdf5(tmp_path / "rows.h5", distml.Dataset(X, y))
    with dask.config.set({"distml.memory-budget": "10kB", "distml.partition-rows": 100}):
        with h5py.File(tmp_path / "rows.h5") as file:
            model = distml.KNeighborsClassifier().fit(file["X"], y)
        lazy = model.kneighbors(da.from_array(X, chunks=(70, 2)))[1]
        assert_array_equal(lazy.compute(), oracles.neighbors(X, X, 3))
        distml.save(model, tmp_path / "model.h5")
        distml.write_hdf5(tmp_path / "rows.h5", distml.Dataset(X[:50], y[:50]))
        with pytest.raises(OSError, match=r"rows\.h5 has changed"):
            model.predict(X)
        loaded = distml.load(tmp_path / "model.h5")
        assert_array_equal(loaded.kneighbors(X)[1], oracles.neighbors(X, X, 3))


def test_workers_find_the_same_impostors(everywhere):
    X, y = oracles.blobs(300)
    with dask.config.set({"distml.partition-rows": 40}):
        for pairs in everywhere(lambda: distml.find_impostors(X, y).compute()):
            assert_array_equal(pairs, oracles.impostors(X, y, oracles.targets(X, y, 3)))


def test_mapped_queries_are_made_once_however_many_tasks_search_for_them():
    X, sizes = np.random.default_rng(0).normal(size=(1024, 8)), []

    def doubled(block):
        sizes.append(len(block))
        return 2 * block

    queries = Rows.from_array(X).map(doubled, tail=(8,), dtype=float, leaf_rows=512)
    with dask.config.set(num_workers=8):
        found = search(Rows.from_array(2 * X), queries, 1).to_numpy()
    assert found["row"].ravel().tolist() == list(range(len(X)))
    assert sum(sizes) == len(X)
