"""Exact k nearest neighbours, with a group of queries a task and the rows streamed past it."""

from collections.abc import Callable, Iterable
from operator import getitem
from typing import Any

import numpy as np

from distml.data.rows import Rows
from distml.data.table import Table
from distml.runtime.parts import Call, Shared
from distml.search.index import Index, index_for
from distml.search.screen.codes import Screen
from distml.search.screen.nearest import NEIGHBOR, NO_ROW, nearest
from distml.search.screen.panels import Searchable, make_queries
from distml.search.searcher import Searcher

Blocks = Iterable[tuple[np.ndarray, Searchable]]

# A query's radius only shrinks as it goes, so it lets more rows through than it ends up with.
HITS_PER_NEIGHBOR = 4


def search(rows: Rows, queries: Rows, k: int) -> Rows:
    """Lazily find each query's k nearest rows, as `NEIGHBOR` records."""
    return search_index(index_for(rows, None, len(queries), HITS_PER_NEIGHBOR * k), queries, k)


def search_index(index: Index, queries: Rows, k: int) -> Rows:
    """As `search`, in rows that have their index."""
    require_enough(k, index.shape[0])
    return index.map(Table(queries), _nearest, k, tail=(k,), dtype=NEIGHBOR)


def search_own(
    rows: Rows, k: int, codes: np.ndarray | None = None, *, metric: str = "euclidean"
) -> Rows:
    """Lazily find each row's k nearest other rows: given `codes`, those of its own class."""
    if codes is None:
        require_enough(k, len(rows) - 1)
    share = 1.0 if codes is None else float(np.sum((np.bincount(codes) / len(rows)) ** 2))
    index = index_for(rows, codes, len(rows), HITS_PER_NEIGHBOR * k, share, metric=metric)
    labels = np.zeros(len(rows), np.int32) if codes is None else codes
    queries = Table(rows, labels, Rows.arange(len(rows)))
    return index.map(queries, _nearest_others, k, tail=(k,), dtype=NEIGHBOR)


def _nearest(points: np.ndarray, searcher: Searcher, k: int) -> np.ndarray:
    return searcher.nearest(points, k)


def _nearest_others(
    points: np.ndarray, labels: np.ndarray, own_rows: np.ndarray, searcher: Searcher, k: int
) -> np.ndarray:
    return searcher.nearest(points, k, labels, own_rows)


def nearest_classmates(rows: Rows, k: int, codes: np.ndarray) -> np.ndarray:
    """Return the indices of each row's k nearest other rows of its class, padded with `NO_ROW`."""
    found = search_own(rows, k, codes)
    return found.map(_row_indices, tail=(k,), dtype=np.int64, rowwise=True).to_numpy()


def _row_indices(found: np.ndarray) -> np.ndarray:
    return found["row"].copy()


def search_block(
    block: np.ndarray,
    labels: np.ndarray | None,
    first_own_row: int | None,
    blocks: Blocks,
    screen: Screen,
    k: int,
) -> np.ndarray:
    """Search for one block of queries, which may themselves be among the rows."""
    labels = np.zeros(len(block), np.int32) if labels is None else labels
    own_rows = np.full(len(block), NO_ROW)
    if first_own_row is not None:
        own_rows = first_own_row + np.arange(len(block))
    return nearest([make_queries(block, labels, screen)], own_rows, blocks, k)


def as_distances(metric: str, squared_distances: Any) -> Any:
    """Return the distances that users see, which are scikit-learn's or minus the product."""
    if metric == "euclidean":
        return np.sqrt(squared_distances)
    return squared_distances * (0.5 if metric == "cosine" else 1)


def distances_and_rows(found: Rows, distances: Callable[[Any], Any]) -> tuple[Rows, Rows]:
    """Split records into two results that share each search."""
    spans, tail = found.natural_spans(), found.shape[1:]
    searches = [Shared(np.asarray, found.span(*span)) for span in spans]
    lengths = [Call(distances, Call(getitem, part, "squared_distance")) for part in searches]
    rows = [Call(getitem, part, "row") for part in searches]
    return Rows.from_parts(lengths, spans, tail, float), Rows.from_parts(rows, spans, tail, int)


def require_enough(k: int, n_candidates: int) -> None:
    if k > n_candidates:
        raise ValueError(
            f"n_neighbors={k} is more than the n_samples={n_candidates} to choose from"
        )
