"""`distml compare`, and every command on the model of `distml train auto`."""

import re
from pathlib import Path

import numpy as np
import pytest

import distml


def without_times(records):
    return [{key: value for key, value in r.items() if "seconds" not in key} for r in records]


def test_the_table_the_json_and_the_page_agree_with_the_library(run, wine):
    expected = distml.AutoClassifier(scoring="macro_f1", refit=False)
    expected.fit(wine[0].drop(columns="grape"), wine[0].grape)
    Path("train.csv").rename("<i>.csv")
    facts = run("compare <i>.csv --score macro-f1 --json -o page.html").json
    assert without_times(facts["learners"]) == expected.results_
    assert all(r["fit_seconds"] > 0 < r["predict_seconds_per_row"] for r in facts["learners"])
    page, outcome = Path("page.html").read_text(), run("compare <i>.csv --score macro-f1")
    for record, line in zip(facts["learners"], outcome.out.splitlines()[1:], strict=False):
        assert re.match(rf"{record['learner']} +{record['score']:.2%}.*{record['status']}$", line)
        assert "{:.2%} to {:.2%}".format(*record["interval"]) in page
    assert "<i>" not in page
    assert outcome.err.count("\n") <= 4  # the fits inside are silent


@pytest.mark.parametrize("learners", ["lmnn", "lmgmm", "knn"])
def test_every_command_takes_the_model_as_it_does_the_winners_own(run, wine, learners):
    for name, table in zip(("train", "test"), wine, strict=True):
        table = table.assign(soil=np.where(table.ash > 2.3, "clay", "sand"), name=table.index)
        table.assign(hue=table.hue.mask(table.index % 9 == 0)).to_csv(f"{name}.csv", index=False)
    flags = "train.csv --label grape --id name --seed 3"
    found = run(f"train auto {flags} -o auto.h5 --learners {learners} --json").json["comparison"]
    run(f"train {found['winner']} {flags} -o own.h5")
    for command in ("predict", "evaluate", "transform", "neighbors", "report --json -o page.html"):
        own, auto = (run(f"{command} {model}.h5 test.csv") for model in ("own", "auto"))
        assert (auto.code, auto.out) == (own.code, own.out)
    assert "won the comparison" in Path("page.html").read_text()
    assert run("info auto.h5 --json").json["comparison"] == found
    assert re.search(r"comparison:\n +learner +error", run("info auto.h5").out)
    assert distml.load("auto.h5").results_ == without_times(found["learners"])


def test_both_commands_take_weights(run, wine):
    table, weights = wine[0], np.arange(len(wine[0])) % 3
    table.assign(trust=weights).to_csv("train.csv", index=False)
    expected = distml.AutoClassifier("lmgmm")
    expected.fit(table.drop(columns="grape"), table.grape, sample_weight=weights)
    flags = "train.csv --label grape --weights trust --learners lmgmm --json"
    compared, trained = run(f"compare {flags}").json, run(f"train auto {flags} -o auto.h5").json
    for found in (compared, trained["comparison"]):
        assert without_times(found["learners"]) == expected.results_


def test_a_page_needs_its_ending_before_any_work(run):
    assert "end it in .html" in run("compare train.csv -o model.h5").err
