"""`train --weights` gives the model of rows that are repeated so often."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import distml

RANDOM = np.random.default_rng(0)
Y, WEIGHTS = np.arange(90) % 3, RANDOM.integers(4, size=90)
X = RANDOM.normal(size=(90, 3)) + Y[:, None]
TABLE = pd.DataFrame(X, columns=list("abc")).assign(label=Y, count=WEIGHTS)


@pytest.mark.parametrize(
    "data",
    [
        "d.csv --weights count",
        "d.parquet --weights 5",
        "d.npz --weights count",
        "x.npy --label y.npy --weights w.npy",
    ],
)
def test_a_weight_is_a_count_of_rows_and_no_feature(run, data):
    TABLE.to_csv("d.csv", index=False)
    TABLE.to_parquet("d.parquet")
    np.savez("d.npz", X=X, y=Y, count=WEIGHTS)
    for name, array in {"x": X, "y": Y, "w": WEIGHTS}.items():
        np.save(name, array)
    assert run(f"train gmm {data} -o m.h5 --json").json["columns"] == 3
    repeated = distml.GMMClassifier().fit(X.repeat(WEIGHTS, axis=0), Y.repeat(WEIGHTS))
    assert_allclose(distml.load("m.h5").means_, repeated.means_, atol=1e-6)
    scores = run(f"evaluate m.h5 {data.partition(' --weights')[0]} --json").json
    assert scores["wrong"] == np.sum(repeated.predict(X) != Y)


def test_weights_stay_with_their_rows_under_holdout(run):
    TABLE.assign(a=X[:, 0] + 3 * (WEIGHTS == 0)).to_csv("moved.csv", index=False)
    TABLE.to_csv("d.csv", index=False)
    for name in ("d", "moved"):
        run(f"train gmm {name}.csv --weights count --holdout 0.3 -o {name}.h5")
    assert_allclose(distml.load("d.h5").means_, distml.load("moved.h5").means_)


@pytest.mark.parametrize(
    ("values", "message"),
    [(-WEIGHTS, "not negative"), (np.where(Y, 1, np.nan), "finite"), ("a", "column of numbers")],
)
def test_bad_weights_are_named(run, values, message):
    TABLE.assign(count=values).to_csv("d.csv", index=False)
    error = run("train svm d.csv --weights count -o m.h5").err
    assert "--weights count: " in error
    assert message in error
