"""No wild value owns the steps that `train` adds."""

import numpy as np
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
