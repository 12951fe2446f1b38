"""OASIS on MNIST: precision at 10 against cosine similarity, and speed against a NumPy loop."""

import numpy as np
from mnist_features import mnist_features
from timing import race

import distml
from distml.learners.metric.oasis.triplets import Triplets
from distml.learners.preprocessing.normalizer import unit_rows

N_TRIPLETS, C, MARGIN = 1_000_000, 0.1, 1.0


def numpy_loop(X, y):
    rows, matrix = unit_rows(X), np.eye(X.shape[1])
    for query, relevant, irrelevant in Triplets(y).draw(N_TRIPLETS, np.random.default_rng(0)):
        row, gap = rows[query], rows[relevant] - rows[irrelevant]
        if (loss := MARGIN - row @ matrix @ gap) > 0:
            matrix += np.outer(min(C, loss / ((row @ row) * (gap @ gap))) * row, gap)
    return matrix


if __name__ == "__main__":
    X, y, X_test, y_test = mnist_features()
    cosine = distml.NearestNeighbors(10).fit(unit_rows(X)).kneighbors(unit_rows(X_test))[1]
    learned = distml.OASIS(10).fit(X, y).most_similar(X_test)[1]
    for name, found in (("cosine", cosine), ("OASIS", learned)):
        print(f"precision at 10, {name}: {np.mean(y[found] == y_test[:, None]):.4f}")
    model = distml.OASIS(C=C, margin=MARGIN, n_triplets=N_TRIPLETS)
    seconds = race({"distml": lambda: model.fit(X, y), "loop": lambda: numpy_loop(X, y)}, 1, False)
    ours, loop = seconds.values()
    print(f"a million triplets: distml {ours:.2f} s, NumPy loop {loop:.2f} s, {loop / ours:.1f}x")
