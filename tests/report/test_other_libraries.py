"""`evaluate` and `write_report` take what scikit-learn's own `score` takes."""

import numpy as np
import pandas as pd
import pytest
from sklearn import decomposition, neighbors, preprocessing
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_wine
from sklearn.feature_selection import SelectKBest
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

import distml

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

FRAME, CODES = load_wine(return_X_y=True, as_frame=True)
Y = np.array(["red", "rosé", "white"])[CODES]
GAPS = FRAME.mask(np.random.default_rng(0).random(FRAME.shape) < 0.1)
TEXT = FRAME.assign(shade=np.where(FRAME["hue"] > 1, "light", "dark"))


def encoded(**options):
    rest = preprocessing.StandardScaler()
    return make_column_transformer(
        (preprocessing.OneHotEncoder(), ["shade"]), remainder=rest, **options
    )


MODELS = {
    "before ours": (FRAME.to_numpy(), [preprocessing.StandardScaler(), distml.LMNNClassifier()]),
    "of our names": (FRAME, [decomposition.PCA(4), neighbors.KNeighborsClassifier()]),
    "after ours": (FRAME, [distml.StandardScaler(), SelectKBest(k=3), distml.PCA(2), SVC()]),
    "gaps": (GAPS, [SimpleImputer(), distml.KNeighborsClassifier()]),
    "text": (TEXT, [encoded(), distml.GMMClassifier()]),
    "sparse": (TEXT, [encoded(sparse_threshold=1), LogisticRegression()]),
    "wrapped": (FRAME, [GridSearchCV(distml.KNeighborsClassifier(), {"n_neighbors": [1, 5]})]),
}


@pytest.mark.parametrize("name", MODELS)
def test_the_errors_are_those_of_score(name, tmp_path):
    X, steps = MODELS[name]
    model = make_pipeline(*steps).fit(X[::2], Y[::2])
    error = pytest.approx(1 - model.score(X[1::2], Y[1::2]))
    turned = X[X.columns[::-1]] if isinstance(X, pd.DataFrame) else X
    test = distml.Dataset(turned[1::2], Y[1::2])
    assert distml.evaluate(model, test).error == error
    facts = distml.write_report(tmp_path / "page.html", model, test, baseline=model)
    assert facts["error"] == facts["baseline_error"] == error


def test_a_baseline_is_not_taken_for_our_class_of_its_name(tmp_path):
    X = FRAME.to_numpy()
    distml.write_hdf5(tmp_path / "test.h5", distml.Dataset(X[1::2], Y[1::2]))
    model = distml.GMMClassifier().fit(X[::2], Y[::2])
    baseline = neighbors.KNeighborsClassifier(metric="manhattan").fit(X[::2], Y[::2])
    test = distml.read_hdf5(tmp_path / "test.h5")
    facts = distml.write_report(tmp_path / "page.html", model, test, baseline=baseline)
    assert facts["baseline_error"] == pytest.approx(1 - baseline.score(X[1::2], Y[1::2]))
    assert "Baseline: KNeighborsClassifier" in (tmp_path / "page.html").read_text()
