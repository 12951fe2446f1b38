"""No wild value owns the steps that `train` adds."""

import re

import numpy as np
import pandas as pd
import pytest


@pytest.mark.parametrize(
    ("options", "n_columns", "columns"),
    [("knn", 520, 3), ("knn --standardize", 6, 0), ("lmnn --standardize", 6, slice(-1))],
)
def test_classes_that_are_well_apart_stay_so(run, options, n_columns, columns):
    random = np.random.default_rng(0)
    y = random.integers(4, size=500)
    table = np.c_[random.normal(size=(500, n_columns)) + 9 * np.eye(4, n_columns)[y], y]
    header = ",".join([*(f"x{i}" for i in range(n_columns)), "label"])

    def write(name, rows):
        np.savetxt(name, rows, "%.4g", ",", header=header, comments="")

    write("test.csv", table[300:])
    table[7, columns] = -9999
    write("wild.csv", table[:300])
    trained = run(f"train {options} wild.csv -o model.h5")
    assert "sets aside row 7 " in trained.err
    assert run("evaluate model.h5 test.csv --json").json["error"] < 0.01


@pytest.mark.parametrize("learner", ["knn", "svm", "gmm"])
@pytest.mark.parametrize(("sentinel", "share"), [(-9999, 0.2), (999.9, 0.7), (32767, 0.05)])
def test_a_sentinel_in_many_rows_is_a_gap(run, learner, sentinel, share):
    random = np.random.default_rng(0)
    y = random.integers(2, size=500)
    X = random.normal(size=(500, 3)) + 7 * y[:, None]
    X[:, :2][random.random((500, 2)) < share] = sentinel
    np.savez("train.npz", X=X[:300], y=y[:300])
    np.savez("test.npz", X=X[300:].astype(np.float32), y=y[300:])
    trained = run(f"train {learner} train.npz --standardize -o model.h5")
    assert f"{sentinel} marks a gap: 'column 1', 'column 2'" in trained.err
    assert run("evaluate model.h5 test.npz --json").json["error"] < 0.02


def test_nines_among_their_like_are_numbers(run):
    random = np.random.default_rng(0)
    prices = random.choice([9.99, 25, 99, 450, 999, 1200], 200)
    np.savez("train.npz", X=np.c_[prices, 999 * (prices > 50)], y=prices > 100)
    assert "gap" not in run("train knn train.npz -o model.h5").err


@pytest.mark.parametrize("options", ["", "--holdout 0.2", "--pca 3"])
def test_a_wild_value_is_named_by_its_row_and_column_in_the_file(run, options):
    random = np.random.default_rng(0)
    table = pd.DataFrame({"soil": random.choice(list("abc"), 100), "rain": random.normal(size=100)})
    table.loc[[90, 91, 92, 93], "rain"] = 1e7
    table.assign(label=np.arange(100) % 2).to_csv("wild.csv", index=False)
    told = run(f"train gmm wild.csv {options} -o model.h5").err
    assert re.search(r"sets aside rows? 9[0-3][, 0-9]* \(from 0\).* in column 'rain'", told)
