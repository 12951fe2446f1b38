"""`train --holdout` scores a model on rows that none of its steps has seen."""

import io

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest

import distml


def test_the_score_is_that_of_the_saved_model_on_the_rows_that_it_lacks(run, wine):
    table = wine[0].reset_index(drop=True)
    line = "train knn train.csv -o m.h5 -k 1 --standardize --holdout 0.3"
    facts = run(f"{line} --json").json
    nearest = pd.read_csv(io.StringIO(run("neighbors m.h5 train.csv -k 1").out))
    is_kept = nearest.iloc[:, 1] < 1e-9
    assert nearest.iloc[:, 2][is_kept].tolist() == table.index[is_kept].tolist()
    assert (facts["rows"], facts["holdout"]["rows"]) == (is_kept.sum(), 26)
    model, X = distml.load("m.h5"), table.drop(columns="grape")
    assert model[0].mean_ == pytest.approx(X[is_kept].mean())
    assert facts["holdout"]["error"] == np.mean(model.predict(X[~is_kept]) != table.grape[~is_kept])
    assert f"held out: error {facts['holdout']['error']:.2%}" in run(line).out


@pytest.mark.parametrize("flag", ["--groups", "--sequences"])
def test_near_copies_stay_on_one_side(run, flag):
    random, units = np.random.default_rng(0), np.repeat(np.arange(200), 5)
    table = pd.DataFrame(random.normal(size=(200, 4))[units], columns=list("abcd"))
    table.assign(unit=units, label=random.integers(2, size=200)[units]).to_csv("d.csv", index=False)
    scores = run(f"train knn d.csv -o m.h5 -k 1 {flag} unit --holdout .4 --json").json["holdout"]
    assert scores["interval"][0] < 0.5 < scores["interval"][1]


def test_copies_stay_on_one_side_and_count_once_in_the_interval(run):
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(200, 4)), columns=list("abcd"))
    table = table.assign(label=random.integers(2, size=200)).loc[np.repeat(np.arange(200), 5)]
    table.to_csv("d.csv", index=False)
    scores = run("train knn d.csv -o m.h5 -k 1 --holdout .4 --json").json["holdout"]
    exact = binomtest(round(80 * scores["error"]), 80).proportion_ci()
    assert scores["interval"] == pytest.approx(exact, abs=0.01)
    assert exact.low < 0.5 < exact.high


def test_a_share_that_the_groups_rule_out_is_reported(run, wine):
    wine[0].assign(site=np.arange(len(wine[0])) % 2).to_csv("d.csv", index=False)
    line = "train knn d.csv -o m.h5 --label grape --groups site --holdout 0.1"
    assert "of the rows are held out, as no group is split" in run(line).err


@pytest.mark.parametrize("share", ["0", "1", "20", "nan", "some"])
def test_a_share_that_is_none_is_refused(run, share):
    assert "between 0 and 1" in run(f"train knn train.csv -o m.h5 --holdout {share}").err


def test_normalize_comes_last_and_leaves_oasis_its_own_flag(run):
    run("train knn train.csv -o m.h5 --normalize --pca 3")
    assert isinstance(distml.load("m.h5")[1], distml.Normalizer)
    run("train oasis train.csv -o m.h5 --no-normalize")
    assert distml.load("m.h5").normalize is False
