"""No row is scored by a model that learned a copy of it, unless new rows will repeat it too."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy.sparse import csr_array
from sklearn.datasets import load_wine

import distml
from distml.app.workflow.parts import inseparable, split_off
from distml.app.workflow.steps import joined
from distml.app.workflow.training import fit_learner, learner_steps
from distml.data.rows import Rows
from distml.data.sparse import sparse_rows


def pairs(numbers):
    return np.equal.outer(numbers, numbers)


def units(X, y):
    return inseparable(distml.Dataset(Rows.from_array(X), y))


@pytest.mark.parametrize("form", ["dense", "gaps", "sparse"])
@given(st.lists(st.integers(1, 8), min_size=20, max_size=40), st.integers(0, 99))
def test_copies_share_a_unit_and_a_side(form, counts, seed):
    random = np.random.default_rng(seed)
    originals = random.permutation(np.repeat(np.arange(len(counts)), counts))
    X = random.normal(size=(len(counts), 4))
    X[::3, 0] = np.nan if form == "gaps" else 0
    X = X[originals]
    rows = sparse_rows(csr_array(X)) if form == "sparse" else Rows.from_array(X)
    data = distml.Dataset(rows, originals % 2)
    assert_array_equal(pairs(inseparable(data)), pairs(originals))
    kept, held_out = split_off(data, 0.3, seed)
    assert not set(originals[kept]) & set(originals[held_out])


def test_an_oversampled_class_is_copies():
    originals = np.concatenate([np.arange(200), np.repeat(np.arange(200, 205), 40)])
    X = np.random.default_rng(0).normal(size=(205, 3))[originals]
    assert_array_equal(pairs(units(X, originals >= 200)), pairs(originals))


@pytest.mark.parametrize("label", [0, 2])
def test_a_common_row_is_no_copy(label):
    X, y = np.random.default_rng(0).normal(size=(200, 3)), np.arange(200) % 2
    X[:60], y[:60] = 0, label
    assert_array_equal(units(X, y), np.arange(200))


def test_few_possible_rows_are_no_copies():
    X = np.random.default_rng(0).choice([0, 1, np.nan], size=(300, 3))
    assert_array_equal(units(X, X[:, 0] == 1), np.arange(300))


def test_copies_of_noise_are_not_learned():
    random = np.random.default_rng(0)
    X, y = random.normal(size=(150, 4)).repeat(4, axis=0), random.integers(2, size=150).repeat(4)
    low, high = distml.AutoClassifier("knn,svm", refit=False).fit(X, y).results_[0]["interval"]
    assert low < 0.5 < high


@pytest.mark.parametrize("name", ["KNeighborsClassifier", "LMNNClassifier", "MEGM", "NCA", "OASIS"])
def test_copies_of_noise_make_no_vote_sure(name):
    random = np.random.default_rng(0)
    X, y = random.normal(size=(200, 3)).repeat(3, axis=0), random.integers(2, size=200).repeat(3)
    steps = learner_steps(name, {"random_state": 0})
    fit_learner(steps, distml.Dataset(Rows.from_array(X), y))
    assert joined(steps).predict_proba(random.normal(size=(300, 3))).max(axis=1).mean() < 0.65


@pytest.mark.parametrize("learner", [distml.LMNN, distml.MEGM])
def test_a_metric_learner_takes_copies_as_a_group(learner):
    X, y = load_wine(return_X_y=True)
    originals = np.arange(len(y)).repeat(4)
    X, y = (X / X.std(axis=0))[originals], y[originals]
    told = learner().fit(X, y, groups=originals)
    assert_array_equal(learner().fit(X, y).components_, told.components_)
