"""MEGM's loss against a plain loop, and its gradients against finite differences."""

from functools import partial

import dask
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist
from scipy.special import softmax

from distml.core.sampling import stratified_sample
from distml.data.rows import Rows
from distml.kernels.dense import typical_squared_distance
from distml.learners.metric.megm.objective import Deformation, VoteError

seeds = st.integers(0, 10_000)


def error_by_loop(X, codes, voting, A):
    one_hot, total = np.eye(codes.max() + 1)[codes], 0.0
    for i in range(len(X)):
        others = voting[voting != i]
        votes = softmax(-np.square((X[others] - X[i]) @ A.T).sum(axis=1))
        total += np.square(one_hot[i] - votes @ one_hot[others]).sum()
    return total


def finite_differences(function, point, step=1e-6):
    slopes = np.empty_like(point)
    for index in np.ndindex(point.shape):
        move = np.zeros_like(point)
        move[index] = step
        slopes[index] = (function(point + move) - function(point - move)) / (2 * step)
    return slopes


def problem(seed, n_rows=24, n_columns=3):
    random = np.random.RandomState(seed)
    codes = random.randint(4, size=n_rows).astype(np.int32)
    return random.normal(size=(n_rows, n_columns)), codes, random


@given(seeds, st.integers(1, 3), st.sampled_from([None, 12]), st.sampled_from([None, 7]))
def test_error_and_gradient_match_a_loop(seed, n_components, max_voters, partition_rows):
    X, codes, random = problem(seed)
    A, voting = random.normal(size=(n_components, 3)), stratified_sample(codes, max_voters, random)
    with dask.config.set({"distml.partition-rows": partition_rows}):
        votes = VoteError(Rows.from_array(X), codes, voting)
        (loss, gradient), alone = votes(A, precise=True), votes.error(A)
    loop = partial(error_by_loop, X, codes, voting)
    assert loss == alone == pytest.approx(loop(A), rel=1e-10)
    assert_allclose(gradient, finite_differences(loop, A), atol=1e-6)


@given(seeds, st.booleans(), st.sampled_from([0.0, 1.5]), st.sampled_from([0.0, 0.7]))
def test_penalised_gradient_matches_finite_differences(seed, diagonal, alpha, sparsity):
    X, codes, random = problem(seed)
    error = partial(VoteError(Rows.from_array(X), codes, np.arange(len(X))), precise=True)
    space = Deformation(random.normal(size=(2, 3)), diagonal, alpha, sparsity, len(X))
    point = space.random_parameters(seed)
    expected = finite_differences(lambda p: space.objective(error, p)[0], point)
    assert_allclose(space.objective(error, point)[1], expected, atol=1e-5)
    A = space.components(point)
    assert_allclose(space.components(space.parameters(A)), A, atol=1e-12)


@given(seeds, st.sampled_from([None, 12]))
def test_a_vector_stands_for_a_diagonal_map(seed, max_voters):
    X, codes, random = problem(seed)
    voting = stratified_sample(codes, max_voters, random)
    error = partial(VoteError(Rows.from_array(X), codes, voting), precise=True)
    space = Deformation(random.normal(size=3), True, 0.0, 0.0, len(X))

    def loop(parameters):
        return error_by_loop(X, codes, voting, np.diag(space.components(parameters)))

    point = space.random_parameters(seed)
    loss, gradient = space.objective(error, point)
    assert loss == pytest.approx(loop(point))
    assert_allclose(gradient, finite_differences(loop, point), atol=1e-5)
    assert_allclose(space.parameters(space.components(point)), point)


def test_penalty_has_the_documented_prices():
    space = Deformation(2 * np.eye(2), False, 3.0, 0.0, 10)
    parameters = space.parameters(2 * np.array([[1.5, 0.1], [0.0, 1.0]]))
    penalty, _ = space.objective(lambda A: (0.0, np.zeros_like(A)), parameters)
    assert penalty == pytest.approx(3.0 * (0.5**2 + 4 * 2 * 0.1**2) / 2)


def test_float32_tiles_far_from_the_origin_agree_with_float64_over_many_strips():
    X, codes, random = problem(0, n_rows=700, n_columns=5)
    X, A, voting = (X + 1e4).astype(np.float32), random.normal(size=(5, 5)), np.arange(700)
    error = VoteError(Rows.from_array(X), codes, voting)
    (loss, gradient), exact = error(A), error(A, precise=True)[1]
    assert loss == pytest.approx(error_by_loop(X.astype(float), codes, voting, A), rel=1e-5)
    assert_allclose(gradient, exact, atol=1e-3 * np.abs(exact).max())


def test_a_stray_row_spoils_neither_the_loss_nor_the_scale():
    X, codes, _ = problem(1, n_rows=60)
    X[17] += 1e4
    loss, _ = VoteError(Rows.from_array(X), codes, np.arange(60))(np.eye(3))
    assert loss == pytest.approx(error_by_loop(X, codes, np.arange(60), np.eye(3)))
    rest = np.delete(X, 17, axis=0)
    assert typical_squared_distance(X) == pytest.approx(cdist(rest, rest, "sqeuclidean").mean())


def test_a_twin_with_another_label_votes_and_the_row_itself_does_not():
    X, codes = np.array([[0.0], [0.0], [9.0], [9.0]]), np.array([0, 1, 1, 1], np.int32)
    with dask.config.set({"distml.partition-rows": 1}):
        loss, _ = VoteError(Rows.from_array(X), codes, np.arange(4))(np.eye(1))
    assert loss == pytest.approx(2 + 2)


@given(seeds, st.lists(st.integers(1, 200), min_size=2, max_size=6))
def test_samples_keep_each_class_and_its_share(seed, counts):
    random = np.random.RandomState(seed)
    codes = random.permutation(np.repeat(np.arange(len(counts)), counts))
    picked = stratified_sample(codes, 50, random)
    assert (np.diff(picked) > 0).all()
    for count, kept in zip(counts, np.bincount(codes[picked]), strict=True):
        assert kept >= min(count, 2)
        assert abs(kept - count * min(1, 50 / len(codes))) <= 2
