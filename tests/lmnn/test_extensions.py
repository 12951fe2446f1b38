import dask
import numpy as np
import oracles
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import approx_fprime
from scipy.spatial.distance import pdist
from sklearn.datasets import make_circles
from sklearn.decomposition import KernelPCA
from sklearn.pipeline import make_pipeline
from threadpoolctl import threadpool_limits

import distml
from distml.data.inputs import as_rows
from distml.data.rows import Rows
from distml.learners.metric.lmnn.hinge import Hinge, loss_and_gradient
from distml.learners.metric.lmnn.sweep import Keeping, Sweeper

pytestmark = pytest.mark.filterwarnings("ignore:too few rows")


def energies(points, y, query, k, C, power, margin):
    to_query = oracles.squared_distances([query], points)[0]
    among, targets = oracles.squared_distances(points, points), oracles.targets(points, y, k)
    for label in np.unique(y):
        own = np.sort(to_query[y == label])[:k]
        own = np.pad(own, (0, k - len(own)), "edge")
        violations = [
            margin + near - to_query[row] for near in own for row in np.flatnonzero(y != label)
        ]
        for row in np.flatnonzero(y != label):
            violations += [margin + among[row, j] - to_query[row] for j in targets[row] if j >= 0]
        yield own.sum() + C * np.sum(np.maximum(violations, 0) ** power)


@given(st.integers(0, 99), st.integers(2, 9), st.integers(1, 3), st.sampled_from([1, 2]))
def test_the_energy_rule_picks_the_least_energy_of_a_loop(seed, n_classes, k, power):
    X, y = oracles.blobs(95, 3, n_classes, spread=1, seed=seed)
    X, y, queries = X[:80], np.r_[y[:79], 99], X[78:]
    loss = {1: "hinge", 2: "squared_hinge"}[power]
    model = distml.LMNNClassifier(
        k, rule="energy", energy_margin=seed % 2, C=0.6, loss=loss, tol=0.5
    ).fit(X, y)
    points = model.transform(X)
    expected = [
        np.argmin(list(energies(points, y, q, k, 0.6, power, seed % 2)))
        for q in model.transform(queries)
    ]
    with dask.config.set({"distml.partition-rows": 40}):
        assert_array_equal(model.predict(queries), model.classes_[expected])


def test_the_rule_can_be_changed_after_fitting():
    X, y = oracles.blobs(spread=0.5)
    model = distml.LMNNClassifier().fit(X, y).set_params(rule="energy")
    assert_array_equal(
        model.predict(X + 1), distml.LMNNClassifier(rule="energy").fit(X, y).predict(X + 1)
    )


def test_the_energy_rules_probabilities_are_calibrated_and_agree_with_it():
    X, y = oracles.blobs(3000, 3, 4, spread=1)
    model = distml.LMNNClassifier(rule="energy").fit(X[:1000], y[:1000])
    shares, predicted = model.predict_proba(X[1000:]), model.predict(X[1000:])
    assert_allclose(shares.sum(axis=1), 1)
    assert_array_equal(shares.argmax(axis=1), predicted)
    assert shares.max(axis=1).mean() == pytest.approx(np.mean(predicted == y[1000:]), abs=0.04)


def test_a_second_pass_uses_the_targets_of_the_first_metric():
    X, y = oracles.blobs()
    targets = oracles.targets(distml.LMNN(n_impostors=None).fit_transform(X, y), y, 3)
    second = distml.LMNN(n_target_updates=1).fit(X, y)
    assert second.objective_ == pytest.approx(
        oracles.lmnn_objective(second.components_, X, y, targets)
    )
    assert second.objective_ == pytest.approx(
        distml.LMNN().fit(X, y, targets=targets).objective_, 0.01
    )


def distances_by_class(queries, X, y, matrices):
    return np.array(
        [[np.sum((matrices[c] @ (q - x)) ** 2) for x, c in zip(X, y, strict=True)] for q in queries]
    )


def pull_and_push(X, y, targets, matrices, n_impostors=None):
    distances = distances_by_class(X, X, y, matrices)
    to_targets = np.take_along_axis(distances, targets, 1)
    to_others = np.sort(np.where(y[:, None] != y, distances, np.inf))[:, :n_impostors]
    return to_targets.sum(), np.maximum(1 + to_targets[:, :, None] - to_others[:, None], 0).sum()


@pytest.mark.parametrize("n_impostors", [None, 4])
def test_class_metrics_have_the_loss_and_gradient_of_a_loop(n_impostors):
    X, y = oracles.blobs(30, 2)
    targets, matrices = oracles.targets(X, y, 2), np.random.default_rng(0).normal(0, 0.4, (3, 2, 2))

    def objective(flat):
        pull, push = pull_and_push(X, y, targets, flat.reshape(3, 2, 2), n_impostors)
        return 0.5 * pull + push

    def terms(pieces):
        return loss_and_gradient(next(pieces).triples, matrices.astype(np.float32), Hinge(False))

    with dask.config.set({"distml.partition-rows": 8}):
        sweeper = Sweeper(as_rows(X), y.astype(np.int32), Rows.from_array(targets), 2, n_impostors)
        keeping = Keeping(as_rows(X.astype(np.float32)), Hinge(False), 0.5, 1.1, np.inf)
        pieces, exact, _ = sweeper.working_set(matrices, keeping)
        loss, gradient = pieces.reduce(terms)
    assert exact == pytest.approx(objective(matrices), 1e-12)
    assert loss == pytest.approx(objective(matrices), 1e-5)
    assert_allclose(gradient.ravel(), approx_fprime(matrices.ravel(), objective, 1e-7), rtol=1e-3)


def test_class_metrics_lower_the_objective_and_decide_the_neighbours():
    X, y = oracles.blobs(90, 4, spread=0.8)
    model = distml.MultiMetricLMNN(class_alpha=1, n_impostors=None).fit(X, y)
    targets = oracles.targets(model.transform(X), y, 3)
    assert model.objective_ == pytest.approx(
        sum(pull_and_push(X, y, targets, model.class_components_))
    )
    assert model.objective_ < 0.95 * oracles.lmnn_objective(model.components_, X, y, targets)
    expected = np.argsort(distances_by_class(X + 0.5, X, y, model.class_components_), axis=1)
    assert_array_equal(model.kneighbors(X + 0.5, 5)[1], expected[:, :5])


def test_a_linear_kernel_is_plain_lmnn():
    X, y = oracles.blobs()
    kernel = distml.KernelLMNN(kernel="linear", n_landmarks=20).fit_transform(X + 1e4, y)
    assert_allclose(pdist(kernel), pdist(distml.LMNN().fit_transform(X, y)), atol=0.01)


def test_with_every_row_a_landmark_it_is_lmnn_on_kernel_pca():
    X, y = oracles.blobs(45)
    coordinates = KernelPCA(kernel="rbf", gamma=0.05).fit_transform(X)
    expected = distml.LMNN(n_impostors=None).fit_transform(coordinates, y)
    assert_allclose(
        pdist(distml.KernelLMNN(gamma=0.05, n_impostors=None).fit_transform(X, y)),
        pdist(expected),
        atol=0.02,
    )


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_the_callers_blas_threads_change_no_bit():
    X, y = oracles.blobs(500)
    results = []
    for n_threads in (1, 2):
        with threadpool_limits(n_threads):
            results.append(distml.KernelLMNN(max_iter=1).fit(X, y).dual_components_)
    assert_array_equal(*results)


def test_the_rbf_kernel_separates_rings_in_noise_that_fixed_targets_cannot():
    X, y = make_circles(600, noise=0.08, factor=0.5, random_state=0)
    X = np.hstack([X, 0.5 * np.random.default_rng(0).standard_normal((600, 8))])
    linear, kernel = (
        make_pipeline(learner, distml.KNeighborsClassifier())
        .fit(X[:300], y[:300])
        .score(X[300:], y[300:])
        for learner in (distml.LMNN(n_impostors=None), distml.KernelLMNN(n_impostors=None))
    )
    assert kernel > linear, (kernel, linear)


@pytest.mark.parametrize(
    ("name", "options", "method"),
    [
        ("LMNNClassifier", {"rule": "energy", "n_target_updates": 1, "tol": 0.3}, "predict"),
        ("MultiMetricLMNN", {"tol": 0.3, "max_iter": 4}, "predict_proba"),
        ("KernelLMNN", {"n_landmarks": 12, "tol": 0.3}, "transform"),
        ("OASIS", {}, "predict_proba"),
    ],
)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_saved_models_have_the_same_bits_from_any_workers(
    name, options, method, everywhere, tmp_path
):
    X, y = oracles.blobs(80)

    def fit_and_apply():
        model = getattr(distml, name)(**options).fit(X, y)
        distml.save(model, tmp_path / "model.h5")
        result = getattr(distml.load(tmp_path / "model.h5"), method)(X + 1)
        return result.tobytes(), model.history_[-1]["objective"]

    with dask.config.set({"distml.partition-rows": 40}):
        assert len(set(everywhere(fit_and_apply))) == 1


def test_class_metrics_of_wide_rows_are_solved_in_their_span():
    narrow, y = oracles.blobs(30, 4, spread=0.8)
    X = narrow @ np.linalg.qr(np.random.default_rng(0).standard_normal((70, 4)))[0].T
    wide, reference = (
        distml.MultiMetricLMNN(tol=1e-3, n_impostors=None).fit(rows, y) for rows in (X, narrow)
    )
    targets = oracles.targets(wide.transform(X), y, 3)
    exact = sum(pull_and_push(X, y, targets, wide.class_components_))
    assert wide.objective_ == pytest.approx(exact)
    assert wide.objective_ == pytest.approx(reference.objective_, rel=0.03)


def test_the_energy_rule_follows_a_later_count_of_neighbours():
    X, y = oracles.blobs(200, spread=0.5)
    early, late = (distml.LMNNClassifier(rule=rule).fit(X, y) for rule in ("energy", "vote"))
    before, expected = (
        early.predict(X + 1),
        late.set_params(rule="energy", n_neighbors=15).predict(X + 1),
    )
    assert (before != expected).any()
    assert_array_equal(early.set_params(n_neighbors=15).predict(X + 1), expected)
