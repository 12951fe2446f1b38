import dask.array as da
import numpy as np
import oracles
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.preprocessing import normalize

import distml
from distml.data.rows import Rows
from distml.learners.metric.oasis.step_size import best_budget
from distml.learners.metric.oasis.triplets import Triplets
from distml.learners.metric.oasis.update import learn


@given(st.integers(0, 99), st.integers(1, 300), st.sampled_from([0.01, 1.0]))
def test_batched_updates_equal_one_triplet_at_a_time(seed, count, C):
    X, y = oracles.blobs(40, seed=seed)
    X[0], X[1] = 0, X[2]
    triplets, matrix, total = Triplets(y).draw(count, np.random.default_rng(seed)), np.eye(5), 0
    for query, relevant, irrelevant in X[triplets]:
        loss, step = (
            max(0, 1 - query @ matrix @ (relevant - irrelevant)),
            np.outer(query, relevant - irrelevant),
        )
        matrix, total = matrix + min(C, loss / (np.sum(step**2) or 1)) * step, total + loss
    ours = learn(np.eye(5), X, triplets, C, 1.0)
    assert_allclose(ours[0], matrix, atol=1e-9)
    assert ours[1] == pytest.approx(total)


def test_every_valid_triplet_can_be_drawn_and_no_other():
    y = np.array([1, 0, 2, 1, 0, 1])
    valid = {(a, b, c) for a, b, c in np.ndindex(6, 6, 6) if a != b and y[a] == y[b] != y[c]}
    assert set(map(tuple, Triplets(y).draw(2000, np.random.default_rng(0)))) == valid


@pytest.mark.parametrize("unit", [True, False])
def test_the_search_finds_the_largest_similarities(unit):
    X, y = oracles.blobs(300)
    X[5] = 0
    model = distml.OASIS(normalize=unit).fit(X[:200], y[:200])
    rows = normalize(X) if unit else X
    similarities = rows[200:] @ model.matrix_ @ rows[:200].T
    values, indices = da.compute(*model.most_similar(da.from_array(X[200:], chunks=30), 7))
    assert_array_equal(indices, np.argsort(-similarities, axis=1)[:, :7])
    assert_allclose(values, -np.sort(-similarities, axis=1)[:, :7], atol=1e-9)


def test_streamed_chunks_beat_cosine_similarity():
    random, y = np.random.default_rng(0), np.arange(3000) % 20
    X = random.standard_normal((3000, 40)) * np.repeat([1, 3], 20)
    X[:, :20] += random.standard_normal((20, 20))[y]
    model = distml.OASIS(10)
    for chunk in np.split(np.arange(2500), 10):
        model.partial_fit(X[chunk], y[chunk])
    with pytest.raises(NotFittedError, match="index"):
        model.predict(X)
    learned = model.index(X[:2500], y[:2500]).most_similar(X[2500:])[1]
    cosine = oracles.neighbors(normalize(X[2500:]), normalize(X[:2500]), 10)
    assert model.n_iter_ == 25_000
    assert np.mean(y[learned] == y[2500:, None]) > np.mean(y[cosine] == y[2500:, None]) + 0.03


def test_empty_columns_do_not_change_the_chosen_step():
    random, y = np.random.default_rng(0), np.arange(200) % 10
    X = random.standard_normal((200, 20)) * np.repeat([1, 3], 10) + 3 * np.eye(10, 20)[y]
    narrow, wide = (
        best_budget(Rows.from_array(normalize(rows)), y, 0.1, 0)
        for rows in (X, np.pad(X, ((0, 0), (300, 0))))
    )
    assert narrow > 1.5
    assert wide == pytest.approx(narrow)


def test_rows_that_would_overflow_are_refused():
    X, y = oracles.blobs()
    with pytest.raises(ValueError, match=r"limit with normalize=False is 1e\+15"):
        distml.OASIS(normalize=False).fit(1e20 * X, y)


@pytest.mark.parametrize("scale", [2.0**-30, 2.0**40])
def test_raw_rows_in_any_unit_learn_the_same_similarity(scale):
    X, y = oracles.blobs()
    plain = distml.OASIS(normalize=False).fit(X, y)
    scaled = distml.OASIS(normalize=False, margin=0.1 * scale**2).fit(scale * X, y)
    assert_allclose(scaled.matrix_, plain.matrix_, atol=1e-5)
