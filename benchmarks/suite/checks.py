"""One number for each kind of answer, which shows whether two contenders solved one problem."""

import numpy as np

_SAMPLE_ROWS = 1000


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
    gaps = rows[found].astype(np.float64) - queries[:, None]
    return {"distance": float(np.linalg.norm(gaps, axis=2).mean())}


def graph_distance(graph):
    """The same for a sparse graph. Rounded, as some peers' distances are float32."""
    return {"distance": float(f"{graph.data.mean(dtype=np.float64):.4g}")}


def row_count(answer):
    return {"count": len(answer)}
