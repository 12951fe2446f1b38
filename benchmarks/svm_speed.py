"""OneVsAllSVC, fit plus predict, against scikit-learn and oneDAL on every core."""

import argparse
from functools import partial

import numpy as np
from sklearn.multiclass import OneVsRestClassifier
from sklearn.svm import SVC
from sklearnex.svm import SVC as OneDalSVC
from svm_data import load
from timing import blas_kernels, race

import distml

OPTIONS = {"C": 10, "cache_size": 1000}

# Each is built for a type of rows. oneDAL is quicker in float32.
PEERS = {
    "scikit-learn": (OneVsRestClassifier(SVC(**OPTIONS), n_jobs=-1), np.float64),
    "oneDAL": (OneVsRestClassifier(OneDalSVC(**OPTIONS)), np.float32),
    "oneDAL-processes": (
        OneVsRestClassifier(OneDalSVC(**OPTIONS, n_jobs=1), n_jobs=-1),
        np.float32,
    ),
}


def compare(name, peers, repeats):
    X, y, X_test, y_test = load(name)
    models = {"distml": (distml.OneVsAllSVC(gamma="scale"), X.dtype)} | {
        peer: PEERS[peer] for peer in peers
    }
    outputs = {}

    def run(key, rows):
        model, dtype = models[key]
        model.fit(X[rows].astype(dtype, copy=False), y[rows])
        outputs[key] = model.decision_function(X_test[rows].astype(dtype, copy=False))

    for key in models:  # starts the processes, and loads the libraries
        run(key, slice(500))
    seconds = race({key: partial(run, key, slice(None)) for key in models}, repeats, warm_up=False)
    ours = seconds.pop("distml")
    print(f"{name}: distml {ours:.3f} s, error {1 - models['distml'][0].score(X_test, y_test):.2%}")
    for peer, value in seconds.items():
        gap = np.abs(outputs[peer] - outputs["distml"]).max()
        print(f"  {peer} {value:.3f} s, {value / ours:.1f}x; outputs differ by up to {gap:.4f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="*", default=["letter", "mnist"])
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=list(PEERS))
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    for name in arguments.data:
        compare(name, arguments.peers, arguments.repeats)
    print("BLAS:", blas_kernels())
