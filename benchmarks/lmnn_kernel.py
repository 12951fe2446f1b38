"""Kernel LMNN against plain LMNN: on rings among columns of noise, and on USPS."""

import numpy as np
from sklearn.datasets import make_circles
from sklearn.pipeline import make_pipeline
from timing import data_folder

import distml


def rings():
    X, y = make_circles(2000, noise=0.08, factor=0.5, random_state=1)
    X = np.hstack([X, 0.5 * np.random.default_rng(1).standard_normal((len(X), 8))])
    return X[:1000], y[:1000], X[1000:], y[1000:]


def usps():
    train, test = (np.loadtxt(data_folder() / "usps" / f"zip.{s}.gz") for s in ("train", "test"))
    return train[:, 1:], train[:, 0], test[:, 1:], test[:, 0]


if __name__ == "__main__":
    learners = {"Euclidean": "passthrough", "LMNN": distml.LMNN(), "RBF": distml.KernelLMNN()}
    for table in (rings, usps):
        X, y, X_test, y_test = table()
        for name, learner in learners.items():
            model = make_pipeline(learner, distml.KNeighborsClassifier()).fit(X, y)
            print(f"{table.__name__}, {name}: {1 - model.score(X_test, y_test):.2%}", flush=True)
