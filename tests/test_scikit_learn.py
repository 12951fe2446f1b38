"""Every public estimator works with the rest of scikit-learn, pandas, pickle and joblib."""

import pickle

import dask
import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy.sparse import issparse
from sklearn.base import clone
from sklearn.datasets import load_iris
from sklearn.model_selection import GridSearchCV, StratifiedKFold, cross_val_score
from sklearn.pipeline import Pipeline

import distml
from distml.catalog import ESTIMATORS, resolve

IRIS = load_iris(as_frame=True)
X = IRIS.data[::2]
Y = pd.Series(IRIS.target_names[IRIS.target[::2]], X.index, dtype="category")
FOLDS = StratifiedKFold(2)

PREDICTING = [name for name in ESTIMATORS if name != "NearestNeighbors"]
TRANSFORMING = [name for name in ESTIMATORS if hasattr(resolve(name)(), "transform")]
TRANSFORMING.remove("KNeighborsTransformer")  # a sparse graph is no frame, as in scikit-learn


def classifier(name):
    steps = [("step", resolve(name)())]
    vote = [] if hasattr(steps[0][1], "predict") else [("vote", distml.KNeighborsClassifier())]
    return Pipeline(steps + vote)


def dense(result):
    return result.toarray() if issparse(result) else result


def scores_by_hand(model):
    rows, labels = X.to_numpy(), np.array(Y, str)
    return [
        np.mean(clone(model).fit(rows[train], labels[train]).predict(rows[test]) == labels[test])
        for train, test in FOLDS.split(rows, labels)
    ]


@pytest.mark.parametrize("name", PREDICTING)
def test_model_selection_on_a_frame_matches_a_loop_also_inside_workers(name, client):
    model = classifier(name)
    with dask.config.set(scheduler="threads"):
        expected = scores_by_hand(model)
        search = GridSearchCV(model, {"step": [model[0]]}, cv=FOLDS, refit=False).fit(X, Y)
    assert min(expected) > 0.8
    assert search.best_score_ == pytest.approx(np.mean(expected))
    with joblib.parallel_config(backend="dask", client=client):
        assert cross_val_score(model, X, Y, cv=FOLDS, n_jobs=2).tolist() == expected


@pytest.mark.parametrize("name", ESTIMATORS)
def test_a_fitted_model_survives_pickle_and_a_model_file(name, tmp_path):
    model = resolve(name)().fit(X, Y)
    method = next(m for m in ("predict", "transform", "kneighbors") if hasattr(model, m))
    distml.save(model, tmp_path / "model.h5")
    for copy in (pickle.loads(pickle.dumps(model)), distml.load(tmp_path / "model.h5")):
        expected = dense(getattr(model, method)(X))
        assert_array_equal(dense(getattr(copy, method)(X)), expected)
        if name == "TableEncoder":  # it matches columns by name
            assert_array_equal(copy.transform(X.iloc[:, ::-1]), expected)
            continue
        with pytest.raises(ValueError, match="same order"):
            getattr(copy, method)(X.iloc[:, ::-1])


@pytest.mark.parametrize("name", TRANSFORMING)
def test_set_output_gives_a_frame_with_the_same_index(name):
    model = resolve(name)().fit(X, Y)
    array = model.transform(X)
    frame = model.set_output(transform="pandas").transform(X)
    assert_array_equal(frame, array)
    assert frame.index.equals(X.index)
    assert list(frame) == list(model.get_feature_names_out())


def test_a_pipeline_set_to_give_frames_can_be_evaluated(tmp_path):
    model = Pipeline([("pca", distml.PCA(2)), ("lmnn", distml.LMNNClassifier())])
    model.set_output(transform="pandas").fit(X, Y)
    facts = distml.write_report(tmp_path / "report.html", model, distml.Dataset(X, Y))
    assert facts["error"] == pytest.approx(1 - model.score(X, Y))
