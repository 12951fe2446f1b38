"""NCA's MAP@R on text embeddings, as a multiple of plain cosine's; and its speed against a peer."""

import argparse
import time

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import softmax
from sklearn.datasets import make_classification
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.neighbors import NeighborhoodComponentsAnalysis
from timing import data_folder

import distml


def embeddings():
    for name in ("banking77", "sections"):
        paths = (data_folder() / "embeddings" / f"{name}-{s}.parquet" for s in ("train", "test"))
        train, test = (distml.read_data(path, label="label") for path in paths)
        yield name, np.asarray(train.X), train.y, np.asarray(test.X), test.y


def gain(points, X, y):
    learned, plain = (distml.evaluate_retrieval(None, distml.Dataset(Z, y)) for Z in (points, X))
    return learned.map_at_r / plain.map_at_r


def seen():
    """The test rows, of the classes that were trained on."""
    for name, X, y, X_test, y_test in embeddings():
        lda = LinearDiscriminantAnalysis("eigen", shrinkage="auto", n_components=32)
        for model in (distml.NCA(), distml.NCA(32), lda):
            started = time.process_time()
            model.fit(X, y.astype(str))
            seconds = time.process_time() - started
            points = model.transform(X_test)
            points -= model.transform(X).mean(axis=0) if model is lda else 0
            print(f"{name}, {model}: {gain(points, X_test, y_test):.2f}x, {seconds:.1f} s of CPU")


def unseen():
    """Train on a random half of the classes, and search the test rows of the others."""
    for name, X, y, X_test, y_test in embeddings():
        gains = {None: [], 32: []}
        for seed in range(5):
            known = np.random.default_rng(seed).permutation(np.unique(y))[::2]
            train, test = np.isin(y, known), ~np.isin(y_test, known)
            for n_components, own in gains.items():
                points = distml.NCA(n_components).fit(X[train], y[train]).transform(X_test[test])
                own.append(gain(points, X_test[test], y_test[test]))
        for n_components, own in gains.items():
            print(f"{name}, NCA({n_components}): mean {np.mean(own):.2f}x, least {min(own):.2f}x")


def peer():
    """scikit-learn's problem on 8,000 x 50. The objective is the expected count of wrong votes."""
    X, y = make_classification(8000, 50, n_informative=15, n_classes=10, random_state=0)
    ours = distml.NCA(loss="nca", metric="euclidean", alpha=0)
    ours.fit(X[:500], y[:500])  # loads the kernels
    for model in (ours, NeighborhoodComponentsAnalysis()):
        wall, cpu = time.perf_counter(), time.process_time()
        model.fit(X, y)
        wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
        exponents = -cdist(*[model.transform(X)] * 2, "sqeuclidean")
        np.fill_diagonal(exponents, -np.inf)
        errors = softmax(exponents, axis=1).sum(where=y[:, None] != y)
        figures = f"{errors:.1f} in {model.n_iter_} steps; {wall:.1f} s, {cpu:.1f} s of CPU"
        print(f"{type(model).__name__}: {figures}", flush=True)


if __name__ == "__main__":
    checks = {check.__name__: check for check in (seen, unseen, peer)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checks", nargs="+", choices=checks)
    for check in parser.parse_args().checks:
        checks[check]()
