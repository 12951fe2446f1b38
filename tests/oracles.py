"""Slow and obvious versions of what the library computes."""

import numpy as np


def squared_distances(queries, rows):
    queries, rows = np.asarray(queries, np.float64), np.asarray(rows, np.float64)
    return np.array([((query - rows) ** 2).sum(axis=1) for query in queries])


def neighbors(queries, rows, k):
    return np.argsort(squared_distances(queries, rows), axis=1, kind="stable")[:, :k]


def targets(X, y, k):
    distances = squared_distances(X, X)
    distances[y[:, None] != y] = np.inf
    np.fill_diagonal(distances, np.inf)
    order = np.argsort(distances, axis=1, kind="stable")[:, :k]
    return np.where(np.take_along_axis(distances, order, 1) < np.inf, order, -1)


def impostors(X, y, chosen, margin=1.0):
    distances = squared_distances(X, X)
    radii = np.where(chosen >= 0, np.take_along_axis(distances, chosen, 1), -np.inf).max(axis=1)
    return np.argwhere((distances < radii[:, None] + margin) & (y[:, None] != y))


def lmnn_objective(components, X, y, chosen, C=1.0, power=1):
    points = np.asarray(X, np.float64) @ components.T
    distances, total = squared_distances(points, points), 0.0
    for row, its_targets in enumerate(chosen):
        for target in its_targets[its_targets >= 0]:
            violations = 1 + distances[row, target] - distances[row, y != y[row]]
            total += distances[row, target] + C * np.sum(np.maximum(violations, 0) ** power)
    return total


def blobs(n_rows=120, n_columns=5, n_classes=3, spread=1.5, seed=0):
    """Overlapping classes with columns of unequal scale."""
    random = np.random.default_rng(seed)
    y = np.arange(n_rows) % n_classes
    centres = spread * random.standard_normal((n_classes, n_columns))
    X = centres[y] + random.standard_normal((n_rows, n_columns))
    return X * np.geomspace(0.5, 4, n_columns), y
