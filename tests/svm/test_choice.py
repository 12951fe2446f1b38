"""GASVM's samples and scores, and its choice for many rows, with all its sizes scaled down."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

from distml import GASVM, MEGM
from distml.data.rows import Rows
from distml.data.training_rows import training_rows
from distml.learners.svm import choice
from distml.learners.svm.samples import Sampler
from distml.learners.svm.trials import smoothed_errors


@pytest.fixture
def small_sizes(monkeypatch):
    sizes = {
        "_FIRST_ROWS": 150,
        "_EXACT_ROWS": 800,
        "_LANDMARK_ROWS": 1500,
        "_HELD_OUT_ROWS": 600,
        "_TRIAL_LANDMARKS": 40,
        "_MOST_LANDMARKS": 160,
    }
    for name, size in sizes.items():
        monkeypatch.setattr(choice, name, size)


def numbered(codes, groups=None):
    """A sampler of rows that hold their own numbers."""
    rows = Rows.from_array(np.arange(len(codes), dtype=float)[:, None])
    data = training_rows(rows, codes, None, groups, None)
    return Sampler(data, 2 * np.eye(codes.max() + 1) - 1, seed=0)


def overlapping(n_rows, seed=0):
    """Three Gaussians in two of four columns. The nearest centre is the best rule there is."""
    random, centres = np.random.default_rng(seed), 1.5 * np.eye(3, 4, -1)
    y = random.integers(3, size=n_rows)
    X = centres[y] + random.normal(size=(n_rows, 4))
    return X, y, np.mean(np.square(X[:, None] - centres).sum(axis=2).argmin(axis=1) == y)


def checkerboard(n_rows, seed=0):
    X = np.random.default_rng(seed).uniform(0, 8, (n_rows, 2))
    return X, X.astype(int).sum(axis=1) % 2


def test_the_sample_is_bounded_and_every_class_trains_in_every_fold():
    codes = np.repeat(np.arange(80), np.r_[9000, np.full(40, 2), np.ones(39, int)])
    sample = numbered(codes).folded(2000)
    assert len(sample.rows) < 2100
    assert_array_equal(
        sample.bounds.argmax(axis=0)[sample.codes], codes[sample.rows[:, 0].astype(int)]
    )
    assert [len(set(sample.codes[~held])) for held in sample.held_out()] == [50] * 4


def test_no_group_is_on_both_sides():
    codes, groups = np.arange(600) % 3, np.arange(600) // 20
    sampler = numbered(codes, groups)
    sample = sampler.folded(400)
    sides = [
        np.split(sample.rows[:, 0].astype(int)[np.argsort(held)], [np.sum(~held)])
        for held in sample.held_out()
    ]
    for training, held_out in [*sides, sampler.split()]:
        assert len(held_out) > 50
        assert not set(groups[training]) & set(groups[held_out])


def test_groups_that_are_the_classes_leave_single_rows_to_hold_out():
    codes = np.arange(120) % 3
    assert len(numbered(codes, codes).folded(100).held_out()) == 4
    assert len(numbered(codes, codes).split()[1]) == 24


def test_smoothed_error_looks_at_the_lead_over_the_best_rival_in_any_unit():
    outputs, codes = np.array([[1.0, 0.5, -9.0], [-2.0, -1.0, -2.5]]).T, np.array([0, 2])
    for unit in (1, 0.01):
        assert_allclose(smoothed_errors(unit * outputs, codes), expit([-4.0, 12.0]))
    assert_allclose(smoothed_errors(np.array([[0.5, 0.5]]), np.array([1, 0])), expit([-8, 8]))


def test_twins_in_a_group_do_not_make_the_kernel_narrow():
    X, y, _ = overlapping(80)
    X, y, groups = np.repeat(X, 5, axis=0), np.repeat(y, 5), np.arange(400) // 5
    X += np.random.default_rng(0).normal(size=X.shape) / 1000
    model = GASVM(MEGM(max_iter=0), scaling="none")
    leaked = min(trial["error"] for trial in model.fit(X, y).trials_)
    assert min(trial["error"] for trial in model.fit(X, y, groups=groups).trials_) > leaked + 0.2


@pytest.mark.parametrize("per_class", [False, True])
def test_many_overlapping_rows_get_landmarks_and_nearly_the_least_error(
    small_sizes, per_class, monkeypatch
):
    monkeypatch.setattr(choice, "_MOST_EXACT_PAIRS", 10**6)
    (X, y, _), (X_test, y_test, best) = overlapping(2500), overlapping(4000, seed=1)
    model = GASVM(per_class=per_class).fit(X, y, groups=np.arange(2500) // 10)
    assert model.n_landmarks_ == (40 if per_class else 160)
    assert len(model.support_vectors_) <= 160
    assert model.score(X_test, y_test) > best - 0.015


def test_none_keeps_the_machines_exact(small_sizes):
    X, y, _ = overlapping(900)
    model = GASVM(n_landmarks=None).fit(X, y)
    assert model.n_landmarks_ is None
    assert_array_equal(model.support_vectors_, X[model.support_])


def test_more_rows_lead_to_a_narrower_kernel_and_exact_machines_that_do_better(small_sizes):
    X, y = checkerboard(2000)
    model = GASVM().fit(X, y)
    assert model.n_landmarks_ is None
    assert any(trial["n_landmarks"] for trial in model.trials_)
    assert model.gamma_ * 2 * (X @ model.components_.T).var(axis=0).sum() > 12
    assert model.score(*checkerboard(2000, seed=1)) > 0.9
