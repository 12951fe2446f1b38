import numpy as np
import oracles
import pytest
from numpy.testing import assert_array_equal

import distml
from distml.learners.neighbors.voters import VOTE_SIZES


def errors_of_a_loop(X, y, groups):
    """For two classes and odd votes, which never tie."""
    distances = oracles.squared_distances(X, X)
    distances[groups[:, None] == groups] = np.inf
    votes = y[np.argsort(distances, axis=1, kind="stable")]
    return {size: np.sum((votes[:, :size].mean(axis=1) > 0.5) != y) for size in VOTE_SIZES}


def test_near_copies_vote_on_each_other_only_without_groups():
    X, y = oracles.blobs(300, 3, 2, spread=0.5)
    groups = np.repeat(np.arange(300), 2)
    X, y = X[groups] + 1e-3 * np.random.default_rng(0).standard_normal((600, 3)), y[groups]
    model = distml.KNeighborsClassifier("auto")
    assert model.fit(X, y).n_neighbors_ == 1
    errors = errors_of_a_loop(X, y, groups)
    assert model.fit(X, y, groups=groups.astype(str)).n_neighbors_ == min(errors, key=errors.get)
    assert model.n_neighbors_ > 3


@pytest.mark.parametrize(
    "name", ["KNeighborsClassifier", "LMNNClassifier", "MultiMetricLMNN", "OASIS"]
)
def test_noisy_labels_get_a_larger_vote_which_is_saved(name, tmp_path):
    X, y = oracles.blobs(600, 3, 2, spread=4)
    y = np.where(np.random.default_rng(0).random(600) < 0.25, 1 - y, y)
    model = getattr(distml, name)("auto").fit(X, y)
    distml.save(model, tmp_path / "model.h5")
    assert distml.load(tmp_path / "model.h5").kneighbors(X)[1].shape[1] == model.n_neighbors_ > 3
    assert_array_equal(
        model.predict(X), model.set_params(n_neighbors=model.n_neighbors_).predict(X)
    )


@pytest.mark.parametrize(("n_rows", "size"), [(2, 1), (3, 1), (40, 3)])
def test_the_vote_fits_the_rows_and_stays_at_three_without_cause(n_rows, size):
    X, y = oracles.blobs(n_rows, 3, 2, spread=30)
    model = distml.KNeighborsClassifier("auto").fit(X, y, groups=np.zeros(n_rows))
    assert model.n_neighbors_ == size
