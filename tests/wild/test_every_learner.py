"""Whatever learner there is, the other rows are classified as well as without the wild ones."""

from functools import cache

import numpy as np
import pytest
from sklearn.pipeline import make_pipeline

import distml
from distml.catalog import ESTIMATORS, resolve

pytestmark = pytest.mark.filterwarnings("ignore:.*far beyond all the others")

LEARNERS = [name for name, entry in ESTIMATORS.items() if entry.command not in (None, "auto")]
N = 200
RANDOM = np.random.default_rng(0)
Y = RANDOM.integers(4, size=3 * N)
X = RANDOM.normal(size=(3 * N, 5))
X[:, :2] = (X[:, :2] + 6 * np.c_[Y % 2, Y // 2]) / 2


def error(name, rows, *steps):
    learner = resolve(name)()
    vote = [] if hasattr(learner, "predict") else [distml.KNeighborsClassifier(3)]
    model = make_pipeline(*steps, learner, *vote)
    return 1 - model.fit(rows[:N], Y[:N]).score(rows[N:], Y[N:])


@cache
def clean_error(name, is_scaled):
    return error(name, X, *[distml.StandardScaler()] * is_scaled)


@pytest.mark.parametrize("name", LEARNERS)
def test_a_huge_cell_and_rows_of_a_sentinel(name):
    rows = X.copy()
    rows[5, 3], rows[10:N:40] = 1e9, -9999
    assert error(name, rows) <= clean_error(name, False) + 0.02


@pytest.mark.parametrize("name", LEARNERS)
def test_a_column_of_rounding_behind_the_scaler(name):
    start = np.geomspace(1, 1e6, 3 * N)
    rows = np.column_stack([X, (start + 0.3) - start])
    assert error(name, rows, distml.StandardScaler()) <= clean_error(name, True) + 0.02


@pytest.mark.parametrize("name", LEARNERS)
def test_constant_columns(name):
    rows = np.column_stack([X, np.tile([2024, 1e9], (3 * N, 1))])
    assert error(name, rows) <= clean_error(name, False) + 0.02


@pytest.mark.parametrize("name", LEARNERS)
def test_a_sentinel_in_a_fifth_of_a_column(name):
    rows = X.copy()
    rows[:N:5, 0] = -9999
    assert error(name, rows) <= clean_error(name, False) + 0.03


def test_constant_columns_change_no_similarity_of_oasis():
    rows = np.column_stack([X, np.full(3 * N, 2024)])
    plain, padded = (distml.OASIS().fit(Z[:N], Y[:N]) for Z in (X, rows))
    np.testing.assert_allclose(padded.most_similar(rows[N:]), plain.most_similar(X[N:]), atol=1e-4)
    scores = [
        distml.evaluate_retrieval(model, distml.Dataset(Z[N:], Y[N:])).map_at_r
        for model, Z in ((plain, X), (padded, rows))
    ]
    assert scores[1] == pytest.approx(scores[0], abs=1e-3)


def test_a_wild_row_does_not_own_the_step_of_oasis_on_raw_rows():
    rows = X.copy()
    rows[5] = 1e9
    steps = [
        distml.OASIS(normalize=False).fit(*data).C_
        for data in ((rows, Y), (np.delete(X, 5, 0), np.delete(Y, 5)))
    ]
    assert steps[0] == steps[1]
