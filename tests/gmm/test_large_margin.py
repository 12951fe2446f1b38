import cvxpy as cp
import dask
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp
from sklearn.exceptions import ConvergenceWarning

import distml
from distml import GMMClassifier, LargeMarginGMM
from distml.learners.gaussian.margin import solvers, training, training_set
from distml.learners.gaussian.margin.selection import Candidate, choose
from distml.learners.gaussian.margin.training_set import TrainingSet


def scores_of(model, X):
    vectors = np.column_stack([X, np.ones(len(X))])
    return np.einsum("ia,ckab,ib->ick", vectors, model.matrices_, vectors)


def eq_9(model, X, y, covariance):
    scores = scores_of(model, X)[..., 0]
    hinges = np.maximum(0, 1 + scores[np.arange(len(y)), y][:, None] - scores).sum() - len(y)
    return np.sum(model.matrices_[..., :-1, :-1] * covariance) + model.C_ * hinges


def convex_optimum(X, y, C):
    vectors = np.column_stack([X - X.mean(axis=0), np.ones(len(X))])
    matrices = [cp.Variable((X.shape[1] + 1,) * 2, PSD=True) for _ in set(y)]
    scores = [cp.sum(cp.multiply(vectors @ A, vectors), axis=1) for A in matrices]
    own = sum(cp.multiply(y == c, score) for c, score in enumerate(scores))
    hinges = sum(cp.sum(cp.pos(1 + own - score)[y != c]) for c, score in enumerate(scores))
    traces = sum(cp.trace(A[:-1, :-1]) for A in matrices)
    return cp.Problem(cp.Minimize(traces + C * hinges)).solve(solver="CLARABEL")


@pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
@pytest.mark.parametrize(("shape", "C"), [((80, 2, 2), 10), ((150, 3, 3), 1), ((200, 5, 4), 0.05)])
def test_both_solvers_reach_the_optimum_of_a_convex_solver(overlapping, shape, C):
    X, y = overlapping(*shape)
    optimum = convex_optimum(X, y, C)
    for solver, slack in (("lbfgs", 0.001), ("subgradient", 0.02)):
        model = LargeMarginGMM(C, solver=solver, whiten=False).fit(X, y)
        assert model.objective_ == pytest.approx(optimum, rel=slack)
        assert model.objective_ == pytest.approx(eq_9(model, X, y, np.eye(shape[1])), rel=1e-8)


@pytest.mark.parametrize("C", [100, 1e6])
def test_a_large_weight_reaches_the_optimum_on_separable_rows(C):
    X = np.random.default_rng(0).normal(size=(100, 2))
    radii = np.linalg.norm(X, axis=1)
    X, y = X[abs(radii - 1.1) > 0.1], (radii[abs(radii - 1.1) > 0.1] > 1.1).astype(int)
    model = LargeMarginGMM(C, whiten=False).fit(X, y)
    assert model.objective_ == pytest.approx(convex_optimum(X, y, C), rel=0.005)
    assert model.objective_ == pytest.approx(eq_9(model, X, y, np.eye(2)), rel=1e-5)
    assert model.history_[-1]["C"] == C


def test_auto_takes_no_step_when_no_model_could_win(overlapping, monkeypatch):
    monkeypatch.delattr(solvers, "_advance")
    assert LargeMarginGMM().fit(*overlapping(spread=50)).blend_ == 1


@pytest.mark.parametrize("options", [{"C": 0.1}, {}, {"max_iter": 0}, {"solver": "subgradient"}])
def test_objective_is_exact_and_whitening_weighs_traces_by_the_pooled_covariance(boxes, options):
    X, y = boxes(600)
    model = LargeMarginGMM(**options).fit(X, y)
    pooled = sum(np.mean(y == c) * np.cov(X[y == c].T, bias=True) for c in set(y))
    assert model.objective_ == pytest.approx(eq_9(model, X, y, pooled), rel=1e-7)


@pytest.mark.parametrize("n_components", [1, 3])
def test_matrices_are_semidefinite_and_give_the_decisions(overlapping, n_components):
    X, y = overlapping(n_columns=4)
    model = LargeMarginGMM(0.05, n_components=n_components, tol=0.01).fit(X, y)
    assert model.matrices_.shape == (3, n_components, 5, 5)
    assert_array_equal(model.matrices_, model.matrices_.mT)
    assert np.linalg.eigvalsh(model.matrices_).min() > -1e-12 * model.matrices_.max()
    expected = logsumexp(-scores_of(model, X), axis=2)
    assert_allclose(model.decision_function(X), expected, atol=1e-7)
    assert_array_equal(model.predict(X), expected.argmax(axis=1))


def test_two_classes_give_one_signed_decision(overlapping):
    X, y = overlapping(n_classes=2)
    model = LargeMarginGMM(0.1).fit(X, np.array(["z", "a"])[y])
    scores = scores_of(model, X)[..., 0]
    assert_allclose(model.decision_function(X), scores[:, 0] - scores[:, 1], atol=1e-7)
    assert_array_equal(model.predict(X) == "z", model.decision_function(X) > 0)


@pytest.mark.parametrize("n_components", [1, 2])
def test_auto_beats_maximum_likelihood_where_gaussians_are_wrong(boxes, n_components):
    train, test = boxes(2000), boxes(5000, seed=1)
    errors = [
        1 - learner(n_components=n_components).fit(*train).score(*test)
        for learner in (GMMClassifier, LargeMarginGMM)
    ]
    assert errors[1] < 0.7 * errors[0]


def test_auto_keeps_maximum_likelihood_where_gaussians_are_right(overlapping):
    X, y = overlapping(600, 8, spread=2)
    model = LargeMarginGMM().fit(X, y)
    gaps = model.decision_function(X) - GMMClassifier().fit(X, y).decision_function(X)
    assert model.blend_ == 1
    assert np.ptp(gaps, axis=1).max() < 1e-7


@pytest.mark.parametrize(
    ("single", "average", "baseline", "expected"),
    [
        (20, 21, 40, Candidate(2, 0.0, True)),
        (20, 25, 40, Candidate(2, 0.0, False)),
        (20, 20, 21, None),
    ],
)
def test_a_close_contest_goes_to_the_steadier_model(single, average, baseline, expected):
    counts = {4.0: single, 3.0: average}
    stages = [np.array(2.0), np.array(4.0)]

    def count_mistakes(contest):
        models = contest.weights @ contest.matrices
        return np.array([np.arange(99) < counts.get(model, 99) for model in models])

    choice = choose(stages, np.array(7.0), np.arange(99) < baseline, count_mistakes, False)
    assert choice == expected


def test_groups_are_held_out_whole_and_unseen_by_the_baseline(boxes, monkeypatch):
    X, y = boxes(600)
    X[:, 2] = groups = np.arange(600) % 10
    seen = []

    def mistakes(held_out, contest, trained_on):
        seen.append((held_out, trained_on))
        return np.zeros((1, len(held_out.rows)))

    monkeypatch.setattr(TrainingSet, "mistakes", mistakes)
    LargeMarginGMM().fit(X, y, groups=groups)
    held_out, trained_on = (set(side.rows.to_numpy()[:, 2]) for side in seen[0])
    assert (len(held_out), len(trained_on), len(held_out | trained_on)) == (2, 8, 10)
    assert not np.allclose(seen[0][0].baseline, seen[0][1].baseline)


def test_a_single_group_is_split_by_rows(boxes):
    X, y = boxes(2000)
    model = LargeMarginGMM().fit(X, y, groups=np.zeros(2000))
    assert model.blend_ < 1
    assert_array_equal(model.matrices_, LargeMarginGMM().fit(X, y).matrices_)


@pytest.fixture
def many_rows(monkeypatch):
    """Let a few thousand rows count as many."""
    monkeypatch.setattr(training, "_MANY_ROWS", 1000)
    monkeypatch.setattr(training_set, "_FEWEST_SHARE_ROWS", 400)


@pytest.mark.parametrize("n_rows", [2000, 4000], ids=["in one piece", "by averaging"])
def test_many_rows_sorted_by_class_are_learned_as_well_as_at_the_optimum(boxes, many_rows, n_rows):
    (X, y), test = boxes(n_rows), boxes(10_000, seed=1)
    order = np.argsort(y)
    model = LargeMarginGMM().fit(X[order], y[order])
    assert model.score(*test) > LargeMarginGMM(model.C_).fit(X, y).score(*test) - 0.01
    pooled = sum(np.mean(y == c) * np.cov(X[y == c].T, bias=True) for c in set(y))
    assert model.objective_ == pytest.approx(eq_9(model, X, y, pooled), rel=1e-7)


def test_averaging_gives_the_same_bits_anywhere_and_on_resuming(
    boxes, many_rows, everywhere, tmp_path, monkeypatch
):
    X, y = boxes(3300)
    first, *others = everywhere(lambda: LargeMarginGMM().fit(X, y).matrices_)
    extended = solvers.Path.extended

    def interrupted(path, *arguments):
        if len(path.stages) == 2:
            monkeypatch.setattr(solvers.Path, "extended", extended)
            raise KeyboardInterrupt
        return extended(path, *arguments)

    monkeypatch.setattr(solvers.Path, "extended", interrupted)
    with dask.config.set({"distml.checkpoint-dir": str(tmp_path)}):
        with pytest.raises(KeyboardInterrupt):
            LargeMarginGMM().fit(X, y)
        others.append(LargeMarginGMM().fit(X, y).matrices_)
    for other in others:
        assert_array_equal(other, first)


def test_a_nearly_singular_class_does_not_hold_back_the_first_steps(overlapping):
    X, y = overlapping(600, 6)
    y[:7], X[:7, 0] = 3, 3 + 1e-3 * X[:7, 0]
    brief, full = (LargeMarginGMM(0.01, tol=tol).fit(X, y) for tol in (0.05, 1e-4))
    assert brief.n_iter_ <= 48
    assert brief.objective_ == pytest.approx(full.objective_, rel=0.05)


def test_outlier_weights_come_from_the_maximum_likelihood_model(overlapping):
    X, y = overlapping(spread=1.5)

    def hinges(model):
        decisions = model.decision_function(X)
        return np.maximum(0, 1 + decisions - decisions[np.arange(300), y][:, None]).sum(axis=1) - 1

    weights = 1 / np.maximum(hinges(GMMClassifier().fit(X, y)), 1)
    model = LargeMarginGMM(1.0, whiten=False, outlier_weights=True).fit(X, y)
    traces = model.matrices_[..., :-1, :-1].diagonal(0, 2, 3).sum()
    assert weights.min() < 0.5
    assert model.objective_ == pytest.approx(traces + weights @ hinges(model))


@pytest.mark.parametrize("solver", ["lbfgs", "subgradient"])
def test_running_out_of_steps_warns(overlapping, solver):
    with pytest.warns(ConvergenceWarning):
        assert LargeMarginGMM(1.0, solver=solver, max_iter=3).fit(*overlapping()).n_iter_ == 3


@pytest.mark.parametrize(
    "option",
    [{"C": 0}, {"C": "best"}, {"solver": "adam"}, {"tol": -1}, {"max_iter": -1}, {"whiten": "no"}],
)
def test_bad_options_are_named(overlapping, option):
    with pytest.raises(ValueError, match=next(iter(option))):
        LargeMarginGMM(**option).fit(*overlapping())


def test_groups_must_match_the_rows(overlapping):
    with pytest.raises(ValueError, match="300 rows, but groups has 2"):
        LargeMarginGMM().fit(*overlapping(), groups=[0, 1])


@pytest.mark.filterwarnings("ignore:.*ran out of steps")
@pytest.mark.parametrize(
    "model", [GMMClassifier(2), LargeMarginGMM(0.1, max_iter=4, outlier_weights=True)]
)
def test_same_bits_on_any_number_of_workers(boxes, everywhere, model):
    X, y = boxes(400)
    with dask.config.set({"distml.partition-rows": 100}):
        first, *others = everywhere(lambda: model.fit(X, y).decision_function(X))
    for other in others:
        assert_array_equal(other, first)


def test_a_file_beyond_the_memory_budget_gives_the_same_model(boxes, tmp_path):
    X, y = boxes(2000)
    distml.write_hdf5(tmp_path / "rows.h5", distml.Dataset(X, y))
    with dask.config.set({"distml.partition-rows": 500}):
        expected = LargeMarginGMM().fit(X, y)
        with dask.config.set({"distml.memory-budget": "4kB"}):
            data = distml.read_hdf5(tmp_path / "rows.h5")
            distml.save(LargeMarginGMM().fit(data.X, data.y), tmp_path / "model.h5")
            model = distml.load(tmp_path / "model.h5")
            assert_array_equal(model.predict(data.X).compute(), expected.predict(X))
    assert model.blend_ < 1
    assert_array_equal(model.matrices_, expected.matrices_)


def test_a_resumed_fit_repeats_no_round_and_gives_the_same_bits(boxes, tmp_path, monkeypatch):
    X, y = boxes(600)
    advance, rounds = solvers._advance, []

    def interrupted_once(*arguments):
        rounds.append(None)
        if len(rounds) == 4:
            raise KeyboardInterrupt
        return advance(*arguments)

    monkeypatch.setattr(solvers, "_advance", interrupted_once)
    with dask.config.set({"distml.checkpoint-dir": str(tmp_path)}):
        with pytest.raises(KeyboardInterrupt):
            LargeMarginGMM().fit(X, y)
        resumed, n_rounds = LargeMarginGMM().fit(X, y), len(rounds)
    assert_array_equal(resumed.matrices_, LargeMarginGMM().fit(X, y).matrices_)
    assert n_rounds == len(rounds) - n_rounds + 1
