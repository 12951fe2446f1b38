"""All the rows within a radius of each query."""

from itertools import pairwise
from numbers import Real
from typing import Any

import numpy as np

from distml.core.grouping import group_by
from distml.data.rows import Rows
from distml.data.table import Table
from distml.search.index import METRICS, Index
from distml.search.nearest import NEIGHBOR, as_distances
from distml.search.searcher import Searcher

# A guess, for suiting the index.
HITS_PER_RADIUS = 40


def check_radius(radius: Any, metric: str) -> None:
    """Require a number, which only the inner product allows to be negative."""
    least = -np.inf if metric == "inner_product" else 0
    if not (isinstance(radius, Real) and float(radius) >= least):
        raise ValueError(
            f"radius must be a number{'' if least else ' of 0 or more'}, not {radius!r}"
        )


def search_radius(index: Index, queries: Rows, radius: float, *, are_own: bool = False) -> Rows:
    """Lazily give each query an array of `NEIGHBOR` records, in order of (distance, row).

    If the queries `are_own` rows of the index, none finds itself.
    """
    table, metric = Table(queries, Rows.arange(len(queries))), METRICS[index.screen.metric]
    return index.map(table, _within, float(radius), metric, are_own, tail=(), dtype=object)


def _within(
    points: np.ndarray,
    numbers: np.ndarray,
    searcher: Searcher,
    radius: float,
    metric: str,
    are_own: bool,
) -> np.ndarray:
    radii = np.full(len(points), _largest_squared(radius, metric))
    batches = list(searcher.within(points, radii, None, numbers if are_own else None))
    nothing = np.empty(0, np.int32), np.empty(0, np.int64), np.empty(0)
    queries, rows, squared = map(np.concatenate, zip(nothing, *batches, strict=True))
    order = _by_distance_then_row(squared, rows)
    starts, places = group_by(queries[order], len(points))
    neighbors, order = np.empty(len(rows), NEIGHBOR), order[places]
    neighbors["squared_distance"], neighbors["row"] = squared[order], rows[order]
    return np.fromiter((neighbors[a:b] for a, b in pairwise(starts.tolist())), object)


def _largest_squared(radius: float, metric: str) -> float:
    """Return the last squared distance that is reported as no more than the radius."""
    squared = {"euclidean": radius * radius, "cosine": 2 * radius}.get(metric, radius)
    while squared < np.inf and as_distances(metric, np.nextafter(squared, np.inf)) <= radius:
        squared = np.nextafter(squared, np.inf)
    return squared


def _by_distance_then_row(distances: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Two sorts that NumPy does in vector lanes are several times quicker than `lexsort`."""
    ranks = np.unique(distances, return_inverse=True)[1]
    return np.argsort(ranks << 31 | rows)
