"""`train --weights` gives the model of rows that are repeated so often."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import metrics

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


def test_the_steps_before_the_learner_count_a_row_by_its_weight(run):
    table = TABLE.assign(a=np.where(np.arange(90) % 7, X[:, 0], np.nan), town=list("pq") * 45)
    table.to_csv("d.csv", index=False)
    table.loc[table.index.repeat(WEIGHTS)].drop(columns="count").to_csv("copies.csv", index=False)
    flags = "--label label --standardize --pca 3"
    run(f"train svm d.csv --weights count {flags} -o weighted.h5")
    run(f"train svm copies.csv {flags} -o copies.h5")
    queries = table.drop(columns=["count", "label"])
    found = [
        distml.load(f"{name}.h5").decision_function(queries) for name in ("weighted", "copies")
    ]
    assert_allclose(*found, atol=5e-3)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_copies_of_a_row_are_still_copies_after_pca(run, dtype):
    wide = (X @ RANDOM.normal(size=(3, 40)) + RANDOM.normal(size=(90, 40))).astype(dtype)
    counts = np.append(WEIGHTS[:-1], 9 - WEIGHTS[:-1].sum() % 2)  # so that a block ends unevenly
    np.savez("d.npz", X=wide, y=Y, count=counts)
    np.savez("copies.npz", X=wide.repeat(counts, axis=0), y=Y.repeat(counts))
    run("train svm d.npz --weights count --pca 20 -o weighted.h5")
    run("train svm copies.npz --pca 20 -o copies.h5")
    weighted, copies = (distml.load(f"{name}.h5") for name in ("weighted", "copies"))
    assert len(copies[-1].support_vectors_) == len(weighted[-1].support_vectors_)
    assert_allclose(copies.predict_proba(wide), weighted.predict_proba(wide), atol=5e-3)


def test_weighted_scores_are_those_of_scikit_learn(run):
    TABLE.to_csv("d.csv", index=False)
    run("train gmm d.csv --weights count -o m.h5")
    result = run("evaluate m.h5 d.csv --weights count --json")
    report = run("report m.h5 d.csv --weights count -o r.html --json")
    assert report.json["error"] == result.json["error"]
    both, options = (Y, distml.load("m.h5").predict(TABLE[[*"abc"]])), {"sample_weight": WEIGHTS}
    expected = {
        "error": 1 - metrics.accuracy_score(*both, **options),
        "balanced_error": 1 - metrics.balanced_accuracy_score(*both, **options),
        "macro_f1": metrics.f1_score(*both, average="macro", **options),
        "rows": np.count_nonzero(WEIGHTS),
    }
    assert {key: result.json[key] for key in expected} == pytest.approx(expected)
    assert result.json["interval"][0] < expected["error"] < result.json["interval"][1]
    assert not result.err


@pytest.mark.parametrize(("learner", "flags"), [("gmm", "--weights count"), ("nca", "")])
def test_holdout_prints_what_evaluate_does(run, learner, flags):
    TABLE.assign(g=np.arange(90) // 45).to_csv("d.csv", index=False)
    command = f"train {learner} d.csv --label label --groups g --holdout 0.5 {flags} -o m.h5 --json"
    scores = run(command).json["holdout"]
    halves = []
    for half in TABLE[:45], TABLE[45:]:
        half.to_csv("half.csv", index=False)
        halves.append(run(f"evaluate m.h5 half.csv {flags} --json").json)
        if learner == "nca":
            halves[-1] |= run("evaluate m.h5 half.csv --retrieval --json").json
    keys = ["error", "balanced_error", "macro_f1", *["map_at_r"] * (learner == "nca")]
    assert [scores[key] for key in keys] in [[half[key] for key in keys] for half in halves]
    assert scores["groups"] == 1


def test_a_learner_without_weights_names_those_with_them(run):
    TABLE.to_csv("d.csv", index=False)
    assert "gmm, lmgmm, svm" in run("train lmnn d.csv --weights count -o m.h5").err


def test_a_class_without_weight_is_not_said_to_count_as_wrong(run, wine):
    table = wine[0].assign(w=(wine[0].grape != wine[0].grape.iloc[0]).astype(int))
    table.to_csv("d.csv", index=False)
    assert (
        "as wrong" not in run("train gmm d.csv -o m.h5 --label grape --weights w --holdout .3").err
    )
    assert "as wrong" in run("evaluate m.h5 d.csv").err
