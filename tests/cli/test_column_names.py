"""Columns are matched by name, in Python as on the command line."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn import decomposition, neighbors, preprocessing
from sklearn.pipeline import make_pipeline

import distml

pytestmark = pytest.mark.filterwarnings("error:X .* feature names")


def imported(table, name):
    table.to_csv(f"{name}.csv", index=False)
    distml.import_data(f"{name}.csv", f"{name}.h5", label="grape")
    return distml.read_hdf5(f"{name}.h5")


@pytest.fixture
def fitted(wine):
    """Return a model fitted on a file, and what scikit-learn predicts for the test rows."""
    train, test = wine
    data = imported(train, "train")
    model = make_pipeline(distml.StandardScaler(), distml.KNeighborsClassifier(1))
    peer = make_pipeline(preprocessing.StandardScaler(), neighbors.KNeighborsClassifier(1))
    peer.fit(train.iloc[:, :-1], train.grape)
    return model.fit(data.X, data.y), peer.predict(test.iloc[:, :-1])


def test_a_model_fitted_on_a_file_finds_its_columns_in_another(run, wine, fitted):
    (model, expected), test = fitted, wine[1]
    for table in (test, test.iloc[:, ::-1].assign(extra=1.0)):
        assert_array_equal(model.predict(imported(table, "other").X), expected)
    distml.save(model, "model.h5")
    assert run("evaluate model.h5 other.csv --json").json["error"] == np.mean(
        expected != test.grape
    )
    with pytest.raises(ValueError, match="lacks the column 'hue'"):
        model.predict(imported(test.rename(columns={"hue": "tint"}), "other").X)


@pytest.mark.parametrize("kind", ["file", "array", "frame"])
def test_evaluate_and_the_report_match_columns(wine, fitted, kind):
    (model, expected), (train, test) = fitted, wine
    frame, y = test.iloc[:, -2::-1], test.grape.to_numpy()
    data = {
        "file": imported(test.iloc[:, ::-1], "reversed"),
        "array": distml.Dataset(frame.to_numpy(), y, feature_names=frame.columns.to_numpy()),
        "frame": distml.Dataset(frame, y),
    }[kind]
    assert distml.evaluate(model, data).error == np.mean(expected != y)
    for columns in (train[["proline", "hue"]], train.iloc[:, :-1].to_numpy()):
        baseline = distml.KNeighborsClassifier(1).fit(columns, train.grape)
        queries = test[columns.columns] if columns.shape[1] == 2 else test.iloc[:, :-1].to_numpy()
        facts = distml.write_report("report.html", model, data, baseline=baseline)
        assert facts["error"] == np.mean(expected != y)
        assert facts["baseline_error"] == np.mean(baseline.predict(queries) != y)


def test_neighbors_follow_steps_that_change_the_columns(run, wine):
    train, test = (table.iloc[:, :-1] for table in wine)
    run("train knn train.csv --pca 3 -o model.h5")
    assert run("neighbors model.h5 test.csv -k 1 -o near.csv").code == 0
    pca = decomposition.PCA(3).fit(train)
    distances = cdist(pca.transform(test), pca.transform(train))
    assert_allclose(pd.read_csv("near.csv").distances_1, distances.min(axis=1), rtol=1e-5)


def test_a_model_without_one_metric_is_not_transformed_by_its_scaler(run):
    run("train oasis train.csv --standardize --C 0.1 -o model.h5")
    assert "no single learned metric" in run("transform model.h5 test.csv -o mapped.csv").err
    assert not Path("mapped.csv").exists()
    run("train gmm train.csv -o model.h5")
    assert "give the training data" in run("neighbors model.h5 test.csv").err
