"""Which rows count as wild, and which are ordinary data."""

import dask.array
import numpy as np
import pytest
from sklearn.preprocessing import StandardScaler

from distml.data.inputs import as_rows
from distml.data.wild import find_wild_values, ordinary_rows

N, D = 2000, 12
CODES = np.arange(N, dtype=np.int32) % 4

COLUMNS = {
    "normal": lambda r: r.normal(size=(N, D)),
    "offset": lambda r: (r.normal(size=(N, D)) + 30).astype(np.float32),
    "units": lambda r: r.normal(size=(N, D)) * np.logspace(-4, 1, D),
    "counts": lambda r: r.negative_binomial(0.3, 0.1, (N, D)),
    "lognormal": lambda r: r.lognormal(size=(N, D)),
    "binary": lambda r: r.random((N, D)) < 0.4,
    "rare flags": lambda r: r.random((N, D)) < 0.01,
    "sparse": lambda r: r.poisson(3, (N, D)) * (r.random((N, D)) < 0.05),
}
HEAVY = {
    "zipf": lambda r: r.zipf(2, (N, D)),
    "wide lognormal": lambda r: r.lognormal(0, 2, (N, D)),
    "student": lambda r: r.standard_t(2, (N, D)),
    "word counts": lambda r: r.zipf(2.5, (N, 500)) * (r.random((N, 500)) < 0.003),
    "lone flags": lambda r: np.c_[1e-4 * r.normal(size=(N, 3)), np.eye(N, 5)],
    "noisy one-hot": lambda r: np.eye(30)[r.integers(30, size=N)] + r.normal(0, 1e-3, (N, 30)),
    "noisy flag": lambda r: np.c_[
        r.normal(size=(N, 3)), (r.random(N) < 0.03) + r.normal(0, 1e-3, N)
    ],
    "amounts": lambda r: np.c_[r.normal(size=(N, 3)), r.lognormal(9, 1, N) * (r.random(N) < 0.05)],
}
FAULTS = {
    "cell": ([5], 3, 99999),
    "huge cell": ([N - 1], 0, 1e9),
    "row": ([0], slice(None), -9999),
    "sentinel": (np.arange(7, N, 25), 2, -9999),
    "sentinel rows": (np.arange(100, 160), slice(None), -9999),
}


def scale(X):
    return StandardScaler().fit_transform(X)


def wild_rows(X, codes=CODES):
    return find_wild_values(as_rows(X), codes).rows.tolist()


@pytest.mark.parametrize("kind", COLUMNS | HEAVY)
def test_ordinary_data_is_kept(kind):
    X = (COLUMNS | HEAVY)[kind](np.random.default_rng(0)).astype(float)
    assert wild_rows(X) == wild_rows(scale(X)) == []


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("kind", COLUMNS)
def test_wild_rows_are_found_before_and_after_scaling(kind, fault):
    X = COLUMNS[kind](np.random.default_rng(0)).astype(float)
    rows, columns, value = FAULTS[fault]
    X[rows, columns] = value
    assert wild_rows(X) == wild_rows(scale(X)) == list(rows)


def test_a_constant_column_of_wide_lazy_rows():
    X = np.random.default_rng(0).normal(size=(60, 900))
    X[:, 7], X[33, 7] = 0, -9999
    assert wild_rows(dask.array.from_array(X, (25, 400)), CODES[:60]) == [33]


def test_weighted_counts_with_a_handful_of_values_a_column():
    random = np.random.default_rng(0)
    X = random.random((200, 1000)) * (random.random((200, 1000)) < 0.02) * np.geomspace(1, 30, 1000)
    assert wild_rows(X, CODES[:200]) == []
    X[7, 900] = -9999
    assert wild_rows(X, CODES[:200]) == [7]


def test_a_far_class_is_kept_but_not_a_stray_beside_it_or_within_it():
    X, codes = COLUMNS["normal"](np.random.default_rng(0)), CODES.copy()
    X[:8] += 1e4
    codes[:8] = 4
    assert wild_rows(X, codes) == []
    X[3, 1], X[50, 2] = 1e9, 9999
    assert wild_rows(X, codes) == [3, 50]


def test_rows_are_set_aside_and_named():
    X = COLUMNS["normal"](np.random.default_rng(0))
    X[[5, 70], 3] = 99999
    with pytest.warns(UserWarning, match=r"LMNN sets aside rows 5, 70 \(from 0\).* column 3$"):
        ordinary = ordinary_rows(as_rows(X), CODES, "LMNN")
    assert np.array_equal(ordinary.rows.to_numpy(), np.delete(X, [5, 70], 0))
    assert np.array_equal(ordinary.codes, ordinary.of(CODES))


def test_sentinels_in_most_rows_become_medians():
    random = np.random.default_rng(0)
    X = random.normal(size=(N, 100))
    is_missing = random.random(X.shape) < 0.02
    with pytest.warns(UserWarning, match="uses medians in rows"):
        ordinary = ordinary_rows(as_rows(np.where(is_missing, -9999, X)), CODES, "LMNN")
    assert np.allclose(ordinary.rows.to_numpy(), np.where(is_missing, 0, X), atol=0.3)
