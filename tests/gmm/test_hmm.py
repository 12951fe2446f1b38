from functools import cache
from itertools import groupby, pairwise, product

import dask
import dask.array
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp
from scipy.stats import multivariate_normal

from distml import GMMClassifier, LargeMarginHMM
from distml.data.rows import Rows
from distml.learners.gaussian.hmm.forward_backward import rival_paths
from distml.learners.gaussian.hmm.phone_errors import phone_error_rate
from distml.learners.gaussian.hmm.sequences import sequence_edges
from distml.learners.gaussian.hmm.training_set import SequenceSet
from distml.learners.gaussian.hmm.transitions import (
    TransitionMatrix,
    best_step,
    count_transitions,
    step_backward,
    step_forward,
)
from distml.learners.gaussian.likelihood.em import Likelihood
from distml.learners.gaussian.margin import training

LENGTHS = [4, 1, 5, 3, 2, 5, 4, 5, 3, 4]


def utterances(n_sequences, seed=0):
    """Phones of about eight frames, under noise that lasts across frames, unlike an HMM's."""
    random = np.random.default_rng(seed)
    lengths = random.integers(40, 80, n_sequences)
    y = np.cumsum(random.random(lengths.sum()) < 1 / 8) % 3
    drift = np.convolve(random.normal(size=len(y)), np.ones(3), "same")
    X = (
        2 * np.eye(3)[y]
        + 0.8 * random.standard_t(4, (len(y), 3))
        + 0.5 * drift[:, None] * [1, -1, 0]
    )
    return (
        np.tile(X, 3) + 0.05 * np.exp(random.normal(size=(len(y), 9))) * drift[:, None],
        y,
        lengths,
    )


@pytest.fixture
def short(overlapping):
    X, y = overlapping(sum(LENGTHS), 2, 3, spread=2)
    order = np.random.default_rng(0).permutation(len(y))
    return X[order], y[order]


def emission_scores(model, X):
    vectors = np.column_stack([X, np.ones(len(X))])
    return np.einsum("ia,ckab,ib->ick", vectors, model.matrices_, vectors)


def log_transitions(model, path):
    steps = [model.transmat_[step] for step in pairwise(path)]
    return np.log([model.startprob_[path[0]], *steps]).sum()


def path_scores(model, scores):
    """The log score of every path through one sequence."""
    emissions = logsumexp(-scores, axis=2)
    return {
        path: log_transitions(model, path) + emissions[range(len(path)), path].sum()
        for path in product(range(3), repeat=len(scores))
    }


@pytest.mark.parametrize("n_components", [1, 2])
def test_objective_and_decoding_match_enumerated_paths(short, n_components):
    X, y = short
    model = LargeMarginHMM(0.3, n_components=n_components, whiten=False, tol=0.01).fit(
        X, y, LENGTHS
    )
    start = LargeMarginHMM(n_components=n_components, max_iter=0).fit(X, y, LENGTHS)
    components = emission_scores(start, X)[range(len(y)), y].argmin(axis=1)
    scores, losses, best = emission_scores(model, X), [], []
    for rows in np.split(np.arange(len(y)), np.cumsum(LENGTHS)[:-1]):
        paths, truth = path_scores(model, scores[rows]), tuple(y[rows])
        best += max(paths, key=paths.get)
        rivals = [np.sum(y[rows] != path) + paths[path] for path in paths if path != truth]
        true_score = log_transitions(model, truth) - scores[rows, y[rows], components[rows]].sum()
        losses.append(max(0, logsumexp(rivals) - true_score))
    traces = model.matrices_[..., :-1, :-1].diagonal(0, 2, 3).sum()
    assert model.objective_ == pytest.approx(traces + 0.3 * sum(losses), rel=1e-8)
    assert model.predict(X, LENGTHS).tolist() == best


@pytest.mark.parametrize("n_components", [1, 2])
@pytest.mark.parametrize("smoothing", [0.0, 1.0])
def test_gradient_matches_finite_differences(short, n_components, smoothing):
    X, y = short
    rows, edges = Rows.from_array(X), sequence_edges(LENGTHS, len(y))
    data = SequenceSet.of(rows, y.astype(np.int32), Likelihood(n_components, 0), edges=edges)
    loss, matrices = data.loss(np.float64), data.baseline
    direction = np.random.default_rng(0).normal(size=matrices.shape)
    direction += direction.mT
    ahead, behind = (loss(matrices + h * direction, smoothing, 1).smoothed for h in (1e-6, -1e-6))
    slope = np.vdot(loss(matrices, smoothing, 1).gradient, direction)
    assert slope == pytest.approx((ahead - behind) / 2e-6, rel=1e-6)


def test_rivals_far_behind_a_long_true_path_are_still_summed():
    codes, uniform = np.arange(5000, dtype=np.int32) % 2, np.full((3, 2), 0.5)
    scores = 101.0 * (np.arange(2) != codes[:, None])
    log_sums, posteriors = rival_paths(
        scores, codes, np.array([0, 5000]), uniform, TransitionMatrix.of(uniform[:-1])
    )
    assert log_sums[0] == pytest.approx(5000 * np.log(0.5) + np.log(5000) - 100, abs=1e-6)
    assert_allclose(posteriors[range(5000), 1 - codes], 1 / 5000)


@pytest.mark.parametrize(("n_rows", "is_sparse"), [(1, True), (60, True), (3000, False)])
def test_steps_through_counted_transitions_match_the_whole_matrix(n_rows, is_sparse):
    random, result = np.random.default_rng(0), np.empty(40)
    matrix = count_transitions(random.integers(40, size=n_rows), np.array([0, n_rows]), 40)[:-1]
    steps, values = TransitionMatrix.of(matrix), random.random(40)
    assert steps.is_sparse == is_sparse
    step_forward(steps, values, result)
    assert_allclose(result, values @ matrix)
    step_backward(steps, values, result)
    assert_allclose(result, matrix @ values)
    best_step(TransitionMatrix.of(np.log(matrix)), values, result)
    assert_array_equal(result, (values[:, None] + np.log(matrix)).max(axis=0))


def test_sums_over_many_states_match_enumerated_paths():
    random, codes, edges = np.random.default_rng(0), np.array([3, 3, 7]), np.array([0, 3])
    scores, transitions = random.normal(size=(3, 9)), count_transitions(codes, edges, 9)
    matrix = TransitionMatrix.of(transitions[:-1])
    assert matrix.is_sparse
    paths = np.array([path for path in product(range(9), repeat=3) if path != (3, 3, 7)])
    steps = np.log(transitions[np.insert(paths[:, :-1], 0, 9, axis=1), paths])
    logs = (steps - scores[range(3), paths] + (paths != codes)).sum(axis=1)
    log_sums, posteriors = rival_paths(scores, codes, edges, transitions, matrix)
    assert log_sums[0] == pytest.approx(logsumexp(logs))
    assert_allclose(posteriors, [np.bincount(at, np.exp(logs - log_sums)) for at in paths.T])


def test_no_steps_give_the_maximum_likelihood_model(short):
    X, y = short
    model, gaussians = LargeMarginHMM(max_iter=0).fit(X, y, LENGTHS), GMMClassifier().fit(X, y)
    counts = np.full((3, 3), 0.1)
    for sequence in np.split(y, np.cumsum(LENGTHS)[:-1]):
        for step in pairwise(sequence):
            counts[step] += 1
    assert_allclose(model.transmat_, counts / counts.sum(axis=1, keepdims=True))
    parameters = zip(gaussians.means_[:, 0], gaussians.covariances_[:, 0], strict=True)
    densities = np.column_stack([multivariate_normal(*pair).logpdf(X) for pair in parameters])
    assert np.ptp(emission_scores(model, X)[..., 0] + densities) < 1e-7


@pytest.mark.parametrize("many_rows", [1000, 10**6])
@pytest.mark.parametrize("is_one_sequence", [False, True])
def test_defaults_make_fewer_phone_errors_than_maximum_likelihood(
    is_one_sequence, many_rows, monkeypatch
):
    monkeypatch.setattr(training, "_MANY_ROWS", many_rows)
    (X, y, lengths), (X_test, y_test, test_lengths) = utterances(50), utterances(50, seed=1)
    errors = []
    for model in (LargeMarginHMM(max_iter=0), LargeMarginHMM()):
        model.fit(X, y, None if is_one_sequence else lengths)
        errors.append(phone_error_rate(y_test, model.predict(X_test, test_lengths), test_lengths))
    assert errors[1] < 0.85 * errors[0]


@pytest.mark.filterwarnings("ignore:.*ran out of steps")
def test_partitions_never_cut_a_sequence(everywhere):
    X, y, _ = utterances(6)
    lengths, model = [5, len(y) - 65, 30, 30], LargeMarginHMM(0.1, max_iter=3)
    objective, expected = model.fit(X, y, lengths).objective_, model.predict(X, lengths)
    with dask.config.set({"distml.partition-rows": 50}):
        assert_array_equal(model.predict(dask.array.from_array(X, 17), lengths).compute(), expected)
        first, *others = everywhere(lambda: model.fit(X, y, lengths).matrices_)
    assert model.objective_ == pytest.approx(objective, rel=1e-3)
    for other in others:
        assert_array_equal(other, first)


@pytest.mark.parametrize(
    ("lengths", "message"),
    [([30, 5], "add up to 35.*36 rows"), ([36, 0], "entry 1 is 0"), ([35.5, 0.5], "whole numbers")],
)
def test_bad_lengths_are_refused(short, lengths, message):
    with pytest.raises(ValueError, match=message):
        LargeMarginHMM().fit(*short, lengths)
    with pytest.raises(ValueError, match=message):
        LargeMarginHMM(max_iter=0).fit(*short).predict(short[0], lengths)


def test_a_sequence_beyond_any_memory_is_refused_at_once(short):
    model = LargeMarginHMM(max_iter=0).fit(*short)
    with (
        dask.config.set({"distml.worker-memory": 10**8}),
        pytest.raises(MemoryError, match="lengths"),
    ):
        model.predict(dask.array.zeros((10**7, 2)))


@cache
def edits(left, right):
    if not left or not right:
        return len(left) + len(right)
    swapped = edits(left[1:], right[1:]) + (left[0] != right[0])
    return min(swapped, edits(left[1:], right) + 1, edits(left, right[1:]) + 1)


frames = st.tuples(st.sampled_from("abc"), st.sampled_from("abd"))


@given(st.lists(st.lists(frames, min_size=1, max_size=9), min_size=1, max_size=3))
def test_phone_error_rate_matches_a_recursion(sequences):
    phones = [
        [tuple(phone for phone, _ in groupby(side)) for side in zip(*sequence, strict=True)]
        for sequence in sequences
    ]
    expected = sum(edits(*pair) for pair in phones) / sum(len(truth) for truth, _ in phones)
    truth, predicted = np.concatenate(sequences).T
    assert phone_error_rate(truth, predicted, list(map(len, sequences))) == pytest.approx(expected)
