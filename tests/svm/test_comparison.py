"""The paper's comparison: its protocols, and a whole run on a table of the user's own."""

import json
import sys

import numpy as np
import svm_comparison
from sklearn.datasets import load_iris
from sklearn.model_selection import RepeatedStratifiedKFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler


def test_draws_are_disjoint_and_have_the_papers_sizes():
    y = np.repeat([0, 1, 2], [20, 20, 4])
    study = svm_comparison.draws("faces", np.zeros((44, 99)), y, 2, 150, 5, 5)
    for train, test in study.splits:
        assert not set(train) & set(test)
        assert np.bincount(y[train]).tolist() == np.bincount(y[test]).tolist() == [5, 5, 2]
    assert study.n_components == 11


def test_a_run_matches_scikit_learn_and_shows_names_as_text(tmp_path, monkeypatch):
    X, y = load_iris(return_X_y=True)
    path = tmp_path / "a|<b>$\\x$.csv"
    np.savetxt(path, np.c_[X, y], delimiter=",", header="a,b,c,d,label")
    options = ["--rounds", "1", "--workers", "1", "--methods", "1-NN", "SVM", "GASVM1"]
    monkeypatch.setattr(sys, "argv", ["", str(tmp_path), "--tables", str(path), *options])
    svm_comparison.main()
    errors = json.loads((tmp_path / "errors.json").read_text())[path.stem]
    folds = RepeatedStratifiedKFold(n_splits=2, n_repeats=1, random_state=0)
    peer = make_pipeline(StandardScaler(), KNeighborsClassifier(1))
    assert np.allclose(errors["1-NN"], 1 - cross_val_score(peer, X, y, cv=folds))
    assert max(errors["SVM"] + errors["GASVM1"]) < 0.1
    assert "| a\\|&lt;b&gt;$\\\\x$ |" in (tmp_path / "errors.md").read_text(encoding="utf-8")
    assert (tmp_path / "errors.png").read_bytes().startswith(b"\x89PNG")
