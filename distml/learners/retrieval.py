"""How well a distance ranks each query's classmates first (Musgrave, Belongie and Lim, 2020).

With R the number of a query's classmates in the gallery, and rows ranked by (distance, row):

| Score | For one query |
|---|---|
| `precision_at_1` | Whether the first row is a classmate |
| `r_precision` | The share of classmates in the first R |
| `map_at_r` | The sum of the precisions at the ranks of those classmates, over R |
| `mrr` | One over the rank of the first classmate, however far down that is |
| `recall_at[k]` | Whether any of the first k is a classmate |

Each is averaged over the queries with R > 0. A task keeps three numbers of a query's neighbours.
"""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from distml.core.progress import tracked
from distml.data.rows import Rows
from distml.data.table import Table
from distml.search.index import index_for
from distml.search.nearest import HITS_PER_NEIGHBOR
from distml.search.searcher import Searcher

KS = (1, 5, 10, 100)

_BATCH_NEIGHBORS = 2**19
# Fewer neighbours than this cost hardly less, and more queries then need a second search.
_FEWEST_NEIGHBORS = 8
_RANKING = np.dtype([("first_rank", "i8"), ("r_precision", "f8"), ("average_precision", "f8")])


@dataclass(frozen=True)
class RetrievalScores:
    """Shares from 0 to 1, where more is better.

    Attributes
    ----------
    precision_at_1 : float
        The share of queries whose nearest row is of their class.
    r_precision : float
        The share of classmates among a query's R nearest rows, if it has R classmates.
    map_at_r : float
        The same, with each classmate counted by the precision at its rank.
    mrr : float
        The mean of one over the rank of the nearest classmate.
    recall_at : dict of int to float
        For each k, the share of queries with a classmate among their k nearest rows.
    n_queries : int
        The queries that were scored: those with any classmate to find.
    metric : str
    """

    precision_at_1: float
    r_precision: float
    map_at_r: float
    mrr: float
    recall_at: dict[int, float]
    n_queries: int
    metric: str

    def summary(self) -> dict[str, Any]:
        """Return every figure as plain values."""
        return asdict(self)


def retrieval_scores(
    queries: Rows,
    codes: np.ndarray,
    gallery: Rows,
    gallery_codes: np.ndarray,
    own_rows: np.ndarray | None = None,
    *,
    groups: np.ndarray | None = None,
    metric: str = "cosine",
    ks: Sequence[int] = KS,
) -> RetrievalScores:
    """Score queries against a gallery.

    If they are among its rows, `own_rows` says which, and none finds a row of its own group.
    """
    if own_rows is None:
        own = np.full(len(codes), -1)
        n_classmates = np.bincount(gallery_codes, minlength=codes.max() + 1)[codes]
    else:
        own = own_rows if groups is None else groups[own_rows]
        n_classmates = count_classmates(gallery_codes, groups)[own_rows]
    if not n_classmates.any():
        raise ValueError(
            f"none of the {len(codes):,} queries has another row of its class to find"
            + ("; is --label the right column?" if groups is None else " outside its own group")
        )
    lazy = _ranked(queries, codes, own, n_classmates, gallery, gallery_codes, metric, groups)
    rankings = np.concatenate(list(tracked(lazy.blocks(), "retrieve", len(lazy), len)))
    rankings = rankings[n_classmates > 0]
    ranks = rankings["first_rank"]
    return RetrievalScores(
        precision_at_1=float(np.mean(ranks == 1)),
        r_precision=float(rankings["r_precision"].mean()),
        map_at_r=float(rankings["average_precision"].mean()),
        mrr=float(np.mean(1 / ranks)),
        recall_at={int(k): float(np.mean(ranks <= k)) for k in ks},
        n_queries=len(rankings),
        metric=metric,
    )


def count_classmates(codes: np.ndarray, groups: np.ndarray | None) -> np.ndarray:
    """Return how many rows of each row's class there are, besides itself and its group."""
    if groups is None:
        return np.bincount(codes)[codes] - 1
    pairs = groups.astype(np.int64) * (codes.max() + 1) + codes
    _, own, counts = np.unique(pairs, return_inverse=True, return_counts=True)
    return np.bincount(codes)[codes] - counts[own]


def average_precisions(
    queries: Rows, gallery: Rows, codes: np.ndarray, groups: np.ndarray, metric: str
) -> np.ndarray:
    """Return each row's term of MAP@R among the rows of other groups, or NaN if R is 0.

    `queries` and `gallery` are the same rows, as a model maps them for either use.
    """
    n_classmates = count_classmates(codes, groups)
    if not n_classmates.any():
        raise ValueError("no held-out row has a classmate in another group to find")
    lazy = _ranked(queries, codes, groups, n_classmates, gallery, codes, metric, groups)
    return np.where(n_classmates > 0, lazy.to_numpy()["average_precision"], np.nan)


def _ranked(
    queries: Rows,
    codes: np.ndarray,
    own: np.ndarray,
    n_classmates: np.ndarray,
    gallery: Rows,
    gallery_codes: np.ndarray,
    metric: str,
    groups: np.ndarray | None = None,
) -> Rows:
    """Lazily rank a gallery. No query finds its `own` row, or its group if there are `groups`."""
    n_hits = HITS_PER_NEIGHBOR * max(n_classmates.mean(), _FEWEST_NEIGHBORS)
    index = index_for(gallery, gallery_codes, len(queries), n_hits, groups=groups, metric=metric)
    table = Table(queries, codes, own, n_classmates)
    return index.map(table, _rankings, gallery_codes, tail=(), dtype=_RANKING)


def _rankings(
    points: np.ndarray,
    codes: np.ndarray,
    own_rows: np.ndarray,
    n_classmates: np.ndarray,
    searcher: Searcher,
    gallery_codes: np.ndarray,
) -> np.ndarray:
    rankings = np.zeros(len(points), _RANKING)
    for batch in _batches(n_classmates):
        k = max(int(n_classmates[batch].max()), _FEWEST_NEIGHBORS)
        found = searcher.nearest(points[batch], k, groups=own_rows[batch])["row"]
        is_classmate = (gallery_codes[found] == codes[batch, None]) & (found >= 0)
        rankings[batch] = _ranking(is_classmate, n_classmates[batch])
    if (far := np.flatnonzero((rankings["first_rank"] == 0) & (n_classmates > 0))).size:
        rankings["first_rank"][far] = _first_ranks(points[far], codes[far], own_rows[far], searcher)
    return rankings


def _batches(n_classmates: np.ndarray) -> Iterator[np.ndarray]:
    """Group queries that need about as many neighbours, in batches that are small to hold."""
    octaves = np.frexp(np.maximum(n_classmates, _FEWEST_NEIGHBORS))[1]
    for octave in np.unique(octaves[n_classmates > 0]).tolist():
        queries = np.flatnonzero((octaves == octave) & (n_classmates > 0))
        step = max(1, _BATCH_NEIGHBORS >> octave)
        yield from (queries[start : start + step] for start in range(0, len(queries), step))


def _ranking(is_classmate: np.ndarray, n_classmates: np.ndarray) -> np.ndarray:
    """Score the nearest rows of some queries. A first rank beyond them is given as 0."""
    queries, places = np.nonzero(is_classmate)
    hits_before = np.arange(len(queries)) - np.searchsorted(queries, queries)
    is_in_r, count = places < n_classmates[queries], len(n_classmates)
    precisions = (hits_before + 1) / (places + 1)
    ranking = np.zeros(count, _RANKING)
    ranking["first_rank"] = (is_classmate.argmax(axis=1) + 1) * is_classmate.any(axis=1)
    ranking["r_precision"] = np.bincount(queries, is_in_r, count) / n_classmates
    ranking["average_precision"] = np.bincount(queries, precisions * is_in_r, count) / n_classmates
    return ranking


def _first_ranks(
    points: np.ndarray, codes: np.ndarray, own_rows: np.ndarray, searcher: Searcher
) -> np.ndarray:
    """Find each query's nearest classmate, and count the rows of other classes before it."""
    nearest = searcher.nearest(points, 1, codes, own_rows)[:, 0]
    radii, ranks = nearest["squared_distance"].copy(), np.ones(len(points), np.int64)
    for queries, rows, distances in searcher.within(points, radii, codes, own_rows):
        is_before = (distances < radii[queries]) | (rows < nearest["row"][queries])
        ranks += np.bincount(queries[is_before], minlength=len(points))
    return ranks


def nearest_others(
    queries: Rows,
    gallery: Rows,
    own_rows: np.ndarray,
    groups: np.ndarray | None,
    k: int,
    metric: str,
) -> np.ndarray:
    """Return the k nearest rows of some of a gallery's own rows, outside their groups."""
    n_hits, own = HITS_PER_NEIGHBOR * k, own_rows if groups is None else groups[own_rows]
    index = index_for(gallery, None, len(queries), n_hits, groups=groups, metric=metric)
    return index.map(Table(queries, own), _nearest, k, tail=(k,), dtype=np.int64).to_numpy()


def _nearest(points: np.ndarray, own_rows: np.ndarray, searcher: Searcher, k: int) -> np.ndarray:
    return searcher.nearest(points, k, groups=own_rows)["row"].copy()
