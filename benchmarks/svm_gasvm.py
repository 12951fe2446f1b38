"""GASVM with its defaults: on noisy columns, on a large set, and against a grid search."""

import argparse
import os
import time
from functools import partial

import numpy as np
from sklearn.datasets import load_iris
from sklearn.model_selection import ParameterGrid, RepeatedStratifiedKFold
from sklearn.svm import SVC
from svm_data import load
from svm_methods import METHODS, WIDTHS, grid_search
from timing import peak_megabytes, race

import distml


def noise(_):
    """Iris with 20 more columns of unit noise, by 10 rounds of 2-fold cross-validation."""
    X, y = load_iris(return_X_y=True)
    X = np.hstack([X, np.random.default_rng(0).normal(size=(len(X), 20))])
    splits = list(RepeatedStratifiedKFold(n_splits=2, n_repeats=10, random_state=0).split(X, y))
    for method in ("OSVM", "GASVM1", "GASVM2"):
        scores = [METHODS[method](X[a], y[a]).score(X[b], y[b]) for a, b in splits]
        print(f"{method}: {1 - np.mean(scores):.2%}")


def fit(name):
    """The time, memory and test error of GASVM1."""
    X, y, X_test, y_test = load(name)
    model = distml.GASVM()
    (seconds,) = race({"fit": partial(model.fit, X, y)}, repeats=1, warm_up=False).values()
    error = 1 - model.score(X_test, y_test)
    print(f"{seconds:.1f} s, {peak_megabytes():.0f} MB, error {error:.2%}")
    print(f"scaling {model.scaling_}, {model.metric_learner_}, C {model.C_}")


def grid(name):
    """Estimate OSVM's time from one class in one fold of each cell, given perfect use of cores."""
    X, y, _, _ = load(name)
    search, classes = grid_search(WIDTHS), np.unique(y)
    train, test = next(search.cv.split(X, y))
    started = time.process_time()
    for index, cell in enumerate(ParameterGrid(search.param_grid)):
        svc = SVC(C=cell["estimator__C"], gamma=cell["estimator__gamma"])
        svc.fit(X[train], y[train] == classes[index % len(classes)]).decision_function(X[test])
    sampled = time.process_time() - started
    whole = sampled * len(classes) * search.cv.n_splits / os.cpu_count()
    print(f"{sampled:.1f} s for the sample, so about {whole:.0f} s for the search")


if __name__ == "__main__":
    checks = {check.__name__: check for check in (noise, fit, grid)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("check", choices=checks)
    parser.add_argument("data", nargs="?", default="letter", help="mnist or a UCI table")
    arguments = parser.parse_args()
    checks[arguments.check](arguments.data)
