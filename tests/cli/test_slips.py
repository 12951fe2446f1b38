"""Files and flags that are a little off the beaten track."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

import distml
from distml.app.cli.learners import build_learner
from distml.app.cli.parser import build_parser


@pytest.mark.parametrize(
    ("command", "output"),
    [
        ("train knn train.csv", "test.csv"),
        ("train knn train.csv", "data.h5"),
        ("import train.csv", "model.h5"),
        ("neighbors data.h5 test.csv", "model.h5"),
    ],
)
def test_models_and_data_do_not_replace_each_other(run, command, output):
    for _ in range(2):  # but each replaces its own kind
        assert run("import test.csv -o data.h5").code == 0
        assert run("train knn test.csv -o model.h5").code == 0
    before = Path(output).read_bytes()
    assert run(f"{command} -o {output}").code == 2
    assert Path(output).read_bytes() == before


def test_too_many_components_are_blamed_on_the_flag(run):
    assert "--pca must be a count up to 13" in run("train knn train.csv --pca 20 -o model.h5").err


def learner(line):
    return build_learner(build_parser().parse_args(f"train {line} in.csv -o m.h5".split()))[0]


def test_a_learner_is_named_by_its_class_or_command():
    words = ("lmnn", "mmlmnn", "klmnn", "KernelLMNN")
    kinds = [type(learner(f"gasvm --metric-learner {word}").metric_learner) for word in words]
    assert kinds == [distml.LMNN, distml.MultiMetricLMNN, distml.KernelLMNN, distml.KernelLMNN]
    assert learner("lmnn --init pca").init == "pca"


@pytest.mark.parametrize("extension", ["pgm", "png", "jpg", "bmp", "gif", "tiff", "webp"])
def test_one_image_is_one_row(run, extension):
    Image.new("L", (3, 2), 128).save(f"one.{extension}")
    assert run(f"import one.{extension} --no-label --gray -o one.h5").code == 0
    assert_array_equal(distml.read_hdf5("one.h5").X, [[128] * 6])


def test_text_like_a_formula_is_read_back_as_it_was(run):
    labels = ["=x", "'=x", "-a", "'b", "-1"]
    pd.DataFrame({"a": np.arange(5.0), "@kind": labels}).to_parquet("in.parquet")
    run("train knn in.parquet -k 1 --standardize -o model.h5")
    run("transform model.h5 in.parquet -o out.csv")
    assert pd.read_csv("out.csv")["'@kind"][0] == "'=x"
    run("import out.csv --label @kind -o out.h5")
    assert distml.read_hdf5("out.h5").y.tolist() == labels


def test_a_table_from_r_keeps_its_names(run):
    Path("r.txt").write_text('"a" "b" "kind"\n"1" 0.5 2 "u"\n"2" 1.5 3 "v"\n"3" 2.5 4 "u"\n')
    assert run("import r.txt -o r.h5").code == 0
    data = distml.read_hdf5("r.h5")
    assert (data.feature_names.tolist(), data.ids.tolist()) == (["a", "b"], [1, 2, 3])
    assert_array_equal(data.X, [[0.5, 2], [1.5, 3], [2.5, 4]])


def test_sequences_come_from_a_column_and_survive_transform(run, wine):
    table = wine[0].assign(take=np.repeat(["a", "b", "a"], [20, 39, 30]))
    table[:30].to_csv("first.csv", index=False)
    table[30:].to_parquet("second.parquet")
    data = "first.csv second.parquet --label grape --sequences take"
    run(f"train knn {data} --standardize -o model.h5")
    run(f"transform model.h5 {data} -o mapped.h5")
    run(f"transform model.h5 {data} -o mapped.csv")
    run("import mapped.csv --sequences sequence -o again.h5")
    for name in ("mapped.h5", "again.h5"):
        assert distml.read_hdf5(name).lengths.tolist() == [20, 39, 30]
    assert "a column of a table" in run("train knn mapped.h5 --sequences take -o model.h5").err
    assert "one sequence" in run("train lmhmm train.csv --max-iter 0 -o model.h5").err


def test_the_report_on_sequences_explains_itself(run, wine):
    wine[0].assign(take=np.arange(89) // 10).to_csv("takes.csv", index=False)
    data = "takes.csv --sequences take"
    run(f"train lmhmm {data} --pca 2 --max-iter 0 -o plain.h5")
    model = distml.load("plain.h5")
    model[-1].history_ = [{"objective": 1.0, "C": 0.1}, {"objective": 2.0, "C": 0.3}]
    distml.save(model, "model.h5")
    rate = run(f"evaluate plain.h5 {data} --json").json["phone_error"]
    assert run(f"report model.h5 {data} --baseline plain.h5 -o page.html").code == 0
    page = Path("page.html").read_text()
    assert f"against the baseline's {rate:.2%}" in page
    assert "C grows from 0.1 to 0.3" in page
    assert "no view after it" in page
