"""One number for each kind of answer, which shows whether two contenders solved one problem."""

import numpy as np

_SAMPLE_ROWS = 1000


def nothing(*_):
    return {}


def error(y, predicted):
    return {"error": float(np.mean(predicted != y))}


def nearest_error(y, mapped):
    """The leave-one-out error of the nearest neighbour, among a sample of transformed rows."""
    sample = slice(None, None, max(1, len(y) // _SAMPLE_ROWS))
    rows = mapped[sample].astype(np.float64)
    distances = np.square(rows).sum(axis=1) - 2 * rows @ rows.T  # less each row's own norm
    np.fill_diagonal(distances, np.inf)
    return error(y[sample], y[sample][distances.argmin(axis=1)])


def neighbour_distance(rows, queries, found):
    """The mean distance to the rows found, which any wrong one raises and no tie changes."""
    gaps = (rows[column].astype(np.float64) - queries for column in found.T)
    return {"distance": float(np.mean([np.linalg.norm(gap, axis=1).mean() for gap in gaps]))}


def recall(X, _, found):
    """The share of the true nearest rows that a graph has, for a sample of its rows."""
    sample, rows = slice(None, None, max(1, len(X) // 300)), X.astype(np.float64)
    distances = np.vecdot(rows, rows) - 2 * rows[sample] @ rows.T
    farthest = np.partition(distances, found.shape[1] - 1)[:, found.shape[1] - 1, None]
    return {"recall": float(np.mean(np.take_along_axis(distances, found[sample], 1) <= farthest))}


def wrong_votes(X, y, components):
    """NCA's objective: the expected count of rows whose random neighbour is of another class."""
    from scipy.spatial.distance import cdist
    from scipy.special import softmax

    exponents = -cdist(*[X @ components.T] * 2, "sqeuclidean")
    np.fill_diagonal(exponents, -np.inf)
    return {"objective": float(softmax(exponents, axis=1).sum(where=y[:, None] != y))}


def graph_distance(graph):
    """The same for a sparse graph. Rounded, as some peers' distances are float32."""
    return {"distance": float(f"{graph.data.mean(dtype=np.float64):.4g}")}


def row_count(answer):
    return {"count": len(answer)}


def rows_written(path):
    import h5py

    with h5py.File(path) as file:
        return row_count(file["X"])
