"""Each command gives what the library, or scikit-learn, gives."""

import io
import shlex
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from scipy.spatial.distance import cdist
from sklearn.metrics import confusion_matrix
from sklearn.pipeline import make_pipeline

import distml
from distml.app.cli.parser import build_parser
from distml.catalog import ESTIMATORS, resolve

LEARNERS = {entry.command: name for name, entry in ESTIMATORS.items() if entry.command}
COMMANDS = "compare train evaluate report predict transform neighbors import info".split()  # noqa: SIM905


def features(table):
    return table.drop(columns="grape").to_numpy()


def baseline_command(command, last_step):
    if name := ESTIMATORS[LEARNERS[command]].baseline:
        return ESTIMATORS[name].command + " --max-iter 0" * (name == LEARNERS[command])
    is_vote = command != "knn" and hasattr(last_step, "n_neighbors")
    return "knn" if is_vote else None


def printed(outcome):
    return pd.read_csv(io.StringIO(outcome.out), dtype={"predicted": str}, na_filter=False)


@pytest.mark.parametrize("command", sorted(LEARNERS.keys() - {"auto"}))
def test_every_learner_trains_evaluates_and_reports_as_the_library_does(run, wine, command):
    train, test = wine
    steps = [distml.StandardScaler(), resolve(LEARNERS[command])()]
    steps += [] if hasattr(steps[-1], "predict") else [distml.KNeighborsClassifier()]
    if hasattr(steps[-1], "kneighbors"):
        steps[-1].set_params(n_neighbors="auto")
    predicted = make_pipeline(*steps).fit(features(train), train.grape).predict(features(test))

    assert run(f"train {command} train.csv -o m.h5 --standardize --json").json["rows"] == 89
    result = run("evaluate m.h5 test.csv --json").json
    assert result["error"] == np.mean(predicted != test.grape)
    assert result["confusion"] == confusion_matrix(test.grape, predicted).tolist()
    assert printed(run("predict m.h5 test.csv")).predicted.tolist() == predicted.tolist()
    report = run("report m.h5 test.csv -o r.html --json").json
    assert report["error"] == result["error"]
    assert LEARNERS[command] in run("info m.h5 --json").json["steps"]

    plain = baseline_command(command, steps[-1])
    if plain:
        run(f"train {plain} train.csv -o plain.h5 --standardize")
    expected = plain and run("evaluate plain.h5 test.csv --json").json["error"]
    assert report.get("baseline_error") == expected


def test_a_report_on_the_training_rows_says_so(run):
    run("train knn train.csv -o m.h5")
    for name in ("train", "test"):
        notices = run(f"report m.h5 {name}.csv -o r.html").err
        assert ("too optimistic" in notices) == (name == "train")
        assert ("was trained on" in Path("r.html").read_text("utf-8")) == (name == "train")


def test_flags_reach_the_estimators(run):
    run(
        "train lmnn train.csv -o m.h5 -k 2 --C 0.5 --loss squared_hinge --init pca --pca 4 --seed 7"
    )
    pca, lmnn = distml.load("m.h5")
    assert (pca.n_components, lmnn.n_neighbors, lmnn.C, lmnn.random_state) == (4, 2, 0.5, 7)
    assert (lmnn.loss, lmnn.init) == ("squared_hinge", "pca")
    run("train gasvm train.csv -o m.h5 --metric-learner lmnn --per-class --seed 7 --no-baseline")
    model = distml.load("m.h5")
    assert (type(model.metric_learner), model.metric_learner.random_state) == (distml.LMNN, 7)
    assert model.per_class is True


def test_groups_and_lengths_go_to_the_methods_that_take_them(run, wine, monkeypatch):
    seen, kind = {}, distml.KNeighborsClassifier
    fit, predict = kind.fit, kind.predict
    monkeypatch.setattr(
        kind, "fit", lambda s, X, y, groups: seen.update(fit=groups) or fit(s, X, y)
    )
    monkeypatch.setattr(
        kind, "predict", lambda s, X, lengths: seen.update(predict=lengths) or predict(s, X)
    )
    data = distml.Dataset(features(wine[0]), wine[0].grape, np.arange(89) // 9, np.array([80, 9]))
    distml.write_hdf5("data.h5", data)
    run("train knn data.h5 -o m.h5 --pca 3")
    run("evaluate m.h5 data.h5")
    assert_array_equal(seen["fit"], data.groups)
    assert_array_equal(seen["predict"], data.lengths)


def test_wide_data_is_reduced_first_and_that_is_said(run):
    np.savez("wide.npz", X=np.random.default_rng(0).normal(size=(20, 501)), y=np.arange(20) % 2)
    assert "--pca 0 turns this off" in run("train knn wide.npz -o m.h5").err
    assert distml.load("m.h5")[0].n_components == 0.95
    run("train knn wide.npz -o m.h5 --pca 0")
    assert isinstance(distml.load("m.h5"), distml.KNeighborsClassifier)


def test_columns_are_matched_by_name_in_every_format(run, wine):
    run("import train.csv -o train.h5")
    run("train lmnn train.h5 -o m.h5")
    expected = run("predict m.h5 test.csv").out
    shuffled = wine[1].iloc[:, ::-1].rename(columns=str.upper)
    shuffled.to_csv("shuffled.csv", index=False, sep=";", decimal=",")
    shuffled.to_parquet("shuffled.parquet", index=False)
    run("import shuffled.csv -o shuffled.h5")
    for name in ("shuffled.csv", "shuffled.parquet", "shuffled.h5"):
        outcome = run(f"predict m.h5 {name}")
        assert outcome.out == expected
        assert "warning" not in outcome.err


def test_a_table_without_names_is_read_again_as_it_was_in_training(run, wine):
    for name, table in zip(("a.csv", "b.csv"), wine, strict=True):
        table.iloc[:, ::-1].assign(note="x").to_csv(name, index=False, header=False)
    run("train knn a.csv -o m.h5 --label 1 --drop 15")
    run("train knn train.csv -o named.h5")
    assert run("evaluate m.h5 b.csv --json").json == run("evaluate named.h5 test.csv --json").json


def test_transform_writes_data_that_trains_to_the_same_predictions(run, wine):
    run("train lmnn train.csv -o m.h5")
    for name in ("train", "test"):
        run(f"transform m.h5 {name}.csv -o mapped_{name}.h5 --partition-rows 10")
    metric = distml.load("m.h5").components_
    assert_allclose(distml.read_hdf5("mapped_test.h5").X, features(wine[1]) @ metric.T, atol=1e-9)
    run("train knn mapped_train.h5 -o knn.h5")
    assert run("predict knn.h5 mapped_test.h5").out == run("predict m.h5 test.csv").out


@pytest.mark.parametrize("source", ["m.h5", "train.csv"])
def test_neighbors_match_brute_force(run, wine, source):
    run("train knn train.csv -o m.h5")
    wine[0].drop(columns="grape").to_csv("train.csv", index=False)
    assert run(f"neighbors {source} test.csv -k 4 -o n.h5 --partition-rows 10").code == 0
    distances = cdist(features(wine[1]), features(wine[0]))
    with h5py.File("n.h5") as file:
        assert_array_equal(file["neighbors"], distances.argsort(kind="stable")[:, :4])
        assert_allclose(file["distances"], np.sort(distances)[:, :4])


@pytest.mark.parametrize("labels", [{"grape": ["a", "b", "c"]}, {"class": [0, 500, 900]}])
def test_labels_beside_searched_rows_are_not_features(run, labels):
    pd.DataFrame({"x": [0, 1, 2], "y": [0, 3, 4]} | labels).to_csv("rows.csv", index=False)
    table = printed(run("neighbors rows.csv rows.csv -k 2"))
    assert_allclose(table.distances_2, np.sqrt([10, 2, 2]))


def test_predictions_carry_the_rows_names_and_probabilities(run, wine):
    run("train gmm train.csv -o m.h5")
    wine[1].assign(bottle=[f"b{row}" for row in range(89)]).to_csv("named.csv", index=False)
    table = printed(run("predict m.h5 named.csv --id bottle --probabilities --partition-rows 10"))
    assert table.ids.tolist() == [f"b{row}" for row in range(89)]
    likeliest = table.filter(like="probability").idxmax(axis=1)
    assert likeliest.tolist() == ("probability_" + table.predicted).tolist()


def test_new_images_are_scaled_as_the_training_images_were(run):
    for folder, shade in (("all/dark", 10), ("all/light", 200), ("new", 190)):
        Path(folder).mkdir(parents=True)
        Image.new("RGB", (shade, 9), (shade,) * 3).save(f"{folder}/a.png")
    run("train knn all -o m.h5 -k 1 --resize 4x4 --gray")
    assert printed(run("predict m.h5 new")).to_numpy().tolist() == [["a.png", "light"]]


def test_info_describes_data_and_lists_what_it_cannot_choose_from(run):
    facts = run("info train.csv --json").json
    assert (facts["rows"], facts["columns"], facts["label"]) == (89, 13, "grape")
    assert facts["classes"] == {"007": 30, "NA": 35, "red": 24}
    with h5py.File("other.h5", "w") as file:
        file.update(a=np.eye(3), b=np.eye(4))
    assert "b: (4, 4) float64" in run("info other.h5").out


def test_worker_processes_give_the_same_model(run):
    run("train lmnn train.csv -o threads.h5 --threads 1 --partition-rows 30")
    line = "train lmnn train.csv -o workers.h5 --workers 1 --memory-limit 2GB --partition-rows 30"
    subprocess.run([sys.executable, "-m", "distml", *line.split()], check=True)
    assert_array_equal(distml.load("workers.h5").components_, distml.load("threads.h5").components_)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("train knn absent.csv -o m.h5", "no such file: absent.csv"),
        ("train knn train.csv -o absent/m.h5", "there is no folder"),
        ("train knn train.csv -o train.csv", "also an input"),
        ("train knn t*.csv -o link.csv", "also an input"),
        ("train knn train.csv -o m.h5 --label colour", "no column 'colour'"),
        ("train knn train.csv -o m.h5 -k 1000", "1000"),
        ("train knn train.csv -o m.h5 --pca many", "'many'"),
        ("train lmnn train.csv -o m.h5 --C -1", "C must be"),
        ("train lmnn train.csv -o m.h5 --neighbours 2", "unrecognized arguments"),
        ("train lmnn train.csv -o m.h5 --neighbours 2", "2 (see distml train lmnn --help)"),
        ("train knn train.csv -o m.h5 --threads 0", "--threads must be"),
        ("train knn m.h5 -o other.h5", "is a model"),
        ("evaluate test.csv m.h5", "test.csv is not a distml model"),
        ("evaluate m.h5 short.csv", "lacks the column 'ash'"),
        ("evaluate m.h5 unlabelled.csv", "no column of labels"),
        ("predict m.h5 test.csv -o m.h5", "also an input"),
        ("predict m.h5 test.csv -o out.xlsx", "end it in one of .h5"),
        ("transform m.h5 test.csv", "no single learned metric"),
        ("report m.h5 test.csv -o train.csv", ".html"),
        ("import train.csv -o train.csv", "also an input"),
        ("import train.csv -o x.csv", "end it in .h5"),
        ("import train.csv -o x.h5 --hop 5", "--hop needs --format"),
    ],
)
def test_bad_input_exits_2_with_one_line_and_changes_no_file(run, wine, line, message):
    run("train knn train.csv -o m.h5")
    wine[1].drop(columns="ash").to_csv("short.csv", index=False)
    wine[1].drop(columns="grape").to_csv("unlabelled.csv", index=False)
    Path("link.csv").symlink_to("test.csv")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    outcome = run(f"{line} --quiet")
    [complaint] = [text for text in outcome.err.splitlines() if "as the labels" not in text]
    assert (outcome.code, outcome.out) == (2, "")
    assert complaint.startswith("distml: error: ")
    assert message in complaint
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_labels_cannot_steer_the_terminal(run):
    Path("t.csv").write_text("x,label\n1,\x1b[2J\n2,b\n")
    run("train knn t.csv -o m.h5 -k 1")
    shown = run("evaluate m.h5 t.csv").out
    assert "\\x1b[2J" in shown
    assert "\x1b" not in shown


@pytest.mark.parametrize("command", COMMANDS + [f"train {name}" for name in LEARNERS])
def test_help_shows_an_example_that_parses(run, command):
    example = run(f"{command} --help").out.split("example:")[1]
    assert example.split()[1] == command.split()[0]
    assert build_parser().parse_args(shlex.split(example)[1:]).handler


@pytest.mark.parametrize("command", LEARNERS)
def test_every_learners_flag_has_help_from_the_docstring(run, command):
    assert "VALUE (default" not in " ".join(run(f"train {command} --help").out.split())


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "distml", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "distml.app.cli.parser" in result.stderr
    assert not [name for name in ("numpy", "dask", "h5py", "tqdm") if name in result.stderr]
