"""Tables as they are, through every command."""

import io
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist
from sklearn.pipeline import make_pipeline

import distml
from distml.data.importers import formats


def printed(outcome):
    assert outcome.code == 0, outcome.err
    return pd.read_csv(io.StringIO(outcome.out), dtype={"predicted": str}, na_filter=False)


@pytest.fixture
def messy():
    """Only the soil tells the classes apart."""
    random = np.random.default_rng(0)
    table = pd.DataFrame({"plot_id": [f"p{row}" for row in range(160)]})
    table["rain"] = np.where(random.random(160) < 0.2, np.nan, random.normal(900, 200, 160))
    table["soil"] = random.choice(["clay", "sand", "peat"], 160)
    table["note"] = [f"seen by the gate, day {row}" for row in range(160)]
    table["label"] = np.where(table.soil == "clay", "oak", "pine")
    table[:120].to_csv("train.csv", index=False, na_rep="?")
    table[:119:-1].to_csv("test.csv", index=False)
    return table[:120], table[:119:-1]


@pytest.mark.parametrize("held_bytes", [2**26, 0])
def test_a_messy_table_needs_no_option(run, messy, monkeypatch, held_bytes):
    monkeypatch.setattr(formats, "HELD_BYTES", held_bytes)
    (train, test), columns = messy, ["rain", "soil", "note"]
    assert "free text or names of rows: 'note'" in run("train lmnn train.csv -o m.h5").err
    model = distml.load("m.h5")
    assert model.predict(test).tolist() == test.label.tolist()
    run("import test.csv -o test.h5")
    test.drop(columns=["note", "label"]).to_parquet("test.parquet", index=False)
    for name in ("test.csv", "test.h5", "test.parquet"):
        result = printed(run(f"predict m.h5 {name}"))
        assert result.to_numpy().tolist() == test[["plot_id", "label"]].to_numpy().tolist()
    for name in ("test.csv", "test.h5"):
        assert run(f"report m.h5 {name} -o r.html --json").json["error"] == 0
        page = Path("r.html").read_text("utf-8")
        assert page.index(">soil<") < page.index(">rain<")
    own = make_pipeline(distml.TableEncoder(), distml.KNeighborsClassifier())
    own.fit(train[columns], train.label)
    assert distml.write_report("r.html", own, distml.Dataset(test, test.label))["error"] < 0.1


def test_later_rows_may_have_new_categories_but_no_slips(run, messy):
    run("train gmm train.csv -o m.h5")
    Path("new.csv").write_text("soil,rain\nchalk,900\nCLAY,\n")
    assert printed(run("predict m.h5 new.csv")).predicted[1] == "oak"
    Path("new.csv").write_text("soil,rain\nclay,900\nclay,9oo\n")
    assert "line 3, column 2 ('rain'): '9oo'" in run("predict m.h5 new.csv").err


def test_a_model_of_a_table_without_gaps_takes_none(run, wine):
    run("train knn train.csv -o m.h5")
    wine[1].assign(ash=np.nan).to_csv("gaps.csv", index=False)
    assert "line 2, column 3 ('ash'): the value is missing" in run("predict m.h5 gaps.csv").err


@pytest.mark.parametrize("source", ["m.h5", "train.csv"])
def test_neighbors_are_named_by_their_ids(run, messy, source):
    train, test = messy
    run("train knn train.csv -o m.h5")
    encoder = distml.load("m.h5")[0]
    nearest = cdist(encoder.transform(test), encoder.transform(train)).argmin(axis=1)
    result = printed(run(f"neighbors {source} test.csv -k 1"))
    assert result.ids.tolist() == test.plot_id.tolist()
    assert result.neighbor_ids_1.tolist() == train.plot_id[nearest].tolist()


def test_a_model_remembers_its_id_column(run, wine):
    for name, table in zip(("a.csv", "b.csv"), wine, strict=True):
        table.assign(bottle=table.index / 4).to_csv(name, index=False)
    run("train knn a.csv -o m.h5 --id bottle")
    assert printed(run("predict m.h5 b.csv")).ids.tolist() == (wine[1].index / 4).tolist()


def test_rows_and_queries_may_be_different_datasets(run):
    rows, queries = np.split(np.random.default_rng(0).normal(size=(30, 3)), [20])
    with h5py.File("ann.h5", "w") as file:
        file.update(train=rows, test=queries)
    result = printed(run("neighbors ann.h5 ann.h5 --features train --query-features test -k 1"))
    assert result.neighbors_1.tolist() == cdist(queries, rows).argmin(axis=1).tolist()


@pytest.mark.parametrize(
    ("flags", "factor"), [("--metric cosine", 1), ("--normalize", 2), ("--metric inner_product", 0)]
)
def test_neighbors_by_angle(run, wine, flags, factor):
    train, test = (table.iloc[:, :-1].to_numpy() for table in wine)
    found = printed(run(f"neighbors train.csv test.csv -k 1 {flags}")).distances_1
    expected = cdist(test, train, "cosine") * factor if factor else -test @ train.T
    assert_allclose(found ** max(factor, 1), expected.min(axis=1), rtol=1e-6)


def test_transform_writes_one_column_of_lists(run, wine):
    run("train knn train.csv -o m.h5 --pca 3")
    run("transform m.h5 test.csv -o out.parquet --list-column embedding")
    rows = np.stack(pd.read_parquet("out.parquet").embedding)
    assert rows.dtype == np.float32
    assert_allclose(rows, distml.load("m.h5")[0].transform(wine[1].iloc[:, :-1]), rtol=1e-6)
    assert ".parquet" in run("transform m.h5 test.csv -o out.csv --list-column embedding").err


def without_names(table, columns, name):
    table[list(columns)].to_csv(name, index=False, header=False)


@pytest.mark.parametrize(
    ("trained", "options"),
    [("iabcy", "--drop 1 --label 5"), ("yiabc", "--drop 2 --label 1"), ("abcy", "")],
)
@pytest.mark.parametrize(
    "later", ["same", "unlabelled", "features", "features and labels", "counted"]
)
def test_columns_without_names_never_shift(run, trained, options, later):
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(80, 4)), columns=list("iabc"))
    table = table.assign(
        y=(table.a > 0).astype(int), n=range(80), i=random.integers(10**6, size=80)
    )
    without_names(table, trained, "train.csv")
    assert run(f"train knn train.csv -o m.h5 -k 1 {options}").code == 0
    columns = {
        "same": trained,
        "unlabelled": trained.replace("y", ""),
        "features": "abc",
        "features and labels": trained.replace("i", ""),
        "counted": "nabc",
    }[later]
    without_names(table, columns, "new.csv")
    outcome = run("predict m.h5 new.csv")
    if (later, trained) == ("features and labels", "iabcy"):
        assert "cannot tell which 3 of its 4 columns" in outcome.err
        outcome = run(f"predict m.h5 new.csv --label {columns.index('y') + 1}")
    assert printed(outcome).predicted.astype(int).tolist() == table.y.tolist()


@pytest.mark.parametrize("flag", ["", "--standardize", "--standardize --pca 5"])
def test_one_wild_cell_owns_none_of_the_added_steps(run, flag):
    random = np.random.default_rng(0)
    y = random.integers(3, size=400)
    X = random.normal(size=(400, 520)) + random.normal(size=(3, 520))[y] / 2
    np.savez("test.npz", X=X[300:], y=y[300:])
    X[5, 3], X[9] = -9999, -9999
    np.savez("train.npz", X=X[:300], y=y[:300])
    run(f"train knn train.npz -o m.h5 {flag}")
    assert run("evaluate m.h5 test.npz --json").json["error"] < 0.02
